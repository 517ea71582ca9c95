//! `berth run`.

use std::sync::Arc;

use crate::{
    context::Context,
    error::{Error, Result},
    job::{
        follow::{FollowArgs, Rollout},
        submit::{self, SubmitArgs},
    },
};

/// Register jobs, start them, and follow them until they run or fail
///
/// An unchanged file changes nothing. A version that replaces allocations is followed to the end of its deployment.
/// Several files are all loaded before any is started.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth run web.nomad
  berth run web.nomad --var image=web:2 --detach
  berth run db.service app.service")]
pub(crate) struct Args {
    #[command(flatten)]
    submit: SubmitArgs,

    #[command(flatten)]
    follow: FollowArgs,

    /// Refuse unless this is still the job's newest version, as `berth plan` showed it
    #[arg(long, value_name = "VERSION")]
    check_version: Option<u32>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let submission = args.submit.read()?;
    let are_several = submission.jobs().len() > 1;
    if are_several && args.check_version.is_some() {
        return Err(Error::usage("--check-version is for one job, and these files have several"));
    }
    let client = context.client()?;
    submission.apply_pools(&client, |line| context.progress(line))?;
    // A job can only start once what it requires is there.
    let loaded = if are_several { submission.load(&client)? } else { Vec::new() };
    let mut rollouts = Vec::new();
    for spec in submission.jobs_to_start() {
        let mut submitted = submit::register(&client, spec, true, args.check_version)?;
        submitted.changed |= loaded.iter().any(|earlier| earlier.changed && earlier.job == submitted.job);
        submitted.announce(context);
        rollouts.push(Rollout { submitted, spec: Arc::new(spec.clone()) });
    }
    args.follow.follow(&client, context, rollouts)
}
