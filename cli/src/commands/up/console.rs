//! What `berth up` prints: every task's lines under a label, and between them what happens to the jobs.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use berth_domain::{
    IncarnationId, Name, OperationId,
    job::ActiveState,
    protocol::{OutputLine, OutputQuery, OutputStream},
    spec::JobSpec,
};
use berth_projections::rows::{JobRow, JobStatus};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    client::Client,
    context::Context,
    error::Result,
    job::{
        lookup,
        narrator::Narrator,
        submit::Submission,
        tail::{self, Source, Tails},
    },
    local::LocalServer,
    output::{self, Stream, Tone, time},
    server::Running,
};

const COLOURS: [Tone; 5] = [Tone::Cyan, Tone::Magenta, Tone::Good, Tone::Blue, Tone::Warning];
const OWN_LABEL: &str = "berth";

pub(super) struct Console {
    client: Client,
    printer: Arc<Printer>,
    seen: Mutex<Seen>,
}

struct Seen {
    /// None once all output has been shown.
    tails: Option<Tails>,
    jobs: HashMap<IncarnationId, Watched>,
    is_idle: bool,
    is_stopping: bool,
}

struct Watched {
    narrator: Narrator,
    told: Option<Milestone>,
}

/// A state and, for a job that is down, its last operation: a short run may begin and end between two looks.
type Milestone = (ActiveState, Option<OperationId>);

struct Printer {
    json: bool,
    labels: Mutex<Labels>,
    /// Told when nobody reads any more, which ends `up` as Ctrl-C does.
    ending: UnboundedSender<Result>,
}

#[derive(Default)]
struct Labels {
    width: usize,
    colours: HashMap<Name, Tone>,
}

impl Console {
    /// What the jobs in `before` have done so far is not shown.
    pub(super) fn new(
        client: &Client,
        context: &Context,
        before: &[JobStatus],
        submission: &Submission,
        ending: UnboundedSender<Result>,
    ) -> Self {
        let widths = submission.jobs().into_iter().flat_map(labels_of).map(|label| label.chars().count());
        let labels = Labels { width: widths.fold(OWN_LABEL.len(), usize::max), ..Labels::default() };
        let printer = Arc::new(Printer { json: context.json, labels: Mutex::new(labels), ending });
        let query = OutputQuery { stream: OutputStream::Both, since: Some(time::now()), ..OutputQuery::default() };
        let sink = printer.clone();
        let mut tails = Tails::new(client, query, Arc::new(move |source, line| sink.task_line(source, &line)));
        before.iter().flat_map(Source::all_of).filter(|source| !source.is_live).for_each(|source| tails.skip(&source));
        let watched = |status: &JobStatus| Watched {
            narrator: Narrator::brief(&status.allocations),
            told: Some(milestone(&status.job)),
        };
        let jobs = before.iter().map(|status| (status.job.incarnation, watched(status))).collect();
        let seen = Mutex::new(Seen { tails: Some(tails), jobs, is_idle: false, is_stopping: false });
        Self { client: client.clone(), printer, seen }
    }

    pub(super) fn announce(&self, Running { listening, url, .. }: &Running) {
        self.printer.print(&format!("listening on {listening}"), || json!({"listening": listening}));
        if LocalServer::find().address != *url {
            self.printer.own_line("other terminals find this server if BERTH_DATA names its data folder");
        }
    }

    pub(super) fn tell(&self, line: &str) {
        self.printer.own_line(line);
    }

    pub(super) fn show(&self, jobs: &[JobStatus]) {
        let seen = &mut *self.seen();
        let Some(tails) = &mut seen.tails else { return };
        for status in jobs {
            Source::all_of(status).into_iter().for_each(|source| tails.add(source));
            let unseen = || Watched { narrator: Narrator::brief(&[]), told: None };
            let watched = seen.jobs.entry(status.job.incarnation).or_insert_with(unseen);
            watched.narrator.news(&self.client, status).iter().for_each(|line| self.printer.own_line(line));
            // A job that has only been loaded has nothing to tell.
            let has_begun = !status.allocations.is_empty()
                || status.job.state != ActiveState::Inactive
                || unmet_dependency(&status.job).is_some();
            if has_begun && watched.told.replace(milestone(&status.job)) != Some(milestone(&status.job)) {
                state_line(&status.job, seen.is_stopping).inspect(|line| self.printer.own_line(line));
            }
        }
        let was_idle = std::mem::replace(&mut seen.is_idle, jobs.iter().all(lookup::is_at_rest));
        if seen.is_idle && !was_idle && !seen.is_stopping {
            self.printer.own_line("nothing is running; the server stays for other terminals until Ctrl-C");
        }
    }

    pub(super) fn begin_to_stop(&self) {
        self.seen().is_stopping = true;
        self.printer.own_line("stopping the jobs; Ctrl-C again leaves without waiting");
    }

    /// Waits for the last lines of the tasks, which must all have ended.
    pub(super) fn finish(&self) {
        self.seen().tails.take().into_iter().for_each(Tails::finish);
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().expect("no holder panics")
    }
}

/// The longest label of each task, so that the column need not widen later.
fn labels_of(job: &JobSpec) -> impl Iterator<Item = String> {
    job.groups.iter().flat_map(move |group| {
        let name = (job.groups.len() > 1).then_some(&group.name);
        let index = (group.count > 1).then(|| group.count - 1);
        group
            .tasks
            .iter()
            .map(move |task| tail::label(&job.name, name, index, (group.tasks.len() > 1).then_some(&task.name)))
    })
}

fn milestone(job: &JobRow) -> Milestone {
    (job.state, job.finished.last().filter(|_| job.state != ActiveState::Active).map(|finished| finished.id))
}

/// None for a state that is only passed through.
fn state_line(job: &JobRow, is_stopping: bool) -> Option<String> {
    let was_stopped = is_stopping && job.finished.last().is_some_and(|last| last.kind == "stop");
    let cause = match job.state {
        ActiveState::Activating | ActiveState::Deactivating => return None,
        ActiveState::Active => None,
        ActiveState::Inactive if was_stopped => Some("it was stopped"),
        ActiveState::Inactive | ActiveState::Failed => {
            unmet_dependency(job).or(job.end.as_ref().map(|end| end.message.as_str()))
        }
    };
    let cause = cause.filter(|cause| !cause.is_empty()).map(|cause| format!(" ({cause})")).unwrap_or_default();
    Some(format!("{}: {}{cause}", Tone::Strong.paint(&job.name), Tone::state(job.state)))
}

/// Why the job did not even start. Its `end` is then that of an earlier run.
fn unmet_dependency(job: &JobRow) -> Option<&str> {
    job.finished.last().filter(|last| last.result == "dependency")?.reason.as_deref()
}

impl Printer {
    fn task_line(&self, source: &Source, line: &OutputLine) {
        let label = self.label(&source.label, Some(&source.job));
        self.print(&format!("{label} {}", tail::printable(&line.text)), || source.describe(line));
    }

    fn own_line(&self, text: &str) {
        let label = self.label(OWN_LABEL, None);
        let lines: Vec<_> = text.lines().map(|line| format!("{label} {line}")).collect();
        self.print(&lines.join("\n"), || json!({"message": output::plain(text)}));
    }

    fn label(&self, text: &str, job: Option<&Name>) -> String {
        let mut labels = self.labels.lock().expect("no holder panics");
        let next = COLOURS[labels.colours.len() % COLOURS.len()];
        let tone = job.map_or(Tone::Faint, |job| *labels.colours.entry(job.clone()).or_insert(next));
        labels.width = labels.width.max(text.chars().count());
        tone.paint(format!("{text:0$} |", labels.width))
    }

    fn print(&self, text: &str, document: impl FnOnce() -> Value) {
        let written = if self.json { output::try_json(&document()) } else { Stream::Stdout.line(text) };
        if written.is_err() {
            let _ = self.ending.send(Ok(()));
        }
    }
}
