//! The thread that keeps the cell at the end of the log, and saves snapshots of it.

use std::time::{Duration, Instant};

use berth_domain::Position;

use super::{Follower, RETRY};
use crate::{
    ViewError,
    tail::{CHUNK, Tail},
};

/// How soon a stop is noticed. A record ends the wait at once.
const PATIENCE: Duration = Duration::from_secs(5);
/// Changes that wait for the store may take this much memory. More are dropped, and read from the log again later.
const MOST_PENDING_BYTES: usize = 32 << 20;
/// A snapshot needs this many events since the last, and this many times as long as the last took to save.
const SNAPSHOT_EVENTS: usize = 20_000;
const SNAPSHOT_SPACING: u32 = 10;

impl Follower {
    pub(super) fn keep_folding(&self) -> Result<(), ViewError> {
        let mut tail = Tail::new(self.history.log.clone(), self.fold().cursor);
        let (mut unsaved_events, mut next_snapshot) = (0, Instant::now());
        let Some(head_at_start) = self.persist(|| Ok(self.history.log.head()?))? else { return Ok(()) };
        self.announce(tail.cursor().position, head_at_start);
        while let Some(records) = self.persist(|| Ok(tail.read(CHUNK, PATIENCE)?))? {
            if records.is_empty() {
                continue;
            }
            let mut fold = self.fold_mut();
            fold.apply(&records, tail.cursor());
            if fold.pending_bytes() > MOST_PENDING_BYTES {
                fold.discard();
            }
            drop(fold);
            self.announce(tail.cursor().position, head_at_start);
            unsaved_events += records.iter().map(|(record, _)| record.events.len()).sum::<usize>();
            if unsaved_events >= SNAPSHOT_EVENTS && Instant::now() >= next_snapshot {
                (unsaved_events, next_snapshot) = (0, Instant::now() + self.save_snapshot() * (SNAPSHOT_SPACING + 1));
            }
            if records.len() < CHUNK {
                drop(records);
                self.pace.pause_reading();
            }
        }
        Ok(())
    }

    /// Tries until the log answers. None once the follower is stopped.
    fn persist<T>(&self, mut attempt: impl FnMut() -> Result<T, ViewError>) -> Result<Option<T>, ViewError> {
        let mut has_warned = false;
        while !self.pace.is_stopped() {
            match attempt() {
                Err(error) if !error.is_fatal() => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(%error, "the views wait for the log");
                    }
                    self.pace.rest(RETRY);
                }
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }

    fn announce(&self, position: Position, head_at_start: Position) {
        self.report(|progress| (progress.folded, progress.caught_up) = (position, position >= head_at_start));
        self.pace.set_folded(position);
    }

    /// Tells how long it took.
    fn save_snapshot(&self) -> Duration {
        let (began, fold) = (Instant::now(), self.fold());
        if let Err(error) = self.history.snapshots.save(&fold.cursor, &fold.cell) {
            tracing::warn!(%error, "a snapshot could not be saved");
        }
        began.elapsed()
    }
}
