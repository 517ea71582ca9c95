//! The follower's work as plain calls, with no thread and no clock.

use std::{sync::Arc, time::Duration};

use berth_domain::{
    Cell, Position,
    log::{Cursor, EventLog, Moment, SnapshotStore},
};

use crate::{
    History, ViewError,
    fold::{Fold, Rendered},
    sink::{self, Sink, Written},
    store::{StoreError, Table, ViewStore},
    tail::Tail,
};

/// While it catches up, a projector writes rows when it has about this many bytes of them.
const BULK_BYTES: usize = 4 << 20;

/// Folds a log into one table of a view store. After an error that is not fatal, any call may be made again.
pub struct Projector {
    /// None for a rebuild, which trusts no snapshot.
    history: Option<History>,
    store: Arc<dyn ViewStore>,
    tail: Tail,
    fold: Fold,
    sink: Sink,
    unwritten: Option<Rendered>,
}

impl Projector {
    /// Goes on from where the live views are.
    pub fn open(
        log: Arc<dyn EventLog>,
        snapshots: Arc<dyn SnapshotStore>,
        store: Arc<dyn ViewStore>,
    ) -> Result<Self, ViewError> {
        Self::resume(&History::new(log, snapshots), store)
    }

    pub(crate) fn resume(history: &History, store: Arc<dyn ViewStore>) -> Result<Self, ViewError> {
        let stored = sink::checked_position(&*history.log, &*store)?;
        let fold = Fold::new(history.snapshot(Moment::Position(stored)), stored);
        let (tail, sink) = (Tail::new(history.log.clone(), fold.cursor), Sink::new(store.clone(), Table::Live));
        Ok(Self { history: Some(history.clone()), store, tail, fold, sink, unwritten: None })
    }

    /// Starts on an empty table beside the live one.
    pub(crate) fn begin_rebuild(log: Arc<dyn EventLog>, store: Arc<dyn ViewStore>) -> Result<Self, ViewError> {
        store.begin_rebuild()?;
        let fold = Fold::new((Cursor::default(), Cell::default()), 0);
        let (tail, sink) = (Tail::new(log, fold.cursor), Sink::new(store.clone(), Table::Rebuilding));
        Ok(Self { history: None, store, tail, fold, sink, unwritten: None })
    }

    pub fn cell(&self) -> &Cell {
        &self.fold.cell
    }

    /// Applies the next records to the cell, and tells how many there were.
    pub fn read(&mut self, most: usize, patience: Duration) -> Result<usize, ViewError> {
        let records = self.tail.read(most, patience)?;
        self.fold.apply(&records, self.tail.cursor());
        Ok(records.len())
    }

    /// Writes the rows of all that was read, and gives the position of the views.
    ///
    /// If the views have gone back, so does the projector, and it has to read those records again.
    pub fn flush(&mut self) -> Result<Position, ViewError> {
        loop {
            let is_retry = self.unwritten.is_some();
            let Some(rendered) = self.unwritten.take().or_else(|| self.fold.render()) else { return Ok(0) };
            match self.sink.write(self.unwritten.insert(rendered))? {
                Written::Through(position) => {
                    self.unwritten = None;
                    if !is_retry {
                        return Ok(position);
                    }
                }
                Written::Gap => {
                    *self = Self::resume(self.history.as_ref().ok_or(StoreError::Moved)?, self.store.clone())?;
                }
                Written::OtherSchema(_) => return Err(ViewError::Rebuilding),
            }
        }
    }

    /// Brings the table at least to `target`, which the log must hold, and tells `progress` of each position read.
    pub(crate) fn run_to(&mut self, target: Position, progress: &mut dyn FnMut(Position)) -> Result<(), ViewError> {
        loop {
            while self.cell().position() < target && self.fold.pending_bytes() < BULK_BYTES {
                let records = self.tail.read_known()?;
                self.fold.apply(&records, self.tail.cursor());
                progress(self.cell().position());
            }
            if self.flush()? >= target {
                return Ok(());
            }
        }
    }

    /// Makes the rebuilt table the live one, and gives its position.
    pub(crate) fn finish_rebuild(mut self) -> Result<Position, ViewError> {
        self.flush()?;
        let Some(Rendered { checkpoint, .. }) = self.fold.render() else { return Ok(0) };
        self.store.finish_rebuild(&checkpoint)?;
        Ok(checkpoint.cursor.position)
    }
}

/// Rebuilds the views from the whole log, whatever they held, and gives the position that they are then at.
///
/// `progress` gets the records done and their total.
pub fn rebuild(
    log: Arc<dyn EventLog>,
    store: Arc<dyn ViewStore>,
    progress: &mut dyn FnMut(Position, Position),
) -> Result<Position, ViewError> {
    let head = log.head()?;
    let mut projector = Projector::begin_rebuild(log, store)?;
    projector.run_to(head, &mut |done| progress(done, head.max(done)))?;
    projector.finish_rebuild()
}
