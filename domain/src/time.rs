//! Log time and lengths of time. Both are inputs: the domain reads no clock.

use std::{fmt, ops::Add, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::name::parse_text;

/// Milliseconds since 1970 UTC. It displays as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0.try_into().unwrap_or(i64::MAX)).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3}", self.to_jiff())
    }
}

/// A length of time in milliseconds, written like `1h30m` or `250ms`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub u64);

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

impl Span {
    pub const ZERO: Self = Self(0);
    /// A hundred years: the longest that is read, so that no clock overflows.
    pub const LONGEST: Self = Self::hours(100 * 365 * 24);

    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds * 1000)
    }

    pub const fn minutes(minutes: u64) -> Self {
        Self::seconds(minutes * 60)
    }

    pub const fn hours(hours: u64) -> Self {
        Self::minutes(hours * 60)
    }

    pub fn is_zero(&self) -> bool {
        self.0 == 0
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return formatter.write_str("0s");
        }
        let mut rest = self.0;
        for (unit, size) in UNITS {
            if rest >= size {
                write!(formatter, "{}{unit}", rest / size)?;
                rest %= size;
            }
        }
        Ok(())
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("\"{text:.40}\" is not a length of time; write one like 30s, 5m or 1h30m");
        let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
        let (mut rest, mut nanoseconds) = (if text == "0" { "0s" } else { text }, 0.0);
        loop {
            let (number, tail) = rest.split_at(rest.find(|letter| !is_numeric(letter)).ok_or_else(malformed)?);
            let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
            let size = match unit {
                "ns" => 1.0,
                "us" | "µs" => 1e3,
                _ => UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(malformed)?.1 as f64 * 1e6,
            };
            nanoseconds += (number.parse::<f64>().map_err(|_| malformed())? * size).round();
            rest = tail;
            if rest.is_empty() {
                break;
            }
        }
        // Less than a millisecond is not zero, which often means "no limit".
        let span = Self((nanoseconds / 1e6).round().max(nanoseconds.min(1.0)) as u64);
        if span > Self::LONGEST {
            return Err(format!("\"{text:.40}\" is longer than the limit of 100 years"));
        }
        Ok(span)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "a length of time, such as \"30s\"", str::parse)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_reads_back_what_it_writes() {
        for span in [Span::ZERO, Span(1), Span(90_061_001), Span::LONGEST] {
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    }

    #[test]
    fn a_span_takes_fractions_and_small_units() {
        assert_eq!("1.5h".parse(), Ok(Span::minutes(90)));
        assert_eq!("10us".parse(), Ok(Span(1)));
    }

    #[test]
    fn a_span_needs_a_unit_and_has_a_limit() {
        for text in ["", "30", "s", "-1s", "1x", "1s1", "999999999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
