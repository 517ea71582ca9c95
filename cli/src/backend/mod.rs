//! Where a cell is kept, and how a server opens its log, views and snapshots.

mod folder;
mod log;
mod views;

use std::{path::PathBuf, sync::Arc, time::Duration};

use berth_domain::{
    Cell, CellId, Span,
    log::{Cursor, EventLog, LogError, SnapshotStore},
};
use berth_infra::{IfMissing, KafkaLog, SnapshotFolder, SqliteLog};
use berth_projections::store::{Table, ViewStore};

use self::{folder::Folder, log::whole};
pub(crate) use self::{folder::FolderLock, log::LogArgs, views::StorageArgs};
use crate::{
    error::{Error, Result},
    local::default_data_folder,
};

const OTHER_FOLDER: &str = "stop it, or choose another folder with --data";
const FIRST_RECORD_PATIENCE: Duration = Duration::from_secs(5);

/// A server's flags for its storage.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Storage", about = None, long_about = None)]
pub(crate) struct BackendArgs {
    #[command(flatten)]
    storage: StorageArgs,
    /// How long a standby hears nothing of the writer before it takes over [default: 2s]
    #[arg(long, value_name = "DURATION", requires = "kafka", value_parser = parse_standby_timeout)]
    standby_timeout: Option<Duration>,
}

pub(crate) struct Backend {
    /// An absolute path.
    pub(crate) data: PathBuf,
    pub(crate) log: Arc<dyn EventLog>,
    pub(crate) views: Arc<dyn ViewStore>,
    pub(crate) snapshots: Arc<dyn SnapshotStore>,
    pub(crate) lock: FolderLock,
}

impl BackendArgs {
    /// Whether other servers can share the log.
    pub(crate) fn is_replicated(&self) -> bool {
        self.storage.log.kafka.is_some()
    }

    /// Locks the folder and opens all that a server needs. It refuses a log that is not the one known from before.
    pub(crate) fn open(&self) -> Result<Backend> {
        let Self { storage, standby_timeout } = self;
        let path = storage.log.data.clone().map_or_else(default_data_folder, Ok)?;
        let (folder, lock) = Folder::take(&path, OTHER_FOLDER)?;
        let (remembered, home) = (folder.home()?, storage.log.home(Some(&folder))?);
        if let Some(remembered) = remembered.as_ref().filter(|remembered| **remembered != home) {
            storage.log.check_moved(&folder, remembered, &home)?;
        }

        let (views, reachable) = storage.open_views(Some(&folder), &home.cell)?;
        let checkpoint = reachable.and_then(|()| views.checkpoint(Table::Live)).unwrap_or_else(|error| {
            tracing::warn!("{error}; queries fail until it is back");
            None
        });
        // A log that has vanished is never replaced by an empty one, which would end every job.
        let if_missing = if remembered.is_none() && checkpoint.is_none() { IfMissing::Create } else { IfMissing::Fail };
        let way_out = match (&remembered, &checkpoint) {
            (None, None) => "",
            (None, Some(_)) => ". These views are of another cell: choose a name of your own with --cell",
            (Some(_), _) => ". Restore the log with `berth audit import`, or start a new cell in a new folder",
        };
        let explain = |error| match error {
            LogError::Damaged(cause) if cause.starts_with("there is no") => {
                Error::failed("log_missing", format!("{cause}{way_out}"))
            }
            other => other.into(),
        };
        let log: Arc<dyn EventLog> = match storage.log.kafka_settings(&home.cell)? {
            Some(mut settings) => {
                settings.standby_timeout = standby_timeout.unwrap_or(settings.standby_timeout);
                Arc::new(whole(KafkaLog::open(&settings, if_missing).map_err(explain)?)?)
            }
            None => Arc::new(SqliteLog::open(&folder.log(), if_missing).map_err(explain)?),
        };
        if let Some(checkpoint) = checkpoint {
            log.read_after(&checkpoint.cursor).map_err(|error| match error {
                LogError::Damaged(_) if cell_of(&*log).is_some_and(|cell| cell != checkpoint.cell) => Error::failed(
                    "wrong_cell",
                    format!(
                        "the views are those of another cell, {}; give this one views of its own. \
                         If that cell is gone for good, `berth replay` with the same storage flags replaces them",
                        checkpoint.cell
                    ),
                ),
                LogError::Damaged(cause) => Error::failed(
                    "log_damaged",
                    format!(
                        "the views do not fit the log: {cause}. If this log is the right one, \
                         run `berth replay` with the same storage flags"
                    ),
                ),
                other => other.into(),
            })?;
        }
        if remembered.as_ref() != Some(&home) {
            folder.remember(&home)?;
        }
        let snapshots = Arc::new(SnapshotFolder::new(&folder.snapshots()));
        Ok(Backend { data: folder.into_path(), log, views, snapshots, lock })
    }
}

/// The id in its first record.
fn cell_of(log: &dyn EventLog) -> Option<CellId> {
    let first = log.read_after(&Cursor::default()).ok()?.read(1, FIRST_RECORD_PATIENCE).ok()?.pop()?;
    let mut cell = Cell::default();
    cell.apply(&first.open().ok()?);
    cell.id()
}

fn parse_standby_timeout(text: &str) -> Result<Duration, String> {
    match text.parse()? {
        span if (Span(200)..=Span::hours(1)).contains(&span) => Ok(span.duration()),
        _ => Err("it must be between 200ms and 1h".to_owned()),
    }
}
