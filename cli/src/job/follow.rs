//! Following new versions of jobs until they run or fail.

use std::{thread, time::Duration};

use berth_domain::{Name, job::ActiveState};
use berth_projections::rows::{DeploymentRow, JobStatus};
use serde::Serialize;
use serde_json::json;

pub(crate) use super::rollout::Rollout;
use super::{
    lookup,
    narrator::Narrator,
    operation,
    rollout::Verdict,
    submit::{self, Submitted},
};
use crate::{
    client::Client,
    context::Context,
    error::{Error, Result},
    output::Tone,
};

/// A process that crashes as it starts does run for a moment. It must last this long to count.
const PROBATION: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct FollowArgs {
    /// Return as soon as the server has accepted it
    #[arg(short, long)]
    detach: bool,
}

#[derive(Serialize)]
struct Arrived {
    #[serde(flatten)]
    submitted: Submitted,
    state: ActiveState,
}

impl FollowArgs {
    /// Returns when all have come up, or as soon as one fails.
    pub(crate) fn follow(&self, client: &Client, context: &Context, rollouts: Vec<Rollout>) -> Result {
        if self.detach {
            submit::print_json(context, &rollouts.iter().map(|rollout| &rollout.submitted).collect::<Vec<_>>());
            return Ok(());
        }
        let pending = rollouts.into_iter().map(|rollout| (rollout, Narrator::default())).collect();
        let mut follower = Follower { client, context, pending, arrived: Vec::new() };
        client.on_change(|| {
            let on_probation = follower.look(&[])?;
            if !on_probation.is_empty() {
                thread::sleep(PROBATION);
                follower.look(&on_probation)?;
            }
            Ok(follower.pending.is_empty().then_some(()))
        })?;
        submit::print_json(context, &follower.arrived);
        Ok(())
    }

    /// For a version whose spec only the server has.
    pub(crate) fn follow_one(&self, client: &Client, context: &Context, submitted: Submitted) -> Result {
        submitted.announce(context);
        let spec = if self.detach { None } else { lookup::spec(client, &submitted.job, submitted.version)? };
        self.follow(client, context, vec![Rollout { submitted, spec: spec.unwrap_or_default() }])
    }
}

struct Follower<'a> {
    client: &'a Client,
    context: &'a Context,
    pending: Vec<(Rollout, Narrator)>,
    arrived: Vec<Arrived>,
}

impl Follower<'_> {
    /// Judges each pending job. Returns those that are up but not among the `proven`.
    fn look(&mut self, proven: &[Name]) -> Result<Vec<Name>> {
        let names: Vec<Name> = self.pending.iter().map(|(rollout, _)| rollout.submitted.job.clone()).collect();
        let jobs = lookup::named(self.client, &names)?;
        let mut on_probation = Vec::new();
        for (rollout, mut narrator) in std::mem::take(&mut self.pending) {
            let Submitted { job, incarnation, operation, changed, .. } = &rollout.submitted;
            let status = jobs.iter().find(|status| status.job.incarnation == *incarnation);
            let status = status.ok_or_else(|| operation::purged(job))?;
            let with_hint =
                |error: Error| error.showing(format!("See `berth status {job}` and `berth logs --stderr {job}`."));
            match rollout.judge(status) {
                Verdict::Failed(error) if error.code == operation::DEPENDENCY => return Err(error),
                Verdict::Failed(error) => return Err(with_hint(error)),
                Verdict::Superseded => return Err(with_hint(self.superseded(&rollout, status)?)),
                Verdict::Pending => narrator.tell(self.client, self.context, status),
                Verdict::Up(_) if (*changed || operation.is_some()) && !proven.contains(job) => {
                    on_probation.push(job.clone())
                }
                Verdict::Up(line) | Verdict::Done(line) => {
                    self.context.progress(format!("{}: {}", Tone::Strong.paint(job), Tone::Good.paint(line)));
                    self.arrived.push(Arrived { submitted: rollout.submitted, state: status.job.state });
                    continue;
                }
            }
            self.pending.push((rollout, narrator));
        }
        Ok(on_probation)
    }

    /// The newer version is a revert if this one's deployment has failed.
    fn superseded(&self, rollout: &Rollout, status: &JobStatus) -> Result<Error> {
        let Submitted { job, incarnation, version, .. } = &rollout.submitted;
        let deployments: Vec<DeploymentRow> = self.client.list("deployments", &[("job", json!(job))])?;
        let is_ours = |row: &&DeploymentRow| (row.incarnation, row.version) == (*incarnation, *version);
        Ok(match deployments.iter().filter(is_ours).find(|deployment| deployment.status == "failed") {
            Some(failed) => rollout.deployment_failure(failed, status),
            None => rollout.error("superseded", format!("went on to version {} meanwhile", status.job.version)),
        })
    }
}
