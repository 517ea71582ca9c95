//! The thread that writes the rows, and the rebuild beside it.

use std::sync::TryLockError;

use berth_domain::Position;

use super::{Follower, RETRY, Views};
use crate::{
    Projector, SCHEMA, ViewError,
    fold::Rendered,
    sink::{self, Written},
    store::StoreError,
};

impl Views {
    /// Rebuilds the views beside the live ones, which go on meanwhile, and gives their position. It blocks.
    ///
    /// `progress` gets the records done and their total.
    pub fn rebuild(&self, progress: &mut dyn FnMut(Position, Position)) -> Result<Position, ViewError> {
        self.0.rebuild(progress)
    }
}

impl Follower {
    /// `is_checked` says whether the views are known to be this log's.
    pub(super) fn keep_storing(&self, mut is_checked: bool) -> Result<(), ViewError> {
        let (mut position, mut last_batch) = (0, 0);
        while self.pace.await_writing(position, last_batch) {
            let Some(rendered) = self.fold_mut().render() else { continue };
            position = rendered.checkpoint.cursor.position;
            last_batch = position - rendered.after;
            while !self.pace.is_stopped() {
                match self.store_rows(&rendered, &mut is_checked) {
                    Ok(stored) => {
                        self.report(|progress| (progress.stored, progress.trouble) = (stored, None));
                        break;
                    }
                    Err(error) if error.is_fatal() => return Err(error),
                    Err(error) => {
                        if self.progress.borrow().trouble.is_none() {
                            tracing::warn!(%error, "the views fall behind until their store is back");
                        }
                        self.report(|progress| progress.trouble = Some(error));
                        self.pace.rest(RETRY);
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes the rows, after whatever the store lacks before them, and gives its position.
    fn store_rows(&self, rendered: &Rendered, is_checked: &mut bool) -> Result<Position, ViewError> {
        if !*is_checked {
            sink::checked_position(&*self.history.log, &*self.store)?;
            *is_checked = true;
        }
        loop {
            let written = self.sink().write(rendered)?;
            match written {
                Written::Through(position) => return Ok(position),
                Written::Gap => {
                    self.report(|progress| progress.trouble = None);
                    let mut projector = Projector::resume(&self.history, self.store.clone())?;
                    projector.run_to(self.history.log.head()?, &mut |_| {})?;
                }
                Written::OtherSchema(schema) if schema < SCHEMA => {
                    tracing::info!("the views are of an older release, and are being rebuilt");
                    self.report(|progress| progress.trouble = Some(ViewError::Rebuilding));
                    self.rebuild(&mut |_, _| {})?;
                }
                // To rebuild them would start a fight with the newer server that shares the store.
                Written::OtherSchema(_) => {
                    let cause = "a newer release of berth wrote it; upgrade this server, or run `berth replay`";
                    return Err(StoreError::Unavailable(cause.to_owned()).into());
                }
            }
        }
    }

    fn rebuild(&self, progress: &mut dyn FnMut(Position, Position)) -> Result<Position, ViewError> {
        let alone = self.rebuild.try_lock();
        if matches!(alone, Err(TryLockError::WouldBlock)) {
            return Err(ViewError::Rebuilding);
        }
        let log = &self.history.log;
        let mut projector = Projector::begin_rebuild(log.clone(), self.store.clone())?;
        let mut run_to_head = || {
            let head = log.head()?;
            projector.run_to(head, &mut |done| progress(done, head.max(done)))
        };
        // The second round is for what came during the first, so that the last, which holds up the live views, is short.
        run_to_head()?;
        run_to_head()?;
        let _paused = self.sink();
        run_to_head()?;
        let position = projector.finish_rebuild()?;
        self.pace.doubt_store();
        Ok(position)
    }
}
