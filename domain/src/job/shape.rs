//! Which changes of a spec need new allocations.

use crate::spec::{GroupSpec, JobSpec, LogRotation, TaskSpec};

/// Whether the group's allocations can go from one spec to the other in place.
pub(super) fn is_same(old: &JobSpec, new: &JobSpec, group: &str) -> bool {
    let groups = old.group(group).zip(new.group(group));
    old.meta == new.meta
        && old.payload == new.payload
        && groups.is_some_and(|(old, new)| of_group(old) == of_group(new))
}

/// Whether a change of this field of a job, a group, a task or its logs replaces allocations. None if that is for
/// the fields inside it to say.
pub(super) fn is_replaced_by(field: &str) -> Option<bool> {
    let is_in_place = [OF_JOB, OF_GROUP, OF_TASK, OF_LOGS].iter().any(|fields| fields.contains(&field));
    (!matches!(field, "groups" | "tasks" | "logs")).then_some(!is_in_place)
}

/// Names the fields that change in place, and makes a function that gives a copy with their defaults. A field that is
/// not named replaces, which is the safe side.
macro_rules! in_place {
    ($names:ident, $without:ident, $type:ident: $($field:ident)*) => {
        const $names: &[&str] = &[$(stringify!($field)),*];

        fn $without(spec: &$type) -> $type {
            let $type { $($field,)* .. } = $type::default();
            $type { $($field,)* ..spec.clone() }
        }
    };
}

/// Of a job's own fields, [`is_same`] compares the others. Its constraints, affinities and spreads go with a group's.
const OF_JOB: &[&str] = &["description", "priority", "datacenters", "periodic", "parameterized", "supervision"];
in_place!(OF_GROUP, bare_group, GroupSpec:
    count scaling constraints affinities spreads services reschedule update migrate shutdown_delay);
in_place!(OF_TASK, bare_task, TaskSpec: restart kill_signal kill_timeout shutdown_delay services);
in_place!(OF_LOGS, bare_logs, LogRotation: max_files max_file_size);

/// The group without all that can change in place.
fn of_group(group: &GroupSpec) -> GroupSpec {
    let of_task = |task: &TaskSpec| TaskSpec { logs: bare_logs(&task.logs), ..bare_task(task) };
    let mut tasks: Vec<_> = group.tasks.iter().map(of_task).collect();
    tasks.sort_by(|one, other| one.name.cmp(&other.name));
    GroupSpec { tasks, ..bare_group(group) }
}
