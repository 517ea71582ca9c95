//! Allocations that need a lease: it is asked for first, and they are placed where its resources are.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use super::{
    JobTopic,
    fill::{self, Opening},
    reconcile::Hindrance,
    revisit,
};
use crate::{
    AllocationId, IncarnationId, LeaseId, Name, Subject,
    cell::Step,
    job::{Allocation, Claim, Job, JobCommand, Placement, StopReason, placement::Placer, step::run},
    lease::{self, JobLease, PoolEvent, Wait},
    protocol::{End, EndKind},
    spec::LeaseAsk,
    wording::listed,
};

/// A placement carries them in its record, which may be that of another's release.
const ENV_BYTES: usize = 512 << 10;

/// The openings are all of one version.
pub(super) fn fill(step: &mut Step, id: IncarnationId, group: &Name, openings: &[Opening]) -> Option<Hindrance> {
    let (job, version) = (&step.cell.jobs[id], openings.first()?.version);
    let own = job.claims.iter().filter(|(_, claim)| claim.group == *group);
    let claimed: BTreeMap<_, _> = own.map(|(id, claim)| ((claim.index, claim.canary), (*id, claim.lease))).collect();
    let (mut placer, mut hindrance, mut is_refused) = (Placer::new(step.cell, job, version, group), None, false);
    // Until a node suits it, a lease would only keep its slot from others.
    if !placer.has_host(step.cell) {
        return Some(Hindrance::Room(Box::new(placer)));
    }
    let (predecessors, mut is_wait_told) = (predecessors(job, group), false);
    for opening in openings {
        if step.room() == 0 {
            break;
        }
        let Some((allocation, lease)) = claimed.get(&(opening.index, opening.canary)).copied() else {
            let predecessor = predecessors.get(&(opening.index, opening.canary)).copied();
            if !is_refused && let Err(cause) = claim(step, id, &placer, *opening, predecessor) {
                (hindrance, is_refused) = (Some(Hindrance::Lease(cause)), true);
            }
            continue;
        };
        let given = Placement { id: allocation, lease: Some(lease), ..Placement::default() };
        let failure = match lease::job_lease(step.cell, lease) {
            JobLease::Held { env, .. } if lease::size(&env) > ENV_BYTES => {
                format!("its lease gives {} bytes of variables; the limit is {ENV_BYTES}", lease::size(&env))
            }
            JobLease::Held { node, env } => {
                let (bytes, is_bound) = (lease::size(&env), node.is_some());
                placer.only_on(node);
                if fill::place(step, id, &mut placer, *opening, Placement { env, ..given }) {
                    step.charge(bytes);
                } else if lease::could_move(step.cell, lease) {
                    unclaim(step, id, allocation, lease);
                    // The next look finds what that has freed, and what is left.
                    break;
                } else {
                    let asks = &placer.group().leases;
                    if is_bound && asks.iter().any(|ask| lease::has_limit(step.cell, &ask.pool)) {
                        look_on(step, id, asks);
                    }
                    let fresh = Placer::new(step.cell, &step.cell.jobs[id], version, group);
                    hindrance = Some(Hindrance::Room(Box::new(mem::replace(&mut placer, fresh))));
                }
                continue;
            }
            JobLease::Ended { reason } => reason,
            JobLease::Waiting if !is_wait_told && let Some(wait) = lease::wait_of(step.cell, lease) => {
                is_wait_told = wait != Wait::Unsettled;
                hindrance = hindrance.or_else(|| waiting(step, id, &placer.group().leases, wait));
                continue;
            }
            JobLease::Waiting | JobLease::Revoking => continue,
        };
        // It counts as an allocation that failed, so that the job's own policy says whether to try again.
        let placement = fill::unplaced(step, id, group, *opening, given);
        step.charge(2 * failure.len());
        run(step, id, JobCommand::Place(Box::new(placement)));
        run(step, id, JobCommand::End { allocation, end: End::new(EndKind::Setup, failure), now: step.now });
    }
    hindrance
}

/// The leases of the allocations that are stopping to be replaced, by their places.
fn predecessors(job: &Job, group: &Name) -> BTreeMap<(u32, bool), LeaseId> {
    let is_replaced =
        |it: &&Allocation| it.is_live() && matches!(it.stop, Some(StopReason::Outdated | StopReason::Drained));
    let stopping = (job.tally(group).stopping > 0).then(|| job.allocations().filter(is_replaced));
    let own = stopping.into_iter().flatten().map(|it| &it.placement).filter(|it| it.group == *group);
    own.filter_map(|it| Some(((it.index, it.canary), it.lease?))).collect()
}

/// That a batch waits its turn is no trouble.
fn waiting(step: &mut Step, id: IncarnationId, asks: &[LeaseAsk], wait: Wait) -> Option<Hindrance> {
    let pools = listed(asks.iter().map(|ask| &ask.pool).collect::<BTreeSet<_>>());
    Some(Hindrance::Lease(match wait {
        Wait::Unsettled => {
            step.cell.scratch.scheduler.unsettled.insert(id);
            return None;
        }
        Wait::ForHolders if step.cell.jobs[id].spec().kind.runs_to_completion() => return None,
        Wait::ForHolders => format!("it waits for a lease of pool {pools}"),
        Wait::OutOfReach => {
            step.cell.scratch.scheduler.unleased.insert(id);
            format!("what it needs of pool {pools} is out of its reach")
        }
    }))
}

/// Has the job looked at again when one of these pools frees something.
pub(super) fn look_on(step: &mut Step, id: IncarnationId, asks: &[LeaseAsk]) {
    for ask in asks {
        step.cell.scratch.scheduler.onlookers.entry(ask.pool.clone()).or_default().insert(id);
    }
}

pub(super) fn react(step: &mut Step, event: &PoolEvent) {
    use PoolEvent::*;

    if matches!(event, Applied { .. }) {
        ask_again(step);
    }
    let scheduler = &mut step.cell.scratch.scheduler;
    let mut woken = mem::take(&mut scheduler.unsettled);
    let mut subjects = Vec::new();
    if !step.cell.jobs.leases.is_empty() || !scheduler.onlookers.is_empty() {
        event.subjects(&mut subjects);
    }
    let may_free = !matches!(event, Requested(_) | Admitted { .. } | Granted { .. } | HookStarted { .. });
    let changes_reach = matches!(event, Applied { .. } | Disabled { .. } | Enabled { .. });
    for subject in subjects {
        match subject {
            Subject::Lease(lease) => follow(step, lease),
            Subject::Pool(pool) if may_free => {
                woken.extend(step.cell.scratch.scheduler.onlookers.remove(&pool).into_iter().flatten());
                woken.extend(changes_reach.then(|| lease::jobs_in_line(step.cell, &pool)).into_iter().flatten());
            }
            _ => {}
        }
    }
    woken.into_iter().for_each(|job| revisit(step, JobTopic::Job(job)));
}

fn unclaim(step: &mut Step, id: IncarnationId, allocation: AllocationId, lease: LeaseId) {
    run(step, id, JobCommand::Unclaim { allocation });
    lease::end_for_job(step, lease);
}

fn claim(
    step: &mut Step,
    id: IncarnationId,
    placer: &Placer,
    opening: Opening,
    predecessor: Option<LeaseId>,
) -> Result<(), String> {
    let (allocation, group) = (step.ids.fresh(), placer.group());
    let lease =
        lease::acquire_for_job(step, id, &group.name, allocation, &group.leases, predecessor).map_err(|refusal| {
            step.cell.scratch.scheduler.unleased.insert(id);
            format!("its lease was refused: {refusal}")
        })?;
    let Opening { index, canary, version, .. } = opening;
    run(
        step,
        id,
        JobCommand::Claim { allocation, claim: Claim { group: group.name.clone(), index, canary, lease, version } },
    );
    Ok(())
}

/// Gives up the claims that no opening needs any more, that have been revoked, whose node is out of the question, or
/// that wait with a priority which the job no longer has.
pub(super) fn review(step: &mut Step, id: IncarnationId) {
    let job = &step.cell.jobs[id];
    if job.claims.is_empty() {
        return;
    }
    let groups = job.spec().groups.iter().filter(|_| job.should_run());
    let open = groups.flat_map(|group| {
        fill::openings(job, group, step.now, &[]).map(move |it| ((&group.name, it.index, it.canary), it.version))
    });
    let open: BTreeMap<_, _> = open.collect();
    let asks = |version: u32, group: &Name| Some(&job.version(version)?.spec.group(group)?.leases);
    let mut hosted: BTreeSet<_> = open.iter().map(|((group, ..), version)| (*group, *version)).collect();
    hosted.retain(|(group, version)| Placer::new(step.cell, job, *version, group).has_host(step.cell));
    let is_needless = |claim: &Claim| {
        let version = open.get(&(&claim.group, claim.index, claim.canary));
        let version = version.filter(|version| hosted.contains(&(&claim.group, **version)));
        version.is_none_or(|version| asks(*version, &claim.group) != asks(claim.version, &claim.group))
            || match lease::job_lease(step.cell, claim.lease) {
                JobLease::Held { node, .. } => node.is_some_and(|node| !step.cell.may_host(id, &claim.group, &node)),
                JobLease::Revoking => true,
                JobLease::Waiting => lease::has_old_priority(step.cell, id, claim.lease),
                JobLease::Ended { .. } => false,
            }
    };
    let needless = job.claims.iter().filter(|(_, claim)| is_needless(claim)).map(|(id, claim)| (*id, claim.lease));
    for (allocation, lease) in needless.take(step.room().div_ceil(2)).collect::<Vec<_>>() {
        unclaim(step, id, allocation, lease);
    }
}

/// After an event of the lease.
fn follow(step: &mut Step, lease: LeaseId) {
    let Some((id, allocation)) = step.cell.jobs.leases.get(&lease).copied() else { return };
    match lease::job_lease(step.cell, lease) {
        // What it said of its wait may be over.
        JobLease::Waiting if step.cell.jobs[id].blocked.is_empty() => {}
        _ if step.cell.jobs[id].claims.contains_key(&allocation) => revisit(step, JobTopic::Job(id)),
        JobLease::Waiting | JobLease::Held { .. } => {}
        JobLease::Revoking | JobLease::Ended { .. } => {
            _ = run(step, id, JobCommand::Evict { allocation, reason: StopReason::Revoked })
        }
    }
}

pub(in crate::job) fn release(step: &mut Step, id: IncarnationId, allocation: AllocationId) {
    let ended = step.cell.jobs.get(id).and_then(|job| job.allocation(allocation));
    if let Some(lease) = ended.and_then(|ended| ended.placement.lease) {
        lease::end_for_job(step, lease);
        ask_again(step);
    }
}

pub(super) fn ask_again(step: &mut Step) {
    mem::take(&mut step.cell.scratch.scheduler.unleased).into_iter().for_each(|job| revisit(step, JobTopic::Job(job)));
}

/// For when a job may have lost the last node that suits it.
pub(super) fn review_all(step: &mut Step) {
    let jobs = &step.cell.jobs;
    let claiming = jobs.leases.values().filter(|(job, allocation)| jobs[*job].claims.contains_key(allocation));
    let claiming: BTreeSet<_> = claiming.map(|(job, _)| *job).collect();
    claiming.into_iter().for_each(|job| revisit(step, JobTopic::Job(job)));
}
