//! `berth run`.

use std::{collections::HashSet, sync::Arc};

use berth_domain::{job::ActiveState, spec::JobSpec};
use berth_projections::rows::JobStatus;

use crate::{
    client::Client,
    context::Context,
    error::{Error, Result},
    job::{
        follow::{FollowArgs, Rollout},
        lookup,
        submit::{self, Submission, SubmitArgs, Submitted},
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
    let (mut specs, mut rollouts) = (submission.jobs_to_start(), Vec::new());
    let behind = running_behind(&client, &submission, &specs)?;
    specs.splice(..0, behind);
    let started: HashSet<_> = specs.iter().map(|spec| &spec.name).collect();
    loaded.iter().filter(|it| it.changed && !started.contains(&it.job)).for_each(|it| it.announce(context));
    let changed: HashSet<_> = loaded.iter().filter(|it| it.changed).map(|it| &it.job).collect();
    let mut note = |spec: &JobSpec, mut submitted: Submitted| {
        submitted.changed |= changed.contains(&submitted.job);
        submitted.announce(context);
        rollouts.push(Rollout { submitted, spec: Arc::new(spec.clone()) });
    };
    match specs[..] {
        [only] if !are_several => note(only, submit::register(&client, only, true, args.check_version)?),
        _ => submit::start(&client, &specs, false, note)?,
    }
    args.follow.follow(&client, context, rollouts)
}

/// The units that `run` leaves to others to start, such as instances, and that still run an older version.
fn running_behind<'a>(client: &Client, submission: &'a Submission, started: &[&JobSpec]) -> Result<Vec<&'a JobSpec>> {
    let started: HashSet<_> = started.iter().map(|spec| &spec.name).collect();
    let mut others = submission.jobs();
    others.retain(|spec| !started.contains(&spec.name) && !spec.supervision.refuse_manual_start);
    let mut jobs = lookup::named(client, &others.iter().map(|spec| spec.name.clone()).collect::<Vec<_>>())?;
    jobs.retain(|JobStatus { job, allocations }| {
        job.state == ActiveState::Active && allocations.iter().any(|it| lookup::is_live(it) && it.version < job.version)
    });
    let behind: HashSet<_> = jobs.into_iter().map(|status| status.job.name).collect();
    others.retain(|spec| behind.contains(&spec.name));
    Ok(others)
}
