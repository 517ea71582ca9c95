//! `berth why`.

use crate::{context::Context, error::Result, explanation, output::time, suggest};

/// Explain why something waits or has ended, down to the first cause, and what would unblock it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth why web
  berth why build-412 --at \"2026-12-25 03:00\"")]
pub(crate) struct Args {
    /// A job, holder, lease, pool or node
    name: String,

    /// As it was at a position of the log, at a time, or that long ago
    #[arg(long, value_name = "POSITION|TIME", value_parser = time::parse_moment)]
    at: Option<String>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let suggest = suggest::among(&client, &["jobs", "holders", "pools", "nodes"], &args.name);
    let why = explanation::ask(&client, &args.name, args.at.as_deref()).map_err(suggest)?;
    context.answer(&why, explanation::tree(&why).join("\n"));
    Ok(())
}
