//! Reading on through the log.

use std::{sync::Arc, time::Duration};

use berth_domain::{
    Hash, Record,
    log::{Cursor, EventLog, LogError, LogReader},
};

/// Records that are read at once.
pub(crate) const CHUNK: usize = 512;
/// For a record that the log is known to hold.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// A reader that, after an error, goes on from the last record that it gave.
pub(crate) struct Tail {
    log: Arc<dyn EventLog>,
    reader: Option<Box<dyn LogReader>>,
    cursor: Cursor,
}

impl Tail {
    pub(crate) fn new(log: Arc<dyn EventLog>, cursor: Cursor) -> Self {
        Self { log, reader: None, cursor }
    }

    pub(crate) fn read(&mut self, most: usize, patience: Duration) -> Result<Vec<(Record, Hash)>, LogError> {
        let mut reader = self.reader.take().map_or_else(|| self.log.read_after(&self.cursor), Ok)?;
        let sealed = reader.read(most, patience)?;
        let records = sealed.iter().map(|sealed| Ok((sealed.open()?, sealed.hash))).collect::<Result<_, _>>()?;
        if !sealed.is_empty() {
            self.cursor = reader.cursor();
        }
        self.reader = Some(reader);
        Ok(records)
    }

    /// Reads at least one of the records that the log is known to hold.
    pub(crate) fn read_known(&mut self) -> Result<Vec<(Record, Hash)>, LogError> {
        let records = self.read(CHUNK, PATIENCE)?;
        if records.is_empty() {
            return Err(LogError::Unavailable(format!("record {} did not arrive", self.cursor.position + 1)));
        }
        Ok(records)
    }

    pub(crate) fn cursor(&self) -> Cursor {
        self.cursor
    }
}
