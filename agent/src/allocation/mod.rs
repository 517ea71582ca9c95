//! One allocation on this node. Its tasks, checks and orders all meet in its [`State`]: each changes that, and waits
//! for what it needs of the others.

mod check;
mod folder;
mod progress;
mod record;
mod report;
mod service;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use berth_domain::{
    AllocationId, Name,
    protocol::{AllocationReport, Assignment, End, EndKind, Phase, TaskEvent},
    spec::{GroupSpec, TaskSpec},
};
use futures_util::future::join_all;
use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

use self::record::{Entry, Past};
pub(crate) use self::{
    folder::{AllocationFolder, SHARED, TaskFolder, Tenant},
    progress::{Progress, Restart, RunProgress, TaskProgress, is_sidecar},
    record::Record,
};
use crate::{
    driver,
    linux::{Explain, clock::wall_time},
    locked,
    node::Node,
    shortened,
    task::Task,
};

pub(crate) struct Allocation {
    pub node: Arc<Node>,
    pub id: AllocationId,
    pub folder: AllocationFolder,
    pub state: watch::Sender<State>,
    /// Held for reading while the engine makes a container, so that a clean-up can wait for that.
    pub creations: Arc<RwLock<()>>,
    record: Mutex<Record>,
    /// For each task: cancelled when it has ended for good.
    over: BTreeMap<Name, CancellationToken>,
}

pub(crate) struct State {
    pub assignment: Arc<Assignment>,
    pub progress: Progress,
    /// For the next report.
    events: Vec<TaskEvent>,
    /// What the record has.
    saved: Progress,
    /// The last report, without its number and events.
    told: Option<AllocationReport>,
}

impl State {
    pub fn group(&self) -> &GroupSpec {
        group_of(&self.assignment)
    }

    pub fn spec(&self, task: &str) -> &TaskSpec {
        task_of(&self.assignment, task)
    }

    pub fn note(&mut self, event: TaskEvent) {
        self.events.push(TaskEvent { message: shortened(event.message), ..event });
    }

    fn stop(&mut self) {
        self.progress.close(true, End::new(EndKind::Clean, "stopped"), wall_time());
    }
}

pub(crate) fn group_of(assignment: &Assignment) -> &GroupSpec {
    assignment.spec.group(&assignment.group).expect("an assignment is checked when it arrives")
}

pub(crate) fn task_of<'a>(assignment: &'a Assignment, task: &str) -> &'a TaskSpec {
    let mut tasks = group_of(assignment).tasks.iter();
    tasks.find(|spec| spec.name.as_str() == task).expect("an allocation keeps its tasks")
}

impl Allocation {
    /// For an assignment of which nothing runs here.
    pub fn receive(node: &Arc<Node>, assignment: Assignment) {
        let Assignment { id, reported, stop, .. } = assignment;
        let tell_end = |end| {
            let report = AllocationReport { allocation: id, phase: Phase::Ended, end: Some(end), ..Default::default() };
            node.outbox.push(AllocationReport { sequence: reported + 1, ..report });
        };
        if node.outbox.holds(id) {
            // Its end is on the way.
        } else if let Some(past) = node.folder.ended_record(id).and_then(|path| Record::read(&path)) {
            let last = past.progress.sequence;
            for report in
                past.reports.into_iter().filter(|report| report.sequence > reported || report.sequence == last)
            {
                node.outbox.push(AllocationReport { sequence: report.sequence.max(reported + 1), ..report });
            }
        } else if stop {
            tell_end(End::new(EndKind::Clean, "stopped"));
        } else if reported > 0 {
            tell_end(End::new(EndKind::Vanished, "its node no longer has it"));
        } else if let Err(fault) = Self::begin(node, assignment) {
            tell_end(End::new(EndKind::Setup, fault));
        }
    }

    fn begin(node: &Arc<Node>, assignment: Assignment) -> Result<(), String> {
        let (id, assignment) = (assignment.id, Arc::new(assignment));
        let group = assignment.spec.group(&assignment.group).ok_or("its job has no such group")?;
        let progress = Progress::new(group, &node.boot);
        let entry = Entry { assignment: Some(assignment.clone()), progress: Some(progress.clone()), report: None };
        Record::at(node.folder.live_record(id)).append(&entry).cannot("write its record")?;
        let folders = AllocationFolder::new(&node.folder, id).make().cannot("make its folder");
        let mut past = Past { assignment, progress, reports: Default::default() };
        if let Err(fault) = folders {
            past.progress.close(false, End::new(EndKind::Setup, fault), wall_time());
        }
        Self::start(node, past, false);
        Ok(())
    }

    pub fn resume(node: &Arc<Node>, id: AllocationId) {
        let path = node.folder.live_record(id);
        let Some(mut past) = Record::read(&path) else {
            tracing::warn!("the record of allocation {id} cannot be read");
            std::fs::rename(path, node.folder.ended_path(id, true)).ok();
            return;
        };
        past.reports.drain(..).for_each(|report| node.outbox.repeat(report));
        Self::start(node, past, true);
    }

    fn start(node: &Arc<Node>, Past { assignment, progress, .. }: Past, is_adopted: bool) {
        let id = assignment.id;
        let allocation = Arc::new(Self {
            node: node.clone(),
            id,
            folder: AllocationFolder::new(&node.folder, id),
            over: progress.tasks.keys().map(|name| (name.clone(), CancellationToken::new())).collect(),
            creations: Arc::default(),
            record: Mutex::new(Record::at(node.folder.live_record(id))),
            state: watch::Sender::new(State {
                assignment,
                saved: progress.clone(),
                progress,
                events: Vec::new(),
                told: None,
            }),
        });
        node.allocations.send_modify(|table| drop(table.insert(id, allocation.clone())));
        tokio::spawn(allocation.run(is_adopted));
    }

    async fn run(self: Arc<Self>, is_adopted: bool) {
        tokio::select! {
            biased;
            _ = join_all(self.tasks().map(|task| task.live(is_adopted))) => {}
            never = check::keep_checking(&self) => match never {},
        }
        let assignment = self.assignment();
        driver::dismantle(&self.node, &assignment).await;
        let failed = self.change(|state| {
            state.progress.phase = Phase::Ended;
            state.progress.closing.as_ref().is_some_and(|closing| closing.end.is_failure())
        });
        if let Err(error) = locked(&self.record).move_to(self.node.folder.ended_path(self.id, failed)) {
            tracing::warn!("cannot put away the record of allocation {}: {error}", self.id);
        }
        self.node.allocations.send_modify(|table| drop(table.remove(&self.id)));
    }

    /// Waits for what is stopping here and has one of its ports, or is an earlier life of the same singleton. The
    /// server sees to that too, but not for what it has given up as lost.
    pub async fn way_is_clear(&self) {
        let own = self.assignment();
        if own.ports.is_empty() && !own.spec.supervision.singleton {
            return;
        }
        let is_in_the_way = |other: &&Arc<Self>| {
            let State { assignment, progress, .. } = &*other.state.borrow();
            let is_twin = own.spec.supervision.singleton && assignment.spec.name == own.spec.name;
            let has_port = progress.withdrawn && assignment.ports.iter().any(|port| own.ports.contains(port));
            other.id != self.id && progress.closing.is_some() && (is_twin || has_port)
        };
        let others: Vec<_> = self.node.allocations.borrow().values().filter(is_in_the_way).cloned().collect();
        for other in others {
            other.until(|state| state.progress.phase == Phase::Ended).await;
        }
    }

    pub fn tasks(self: &Arc<Self>) -> impl Iterator<Item = Task> {
        (self.over.iter().enumerate()).map(|(number, (name, over))| Task {
            allocation: self.clone(),
            name: name.clone(),
            number,
            over: over.clone(),
        })
    }

    pub fn assignment(&self) -> Arc<Assignment> {
        self.state.borrow().assignment.clone()
    }

    /// `is_fresh` says that `reported` may be compared with what was sent, as after a restore from a backup.
    pub fn update(&self, mut assignment: Assignment, is_fresh: bool) {
        self.change(|state| {
            let has_same_tasks = assignment.spec.group(&assignment.group).is_some_and(|group| {
                group.tasks.len() == self.over.len()
                    && group.tasks.iter().all(|task| self.over.contains_key(&task.name))
            });
            if !has_same_tasks {
                tracing::error!("allocation {} cannot change its tasks in place", self.id);
                (assignment.spec, assignment.group) = (state.assignment.spec.clone(), state.assignment.group.clone());
            }
            let is_missed =
                is_fresh && assignment.reported < state.progress.sequence && !self.node.outbox.holds(self.id);
            if is_missed || assignment.reported > state.progress.sequence {
                (state.progress.sequence, state.told) = (state.progress.sequence.max(assignment.reported), None);
            }
            if assignment.stop {
                state.stop();
            }
            assignment.reported = state.assignment.reported;
            if assignment != *state.assignment {
                state.assignment = Arc::new(assignment);
                self.save(&Entry { assignment: Some(state.assignment.clone()), ..Entry::default() });
            }
        });
    }

    pub fn withdraw(&self) {
        self.change(|state| {
            state.progress.withdrawn = true;
            state.stop();
        });
    }

    /// Changes the state, and then saves and reports whatever is new.
    pub fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.change_quietly(|state| {
            let outcome = change(state);
            self.publish(state);
            outcome
        })
    }

    /// For what can wait for the next [`change`](Self::change).
    pub fn change_quietly<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut outcome = None;
        self.state.send_modify(|state| outcome = Some(change(state)));
        outcome.expect("the change was made")
    }

    pub async fn until(&self, holds: impl FnMut(&State) -> bool) {
        self.state.subscribe().wait_for(holds).await.ok();
    }

    fn publish(&self, state: &mut State) {
        state.progress.advance_phase(group_of(&state.assignment));
        let facts = report::facts(&self.node, state);
        // Each report is a record in the log, and the last one is about to follow.
        let is_about_to_end = facts.phase != Phase::Ended && state.progress.tasks.values().all(|task| task.dead);
        let is_news = !is_about_to_end && (state.told.as_ref() != Some(&facts) || !state.events.is_empty());
        let report = is_news.then(|| {
            state.progress.sequence += 1;
            state.told = Some(facts.clone());
            AllocationReport { sequence: state.progress.sequence, events: std::mem::take(&mut state.events), ..facts }
        });
        if state.saved != state.progress {
            state.saved = state.progress.clone();
            self.save(&Entry { assignment: None, progress: Some(state.saved.clone()), report: report.clone() });
        }
        if let Some(report) = report {
            self.node.outbox.push(report);
        }
    }

    /// On a full disk the tasks go on, and the server still hears of them.
    fn save(&self, entry: &Entry) {
        if let Err(error) = locked(&self.record).append(entry) {
            tracing::warn!("cannot write the record of allocation {}: {error}", self.id);
        }
    }
}
