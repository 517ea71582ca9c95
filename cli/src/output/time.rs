//! Times, as people read and write them.

use std::time::{SystemTime, UNIX_EPOCH};

use berth_domain::{Span, Timestamp};
use jiff::{civil::DateTime, tz::TimeZone};

pub(crate) fn now() -> Timestamp {
    Timestamp(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64))
}

/// In the local time zone, to the second: `2026-12-25 14:03:07`.
pub(crate) fn local(time: Timestamp) -> String {
    match jiff::Timestamp::from_millisecond(time.0 as i64) {
        Ok(time) => time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string(),
        Err(_) => time.to_string(),
    }
}

/// The server words its times in UTC. This rewrites those in a text as [`local`] has them.
pub(crate) fn localized(text: &str) -> String {
    const LENGTH: usize = "2026-12-25T14:03:07.000Z".len();
    let piece = |piece: &str| {
        let (words, written) = piece.split_at_checked(piece.len().checked_sub(LENGTH)?)?;
        let time = Timestamp(written.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()?);
        Some(format!("{words}{}", local(time)))
    };
    text.split_inclusive('Z').map(|text| piece(text).unwrap_or_else(|| text.to_owned())).collect()
}

/// `3m20s ago` or `in 30s`.
pub(crate) fn relative(time: Timestamp, now: Timestamp) -> String {
    if time > now { format!("in {}", rough(time.since(now))) } else { format!("{} ago", rough(now.since(time))) }
}

/// For what has not happened yet, even if its time has come.
pub(crate) fn upcoming(due: Timestamp) -> String {
    let wait = rough(due.since(now()));
    if wait.is_zero() { "now".to_owned() } else { format!("in {wait}") }
}

/// Rounded to its two largest units, and to whole seconds.
pub(crate) fn rough(span: Span) -> Span {
    let step = [(Span::hours(24), Span::hours(1)), (Span::hours(1), Span::minutes(1))]
        .into_iter()
        .find_map(|(from, step)| (span >= from).then_some(step))
        .unwrap_or(Span::seconds(1));
    Span((span.0 + step.0 / 2) / step.0 * step.0)
}

/// Reads RFC 3339, a local date with or without a time, or a length of time before now, such as `10m` or `10m ago`.
pub(crate) fn parse(text: &str) -> Result<Timestamp, String> {
    if let Ok(span) = text.trim_start_matches('-').trim_end_matches(" ago").parse::<Span>() {
        return Ok(Timestamp(now().0.saturating_sub(span.0)));
    }
    let in_local_zone = |_| Ok(text.parse::<DateTime>()?.to_zoned_datetime(TimeZone::system())?.timestamp());
    let time = text.parse::<jiff::Timestamp>().or_else(in_local_zone).map_err(|_: jiff::Error| {
        format!("\"{text:.40}\" is not a time; write one like 2026-12-25T14:00:00Z, \"2026-12-25 14:00\" or 10m")
    })?;
    Ok(Timestamp(time.as_millisecond().try_into().unwrap_or(0)))
}

/// As [`parse`], for the end of a range. A local time covers all of its second, since it is printed no finer.
pub(crate) fn parse_end(text: &str) -> Result<Timestamp, String> {
    let is_as_printed = DateTime::strptime("%F %T", text).is_ok();
    parse(text).map(|time| if is_as_printed { time + Span(999) } else { time })
}

/// For `--at`: a position as it is, or a time as RFC 3339. GraphQL's `at` arguments take either.
pub(crate) fn parse_moment(text: &str) -> Result<String, String> {
    match text.parse::<u64>() {
        Ok(position) => Ok(position.to_string()),
        Err(_) => parse_end(text).map(|time| time.to_string()).map_err(|fault| fault + ", or a position"),
    }
}
