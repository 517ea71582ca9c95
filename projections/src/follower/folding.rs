//! The thread that keeps the cell at the end of the log, and saves snapshots of it.

use std::time::{Duration, Instant};

use berth_domain::{Hash, Position, Record, log::Cursor};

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
const SNAPSHOT_SPACING: u32 = 30;
/// Once the log has been quiet for this long, fewer events will do.
const LULL: Duration = Duration::from_secs(2);
const SNAPSHOT_EVENTS_IN_A_LULL: usize = 2_000;

impl Follower {
    pub(super) fn keep_folding(&self) -> Result<(), ViewError> {
        let mut tail = Tail::new(self.history.log.clone(), self.fold().cursor);
        let (mut unsaved_events, mut next_snapshot) = (0, Instant::now());
        let Some(head_at_start) = self.persist(|| Ok(self.history.log.head()?))? else { return Ok(()) };
        self.announce(tail.cursor().position, head_at_start);
        let mut paused_at = tail.cursor().position;
        loop {
            let patience = if unsaved_events >= SNAPSHOT_EVENTS_IN_A_LULL { LULL } else { PATIENCE };
            let Some(records) = self.persist(|| Ok(tail.read(CHUNK, patience)?))? else { return Ok(()) };
            let count = records.len();
            if count > 0 {
                unsaved_events += records.iter().map(|(record, _)| record.events.len()).sum::<usize>();
                self.apply(records, tail.cursor());
                self.announce(tail.cursor().position, head_at_start);
            }
            let enough = if count == 0 { SNAPSHOT_EVENTS_IN_A_LULL } else { SNAPSHOT_EVENTS };
            if unsaved_events >= enough && Instant::now() >= next_snapshot {
                (unsaved_events, next_snapshot) = (0, Instant::now() + self.save_snapshot() * (SNAPSHOT_SPACING + 1));
            }
            if (1..CHUNK).contains(&count) {
                self.pace.pause_reading(tail.cursor().position - paused_at);
                paused_at = tail.cursor().position;
            }
        }
    }

    fn apply(&self, records: Vec<(Record, Hash)>, cursor: Cursor) {
        let mut fold = self.fold_mut();
        fold.apply(&records, cursor);
        if fold.pending_bytes() > MOST_PENDING_BYTES {
            fold.discard();
        }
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
