//! Moments and times as clients write them.

use berth_domain::{Timestamp, log::Moment};

/// A position, or a time in RFC 3339.
pub(crate) fn parse_moment(text: &str) -> Result<Moment, String> {
    text.parse()
        .map(Moment::Position)
        .or_else(|_| parse_time(text).map(Moment::Time))
        .map_err(|_| format!("\"{text:.40}\" is neither a position nor a time like 2026-12-01T09:30:00Z"))
}

/// Milliseconds since 1970, or RFC 3339.
pub(crate) fn parse_time(text: &str) -> Result<Timestamp, String> {
    let written = || text.parse().map(|time: jiff::Timestamp| time.as_millisecond().max(0).unsigned_abs());
    let milliseconds = text.parse().or_else(|_| written());
    milliseconds.map(Timestamp).map_err(|_| format!("\"{text:.40}\" is not a time like 2026-12-01T09:30:00Z"))
}
