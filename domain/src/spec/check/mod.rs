//! The rules that a spec must keep, whichever format it came from. The scheduler and the agent rely on them.

mod daemon;
mod group;
mod job;
mod pool;
mod service;
mod task;

use std::{collections::BTreeSet, fmt, io};

use serde::Serialize;
use serde_json::ser::{CharEscape, Formatter};

use super::{Variables, signal_name};
use crate::{Refusal, limits, name::name_fault};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecFault {
    /// The blocks that lead to the fault, like `group "web"`, `template 2` or `update`.
    pub path: Vec<String>,
    pub message: String,
}

impl fmt::Display for SpecFault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(formatter, "{}: ", self.path.join(", "))?;
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for SpecFault {}

impl From<String> for SpecFault {
    fn from(message: String) -> Self {
        Self { path: Vec::new(), message }
    }
}

impl From<SpecFault> for Refusal {
    fn from(fault: SpecFault) -> Self {
        Self::invalid("invalid_spec", fault.to_string())
    }
}

type Checked = Result<(), SpecFault>;

macro_rules! ensure {
    ($rule:expr, $($message:tt)*) => {
        let holds: bool = $rule;
        if !holds {
            return Err(format!($($message)*).into());
        }
    };
}

use ensure;

fn within(step: impl fmt::Display, checked: Checked) -> Checked {
    checked.map_err(|mut fault| {
        fault.path.insert(0, step.to_string());
        fault
    })
}

fn optional<T>(kind: &str, item: &Option<T>, check: impl Fn(&T) -> Checked) -> Checked {
    within(kind, item.as_ref().map_or(Ok(()), check))
}

fn at_most(kind: &str, count: usize, most: usize) -> Checked {
    ensure!(count <= most, "there are {count} {kind} entries; the limit is {most}");
    Ok(())
}

fn each<T>(kind: &str, items: &[T], most: usize, check: impl Fn(&T) -> Checked) -> Checked {
    at_most(kind, items.len(), most)?;
    items.iter().zip(1..).try_for_each(|(item, number)| within(format_args!("{kind} {number}"), check(item)))
}

fn each_named<T>(
    kind: &str,
    items: &[T],
    most: usize,
    name_of: fn(&T) -> &str,
    check: impl Fn(&T) -> Checked,
) -> Checked {
    at_most(kind, items.len(), most)?;
    let mut seen = BTreeSet::new();
    for (item, number) in items.iter().zip(1..) {
        let name = name_of(item);
        within(format_args!("{kind} {number}"), check_name(name, kind))?;
        let checked = if seen.insert(name) { check(item) } else { Err("the name is used twice".to_owned().into()) };
        within(format_args!("{kind} {name:?}"), checked)?;
    }
    Ok(())
}

fn check_name(name: &str, what: &str) -> Checked {
    name_fault(name).map_or(Ok(()), |fault| Err(format!("the {what}'s name {fault}").into()))
}

/// For what becomes part of a process's environment.
fn check_variables(kind: &str, variables: &Variables) -> Checked {
    let check = |(name, value): (&String, &String)| {
        ensure!(!name.is_empty() && !name.contains(['=', '\0']), "{:?} cannot name a variable", format!("{name:.60}"));
        ensure!(!value.contains('\0'), "the value of {name:.60} holds a NUL");
        Ok(())
    };
    within(kind, variables.iter().try_for_each(check))
}

fn check_signal(name: &String) -> Checked {
    ensure!(signal_name(name).as_ref() == Some(name), "\"{name:.40}\" is not a signal; write one like SIGTERM");
    Ok(())
}

/// Whether the path never climbs more than `levels` folders above where it starts.
fn stays_within(path: &str, levels: usize) -> bool {
    let step = |depth: usize, part| match part {
        "" | "." => Some(depth),
        ".." => depth.checked_sub(1),
        _ => Some(depth + 1),
    };
    path.split('/').try_fold(levels, step).is_some()
}

/// Refuses a spec that is too large for a record, or that holds a NUL anywhere.
fn check_storable(spec: &impl Serialize) -> Checked {
    let mut serializer = serde_json::Serializer::with_formatter(Room(limits::SPEC_BYTES), NulDetector);
    spec.serialize(&mut serializer).map_err(|error| error.to_string().into())
}

struct Room(usize);

impl io::Write for Room {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let too_large =
            || io::Error::other(format!("the spec is larger than the limit of {} MiB", limits::SPEC_BYTES >> 20));
        self.0 = self.0.checked_sub(bytes.len()).ok_or_else(too_large)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct NulDetector;

impl Formatter for NulDetector {
    fn write_char_escape<W: ?Sized + io::Write>(&mut self, writer: &mut W, escape: CharEscape) -> io::Result<()> {
        match escape {
            CharEscape::AsciiControl(0) => Err(io::Error::other("a text in the spec holds a NUL")),
            _ => serde_json::ser::CompactFormatter.write_char_escape(writer, escape),
        }
    }
}
