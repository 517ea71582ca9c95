//! A file's text, and places in it.

use std::borrow::Cow;

use berth_domain::limits;

use crate::{Diagnostic, Place, Warning, WarningKind};

/// Characters of a line that are shown on each side of a column.
const CONTEXT: usize = 100;
/// Warnings of one kind that are kept for a file.
const MOST_WARNINGS: usize = 200;

pub(crate) struct Source<'a> {
    pub name: &'a str,
    /// With no byte order mark, and `\n` for every line end.
    pub text: Cow<'a, str>,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Result<Self, Diagnostic> {
        if text.len() > limits::BODY_BYTES {
            return Err(Diagnostic::of_file(name, too_large()));
        }
        let text = text.trim_start_matches('\u{feff}');
        let text =
            if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() };
        let source = Self { name, text };
        match source.text.find('\0') {
            Some(offset) => {
                Err(source.explain(At::new(offset, offset + 1).fault("a text file cannot hold a NUL byte")))
            }
            None => Ok(source),
        }
    }

    pub fn explain(&self, Fault { at, message }: Fault) -> Diagnostic {
        let start = self.text.floor_char_boundary(at.start as usize);
        let (before, after) = self.text.split_at(start);
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.split('\n').next().unwrap_or_default();
        let column = head.chars().count();
        let shown = column.min(CONTEXT);
        let meant = tail[..tail.floor_char_boundary(at.end.saturating_sub(at.start) as usize)].chars().take(CONTEXT);
        let first_shown = head.char_indices().rev().take(CONTEXT).last().map_or(0, |(offset, _)| offset);
        let visible = head[first_shown..].chars().chain(tail.chars().take(CONTEXT));
        let place = Place {
            line: before.bytes().filter(|byte| *byte == b'\n').count() + 1,
            column: column + 1,
            text: visible.map(|letter| if letter.is_control() { ' ' } else { letter }).collect(),
            span: shown..shown + meant.count(),
        };
        Diagnostic { place: Some(Box::new(place)), ..Diagnostic::of_file(self.name, message) }
    }

    pub fn warnings(&self, mut notes: Notes) -> Vec<Warning> {
        notes.kept.sort_by_key(|(_, fault)| fault.at.start);
        notes.kept.dedup();
        notes.kept.into_iter().map(|(kind, fault)| Warning { kind, diagnostic: self.explain(fault) }).collect()
    }
}

pub(crate) fn too_large() -> String {
    format!("the file is larger than the limit of {} MiB", limits::BODY_BYTES >> 20)
}

pub(crate) fn too_deep() -> String {
    format!("this is nested deeper than the limit of {} levels", limits::NESTING)
}

/// A range of bytes in a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct At {
    start: u32,
    end: u32,
}

impl At {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// Where `part`, which is a slice of `whole`, lies.
    pub fn of(part: &str, whole: &str) -> Self {
        let start = part.as_ptr().addr() - whole.as_ptr().addr();
        Self::new(start, start + part.len())
    }

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault { at: self, message: message.into() }
    }
}

/// A diagnostic whose line has not been counted yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub at: At,
    pub message: String,
}

/// The warnings about one source.
#[derive(Default)]
pub(crate) struct Notes {
    kept: Vec<(WarningKind, Fault)>,
    counts: [usize; 3],
}

impl Notes {
    pub fn add(&mut self, kind: WarningKind, at: At, message: impl Into<String>) {
        let count = &mut self.counts[kind as usize];
        *count += 1;
        if *count <= MOST_WARNINGS {
            self.kept.push((kind, at.fault(message)));
        } else if *count == MOST_WARNINGS + 1 {
            self.kept.push((kind, at.fault(format!("warnings after the first {MOST_WARNINGS} are left out"))));
        }
    }

    pub fn notice(&mut self, at: At, message: impl Into<String>) {
        self.add(WarningKind::Notice, at, message);
    }

    pub fn obstacle(&mut self, at: At, message: impl Into<String>) {
        self.add(WarningKind::Obstacle, at, message);
    }
}

/// `; did you mean NAME?`, if one of the names is near enough. Else nothing.
pub(crate) fn suggestion<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let word = word[..word.floor_char_boundary(64)].to_lowercase();
    let short = names.into_iter().filter(|name| name.len() <= 64).take(500);
    let distances = short.map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    match distances.min() {
        Some((distance, name)) if distance <= word.len().div_ceil(4).min(3) => format!("; did you mean {name}?"),
        _ => String::new(),
    }
}
