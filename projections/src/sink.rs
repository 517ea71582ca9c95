//! Writing rendered rows to a table that other servers may write too.

use std::sync::Arc;

use berth_domain::{
    Position,
    log::{EventLog, LogError},
};

use crate::{
    SCHEMA, ViewError,
    fold::Rendered,
    store::{Checkpoint, StoreError, Table, ViewStore},
};

pub(crate) struct Sink {
    store: Arc<dyn ViewStore>,
    table: Table,
    /// The checkpoint that this sink wrote last, unless it has learnt of another since.
    written: Option<Checkpoint>,
}

pub(crate) enum Written {
    /// The table has the rows, and is at this position.
    Through(Position),
    /// It lacks earlier records.
    Gap,
    /// Its rows have the shapes of another release.
    OtherSchema(u32),
}

impl Sink {
    pub(crate) fn new(store: Arc<dyn ViewStore>, table: Table) -> Self {
        Self { store, table, written: None }
    }

    pub(crate) fn write(&mut self, rendered: &Rendered) -> Result<Written, ViewError> {
        let next = &rendered.checkpoint;
        loop {
            let found = match self.written.take() {
                Some(written) if (rendered.after..next.cursor.position).contains(&written.cursor.position) => {
                    Some(written)
                }
                _ => self.store.checkpoint(self.table)?,
            };
            let position = found.map_or(0, |found| found.cursor.position);
            if let Some(found) = &found {
                check_same_history(found, next)?;
                if found.schema != SCHEMA {
                    return Ok(Written::OtherSchema(found.schema));
                }
            }
            if position >= next.cursor.position {
                return Ok(Written::Through(position));
            }
            if position < rendered.after {
                return Ok(Written::Gap);
            }
            match self.store.write(self.table, found.as_ref(), next, &rendered.changes) {
                Ok(()) => {
                    self.written = Some(*next);
                    return Ok(Written::Through(next.cursor.position));
                }
                Err(StoreError::Moved) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn check_same_history(found: &Checkpoint, own: &Checkpoint) -> Result<(), ViewError> {
    if found.cell != own.cell {
        return Err(ViewError::Foreign(format!("they are of cell {}, and the log is of {}", found.cell, own.cell)));
    }
    if found.cursor.position == own.cursor.position && found.cursor.hash != own.cursor.hash {
        return Err(ViewError::Foreign(format!("they have another hash for record {}", own.cursor.position)));
    }
    Ok(())
}

/// The position of the live views. It refuses those whose last record the log does not hold.
pub(crate) fn checked_position(log: &dyn EventLog, store: &dyn ViewStore) -> Result<Position, ViewError> {
    let Some(Checkpoint { cell, cursor, .. }) = store.checkpoint(Table::Live)? else { return Ok(0) };
    match log.read_after(&cursor) {
        Ok(_) => Ok(cursor.position),
        Err(LogError::Damaged(cause)) => Err(ViewError::Foreign(format!(
            "they are of another cell, or the log was cut or replaced: they end at record {} of cell {cell}, but {cause}",
            cursor.position
        ))),
        Err(error) => Err(error.into()),
    }
}
