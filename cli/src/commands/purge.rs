//! `berth purge`.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    context::Context,
    error::Result,
    job::{lookup, submit},
    output::Tone,
};

/// Stop jobs and forget them
///
/// It ends the incarnation: the name is free at once, and a job that takes it starts from nothing. The log keeps
/// the history.
#[derive(clap::Args)]
#[command(after_help = "Example:
  berth purge web && berth run web.nomad")]
pub(crate) struct Args {
    /// Their whole names
    #[arg(required = true, value_name = "JOB")]
    pub(super) jobs: Vec<String>,
}

pub(crate) fn run(mut args: Args, context: &Context) -> Result {
    // A child goes with its parent, and would then not be found.
    let named: HashSet<String> = args.jobs.iter().cloned().collect();
    args.jobs.sort_by_key(|job| !job.rsplit_once('/').is_some_and(|(parent, _)| named.contains(parent)));
    let client = context.client()?;
    let (results, outcome) = lookup::command_each::<Value>(&client, "PurgeJob", &args.jobs, &json!({}));
    for job in results.iter().filter_map(|result| result["job"].as_str()) {
        context.progress(format!("{}: purged", Tone::Strong.paint(job)));
    }
    outcome?;
    submit::print_json(context, &results);
    Ok(())
}
