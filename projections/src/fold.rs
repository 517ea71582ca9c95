//! A cell that is folded from the log, and what has changed in it since its rows were last rendered.

use std::{collections::BTreeSet, mem};

use berth_domain::{Cell, Hash, Name, Position, Record, Subject, log::Cursor};

use crate::{
    SCHEMA, render,
    store::{Change, Checkpoint, Row},
    story,
};

pub(crate) struct Fold {
    pub(crate) cell: Cell,
    pub(crate) cursor: Cursor,
    batch: Batch,
}

/// What the records after one position have changed.
#[derive(Default)]
struct Batch {
    after: Position,
    /// A job's row goes by its name, which outlives an incarnation.
    jobs: BTreeSet<Name>,
    subjects: BTreeSet<Subject>,
    /// Rows that tell of the past, and never change.
    history: Vec<Row>,
    history_bytes: usize,
}

/// Brings views that are anywhere from `after` on to the checkpoint.
pub(crate) struct Rendered {
    pub(crate) after: Position,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) changes: Vec<Change>,
}

impl Fold {
    /// The views already have the records up to `stored`, so those are only applied.
    pub(crate) fn new((cursor, cell): (Cursor, Cell), stored: Position) -> Self {
        Self { cell, cursor, batch: Batch { after: stored.max(cursor.position), ..Batch::default() } }
    }

    /// Applies the records, of which the last ends at `cursor`.
    pub(crate) fn apply(&mut self, records: &[(Record, Hash)], cursor: Cursor) {
        for (record, hash) in records {
            if record.position <= self.batch.after {
                self.cell.apply(record);
                continue;
            }
            let told = story::tell(&mut self.cell, record, *hash);
            for row in told.ended.iter().map(render::incarnation_row).chain([render::record_row(&told.record)]) {
                self.batch.history_bytes += row.json.len();
                self.batch.history.push(row);
            }
            self.batch.jobs.extend(told.record.jobs);
            self.batch.subjects.extend(told.subjects);
        }
        self.cursor = cursor;
    }

    /// A measure of the memory that waits to be rendered.
    pub(crate) fn pending_bytes(&self) -> usize {
        self.batch.history_bytes + self.batch.subjects.len() * size_of::<Subject>()
    }

    /// Renders what has changed, and begins a new batch. None until the log has a record.
    pub(crate) fn render(&mut self) -> Option<Rendered> {
        let checkpoint = Checkpoint { cell: self.cell.id()?, schema: SCHEMA, cursor: self.cursor };
        let Batch { after, jobs, subjects, history, .. } = self.take_batch();
        let mut changes: Vec<_> = jobs.iter().map(|name| render::job_change(&self.cell, name)).collect();
        changes.extend(subjects.iter().filter_map(|subject| render::change(&self.cell, subject)));
        changes.extend(history.into_iter().map(Change::Put));
        Some(Rendered { after: after.min(self.cursor.position), checkpoint, changes })
    }

    /// Forgets what has changed. The views must then be brought up to here by another fold.
    pub(crate) fn discard(&mut self) {
        self.take_batch();
    }

    fn take_batch(&mut self) -> Batch {
        let after = self.batch.after.max(self.cursor.position);
        mem::replace(&mut self.batch, Batch { after, ..Batch::default() })
    }
}
