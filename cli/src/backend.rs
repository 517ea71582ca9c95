//! Where a cell is kept: the flags that say so, and the log, views and snapshots that they lead to.

mod folder;

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use berth_domain::{
    Span,
    log::{Cursor, EventLog, LogError, SnapshotStore},
};
use berth_infra::{
    IfMissing, Import, KafkaLog, KafkaSettings, NoSnapshots, PostgresSettings, PostgresViews, SnapshotFolder,
    SqliteLog, SqliteViews,
};
use berth_projections::store::{StoreError, Table, ViewStore};
pub(crate) use folder::FolderLock;
use folder::{Folder, Home, LogKind};

use crate::{
    error::{Error, OrFail, Result},
    local::default_data_folder,
};

const DEFAULT_CELL: &str = "default";
/// With its prefix, the name must fit the 63 bytes of a Postgres identifier.
const CELL_NAME_BYTES: usize = 50;
const OTHER_FOLDER: &str = "stop it, or choose another folder with --data";

/// The flags that name a log.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Storage", about = None, long_about = None)]
pub(crate) struct LogArgs {
    /// The server's folder. A server's default is ~/.local/state/berth
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) data: Option<PathBuf>,
    /// The log is in Kafka, not in SQLite: host:port, separated by commas
    #[arg(long, global = true, value_name = "BROKERS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) kafka: Option<String>,
    /// TLS and SASL settings for Kafka, as librdkafka's key=value lines
    #[arg(long, global = true, value_name = "FILE", requires = "kafka")]
    pub(crate) kafka_config: Option<PathBuf>,
    /// Keeps apart the cells that share a Kafka or a Postgres [default: default]
    #[arg(long, global = true, value_name = "NAME", value_parser = parse_cell_name)]
    pub(crate) cell: Option<String>,
}

/// The flags that name a log and its views.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Storage", about = None, long_about = None)]
pub(crate) struct StorageArgs {
    #[command(flatten)]
    pub(crate) log: LogArgs,
    /// The views are in Postgres, not in SQLite. The password may be in PGPASSWORD
    #[arg(long, value_name = "URL")]
    pub(crate) postgres: Option<String>,
}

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

impl StorageArgs {
    /// Opens the views to rebuild them without a server. The lock keeps one from starting on the folder meanwhile.
    pub(crate) fn views(&self) -> Result<(Arc<dyn ViewStore>, Option<FolderLock>)> {
        let (folder, lock) = match (&self.log.data, &self.postgres) {
            (None, None) => return Err(Error::usage("say where the views are, with --data or --postgres")),
            (Some(path), None) => {
                let (folder, lock) = Folder::take(path, "without storage flags, `berth replay` asks it to rebuild")?;
                (Some(folder), Some(lock))
            }
            (_, Some(_)) => (self.log.folder()?, None),
        };
        let (views, reachable) = self.open_views(folder.as_ref(), &self.log.home(folder.as_ref())?.cell)?;
        reachable.map_err(|error| Error::failed("unavailable", error))?;
        Ok((views, lock))
    }

    pub(crate) fn postgres_settings(&self, cell: &str) -> Result<Option<PostgresSettings>> {
        let read = |url: &String| PostgresSettings::new(url, env::var("PGPASSWORD").ok().as_deref(), cell);
        self.postgres
            .as_ref()
            .map(read)
            .transpose()
            .map_err(|cause| Error::usage(format!("--postgres cannot be used: {cause}")))
    }

    /// Also tells whether the store can be reached now.
    fn open_views(&self, folder: Option<&Folder>, cell: &str) -> Result<(Arc<dyn ViewStore>, Result<(), StoreError>)> {
        match (self.postgres_settings(cell)?, folder) {
            (Some(settings), _) => {
                let views = PostgresViews::new(&settings).or_cannot("open the views")?;
                let reachable = views.try_connect().or_cannot("open the views")?;
                Ok((Arc::new(views), reachable))
            }
            (None, Some(folder)) => {
                Ok((Arc::new(SqliteViews::open(&folder.views()).or_cannot("open the views")?), Ok(())))
            }
            (None, None) => Err(Error::usage("say where the views are, with --data or --postgres")),
        }
    }
}

impl LogArgs {
    /// Whether a tool is to work on the log itself, and not through a server.
    pub(crate) fn is_given(&self) -> Result<bool> {
        match (self.data.is_some() || self.kafka.is_some(), &self.cell) {
            (false, Some(_)) => Err(Error::usage("--cell needs --kafka or --data")),
            (given, _) => Ok(given),
        }
    }

    /// Opens the log for reading, beside a server or without one.
    pub(crate) fn inspect(&self) -> Result<Arc<dyn EventLog>> {
        let folder = self.folder()?;
        let home = self.home(folder.as_ref())?;
        match (self.kafka_settings(&home.cell)?, folder) {
            (Some(settings), _) => Ok(Arc::new(whole(KafkaLog::inspect(&settings)?)?)),
            (None, Some(folder)) => match folder.home()? {
                Some(remembered) if remembered != home => Err(folder.belongs_to(&remembered)),
                _ => Ok(Arc::new(SqliteLog::inspect(&folder.log())?)),
            },
            (None, None) => Err(Error::usage("say where the log is, with --data or --kafka")),
        }
    }

    /// Those of the folder, if one is named.
    pub(crate) fn snapshots(&self) -> Result<Arc<dyn SnapshotStore>> {
        Ok(match self.folder()? {
            Some(folder) => Arc::new(SnapshotFolder::new(&folder.snapshots())),
            None => Arc::new(NoSnapshots),
        })
    }

    /// Lets `fill` import into the log. A folder that is named then belongs to that log.
    pub(crate) fn import(&self, fill: impl FnOnce(&dyn Import) -> Result) -> Result {
        let taken = self.data.as_deref().map(|path| Folder::take(path, OTHER_FOLDER)).transpose()?;
        let folder = taken.as_ref().map(|(folder, _)| folder);
        let home = self.home(folder)?;
        match (self.kafka_settings(&home.cell)?, folder) {
            (Some(settings), _) => fill(&KafkaLog::open(&settings, IfMissing::Create)?)?,
            (None, Some(folder)) => fill(&SqliteLog::open(&folder.log(), IfMissing::Create)?)?,
            (None, None) => return Err(Error::usage("say which empty log to fill, with --data or --kafka")),
        }
        folder.map_or(Ok(()), |folder| folder.forget_caches().and_then(|()| folder.remember(&home)))
    }

    /// The flag's, or else the one that the folder remembers.
    pub(crate) fn cell_name(&self) -> Result<String> {
        Ok(self.home(self.folder()?.as_ref())?.cell)
    }

    pub(crate) fn kafka_settings(&self, cell: &str) -> Result<Option<KafkaSettings>> {
        let Some(brokers) = &self.kafka else { return Ok(None) };
        let mut settings = KafkaSettings::new(brokers, cell);
        if let Some(path) = &self.kafka_config {
            let text = fs::read_to_string(path)
                .map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))?;
            settings
                .read_properties(&text)
                .map_err(|(line, cause)| Error::usage(format!("{}:{line}: {cause}", path.display())))?;
        }
        Ok(Some(settings))
    }

    fn folder(&self) -> Result<Option<Folder>> {
        self.data.as_deref().map(Folder::at).transpose()
    }

    fn home(&self, folder: Option<&Folder>) -> Result<Home> {
        let remembered = folder.map(Folder::home).transpose()?.flatten().map(|home| home.cell);
        Ok(Home {
            log: if self.kafka.is_some() { LogKind::Kafka } else { LogKind::Sqlite },
            cell: self.cell.clone().or(remembered).unwrap_or_else(|| DEFAULT_CELL.to_owned()),
        })
    }

    /// A folder may follow its SQLite log to Kafka, if all of that has been imported there.
    fn check_moved(&self, folder: &Folder, from: &Home, to: &Home) -> Result {
        let (LogKind::Sqlite, Some(settings)) = (from.log, self.kafka_settings(&to.cell)?) else {
            return Err(folder.belongs_to(from));
        };
        let last = last_cursor(&folder.log())?;
        match KafkaLog::inspect(&settings).and_then(|log| log.read_after(&last)) {
            Err(LogError::Damaged(_)) => Err(folder.belongs_to(from)),
            found => Ok(found.map(drop)?),
        }
    }
}

impl From<LogError> for Error {
    fn from(error: LogError) -> Self {
        Self::failed(if matches!(error, LogError::Damaged(_)) { "log_damaged" } else { "unavailable" }, error)
    }
}

fn whole(log: KafkaLog) -> Result<KafkaLog, LogError> {
    log.check_whole().map(|()| log)
}

fn last_cursor(path: &Path) -> Result<Cursor, LogError> {
    SqliteLog::inspect(path)?.cursor_before(u64::MAX)
}

fn parse_cell_name(text: &str) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=CELL_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_allowed) {
        Ok(text.to_owned())
    } else {
        Err(format!("a cell's name has 1 to {CELL_NAME_BYTES} ASCII letters, digits, dots, dashes and underscores"))
    }
}

fn parse_standby_timeout(text: &str) -> Result<Duration, String> {
    match text.parse()? {
        span if (Span(200)..=Span::hours(1)).contains(&span) => Ok(span.duration()),
        _ => Err("it must be between 200ms and 1h".to_owned()),
    }
}
