//! Why a job, an allocation or a deployment is as it is.

use std::collections::BTreeSet;

use super::{
    ActiveState, Allocation, AllocationStatus, DeploymentStatus, Job, StopReason, placement::Placer,
    scheduler::overlapping_child,
};
use crate::{
    AllocationId, Cell, DeploymentId, IncarnationId, Subject,
    lease::{self, JobLease},
    operation,
    protocol::EndKind,
    spec::{GroupSpec, LifecycleHook::Poststop},
    why::Finding,
};

/// Of a group's allocations or leases, this many are named as causes.
const NAMED: usize = 5;

pub(crate) fn explain_job(cell: &Cell, id: IncarnationId) -> Finding {
    let Some(job) = cell.jobs.get(id) else { return gone("job", id.to_string()) };
    let (name, state) = (&job.name, operation::shown_state(cell, job));
    let queued = operation::explain_job(cell, id);
    let summary = match &job.end {
        _ if job.purged => format!("{name} was purged, and its allocations are stopping"),
        Some(end) if job.is_down() => format!("{name} is {state}: {}", end.message),
        None if job.is_down() && queued.is_none() => {
            format!("{name} is {state}: it is loaded, but has not been started")
        }
        _ => format!("{name} is {state}"),
    };
    let mut finding = Finding { name: name.to_string(), summary, ..Finding::default() };
    if let Some(queued) = queued {
        finding.add(queued.summary, queued.remedy, queued.causes);
    }
    if job.should_run() {
        job.spec().groups.iter().for_each(|group| explain_group(cell, job, group, &mut finding));
    } else {
        let stopping = job.allocations().filter(|allocation| allocation.is_live()).take(NAMED);
        let failed =
            job.allocations().filter(|it| job.state == ActiveState::Failed && it.status() == AllocationStatus::Failed);
        let last = failed.max_by_key(|it| it.outcome.as_ref().map(|outcome| outcome.at));
        finding.causes.extend(stopping.chain(last).map(|allocation| Subject::Allocation(id, allocation.id())));
    }
    let loaded = job.current().number;
    let mut running = job.allocations().filter(|it| it.is_wanted()).map(|it| it.placement.version);
    if job.is_singleton()
        && let Some(older) = running.find(|version| *version < loaded)
    {
        let clause = format!("it runs version {older}, and version {loaded} waits for its next start");
        finding.add(clause, Some(format!("`berth restart {name}`")), []);
    }
    if let Some(failure) = job.failure.as_ref().filter(|_| job.is_up() && finding.causes.is_empty()) {
        finding.add(
            format!("earlier, {failure}"),
            Some(format!("take that off the status page with `berth dismiss {name}`")),
            [],
        );
    }
    explain_launches(cell, job, &mut finding);
    let deployment =
        job.deployments().last().filter(|it| matches!(it.status, DeploymentStatus::Running | DeploymentStatus::Failed));
    finding.causes.extend(deployment.filter(|_| job.is_up()).map(|deployment| Subject::Deployment(id, deployment.id)));
    if job.is_down() && !job.purged && !operation::has_work(cell, id) {
        finding.remedy.get_or_insert_with(|| match (job.state, job.end.as_ref().map(|end| end.kind)) {
            (_, Some(EndKind::StartLimit)) => {
                format!("see `berth logs {name} --stderr`; a changed file or `berth dismiss {name}` lifts the limit")
            }
            (_, Some(EndKind::Skipped)) => format!("meet its condition, and then `berth start {name}`"),
            (ActiveState::Failed, _) => {
                format!("see `berth logs {name} --stderr`, mend the cause, and run or start it again")
            }
            _ => format!("start it with `berth start {name}`"),
        });
    }
    finding
}

fn explain_launches(cell: &Cell, job: &Job, finding: &mut Finding) {
    let overlapping = overlapping_child(cell, job).filter(|_| job.next_launch.is_some());
    if let Some(next) = job.next_launch {
        finding.add(format!("its next launch is at {next}"), None, []);
    } else if job.is_up() && job.spec().periodic.as_ref().is_some_and(|periodic| periodic.disabled) {
        finding.add(format!("its schedule is off, so only `berth launch {}` runs it", job.name), None, []);
    }
    if let Some(child) = overlapping {
        let clause = format!("that is skipped unless {} has ended by then", child.name);
        let remedy = format!("let it finish, or `berth stop {}`", child.name);
        finding.add(clause, Some(remedy), [Subject::Job(child.incarnation)]);
    }
    let others = cell.jobs.children(job.incarnation).filter(|child| overlapping.is_none_or(|it| it.name != child.name));
    let needs_telling =
        |child: &&Job| child.failure.is_some() || !child.blocked.is_empty() || child.claims().next().is_some();
    finding.causes.extend(others.filter(needs_telling).take(NAMED).map(|child| Subject::Job(child.incarnation)));
}

fn explain_group(cell: &Cell, job: &Job, group: &GroupSpec, finding: &mut Finding) {
    let (id, name, tally) = (job.incarnation, &group.name, job.tally(&group.name));
    let subject = |allocation: &AllocationId| Subject::Allocation(id, *allocation);
    let claims = || job.claims().filter(|claim| claim.group == *name);
    let queued = || claims().filter(|claim| !matches!(lease::job_lease(cell, claim.lease), JobLease::Held { .. }));
    if let Some(known) = job.blocked.get(name) {
        let mut placer = Placer::new(cell, job, job.current().number, name);
        let held = claims().find_map(|claim| match lease::job_lease(cell, claim.lease) {
            JobLease::Held { node, .. } => Some(node),
            _ => None,
        });
        if group.leases.is_empty() || held.is_some() || !placer.has_host(cell) {
            held.into_iter().for_each(|node| placer.only_on(node));
            let survey = placer.survey(cell);
            finding.add(
                format!("group {name} cannot be placed: {}", survey.reason),
                Some(survey.remedy),
                survey.causes,
            );
        } else if queued().next().is_none() {
            let remedy = match has_outdated(job, name) {
                true => {
                    format!("free what it needs, or `berth restart {}` to stop the old ones and get in line", job.name)
                }
                false => "apply the pool, free what it needs, or ask for less".to_owned(),
            };
            let pools: BTreeSet<_> = group.leases.iter().map(|ask| &ask.pool).collect();
            let busy = pools.into_iter().filter(|pool| cell.pools.has_pool(pool));
            finding.add(
                format!("group {name} cannot be placed: {known}"),
                Some(remedy),
                busy.cloned().map(Subject::Pool),
            );
        }
    }
    if queued().any(|claim| claim.canary) {
        let remedy = "raise the pool's limit, or run the file with `canary = 0`".to_owned();
        finding.add(format!("group {name} waits for a lease: a canary needs a slot of its own"), Some(remedy), []);
    } else if queued().next().is_some() {
        finding.add(format!("group {name} waits for a lease"), None, []);
    } else if claims().next().is_some() {
        finding.add(format!("group {name} has its lease"), None, []);
    }
    finding.causes.extend(claims().take(NAMED).map(|claim| Subject::Lease(claim.lease)));
    if let Some((time, failed)) = tally.retries.first().filter(|(time, _)| *time > cell.time()) {
        finding.add(format!("the next attempt for group {name} is due at {time}"), None, [subject(failed)]);
    }
    if !tally.given_up.is_empty() {
        let summary = format!("allocations of group {name} that failed and are not replaced: {}", tally.given_up.len());
        // A restart would put a version that has not proved itself everywhere.
        let remedy = (!job.holds_back(name)).then(|| format!("mend the cause, and `berth restart {}`", job.name));
        finding.add(summary, remedy, tally.given_up.iter().take(NAMED).map(subject));
    }
    let unready = tally.placed().filter(|id| job.allocations[id].is_live() && !job.allocations[id].is_ready());
    finding.causes.extend(unready.take(NAMED).map(|id| subject(&id)));
}

pub(crate) fn explain_allocation(cell: &Cell, job: IncarnationId, id: AllocationId) -> Finding {
    let Some((job, allocation)) = cell.jobs.find_allocation(id).filter(|(found, _)| found.incarnation == job) else {
        return gone("allocation", id.to_string());
    };
    let purged = if job.purged { "the purged job " } else { "" };
    let summary = format!("allocation {id} of {purged}{} {}", job.name, condition(job, allocation));
    let node =
        cell.nodes.get(allocation.node()).filter(|node| !node.is_up()).map(|node| Subject::Node(node.name.clone()));
    let is_for_its_lease = allocation.node().is_empty() || allocation.stop == Some(StopReason::Revoked);
    let lease = allocation.placement.lease.filter(|_| is_for_its_lease).map(Subject::Lease);
    Finding { name: id.to_string(), summary, causes: node.into_iter().chain(lease).collect(), ..Finding::default() }
}

fn condition(job: &Job, allocation: &Allocation) -> String {
    let (node, report) = (allocation.node(), &allocation.report);
    let last =
        report.events.last().map(|event| format!("; task {} last said: {} {}", event.task, event.kind, event.message));
    let last = last.as_deref().unwrap_or_default().trim_end();
    if let Some(outcome) = &allocation.outcome {
        format!("is {} since {}: {}", outcome.status, outcome.at, outcome.end.message)
    } else if let Some(reason) = allocation.stop {
        let tasks = &job.group_of(allocation).tasks;
        let timeout = tasks.iter().map(|task| task.kill_timeout).max().unwrap_or_default();
        let has_poststop = tasks.iter().filter_map(|task| task.lifecycle.as_ref()).any(|it| it.hook == Poststop);
        let then = if has_poststop { ", and then its poststop tasks run to their end" } else { "" };
        let because = reason.clause();
        format!("is stopping on node {node}, because {because}; it has {timeout} before it is killed{then}{last}")
    } else if report.sequence == 0 {
        format!("is placed on node {node}, whose agent has not reported it yet")
    } else if let Some(service) = report.services.iter().find(|service| !service.healthy && report.up) {
        format!("runs on node {node}, but the checks of service {} do not pass: {}", service.name, service.output)
    } else if report.ready {
        format!("runs on node {node}")
    } else {
        format!("is {} on node {node}, and not ready{last}", allocation.status())
    }
}

pub(crate) fn explain_deployment(cell: &Cell, job: IncarnationId, id: DeploymentId) -> Finding {
    let Some((job, deployment)) = cell.jobs.get(job).and_then(|job| Some((job, job.deployment(id)?))) else {
        return gone("deployment", id.to_string());
    };
    let (name, version, status) = (&job.name, deployment.version, deployment.status);
    let summary = format!("the deployment of version {version} of {name} is {status}: {}", deployment.description());
    let mut finding = Finding { name: id.to_string(), summary, ..Finding::default() };
    if status == DeploymentStatus::Failed {
        finding.remedy = Some(match job.versions().len() {
            1 => format!("run a mended file, or if the cause was elsewhere, try again with `berth restart {name}`"),
            _ => format!("run a mended file, or go back with `berth revert {name} VERSION`"),
        });
    }
    for progress in deployment.groups.iter().filter(|_| status == DeploymentStatus::Running) {
        let (group, healthy, placed) = (&progress.name, progress.healthy, progress.placed);
        if progress.awaits_promotion() && job.has_healthy_canaries(progress) {
            finding.add(
                format!("the canaries of group {group} are healthy"),
                Some(format!("`berth deployment promote {name}`")),
                [],
            );
        } else {
            let deadline = progress.deadline.map(|time| format!(", and must progress by {time}")).unwrap_or_default();
            finding.add(format!("group {group} has {healthy} healthy of {placed} placed{deadline}"), None, []);
            if let Some(short) = holding_up_the_update(job, group) {
                finding.add(format!("the old ones stay while it is {short} short of its count"), None, []);
            }
        }
    }
    finding
}

/// The group's vacancies, if they alone use up its `max_parallel`.
fn holding_up_the_update(job: &Job, name: &str) -> Option<u32> {
    let group = job.spec().group(name).filter(|_| !job.spec().kind.runs_on_every_node())?;
    let is_due = job.tally(name).stopping == 0 && has_outdated(job, name);
    let most = group.update.as_ref().filter(|_| is_due)?.max_parallel;
    Some(job.vacancies(group)).filter(|short| *short >= most.max(1))
}

fn has_outdated(job: &Job, group: &str) -> bool {
    job.tally(group).live_before(job.current().number).next().is_some()
}

fn gone(kind: &str, name: String) -> Finding {
    Finding { summary: format!("{kind} {name} has ended, and is only in the log now"), name, ..Finding::default() }
}

impl Finding {
    fn add(&mut self, clause: String, remedy: Option<String>, causes: impl IntoIterator<Item = Subject>) {
        self.summary = format!("{}; {clause}", self.summary);
        self.remedy = self.remedy.take().or(remedy);
        self.causes.extend(causes);
    }
}
