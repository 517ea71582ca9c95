//! A log in memory that fences its writers and can fail a commit, and snapshots of it.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use berth_domain::{
    Cell, Position, SealedRecord,
    log::{Claim, Cursor, EventLog, Leadership, LogError, LogReader, LogWriter, Moment, SnapshotStore},
};

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    records: Vec<SealedRecord>,
    epoch: u64,
    leader: Option<String>,
    /// The next append fails after this many of its records.
    failing_after: Option<usize>,
    /// As JSON, oldest first.
    snapshots: Vec<(Cursor, String)>,
}

impl Log {
    pub fn fail_next_append(&self, after: Option<usize>) {
        self.contents().failing_after = after;
    }

    pub fn end(&self) -> Cursor {
        let contents = self.contents();
        contents.cursor_after(contents.records.len() as Position)
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("nothing panics with the log in hand")
    }
}

impl Contents {
    fn cursor_after(&self, position: Position) -> Cursor {
        let last = self.records.iter().take(position as usize).next_back();
        last.map(|last| Cursor { position: last.position, hash: last.hash, ..Cursor::default() }).unwrap_or_default()
    }
}

impl EventLog for Log {
    fn read_after(&self, after: &Cursor) -> Result<Box<dyn LogReader>, LogError> {
        if self.contents().cursor_after(after.position) != *after {
            return Err(LogError::Damaged(format!("the log does not hold record {}", after.position)));
        }
        Ok(Box::new(Reader { log: self.clone(), cursor: *after }))
    }

    fn cursor_before(&self, position: Position) -> Result<Cursor, LogError> {
        Ok(self.contents().cursor_after(position.saturating_sub(1)))
    }

    fn head(&self) -> Result<Position, LogError> {
        Ok(self.end().position)
    }

    fn leadership(&self, _: Duration) -> Result<Leadership, LogError> {
        Ok(self.contents().leader.clone().map_or(Leadership::Vacant, |address| Leadership::Held { address }))
    }

    fn claim(&self, address: &str) -> Result<Claim, LogError> {
        let mut contents = self.contents();
        (contents.epoch, contents.leader) = (contents.epoch + 1, Some(address.to_owned()));
        let writer = Box::new(Writer { log: self.clone(), epoch: contents.epoch });
        Ok(Claim { writer, head: contents.records.len() as Position })
    }
}

struct Reader {
    log: Log,
    cursor: Cursor,
}

impl LogReader for Reader {
    fn read(&mut self, most: usize, _: Duration) -> Result<Vec<SealedRecord>, LogError> {
        let contents = self.log.contents();
        let records: Vec<_> = contents.records[self.cursor.position as usize..].iter().take(most).cloned().collect();
        self.cursor = contents.cursor_after(self.cursor.position + records.len() as Position);
        Ok(records)
    }

    fn cursor(&self) -> Cursor {
        self.cursor
    }
}

struct Writer {
    log: Log,
    epoch: u64,
}

impl LogWriter for Writer {
    fn append(&mut self, records: &[SealedRecord]) -> Result<(), LogError> {
        self.confirm()?;
        let failing_after = self.log.contents().failing_after.take();
        for record in records.iter().take(failing_after.unwrap_or(usize::MAX)) {
            let end = self.log.end();
            record.check_follows(end.position, &end.hash).expect("a writer continues the chain");
            self.log.contents().records.push(record.clone());
        }
        failing_after.map_or(Ok(()), |_| Err(LogError::Unavailable("the commit's fate is unknown".to_owned())))
    }

    fn confirm(&mut self) -> Result<(), LogError> {
        if self.log.contents().epoch == self.epoch { Ok(()) } else { Err(LogError::Deposed) }
    }
}

impl SnapshotStore for Log {
    fn save(&self, cursor: &Cursor, cell: &Cell) -> Result<(), String> {
        let json = serde_json::to_string(cell).map_err(|error| error.to_string())?;
        self.contents().snapshots.push((*cursor, json));
        Ok(())
    }

    fn load(&self, limit: Moment, belongs: &dyn Fn(&Cursor) -> bool) -> Option<(Cursor, Cell)> {
        let snapshots = self.contents().snapshots.clone();
        snapshots.into_iter().rev().find_map(|(cursor, json)| {
            let cell: Cell = serde_json::from_str(&json).expect("a snapshot can be read");
            (limit.includes(cursor.position, cell.time()) && belongs(&cursor)).then_some((cursor, cell))
        })
    }
}
