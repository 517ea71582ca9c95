//! Booleans, lengths of time, sizes, limits and exit statuses, as systemd writes them.

use std::ops::RangeInclusive;

use berth_domain::{
    Span,
    spec::{ExitSet, ResourceLimit, signal_name},
};

const DAY: f64 = 86_400.0;
/// In seconds.
const TIME_UNITS: [(&[&str], f64); 9] = [
    (&["us", "usec", "µs", "μs"], 1e-6),
    (&["ms", "msec"], 1e-3),
    (&["s", "sec", "second", "seconds"], 1.0),
    (&["m", "min", "minute", "minutes"], 60.0),
    (&["h", "hr", "hour", "hours"], 3600.0),
    (&["d", "day", "days"], DAY),
    (&["w", "week", "weeks"], 7.0 * DAY),
    (&["M", "month", "months"], 365.25 / 12.0 * DAY),
    (&["y", "year", "years"], 365.25 * DAY),
];
/// The first status of each run of names: those of the LSB, and those of `sysexits.h`.
const STATUS_NAMES: [(i32, &str); 2] = [
    (0, "SUCCESS FAILURE INVALIDARGUMENT NOTIMPLEMENTED NOPERMISSION NOTINSTALLED NOTCONFIGURED NOTRUNNING"),
    (
        64,
        "USAGE DATAERR NOINPUT NOUSER NOHOST UNAVAILABLE SOFTWARE OSERR OSFILE CANTCREAT IOERR TEMPFAIL PROTOCOL \
         NOPERM CONFIG",
    ),
];

pub(super) fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "yes" | "y" | "true" | "t" | "on" => Ok(true),
        "0" | "no" | "n" | "false" | "f" | "off" | "" => Ok(false),
        _ => Err(format!("\"{text:.40}\" is not yes or no")),
    }
}

pub(super) fn number<T: TryFrom<i64>>(text: &str, range: RangeInclusive<i64>) -> Result<T, String> {
    let number = text.parse().ok().filter(|number| range.contains(number)).and_then(|number| T::try_from(number).ok());
    number.ok_or_else(|| format!("\"{text:.40}\" is not a number from {} to {}", range.start(), range.end()))
}

pub(super) fn mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o7777);
    mode.ok_or_else(|| format!("\"{text:.40}\" is not a mode; write octal digits, like 0750"))
}

pub(super) fn span(text: &str) -> Result<Span, String> {
    if text == "infinity" {
        return Ok(Span::LONGEST);
    }
    let milliseconds = seconds(text, 1.0)? * 1000.0;
    // Less than a millisecond is not zero, which often means "no limit".
    Ok(Span(milliseconds.round().max(milliseconds.ceil().min(1.0)) as u64).min(Span::LONGEST))
}

/// Zero is no limit.
pub(super) fn timeout(text: &str) -> Result<Span, String> {
    span(text).map(|span| if span == Span::LONGEST { Span::ZERO } else { span })
}

/// `bare` is the unit of a number that names none.
fn seconds(text: &str, bare: f64) -> Result<f64, String> {
    let malformed = || format!("\"{text:.40}\" is not a length of time; write one like 30, 500ms or 1min 30s");
    let (mut rest, mut seconds) = (text, 0.0);
    loop {
        let (number, tail) = split_where(rest, |letter| !letter.is_ascii_digit() && letter != '.');
        let (unit, tail) = split_where(tail.trim_start(), |letter| !letter.is_alphabetic());
        let named = TIME_UNITS.iter().find(|(names, _)| names.contains(&unit)).map(|(_, size)| *size);
        let size = if unit.is_empty() { bare } else { named.ok_or_else(malformed)? };
        seconds += number.parse::<f64>().map_err(|_| malformed())? * size;
        rest = tail.trim_start();
        if rest.is_empty() {
            return Ok(seconds);
        }
    }
}

fn split_where(text: &str, is_end: fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(is_end).unwrap_or(text.len()))
}

/// `K` is 1024.
pub(crate) fn byte_size(text: &str) -> Result<u64, String> {
    let (number, unit) = split_where(text, char::is_alphabetic);
    let power = ["", "K", "M", "G", "T", "P", "E"].iter().position(|prefix| *prefix == unit.trim_end_matches('B'));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * 1024f64.powi(power as i32)) as u64),
        _ => Err(format!("\"{text:.40}\" is not a size; write one like 4096, 64K or 1G")),
    }
}

/// `SOFT[:HARD]`, in the unit of the limit that is named.
pub(super) fn resource_limit(name: &str, text: &str) -> Result<ResourceLimit, String> {
    let one = |text: &str| match name {
        _ if text == "infinity" => Ok(None),
        "CPU" => seconds(text, 1.0).map(|seconds| Some(seconds.ceil() as u64)),
        "RTTIME" => seconds(text, 1e-6).map(|seconds| Some((seconds * 1e6).round() as u64)),
        "NICE" if text.starts_with(['+', '-']) => number(text, -20..=19).map(|level: i64| Some(level.abs_diff(20))),
        "AS" | "CORE" | "DATA" | "FSIZE" | "MEMLOCK" | "MSGQUEUE" | "RSS" | "STACK" => byte_size(text).map(Some),
        _ => text.parse().map(Some).map_err(|_| format!("\"{text:.40}\" is not a number or infinity")),
    };
    let (soft, hard) = text.split_once(':').unwrap_or((text, text));
    let limit = ResourceLimit { soft: one(soft)?, hard: one(hard)? };
    if limit.soft.unwrap_or(u64::MAX) > limit.hard.unwrap_or(u64::MAX) {
        return Err("the soft limit is above the hard one".to_owned());
    }
    Ok(limit)
}

/// An empty text empties the set.
pub(super) fn add_statuses(set: &mut ExitSet, text: &str) -> Result<(), String> {
    if text.is_empty() {
        *set = ExitSet::default();
    }
    for word in text.split_whitespace() {
        let named = |(first, names): &(i32, &str)| {
            (*first..).zip(names.split(' ')).find(|(_, name)| *name == word).map(|(code, _)| code)
        };
        if word.starts_with(|first: char| first.is_ascii_digit()) {
            add_once(&mut set.codes, number(word, 0..=255)?);
        } else if let Some(code) = STATUS_NAMES.iter().find_map(named) {
            add_once(&mut set.codes, code);
        } else {
            let unknown = || format!("\"{word:.40}\" is neither an exit status nor a signal");
            add_once(&mut set.signals, signal_name(word).ok_or_else(unknown)?);
        }
    }
    Ok(())
}

fn add_once<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}
