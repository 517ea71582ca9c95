//! The flags that name a log, and how a tool opens it without a server.

use std::{fs, path::PathBuf, sync::Arc};

use berth_domain::log::{EventLog, LogError, SnapshotStore};
use berth_infra::{IfMissing, Import, KafkaLog, KafkaSettings, NoSnapshots, SnapshotFolder, SqliteLog};

use super::{
    OTHER_FOLDER,
    folder::{Folder, Home, LogKind},
};
use crate::error::{Error, Result};

const DEFAULT_CELL: &str = "default";
/// With its prefix, the name must fit the 63 bytes of a Postgres identifier.
const CELL_NAME_BYTES: usize = 50;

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
        // A tool, too, must say so when it waits for the brokers.
        crate::server::log_to_stderr("warn");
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

    pub(super) fn folder(&self) -> Result<Option<Folder>> {
        self.data.as_deref().map(Folder::at).transpose()
    }

    pub(super) fn home(&self, folder: Option<&Folder>) -> Result<Home> {
        let remembered = folder.map(Folder::home).transpose()?.flatten().map(|home| home.cell);
        Ok(Home {
            log: if self.kafka.is_some() { LogKind::Kafka } else { LogKind::Sqlite },
            cell: self.cell.clone().or(remembered).unwrap_or_else(|| DEFAULT_CELL.to_owned()),
        })
    }

    /// A folder may follow its SQLite log to Kafka, if all of that has been imported there.
    pub(super) fn check_moved(&self, folder: &Folder, from: &Home, to: &Home) -> Result {
        let (LogKind::Sqlite, Some(settings)) = (from.log, self.kafka_settings(&to.cell)?) else {
            return Err(folder.belongs_to(from));
        };
        let last = SqliteLog::inspect(&folder.log())?.cursor_before(u64::MAX)?;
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

pub(super) fn whole(log: KafkaLog) -> Result<KafkaLog, LogError> {
    log.check_whole().map(|()| log)
}

fn parse_cell_name(text: &str) -> Result<String, String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=CELL_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_allowed) {
        Ok(text.to_owned())
    } else {
        Err(format!("a cell's name has 1 to {CELL_NAME_BYTES} ASCII letters, digits, dots, dashes and underscores"))
    }
}
