//! `berth why`.

use berth_domain::why::{Why, WhyStep};
use berth_projections::rows::IncarnationRow;

use crate::{context::Context, error::Result, explanation, job::lookup, output::time, suggest};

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
    let (name, at) = (&args.name, args.at.as_deref());
    let why = match explanation::ask(&client, name, at) {
        Err(error) if error.code == "not_found" => {
            lookup::earlier_lives(&client, name, at)?.pop().map(purged).ok_or_else(|| suggest(error))?
        }
        answer => answer?,
    };
    context.answer(&why, explanation::tree(&why).join("\n"));
    Ok(())
}

/// The cell has forgotten such a job, but the views remember it.
fn purged(IncarnationRow { name, purged_at, purged_by, position, .. }: IncarnationRow) -> Why {
    let step = WhyStep {
        kind: "job".to_owned(),
        name: name.to_string(),
        summary: format!("{name} was purged by {purged_by} at {purged_at}"),
        remedy: Some(format!("`berth why {name} --at {}` explains it as it last was", position - 1)),
        deadlock: false,
        causes: Vec::new(),
    };
    Why { steps: vec![step], truncated: false }
}
