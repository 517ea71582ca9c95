//! Printing. Every line passes through [`Stream::render`], so users' text cannot steer a terminal.

/// Prints a line on standard output. If the reader has gone, the process ends quietly.
macro_rules! say {
    () => { say!("") };
    ($($format:tt)*) => { $crate::output::or_exit($crate::output::Stream::Stdout.line(&format!($($format)*))) };
}

/// Prints a line on standard error.
macro_rules! note {
    ($($format:tt)*) => {{ let _ = $crate::output::Stream::Stderr.line(&format!($($format)*)); }};
}

/// Prints a warning on standard error.
macro_rules! caution {
    ($($format:tt)*) => { note!("{} {}", $crate::output::Tone::Warning.paint("warning:"), format!($($format)*)) };
}

mod table;
pub(crate) mod time;
mod tone;

use std::{
    io::{self, Write},
    sync::LazyLock,
};

use anstream::{AutoStream, ColorChoice};
use serde::Serialize;
pub(crate) use table::Table;
pub(crate) use tone::Tone;

#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// On a terminal, unless `NO_COLOR` is set; or anywhere with `CLICOLOR_FORCE`.
    pub(crate) fn is_coloured(self) -> bool {
        static COLOURED: LazyLock<[bool; 2]> = LazyLock::new(|| {
            [AutoStream::choice(&io::stdout()), AutoStream::choice(&io::stderr())]
                .map(|choice| choice != ColorChoice::Never)
        });
        COLOURED[self as usize]
    }

    /// Turns tones into colours or drops them, and spells out control characters other than newline and tab.
    pub(crate) fn render(self, text: &str) -> String {
        tone::render(text, self.is_coloured())
    }

    pub(crate) fn line(self, text: &str) -> io::Result<()> {
        self.write((self.render(text) + "\n").as_bytes())
    }

    /// Writes the bytes as they are.
    pub(crate) fn write(self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Self::Stderr => io::stderr().write_all(bytes),
        }
    }
}

/// Prints a document on one line of standard output.
pub(crate) fn json(document: &impl Serialize) {
    or_exit(try_json(document));
}

pub(crate) fn try_json(document: &impl Serialize) -> io::Result<()> {
    let mut bytes = serde_json::to_vec(document)?;
    bytes.push(b'\n');
    Stream::Stdout.write(&bytes)
}

/// Ends the process if a write to standard output has failed: quietly, if only because nobody reads on.
pub(crate) fn or_exit(written: io::Result<()>) {
    match written {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        Err(error) => {
            note!("{} cannot write to standard output: {error}", Tone::Bad.paint("error:"));
            std::process::exit(1)
        }
    }
}

/// Without its tones, for text that goes into JSON.
pub(crate) fn plain(text: &str) -> String {
    tone::render(text, false)
}

/// Starts a section, after an empty line.
pub(crate) fn heading(title: &str) {
    say!("\n{}", Tone::Strong.paint(title));
}

/// `1 job`, `2 jobs`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
