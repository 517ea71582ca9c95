//! When the follower's threads work. Left alone they gather large batches; a query that waits hurries them.

use std::{
    sync::{Condvar, Mutex, MutexGuard},
    time::Duration,
};

use berth_domain::Position;

/// How long records are left to gather in the log, and then in the cell.
const READ_PAUSE: Duration = Duration::from_millis(20);
const WRITE_PAUSE: Duration = Duration::from_millis(50);
/// After a batch of this many records the log is busy, and the pauses are longer: a larger batch costs each record less.
const BUSY_BATCH: u64 = 100;
const BUSY_FACTOR: u32 = 4;

#[derive(Default)]
pub(crate) struct Pace {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    folded: Position,
    /// One for each query that waits.
    awaited: Vec<Position>,
    /// The store may not be where it was left.
    in_doubt: bool,
    stopped: bool,
}

/// Hurries the follower for as long as it exists.
pub(super) struct Hurry<'a>(&'a Pace, Position);

impl Pace {
    pub(super) fn hurry_to(&self, position: Position) -> Hurry<'_> {
        self.change(|state| state.awaited.push(position));
        Hurry(self, position)
    }

    pub(super) fn set_folded(&self, position: Position) {
        self.change(|state| state.folded = position);
    }

    /// Has the store's checkpoint looked at again, even if no record comes.
    pub(crate) fn doubt_store(&self) {
        self.change(|state| state.in_doubt = true);
    }

    pub(super) fn stop(&self) {
        self.change(|state| state.stopped = true);
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.state().stopped
    }

    pub(super) fn pause_reading(&self, last_batch: u64) {
        self.wait(pause_after(last_batch, READ_PAUSE), |state| {
            state.awaited.iter().any(|awaited| *awaited > state.folded)
        });
    }

    /// Waits until what came after `rendered` should be written. False once the follower is stopped.
    pub(super) fn await_writing(&self, rendered: Position, last_batch: u64) -> bool {
        self.wait(Duration::MAX, |state| state.folded > rendered || state.in_doubt);
        self.wait(pause_after(last_batch, WRITE_PAUSE), |state| {
            state.awaited.iter().any(|awaited| (rendered + 1..=state.folded).contains(awaited))
        });
        let mut state = self.state();
        state.in_doubt = false;
        !state.stopped
    }

    pub(super) fn rest(&self, time: Duration) {
        self.wait(time, |_| false);
    }

    fn wait(&self, most: Duration, is_over: impl Fn(&State) -> bool) {
        drop(self.changed.wait_timeout_while(self.state(), most, |state| !state.stopped && !is_over(state)));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with the pace in hand")
    }
}

fn pause_after(batch: u64, usual: Duration) -> Duration {
    if batch < BUSY_BATCH { usual } else { usual * BUSY_FACTOR }
}

impl Drop for Hurry<'_> {
    fn drop(&mut self) {
        let awaited = &mut self.0.state().awaited;
        if let Some(index) = awaited.iter().position(|position| *position == self.1) {
            awaited.swap_remove(index);
        }
    }
}
