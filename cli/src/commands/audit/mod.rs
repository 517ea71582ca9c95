//! `berth audit`: the log's tools. Each works through a server, or with `--data` or `--kafka` on the log itself.

mod diff;
mod list;
mod transfer;
mod verify;

use std::io::BufReader;

use berth_projections::{
    ViewError,
    archive::{self, Records},
};

use crate::{
    backend::LogArgs,
    context::Context,
    error::{Error, Result},
};

const BUFFER_BYTES: usize = 256 << 10;

/// Read, check, back up and restore the log
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth audit list --job web --since 1h
  berth audit diff 120 180
  berth audit verify --head 9f2c...
  berth audit export > backup.jsonl
  berth audit import backup.jsonl --kafka kafka1:9092 --cell prod")]
pub(crate) struct Args {
    #[command(subcommand)]
    tool: Tool,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(clap::Subcommand)]
enum Tool {
    List(Box<list::Args>),
    Verify(verify::Args),
    Diff(diff::Args),
    /// Write the whole log to standard output, as JSON Lines
    Export,
    Import(transfer::ImportArgs),
}

pub(crate) fn run(Args { tool, log }: Args, context: &Context) -> Result {
    match tool {
        Tool::List(args) => list::run(*args, &log, context),
        Tool::Verify(args) => verify::run(&args, &log, context),
        Tool::Diff(args) => diff::run(&args, &log, context),
        Tool::Export => transfer::export(&log, context),
        Tool::Import(args) => transfer::import(&args, &log, context),
    }
}

/// The stored records, from the log itself or from a server.
fn stored_records(log: &LogArgs, context: &Context) -> Result<Records> {
    if log.is_given()? {
        return Ok(archive::of_log(&*log.inspect()?)?);
    }
    Ok(archive::read(BufReader::with_capacity(BUFFER_BYTES, context.client()?.stream("/v1/export", &[])?)))
}

impl From<ViewError> for Error {
    fn from(error: ViewError) -> Self {
        match error {
            ViewError::Log(error) => error.into(),
            ViewError::Future { .. } => Self::failed("future_position", error),
            _ => Self::failed("unavailable", error),
        }
    }
}
