//! The options that every command takes.

use std::path::PathBuf;

use serde::Serialize;

use crate::{client::Client, error::Result, output};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Context {
    /// Print one JSON document on standard output, for an error too
    #[arg(long, global = true)]
    pub(crate) json: bool,

    /// The server's URL, or several with commas between them [default: your local server]
    #[arg(long, global = true, env = "BERTH_ADDR", value_name = "URL", hide_env_values = true)]
    pub(crate) addr: Option<String>,

    /// Trust these certificate authorities for HTTPS, in place of the system's
    #[arg(long, global = true, env = unless_empty("BERTH_CACERT"), value_name = "PEM", hide_env_values = true)]
    pub(crate) ca_file: Option<PathBuf>,
}

impl Context {
    /// It does not connect until it is used.
    pub(crate) fn client(&self) -> Result<Client> {
        Client::discover(self.addr.as_deref(), self.ca_file.as_deref())
    }

    /// Prints a command's result: the document under `--json`, else the line.
    pub(crate) fn answer(&self, document: &impl Serialize, line: impl AsRef<str>) {
        if self.json { output::json(document) } else { say!("{}", line.as_ref()) }
    }

    /// Tells of work under way. It keeps out of a JSON document's way, and a closed pipe does not end the work.
    pub(crate) fn progress(&self, line: impl AsRef<str>) {
        let stream = if self.json { output::Stream::Stderr } else { output::Stream::Stdout };
        let _ = stream.line(line.as_ref());
    }
}

/// Scripts often set a variable to nothing, which clap would refuse as a path.
fn unless_empty(variable: &'static str) -> Option<&'static str> {
    std::env::var_os(variable).is_none_or(|value| !value.is_empty()).then_some(variable)
}
