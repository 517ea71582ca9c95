//! The past, read from the log itself.

use std::sync::Arc;

use berth_domain::{
    Cell, Position,
    log::{Cursor, EventLog, Moment, SnapshotStore},
};

use crate::{
    RecordFilter, ViewError,
    rows::RecordRow,
    story,
    tail::{CHUNK, PATIENCE, Tail},
};

#[derive(Clone)]
pub struct History {
    pub(crate) log: Arc<dyn EventLog>,
    pub(crate) snapshots: Arc<dyn SnapshotStore>,
}

impl History {
    pub fn new(log: Arc<dyn EventLog>, snapshots: Arc<dyn SnapshotStore>) -> Self {
        Self { log, snapshots }
    }

    /// The cell as it was at that moment.
    pub fn cell_at(&self, moment: Moment) -> Result<Cell, ViewError> {
        let head = self.log.head()?;
        let last = match moment {
            Moment::Position(wanted) if wanted > head => return Err(ViewError::Future { wanted, head }),
            Moment::Position(wanted) => wanted,
            Moment::Latest | Moment::Time(_) => head,
        };
        let (cursor, mut cell) = self.snapshot(moment);
        let mut tail = Tail::new(self.log.clone(), cursor);
        while cell.position() < last {
            for (record, _) in tail.read_known()? {
                if !moment.includes(record.position, record.time) {
                    return Ok(cell);
                }
                cell.apply(&record);
            }
        }
        Ok(cell)
    }

    /// Gives `each` the records that pass the filter, oldest first, for as long as it answers true.
    pub fn records(&self, filter: &RecordFilter, each: &mut dyn FnMut(RecordRow) -> bool) -> Result<(), ViewError> {
        self.tell_up_to(self.log.head()?, filter, each)
    }

    /// As [`Self::records`], but at the end of the log it waits for more.
    pub fn follow(&self, filter: &RecordFilter, each: &mut dyn FnMut(RecordRow) -> bool) -> Result<(), ViewError> {
        self.tell_up_to(Position::MAX, filter, each)
    }

    fn tell_up_to(
        &self,
        last: Position,
        filter: &RecordFilter,
        each: &mut dyn FnMut(RecordRow) -> bool,
    ) -> Result<(), ViewError> {
        let (cursor, mut cell) = self.snapshot(filter.start());
        let mut tail = Tail::new(self.log.clone(), cursor);
        while cell.position() < last.min(filter.to.unwrap_or(last)) && filter.until.is_none_or(|end| cell.time() <= end)
        {
            for (record, hash) in tail.read(CHUNK, PATIENCE)? {
                let row = story::tell(&mut cell, &record, hash).record;
                if filter.matches(&row) && !each(row) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The newest snapshot of this log that is not after the moment, or else the start.
    pub(crate) fn snapshot(&self, moment: Moment) -> (Cursor, Cell) {
        self.snapshots.load(moment, &|cursor| self.log.read_after(cursor).is_ok()).unwrap_or_default()
    }
}
