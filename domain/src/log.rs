//! The log that a cell is folded from, and the snapshots that shorten the fold.
//!
//! Every call blocks: the writer and the follower have threads of their own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cell, Hash, Position, SealedRecord, Timestamp};

pub trait EventLog: Send + Sync {
    /// Reads on from `after`. It fails with [`LogError::Damaged`] if the log does not hold that record.
    fn read_after(&self, after: &Cursor) -> Result<Box<dyn LogReader>, LogError>;

    /// A cursor before `position`, and as near to it as the log can find without reading all that comes before.
    fn cursor_before(&self, position: Position) -> Result<Cursor, LogError>;

    /// The last position that was committed when the call began, or a later one.
    fn head(&self) -> Result<Position, LogError>;

    /// Waits until no writer leads, or for `patience`.
    fn leadership(&self, patience: Duration) -> Result<Leadership, LogError>;

    /// Becomes the only writer, which others reach at `address`. All that was committed before is readable
    /// when it returns, and nothing that an earlier writer sent is committed later.
    fn claim(&self, address: &str) -> Result<Claim, LogError>;

    /// Shows the cell's other servers that whoever holds the token with this hash can write to the log.
    fn introduce(&self, _token: Hash) -> Result<(), LogError> {
        Ok(())
    }

    /// Whether a server has introduced the token in the last half minute. It does not block.
    fn introduced(&self, _token: &Hash) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leadership {
    Vacant,
    Held { address: String },
}

pub struct Claim {
    pub writer: Box<dyn LogWriter>,
    /// The last record before the claim.
    pub head: Position,
}

pub trait LogReader: Send {
    /// The next committed records, in order and with their hashes checked. None if none came within `patience`.
    fn read(&mut self, most: usize, patience: Duration) -> Result<Vec<SealedRecord>, LogError>;

    /// Just after the last record that `read` gave.
    fn cursor(&self) -> Cursor;
}

/// It shows signs of life for as long as it exists. After any error it is dropped, and the log claimed again.
pub trait LogWriter: Send {
    /// Returns once all of the records are durable. After an error, some first ones may be.
    fn append(&mut self, records: &[SealedRecord]) -> Result<(), LogError>;

    /// Returns once the log has shown, since the call began, that this writer still leads.
    fn confirm(&mut self) -> Result<(), LogError>;
}

/// The place just after a record. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub position: Position,
    pub hash: Hash,
    /// For logs in which a position is not an address. Others leave these at 0.
    pub offset: u64,
    pub epoch: u64,
    pub writer: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    /// Trying again may help.
    #[error("the log is unavailable: {0}")]
    Unavailable(String),
    #[error("another server has taken over the log")]
    Deposed,
    /// Data was lost or changed, or the log is not fit for use. Nothing may go on.
    #[error("{0}")]
    Damaged(String),
}

/// A cache of folded cells. One that is damaged, outdated or of another log is passed over.
pub trait SnapshotStore: Send + Sync {
    fn save(&self, cursor: &Cursor, cell: &Cell) -> Result<(), String>;

    /// The newest that is not after `limit`, and whose cursor `belongs` accepts.
    fn load(&self, limit: Moment, belongs: &dyn Fn(&Cursor) -> bool) -> Option<(Cursor, Cell)>;
}

/// A point in a cell's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Latest,
    Position(Position),
    Time(Timestamp),
}

impl Moment {
    /// Whether the record at this position and time had been written by then.
    pub fn includes(self, position: Position, time: Timestamp) -> bool {
        match self {
            Self::Latest => true,
            Self::Position(last) => position <= last,
            Self::Time(last) => time <= last,
        }
    }
}
