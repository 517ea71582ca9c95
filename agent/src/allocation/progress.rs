//! How far an allocation has come, and the rules by which its tasks start and stop each other. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use berth_domain::{
    Name, Timestamp,
    protocol::{End, EndKind, Phase},
    spec::{GroupSpec, Lifecycle, LifecycleHook, TaskSpec},
};
use serde::{Deserialize, Serialize};

use crate::{
    linux::{
        cgroup::Cgroup,
        process::{Pid, Process},
    },
    task::Attempts,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Progress {
    /// The boot in which it began. It does not go on in another.
    pub boot: String,
    /// Of its last report.
    pub sequence: u64,
    pub phase: Phase,
    pub closing: Option<Closing>,
    /// The server counts it as lost, so its lease may be another's.
    pub withdrawn: bool,
    pub reloads: u32,
    pub reload_failure: Option<String>,
    pub tasks: BTreeMap<Name, TaskProgress>,
    /// By a check's key: none if it passes, or else what it said. A check with no result yet is missing.
    pub verdicts: BTreeMap<String, Option<String>>,
}

/// Its tasks are being stopped, and none but `poststop` will start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Closing {
    pub since: Timestamp,
    pub asked: bool,
    pub end: End,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TaskProgress {
    /// Its artifacts and templates are in place.
    pub prepared: bool,
    /// The digest of the answer that its templates were rendered from.
    pub rendered: String,
    pub has_started: bool,
    pub dead: bool,
    pub end: Option<End>,
    /// Also the number of its present run.
    pub restarts: u32,
    pub attempts: Attempts,
    pub not_before: Timestamp,
    pub run: RunProgress,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunProgress {
    /// How many of its supervisor's notices are taken into account.
    pub heard: usize,
    pub up: bool,
    pub pid: Option<Pid>,
    pub cgroup: Option<Cgroup>,
    pub sandbox: Option<Process>,
    /// Its container's.
    pub address: Option<String>,
    /// It was told to stop with its allocation.
    pub dismissed: bool,
    /// The destinations of templates that have changed, until their `change_mode` has acted.
    pub unheeded: BTreeSet<String>,
    /// It is to be stopped, and then to run again.
    pub restart: Option<Restart>,
    /// Still to be sent.
    #[serde(skip)]
    pub signals: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Restart {
    pub reason: String,
    /// It counts against the restart policy.
    pub is_failure: bool,
}

/// In the order in which they are stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Leader,
    Ordinary,
    Sidecar,
    Poststop,
}

fn rank(task: &TaskSpec) -> Rank {
    match task.lifecycle {
        Some(Lifecycle { hook: LifecycleHook::Poststop, .. }) => Rank::Poststop,
        _ if task.leader => Rank::Leader,
        Some(Lifecycle { sidecar: true, .. }) => Rank::Sidecar,
        _ => Rank::Ordinary,
    }
}

fn hook(task: &TaskSpec) -> Option<LifecycleHook> {
    task.lifecycle.as_ref().map(|lifecycle| lifecycle.hook)
}

pub(crate) fn is_sidecar(task: &TaskSpec) -> bool {
    task.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.sidecar) && rank(task) != Rank::Poststop
}

impl Progress {
    pub(super) fn new(group: &GroupSpec, boot: &str) -> Self {
        let tasks = group.tasks.iter().map(|task| (task.name.clone(), TaskProgress::default())).collect();
        Self { boot: boot.to_owned(), tasks, ..Self::default() }
    }

    pub fn task(&mut self, name: &str) -> &mut TaskProgress {
        self.tasks.get_mut(name).expect("an allocation keeps its tasks")
    }

    pub fn may_start(&self, group: &GroupSpec, task: &TaskSpec) -> bool {
        self.every(group, |other, progress| match (hook(task), hook(other)) {
            (None, Some(LifecycleHook::Prestart)) => progress.dead || (is_sidecar(other) && progress.has_started),
            (Some(LifecycleHook::Poststart), None) => progress.has_started,
            (Some(LifecycleHook::Poststop), _) => progress.dead || rank(other) == Rank::Poststop,
            _ => true,
        })
    }

    /// Whether a task that is not running is never to run again.
    pub fn is_called_off(&self, task: &TaskSpec) -> bool {
        self.closing.as_ref().is_some_and(|closing| {
            let is_lost = self.withdrawn || closing.end.kind == EndKind::Vanished;
            let has_not_begun = closing.asked && self.tasks.values().all(|task| !task.has_started);
            rank(task) != Rank::Poststop || is_lost || has_not_begun
        })
    }

    pub fn must_stop(&self, group: &GroupSpec, task: &TaskSpec) -> bool {
        self.is_called_off(task) && self.every(group, |other, progress| progress.dead || rank(other) >= rank(task))
    }

    /// Whether its main tasks and sidecars run. One that has finished well does not count against it.
    pub fn is_up(&self, group: &GroupSpec) -> bool {
        let is_needed = |task: &TaskSpec| hook(task).is_none() || is_sidecar(task);
        self.closing.is_none()
            && self.has_main_task_up(group)
            && self.every(group, |task, progress| !is_needed(task) || progress.run.up || progress.dead)
    }

    pub fn close(&mut self, asked: bool, end: End, now: Timestamp) {
        self.closing.get_or_insert(Closing { since: now, asked, end });
    }

    /// A task has ended for good. Without an end, it never ran.
    pub fn bury(&mut self, group: &GroupSpec, task: &TaskSpec, end: Option<End>, now: Timestamp) {
        let progress = self.task(&task.name);
        (progress.dead, progress.run) = (true, RunProgress::default());
        let Some(mut end) = end else { return };
        progress.end = Some(end.clone());
        if group.tasks.len() > 1 {
            end.message = format!("task {}: {}", task.name, end.message);
        }
        let is_done = self.every(group, |other, progress| progress.dead || rank(other) >= Rank::Sidecar);
        match &mut self.closing {
            None if end.is_failure() || task.leader || is_done => self.close(false, end, now),
            // A daemon's stop can go wrong, and only its end tells how it went.
            Some(closing)
                if task.daemon.is_some() || (end.is_failure() && !closing.asked && !closing.end.is_failure()) =>
            {
                closing.end = end;
            }
            _ => {}
        }
    }

    pub(super) fn advance_phase(&mut self, group: &GroupSpec) {
        if self.closing.is_some() {
            self.phase = self.phase.max(Phase::Stopping);
        } else if self.has_main_task_up(group) {
            self.phase = Phase::Running;
        }
    }

    fn has_main_task_up(&self, group: &GroupSpec) -> bool {
        !self.every(group, |task, progress| hook(task).is_some() || !progress.run.up)
    }

    fn every(&self, group: &GroupSpec, holds: impl Fn(&TaskSpec, &TaskProgress) -> bool) -> bool {
        group.tasks.iter().all(|task| holds(task, &self.tasks[&task.name]))
    }
}

#[cfg(test)]
mod tests {
    use LifecycleHook::{Poststart, Poststop, Prestart};

    use super::*;

    struct Scene(GroupSpec, Progress);

    impl Scene {
        fn new() -> Self {
            let task = |name: &str, lifecycle: Option<(LifecycleHook, bool)>| TaskSpec {
                name: name.into(),
                leader: name == "leader",
                lifecycle: lifecycle.map(|(hook, sidecar)| Lifecycle { hook, sidecar }),
                ..TaskSpec::default()
            };
            let tasks = vec![
                task("setup", Some((Prestart, false))),
                task("proxy", Some((Prestart, true))),
                task("leader", None),
                task("main", None),
                task("announce", Some((Poststart, false))),
                task("cleanup", Some((Poststop, false))),
            ];
            let group = GroupSpec { tasks, ..GroupSpec::default() };
            let progress = Progress::new(&group, "boot");
            Self(group, progress)
        }

        fn those(&self, holds: impl Fn(&TaskSpec, &TaskProgress) -> bool) -> Vec<String> {
            let tasks = self.0.tasks.iter().filter(|task| holds(task, &self.1.tasks[&task.name]));
            tasks.map(|task| task.name.to_string()).collect()
        }

        /// Starts all that may start.
        fn start(&mut self) -> Vec<String> {
            let due = self
                .those(|task, own| !own.has_started && self.1.may_start(&self.0, task) && !self.1.is_called_off(task));
            due.iter().for_each(|name| (self.1.task(name).has_started, self.1.task(name).run.up) = (true, true));
            due
        }

        /// Ends all that must stop.
        fn stop(&mut self) -> Vec<String> {
            let due = self.those(|task, own| !own.dead && self.1.must_stop(&self.0, task));
            due.iter().for_each(|name| self.end(name, EndKind::Clean));
            due
        }

        fn end(&mut self, name: &str, kind: EndKind) {
            let task = self.0.tasks.iter().find(|task| task.name.as_str() == name).unwrap();
            self.1.bury(&self.0, task, Some(End::new(kind, "ended")), Timestamp(1));
        }

        fn running() -> Self {
            let mut scene = Self::new();
            assert_eq!(scene.start(), ["setup", "proxy"]);
            assert!(scene.start().is_empty() && !scene.1.is_up(&scene.0));
            scene.end("setup", EndKind::Clean);
            assert_eq!(scene.start(), ["leader", "main"]);
            assert_eq!(scene.start(), ["announce"]);
            scene.end("announce", EndKind::Clean);
            assert!(scene.1.is_up(&scene.0));
            scene
        }
    }

    #[test]
    fn a_stop_takes_the_leader_first_and_sidecars_last() {
        let mut scene = Scene::running();
        scene.1.close(true, End::default(), Timestamp(1));

        assert_eq!(
            [scene.stop(), scene.stop(), scene.stop(), scene.start()],
            [["leader"], ["main"], ["proxy"], ["cleanup"]]
        );
    }

    #[test]
    fn the_end_of_a_leader_stops_the_others_and_that_of_another_task_does_not() {
        let mut scene = Scene::running();
        scene.end("main", EndKind::Clean);
        assert!(scene.stop().is_empty() && scene.1.is_up(&scene.0));

        let mut scene = Scene::running();
        scene.end("leader", EndKind::Clean);
        assert_eq!(scene.stop(), ["main"]);
    }

    #[test]
    fn the_first_failure_is_the_allocations_end() {
        let mut scene = Scene::running();
        scene.end("main", EndKind::ExitCode);
        scene.end("leader", EndKind::Signal);

        assert_eq!(scene.1.closing.unwrap().end, End::new(EndKind::ExitCode, "task main: ended"));
    }

    #[test]
    fn nothing_is_cleaned_up_after_a_loss_or_before_a_start() {
        let mut scene = Scene::running();
        scene.end("main", EndKind::Vanished);
        assert!(scene.1.is_called_off(&scene.0.tasks[5]));

        let mut scene = Scene::new();
        scene.1.close(true, End::default(), Timestamp(1));
        assert!(scene.1.is_called_off(&scene.0.tasks[5]));
    }
}
