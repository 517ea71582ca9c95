//! The rules of a group.

use std::collections::BTreeSet;

use super::{Checked, at_most, check_name, check_variables, each_named, ensure, job, optional, service, task, within};
use crate::{
    Span,
    lease::check_asks,
    limits,
    spec::{GroupSpec, JobSpec, Network, NetworkMode, ReschedulePolicy, Scaling, UpdatePolicy},
};

const MOST_TASKS: usize = 64;

pub(super) fn check(group: &GroupSpec, job: &JobSpec) -> Checked {
    within("count", count(group, job))?;
    job::placement(job, &group.constraints, &group.affinities, &group.spreads)?;
    check_variables("meta", &group.meta)?;
    within("lease", check_asks(&group.leases).map_err(Into::into))?;
    ensure!(
        group.leases.is_empty() || !job.kind.runs_on_every_node(),
        "a lease is not supported in a {} job",
        job.kind
    );
    for (name, volume) in &group.volumes {
        check_name(name, "volume")?;
        within(format_args!("volume {name:?}"), check_name(&volume.source, "source"))?;
    }
    optional("reschedule", &group.reschedule, |policy| reschedule(policy, job))?;
    optional("update", &group.update, |policy| update(policy, job))?;
    optional("migrate", &group.migrate, |policy| {
        pace(policy.max_parallel, policy.min_healthy_time, policy.healthy_deadline)
    })?;
    ensure!(!group.tasks.is_empty(), "a group needs a task");
    at_most("task", group.tasks.len(), MOST_TASKS)?;
    within("network", network(group))?;
    each_named("task", &group.tasks, MOST_TASKS, |task| &task.name, |task| task::check(task, group, job))?;
    ensure!(
        group.tasks.iter().any(|task| task.lifecycle.is_none()),
        "a group needs a main task, one with no lifecycle"
    );
    ensure!(group.tasks.iter().filter(|task| task.leader).count() <= 1, "only one task can be the leader");
    service::check_all(&group.services, group, None)
}

fn count(group: &GroupSpec, job: &JobSpec) -> Checked {
    let count = group.count;
    ensure!(count <= limits::COUNT, "{count} is above the limit of {}", limits::COUNT);
    ensure!(
        count <= 1 || !job.kind.runs_on_every_node(),
        "a {} job runs once on each node, not {count} times",
        job.kind
    );
    if let Some(Scaling { min, max }) = group.scaling {
        ensure!((min..=max).contains(&count), "{count} is outside scaling's bounds of {min} to {max}");
    }
    Ok(())
}

fn reschedule(policy: &ReschedulePolicy, job: &JobSpec) -> Checked {
    ensure!(!job.kind.runs_on_every_node(), "a {} job is not moved to another node", job.kind);
    ensure!(!policy.unlimited || !policy.delay.is_zero(), "unlimited attempts need a delay above 0");
    ensure!(
        policy.unlimited || policy.attempts == 0 || !policy.interval.is_zero(),
        "attempts need an interval above 0"
    );
    Ok(())
}

fn update(policy: &UpdatePolicy, job: &JobSpec) -> Checked {
    ensure!(!job.kind.runs_to_completion(), "a {} job has no deployments", job.kind);
    ensure!(policy.canary == 0 || !job.kind.runs_on_every_node(), "a {} job has no canaries", job.kind);
    ensure!(policy.canary <= limits::COUNT, "canary is above the limit of {}", limits::COUNT);
    pace(policy.max_parallel, policy.min_healthy_time, policy.healthy_deadline)
}

fn pace(max_parallel: u32, min_healthy_time: Span, healthy_deadline: Span) -> Checked {
    ensure!(max_parallel > 0, "max_parallel must be at least 1");
    ensure!(
        min_healthy_time < healthy_deadline,
        "min_healthy_time ({min_healthy_time}) must be shorter than healthy_deadline ({healthy_deadline})"
    );
    Ok(())
}

fn network(group: &GroupSpec) -> Checked {
    let Network { mode, ports, .. } = &group.network;
    let only_containers = group.tasks.iter().all(|task| task.driver.runs_containers());
    ensure!(
        *mode != NetworkMode::Bridge || only_containers,
        "the mode {mode} is not supported for tasks that are not containers"
    );
    at_most("port", ports.len(), Network::MOST_PORTS)?;
    let (mut labels, mut numbers) = (BTreeSet::new(), BTreeSet::new());
    for port in ports {
        let label = &port.label;
        check_name(label, "port")?;
        ensure!(!label.contains('='), "the port's label {label} cannot hold =");
        ensure!(labels.insert((label, &port.task)), "the port {label} is declared twice");
        ensure!(port.fixed != Some(0) && port.to != Some(0), "the port {label} cannot have the number 0");
        if let Some(number) = port.fixed {
            ensure!(numbers.insert((number, &port.host_network)), "the static port {number} is declared twice");
        }
        let has_owner = port.task.as_ref().is_none_or(|owner| group.tasks.iter().any(|task| task.name == *owner));
        ensure!(has_owner, "the port {label} belongs to a task that the group lacks");
    }
    Ok(())
}
