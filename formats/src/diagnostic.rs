//! Messages that point into a file.

use std::{fmt, ops::Range};

use berth_domain::Refusal;
use serde::Serialize;

const LONGEST_MESSAGE: usize = 1000;

/// An error or a warning. It displays on one line, as `FILE:LINE:COLUMN: MESSAGE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub message: String,
    /// Empty for what came from no file.
    pub file: String,
    #[serde(flatten)]
    pub place: Option<Box<Place>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// The line, or the part of a long one that is around the column. It holds no control character.
    #[serde(skip)]
    pub text: String,
    /// The characters of `text` that are meant.
    #[serde(skip)]
    pub span: Range<usize>,
}

impl Diagnostic {
    pub(crate) fn of_file(file: impl Into<String>, message: impl Into<String>) -> Self {
        Self { message: one_line(&message.into()), file: one_line(&file.into()), place: None }
    }

    /// Two lines for a terminal: the line of the source, and marks under what is meant.
    pub fn excerpt(&self) -> Option<String> {
        let Place { line, text, span, .. } = self.place.as_deref()?;
        let (indent, marks) = (" ".repeat(span.start), "^".repeat(span.len().max(1)));
        Some(format!("{line:>5} | {text}\n      | {indent}{marks}"))
    }
}

/// Messages quote their file, whose text must neither flood nor steer a terminal.
fn one_line(text: &str) -> String {
    let mut line = String::new();
    for letter in text.chars() {
        if line.len() >= LONGEST_MESSAGE {
            return line + "…";
        } else if letter.is_control() {
            line.extend(letter.escape_default());
        } else {
            line.push(letter);
        }
    }
    line
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(formatter, "{}:{}:{}: ", self.file, place.line, place.column)?,
            None if self.file.is_empty() => {}
            None => write!(formatter, "{}: ", self.file)?,
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Diagnostic {}

impl From<Diagnostic> for Refusal {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::invalid("invalid_spec", diagnostic.to_string())
    }
}
