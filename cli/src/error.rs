//! Why a command failed, and the status that the process then exits with.

use std::{fmt::Display, process::ExitCode};

use berth_domain::Refusal;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    interrupt,
    output::{self, Tone},
};

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Under `--json` it is printed as it serializes.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Error {
    /// Stable, for programs: the server's, where the server refused.
    pub(crate) code: String,
    pub(crate) detail: String,
    #[serde(skip)]
    pub(crate) exit: Exit,
    /// Lines for people, under the detail.
    #[serde(skip)]
    illustration: Option<Box<str>>,
    #[serde(flatten)]
    more: Box<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Failed,
    /// Bad usage, or a bad file.
    Usage,
    NoServer,
    /// A lease was not obtained, or was lost.
    NoLease,
    /// This status, with nothing printed: another program's, or one whose cause has been told.
    Quietly(u8),
    /// By SIGINT, with nothing printed. A shell leaves its loop or script only if its child dies that way.
    Interrupted,
}

impl Error {
    pub(crate) fn new(exit: Exit, code: &str, detail: impl Display) -> Self {
        Self { code: code.to_owned(), detail: detail.to_string(), exit, illustration: None, more: Box::default() }
    }

    pub(crate) fn failed(code: &str, detail: impl Display) -> Self {
        Self::new(Exit::Failed, code, detail)
    }

    pub(crate) fn usage(detail: impl Display) -> Self {
        Self::new(Exit::Usage, "usage", detail)
    }

    pub(crate) fn invalid_file(detail: impl Display) -> Self {
        Self::new(Exit::Usage, "invalid_spec", detail)
    }

    pub(crate) fn quietly(status: u8) -> Self {
        Self::new(Exit::Quietly(status), "exited", format!("exited with status {status}"))
    }

    /// Ends as a process would that this signal has killed: by Ctrl-C itself, or with a shell's status for any other.
    pub(crate) fn signalled(signal: i32) -> Self {
        let error = Self::quietly(128 + signal as u8);
        if signal == libc::SIGINT { error.exiting(Exit::Interrupted) } else { error }
    }

    /// A refusal, by the server or by the domain. Input that is wrong whatever the state counts as bad usage.
    pub(crate) fn refused(code: &str, detail: impl Display) -> Self {
        let is_bad_input = code.starts_with("invalid_") || code.ends_with("too_large");
        Self::new(if is_bad_input { Exit::Usage } else { Exit::Failed }, code, detail)
    }

    pub(crate) fn exiting(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub(crate) fn showing(self, illustration: String) -> Self {
        Self { illustration: Some(illustration.into()), ..self }
    }

    /// Adds a field to the JSON form.
    pub(crate) fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.more.insert(field.to_owned(), value.into());
        self
    }

    pub(crate) fn report(&self, json: bool) -> ExitCode {
        // The status must get out even if nobody reads the message.
        let _ = match self.exit {
            Exit::Quietly(_) | Exit::Interrupted => Ok(()),
            _ if json => output::try_json(self),
            _ => {
                let illustration = self.illustration.as_ref().map(|lines| format!("\n{lines}")).unwrap_or_default();
                output::Stream::Stderr.line(&format!("{} {}{illustration}", Tone::Bad.paint("error:"), self.detail))
            }
        };
        ExitCode::from(match self.exit {
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::NoServer => 69,
            Exit::NoLease => 75,
            Exit::Quietly(status) => status,
            Exit::Interrupted => {
                interrupt::die();
                130
            }
        })
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::refused(refusal.code, refusal.detail)
    }
}

impl From<clap::Error> for Error {
    fn from(misuse: clap::Error) -> Self {
        Self::usage(misuse.render().to_string().trim_start_matches("error: ").trim_end())
    }
}

pub(crate) trait OrFail<T> {
    /// Fails with `cannot ACTION: CAUSE`.
    fn or_cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> OrFail<T> for Result<T, E> {
    fn or_cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::failed("failed", format!("cannot {action}: {cause}")))
    }
}
