//! Which changes of a spec need new allocations.

use crate::spec::{GroupSpec, JobSpec, LogRotation, TaskSpec};

/// Whether the group's allocations can go from one spec to the other in place.
pub(super) fn is_same(old: &JobSpec, new: &JobSpec, group: &str) -> bool {
    let groups = old.group(group).zip(new.group(group));
    old.meta == new.meta
        && old.payload == new.payload
        && groups.is_some_and(|(old, new)| of_group(old) == of_group(new))
}

/// Whether a change of this field of a job, a group or a task replaces allocations. It mirrors [`is_same`].
pub(super) fn is_replaced_by(field: &str) -> bool {
    const IN_PLACE: &[&str] = &[
        "description",
        "priority",
        "datacenters",
        "constraints",
        "affinities",
        "spreads",
        "periodic",
        "parameterized",
        "supervision",
        "count",
        "scaling",
        "services",
        "reschedule",
        "update",
        "migrate",
        "shutdown_delay",
        "restart",
        "kill_signal",
        "kill_timeout",
        "logs",
    ];
    !IN_PLACE.contains(&field)
}

/// The group without all that can change in place. A field that is added later replaces, which is the safe side.
fn of_group(group: &GroupSpec) -> GroupSpec {
    let mut tasks: Vec<_> = group.tasks.iter().map(of_task).collect();
    tasks.sort_by(|one, other| one.name.cmp(&other.name));
    let GroupSpec {
        count,
        scaling,
        constraints,
        affinities,
        spreads,
        services,
        reschedule,
        update,
        migrate,
        shutdown_delay,
        ..
    } = GroupSpec::default();
    GroupSpec {
        count,
        scaling,
        constraints,
        affinities,
        spreads,
        services,
        reschedule,
        update,
        migrate,
        shutdown_delay,
        tasks,
        ..group.clone()
    }
}

fn of_task(task: &TaskSpec) -> TaskSpec {
    let TaskSpec { restart, kill_signal, kill_timeout, shutdown_delay, services, logs, .. } = TaskSpec::default();
    let logs = LogRotation { disabled: task.logs.disabled, ..logs };
    TaskSpec { restart, kill_signal, kill_timeout, shutdown_delay, services, logs, ..task.clone() }
}
