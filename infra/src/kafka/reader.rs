//! Reading records: from memory near the end of the log, and from the brokers further back.

use std::{sync::Arc, time::Duration};

use berth_domain::{
    SealedRecord,
    log::{Cursor, LogError, LogReader},
};

use super::{
    Shared,
    history::Loan,
    message::{Fence, Verdict},
    settings::SEND_TIMEOUT,
};
use crate::READ_BYTES;

pub(super) struct Reader {
    log: Arc<Shared>,
    cursor: Cursor,
    catching_up: Option<(Loan, Fence)>,
}

impl Reader {
    pub(super) fn new(log: Arc<Shared>, cursor: Cursor) -> Self {
        Self { log, cursor, catching_up: None }
    }

    /// None if the next record is too far back.
    fn read_recent(&mut self, most: usize, patience: Duration) -> Result<Option<Vec<SealedRecord>>, LogError> {
        let position = self.cursor.position;
        if self.log.watch.wait(patience, |state| (state.fence.cursor.position > position).then_some(()))?.is_none() {
            return Ok(Some(Vec::new()));
        }
        let state = self.log.watch.state();
        Ok(state.records_after(position).map(|recent| {
            let take = |(cursor, record): &(Cursor, SealedRecord)| {
                self.cursor = *cursor;
                record.clone()
            };
            recent.take(most).map(take).collect()
        }))
    }

    /// The next record is known to be there, so this waits for it however impatient the caller is.
    fn read_history(&mut self, records: &mut Vec<SealedRecord>, most: usize) -> Result<(), LogError> {
        let (feed, mut fence) = match self.catching_up.take() {
            Some(going) => going,
            None => (self.log.history.feed_from(self.cursor.offset)?, Fence::at(self.cursor)),
        };
        let mut bytes = 0;
        while records.len() < most && bytes < READ_BYTES {
            match feed.judge_next(&mut fence, if records.is_empty() { SEND_TIMEOUT } else { Duration::ZERO })? {
                Some(Verdict::Record(record)) => {
                    bytes += record.body.len();
                    records.push(record);
                    self.cursor = fence.cursor;
                }
                Some(_) => {}
                None if records.is_empty() => {
                    return Err(self.log.settings.unavailable("records did not arrive in time"));
                }
                None => break,
            }
            // The feed may be ahead of the watch, which is what the log's head is taken from.
            if self.log.watch.state().records_after(self.cursor.position).is_some() && !records.is_empty() {
                return Ok(());
            }
        }
        self.catching_up = Some((feed, fence));
        Ok(())
    }
}

impl LogReader for Reader {
    fn read(&mut self, most: usize, patience: Duration) -> Result<Vec<SealedRecord>, LogError> {
        if let Some(records) = self.read_recent(most, patience)? {
            self.catching_up = None;
            return Ok(records);
        }
        let mut records = Vec::new();
        match self.read_history(&mut records, most) {
            // The records before a bad one are good. The next call meets the bad one first.
            Err(error) if records.is_empty() => Err(error),
            _ => Ok(records),
        }
    }

    fn cursor(&self) -> Cursor {
        self.cursor
    }
}
