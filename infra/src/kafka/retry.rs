//! Asking again. The client does that by itself only for messages, not for questions about topics.

use std::{
    thread,
    time::{Duration, Instant},
};

use berth_domain::log::LogError;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Repeats `attempt` while the log is unavailable. None begins after `patience`.
pub(super) fn patiently<T>(
    patience: Duration,
    mut attempt: impl FnMut() -> Result<T, LogError>,
) -> Result<T, LogError> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(LogError::Unavailable(cause)) if began.elapsed() < patience => {
                tracing::debug!("{cause}; trying again");
                thread::sleep((began.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            }
            result => return result,
        }
    }
}
