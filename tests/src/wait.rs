//! Waiting for conditions.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Generous, since tests share their machine. Only a test that fails waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Returns the first thing that `look` finds.
#[track_caller]
pub fn eventually<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, look)
}

#[track_caller]
pub fn eventually_within<T>(patience: Duration, what: &str, look: impl FnMut() -> Option<T>) -> T {
    match poll(patience, look) {
        Some(found) => found,
        None => panic!("waited {patience:?} in vain for: {what}"),
    }
}

pub(crate) fn poll<T>(patience: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        let is_last = began.elapsed() > patience;
        let found = look();
        if found.is_some() || is_last {
            return found;
        }
        thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
}
