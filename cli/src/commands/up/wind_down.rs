//! Stopping the jobs of `berth up`.

use berth_domain::job::ActiveState;
use berth_projections::rows::JobRow;
use serde_json::{Value, json};

use super::{Charge, Console};
use crate::{
    client::Client,
    error::Result,
    job::{lookup, order},
};

/// Returns when all are down. One that another brings up meanwhile, as its `OnFailure=` say, is stopped in its turn.
pub(super) fn stop_all(client: &Client, charge: &Charge, console: &Console) -> Result {
    client.on_change(|| {
        let jobs = charge.jobs(client)?;
        console.show(&jobs);
        let going_on: Vec<&JobRow> = jobs.iter().map(|status| &status.job).filter(|job| goes_on(job)).collect();
        let order = order::start_order(going_on.iter().map(|job| (&job.name, job.dependencies.as_slice())));
        order.into_iter().rev().try_for_each(|index| stop(client, going_on[index]))?;
        Ok((going_on.is_empty() && jobs.iter().all(lookup::is_at_rest)).then_some(()))
    })
}

/// Whether it would be up once its queue has drained.
fn goes_on(job: &JobRow) -> bool {
    match job.operations.last() {
        Some(last) => last.kind != "stop",
        None => job.restart_due.is_some() || matches!(job.state, ActiveState::Activating | ActiveState::Active),
    }
}

/// A job that refuses a stop by hand cannot refuse a purge.
fn stop(client: &Client, job: &JobRow) -> Result {
    let send = |command| client.command::<Value>(command, &json!({"job": job.name}));
    match send("EnqueueStop").or_else(|_| send("PurgeJob")) {
        Err(error) if error.code != "not_found" => Err(error),
        _ => Ok(()),
    }
}
