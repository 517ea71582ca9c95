//! One task of an allocation: it is prepared, run under a supervisor, and restarted by its policy.

mod exec;
mod port;
mod reboot;
mod restart;
mod scope;
mod template;
mod watch;

use std::{sync::Arc, time::Duration};

use berth_domain::{
    Name, Timestamp,
    protocol::{Assignment, End, EndKind, TaskEvent},
    spec::{GroupSpec, TaskSpec},
};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::template::Templates;
pub(crate) use self::{
    port::{host_and_port, ports},
    restart::Attempts,
    scope::Scope,
};
use crate::{
    allocation::{Allocation, RunProgress, State, group_of, task_of},
    driver::{self, Run},
    files::discard,
    linux::{Explain, clock::wall_time},
    shortened,
    supervisor::{client::Supervised, message::Plan},
};

#[derive(Clone)]
pub(crate) struct Task {
    pub allocation: Arc<Allocation>,
    pub name: Name,
    /// Its place among the names of its allocation's tasks.
    pub number: usize,
    /// Cancelled when it has ended for good.
    pub over: CancellationToken,
}

/// How a run ended, or why it could not begin.
pub(crate) struct Outcome {
    end: End,
    time: Timestamp,
    /// Whether another try could go better.
    may_repeat: bool,
}

impl Outcome {
    /// A failure to start that the restart policy applies to.
    pub fn passing(message: String) -> Self {
        Self { may_repeat: true, ..message.into() }
    }
}

impl From<End> for Outcome {
    fn from(end: End) -> Self {
        let may_repeat = !matches!(end.kind, EndKind::Setup | EndKind::Skipped | EndKind::Vanished);
        Self { end: End { message: shortened(end.message), ..end }, time: wall_time(), may_repeat }
    }
}

impl From<String> for Outcome {
    fn from(message: String) -> Self {
        End::new(EndKind::Setup, message).into()
    }
}

impl Task {
    pub async fn live(self, is_adopted: bool) {
        let templates = Mutex::new(Templates::default());
        tokio::select! {
            biased;
            () = self.keep_running(is_adopted, &templates) => {}
            never = template::keep_current(&self, &templates) => match never {},
        }
        self.over.cancel();
        discard(self.allocation.folder.task(&self.name).part("secrets")).await.ok();
    }

    async fn keep_running(&self, mut is_adopted: bool, templates: &Mutex<Templates>) {
        while !self.look(|state| state.progress.tasks[&self.name].dead) {
            let journal = self.run().journal();
            let mut supervised = Supervised::adopt(journal.clone());
            let outcome = if std::mem::take(&mut is_adopted) && supervised.has_begun().await {
                Some(watch::until_end(self, supervised).await)
            } else {
                self.run_afresh(templates).await
            };
            driver::clean_up(&self.run(), outcome.as_ref().map(|outcome| outcome.end.kind)).await;
            self.allocation.change(|state| self.conclude(state, outcome));
            Supervised::forget(&journal);
        }
    }

    /// None if it was called off before it began.
    async fn run_afresh(&self, templates: &Mutex<Templates>) -> Option<Outcome> {
        let (allocation, node) = (&self.allocation, &self.allocation.node);
        if self.has_rebooted() || self.look(|state| self.progress(state).heard > 0) {
            return Some(self.vanished().into());
        }
        let prepared = tokio::select! {
            biased;
            () = allocation.until(|state| state.progress.is_called_off(state.spec(&self.name))) => return None,
            // It is large, and is not needed while the task runs.
            prepared = Box::pin(self.prepare(templates)) => prepared,
        };
        let launch = async { Ok::<_, Outcome>(node.launcher.launch(&prepared?).await.cannot("start its supervisor")?) };
        Some(match launch.await {
            Ok(supervised) => watch::until_end(self, supervised).await,
            Err(outcome) => outcome,
        })
    }

    async fn prepare(&self, templates: &Mutex<Templates>) -> Result<Plan, Outcome> {
        let allocation = &self.allocation;
        allocation.until(|state| state.progress.may_start(state.group(), state.spec(&self.name))).await;
        allocation.way_is_clear().await;
        let own = self.look(|state| state.progress.tasks[&self.name].clone());
        pause(own.not_before.since(wall_time()).duration()).await;
        if !own.prepared {
            let run = self.run();
            driver::furnish(&run).await?;
            let rendered = templates.lock().await.render_first(self).await?;
            allocation.change_quietly(|state| {
                let own = state.progress.task(&self.name);
                (own.prepared, own.rendered) = (true, rendered);
            });
        }
        // What has changed so far is in the run that begins now.
        allocation.change_quietly(|state| state.progress.task(&self.name).run = RunProgress::default());
        driver::plan(&self.run()).await
    }

    pub fn is_running(&self) -> bool {
        self.look(|state| self.progress(state).up || self.progress(state).pid.is_some())
    }

    /// Its present run, or the next.
    pub fn run(&self) -> Run<'_> {
        self.look(|state| Run {
            task: self,
            assignment: state.assignment.clone(),
            number: state.progress.tasks[&self.name].restarts,
        })
    }

    /// Reports an event at once.
    pub fn tell(&self, kind: &str, message: String) {
        self.allocation.change(|state| self.note(state, kind, message));
    }

    pub fn note(&self, state: &mut State, kind: &str, message: String) {
        state.note(TaskEvent { task: self.name.clone(), time: wall_time(), kind: kind.into(), message });
    }

    pub fn look<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.allocation.state.borrow())
    }

    pub fn progress<'a>(&self, state: &'a State) -> &'a RunProgress {
        &state.progress.tasks[&self.name].run
    }

    fn specs<'a>(&self, assignment: &'a Assignment) -> (&'a GroupSpec, &'a TaskSpec) {
        (group_of(assignment), task_of(assignment, &self.name))
    }
}

/// Unlike a timer, it takes no time at all for zero.
async fn pause(length: Duration) {
    if !length.is_zero() {
        tokio::time::sleep(length).await;
    }
}
