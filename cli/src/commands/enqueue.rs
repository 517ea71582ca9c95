//! `berth start`, `stop`, `restart`, `try-restart` and `reload`.

use berth_domain::spec::JobMode;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::purge;
use crate::{
    context::Context,
    error::Result,
    job::{
        lookup,
        operation::{self, Queued},
        submit,
    },
    output::{Tone, plain},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Their whole names
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<String>,

    /// What to do about operations that are queued already
    #[arg(long, alias = "job-mode", default_value_t, value_parser = modes())]
    mode: JobMode,

    /// Return once the operation is queued, whatever follows
    #[arg(long, alias = "detach")]
    no_block: bool,
}

#[derive(clap::Args)]
pub(crate) struct StopArgs {
    #[command(flatten)]
    stop: Args,

    /// Forget the jobs too, as `berth purge` does
    #[arg(long, conflicts_with = "mode")]
    purge: bool,
}

const STOP: &str = "EnqueueStop";

pub(crate) fn stop(args: StopArgs, context: &Context) -> Result {
    if args.purge { purge::run(purge::Args { jobs: args.stop.jobs }, context) } else { run(STOP, args.stop, context) }
}

/// `command` is the name of one of the server's `Enqueue…` commands.
pub(crate) fn run(command: &str, args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let (queued, outcome) = lookup::command_each::<Queued>(&client, command, &args.jobs, &json!({"mode": args.mode}));
    if args.no_block || queued.is_empty() {
        for Queued { job, operation, .. } in &queued {
            let what = operation.map_or("nothing to do".to_owned(), |id| format!("queued operation {}", id.short()));
            context.progress(format!("{}: {what}", Tone::Strong.paint(job)));
        }
        return outcome.map(|()| submit::print_json(context, &queued));
    }
    let finished = operation::await_all(&client, context, queued, command == STOP)
        .inspect_err(|_| _ = outcome.as_ref().map_err(|refusal| refusal.report(false)))?;
    for done in &finished {
        let skipped = done.skipped.as_ref().map(|reason| format!(" ({})", plain(reason))).unwrap_or_default();
        context.progress(format!("{}: {}{skipped}", Tone::Strong.paint(&done.queued.job), Tone::state(done.state)));
    }
    outcome.map(|()| submit::print_json(context, &finished))
}

fn modes() -> impl TypedValueParser<Value = JobMode> {
    PossibleValuesParser::new(JobMode::ALL.iter().map(|mode| mode.as_str())).try_map(|word| word.parse::<JobMode>())
}
