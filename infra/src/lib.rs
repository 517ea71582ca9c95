//! Where a cell is kept: the Kafka and SQLite logs, the Postgres and SQLite view stores, and snapshot files.

mod kafka;
mod postgres;
mod snapshots;
mod sqlite;
mod tls;
mod view_sql;

use std::sync::{Mutex, MutexGuard, PoisonError};

use berth_domain::{SealedRecord, log::LogError};
pub use kafka::{KafkaLog, KafkaSettings, Risk};
pub use postgres::{PostgresSettings, PostgresViews};
pub use snapshots::{NoSnapshots, SnapshotFolder};
pub use sqlite::{SqliteLog, SqliteViews};
pub use tls::tls_trusting;

/// One read of a log stops after the record that passes this size.
const READ_BYTES: usize = 4 << 20;

/// A log that an export can be loaded into.
pub trait Import {
    /// Fills an empty log. No server can use it unless all of the records arrive.
    fn import(&self, records: &mut dyn Iterator<Item = Result<SealedRecord, LogError>>) -> Result<(), LogError>;
}

/// What opening a log does if there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Fail,
}

/// No lock here guards a change that a panic could leave half made.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn not_held(position: u64, head: u64) -> LogError {
    LogError::Damaged(if position > head {
        format!("the log ends at record {head}, but record {position} was read before: it was shortened or replaced")
    } else {
        format!("the log's record {position} is not the one that was read before: it was changed or replaced")
    })
}

fn not_empty(head: u64) -> LogError {
    LogError::Damaged(format!("the log is not empty: it holds {head} records; import into a new folder or cell"))
}
