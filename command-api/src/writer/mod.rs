//! The writer: a synchronous state machine that turns requests into committed records and answers.
//!
//! It has no thread, and its clock and randomness are handed in, so a simulation can drive it as the server does.

mod answers;
mod faults;
mod feeds;
mod parking;
mod replica;
mod request;
mod surroundings;
mod timers;

use std::{collections::VecDeque, mem, time::Duration};

use berth_domain::{
    Actor, Cell, Command, Hash, Idempotency, Living, Record, Refusal, SealedRecord, Span, Subject,
    job::JobRequest,
    lease::{LeaseRequest, LeaseState},
    log::{LogError, LogWriter},
};
pub use replica::Replica;
pub use request::{Answer, Reply, Request};
pub use surroundings::{News, Surroundings};

pub(crate) use self::faults::{INTERNAL_ERROR, RECORD_TOO_LARGE};
use self::{
    faults::Faults, feeds::Feeds, parking::Parking, replica::Source, request::Question, surroundings::Clock,
    timers::Timers,
};

/// A turn takes no more requests once it has this many bytes to commit, or has taken this long.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_TIME: Duration = Duration::from_millis(50);
const EXPIRIES_IN_A_STEP: usize = 100;
/// The wall clock may jump while the writer sleeps until a time.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub struct Writer {
    cell: Cell,
    /// Of the last record, committed or not.
    hash: Hash,
    log: Box<dyn LogWriter>,
    source: Source,
    clock: Clock,
    node_ttl: Span,
    timers: Timers,
    feeds: Feeds,
    parking: Parking,
    faults: Faults,
    batch: Batch,
    /// Requests that the writer makes of itself, for its next turn.
    again: VecDeque<Request>,
}

/// What one turn has decided. None of it leaves before the commit.
#[derive(Default)]
struct Batch {
    records: Vec<SealedRecord>,
    bytes: usize,
    news: News,
    results: Vec<(Reply<Answer>, Result<Answer, Refusal>)>,
    /// Each with the time until which its answer may wait.
    questions: Vec<(Question, Duration)>,
    took_requests: bool,
    /// A step has left the cell in a state that the log will never hold.
    spoilt: bool,
}

impl Writer {
    /// Does the work that is due, takes every sign of life and a batch of the other requests, commits once and answers.
    ///
    /// After an error the writer must be dropped. The fate of a request whose reply is then closed is unknown.
    pub fn turn(&mut self, requests: &mut VecDeque<Request>) -> Result<(), LogError> {
        let began = self.clock.monotonic();
        self.timers.excuse_stall(began);
        self.batch.questions.extend(self.parking.take_overdue(began));
        // Signs of life cost next to nothing, and one that waited behind commands could come after its expiry.
        for _ in 0..requests.len() {
            match requests.pop_front() {
                Some(request @ (Request::Renew { .. } | Request::Heartbeat { .. } | Request::Orders { .. })) => {
                    self.take(request);
                }
                other => requests.extend(other),
            }
        }
        if self.tick_due().is_some_and(|due| due <= began) {
            self.tick();
        }
        let full_at = self.clock.monotonic() + BATCH_TIME;
        while !self.batch.spoilt
            && let Some(request) = self.again.pop_front().or_else(|| requests.pop_front())
        {
            self.take(request);
            if self.batch.bytes >= BATCH_BYTES || self.clock.monotonic() >= full_at {
                break;
            }
        }
        // As of the turn's start: a renewal that has arrived since then has not been seen.
        self.expire(began);
        self.commit()
    }

    /// The monotonic time at which a turn is needed even if no request comes.
    pub fn next_turn(&self) -> Option<Duration> {
        let again = (!self.again.is_empty()).then_some(Duration::ZERO);
        [again, self.tick_due(), self.timers.next_look(), self.parking.next_overdue()].into_iter().flatten().min()
    }

    /// Between turns, this is exactly what the log has committed.
    pub fn cell(&self) -> &Cell {
        &self.cell
    }

    /// Rebuilds all that is not state. Every node, lease and holder gets a full TTL.
    fn resume(&mut self) {
        self.cell.resume();
        self.faults.protect(&mut self.cell);
        self.feeds = Feeds::new(self.clock.random());
        self.timers = Timers::default();
        let now = self.clock.monotonic();
        for living in self.cell.living() {
            self.timers.set(&living, self.cell.ttl(&living, self.node_ttl), now);
        }
    }

    fn tick_due(&self) -> Option<Duration> {
        let due = self.clock.when(self.cell.next_due()?).min(self.clock.monotonic() + LONGEST_SLEEP);
        Some(due.max(self.faults.no_tick_before))
    }

    fn take(&mut self, request: Request) {
        self.batch.took_requests = true;
        let now = self.clock.monotonic();
        let (question, patience) = match request {
            Request::Command { actor, idempotency, command, reply } => {
                return self.command(actor, idempotency, command, reply);
            }
            Request::Renew { actor, renew, reply } => {
                let living = Living::Lease(renew.lease);
                let state = self.cell.pools().lease_state(renew.lease);
                // A holder that is told to stop cannot keep its slot by renewing.
                if state != Some(LeaseState::Revoking) && self.cell.renewal(&actor, renew.lease).is_ok() {
                    self.timers.renew(&living, now);
                }
                let known = renew.state.or_else(|| self.timers.told(&living));
                (Question::Renewal { actor, lease: renew.lease, known, reply }, self.patience(&living, renew.block))
            }
            Request::Heartbeat { caller, reply } => {
                if self.cell.check_agent(&caller).is_ok() {
                    self.timers.renew(&Living::Node(caller.node.clone()), now);
                }
                (Question::Heartbeat { caller, reply }, Duration::ZERO)
            }
            Request::Orders { caller, seen, reply } => (Question::Orders { caller, seen, reply }, feeds::PATIENCE),
            Request::Read(read) => (Question::Read(read), Duration::ZERO),
        };
        self.batch.questions.push((question, now + patience));
    }

    fn command(&mut self, actor: Actor, idempotency: Option<Idempotency>, command: Command, reply: Reply<Answer>) {
        let acquires = matches!(command, Command::Lease(LeaseRequest::Acquire(_)));
        let collects = matches!(command, Command::Job(JobRequest::CollectGarbage));
        let wait = match &command {
            Command::Lease(LeaseRequest::DeclareWait(wait)) => Some((actor.clone(), wait.clone())),
            _ => None,
        };
        let outcome = self.step(actor, idempotency, command);
        if let Ok(Answer { result, .. }) = &outcome {
            if acquires {
                self.note_acquired(result);
            } else if collects {
                for node in self.feeds.collect() {
                    self.batch.questions.extend(self.parking.take(&Living::Node(node)));
                }
            }
            if let Some((actor, wait)) = wait {
                let (living, now) = (Living::Holder(wait.holder.clone()), self.clock.monotonic());
                self.timers.renew(&living, now);
                let patience = self.patience(&living, wait.block);
                if result["finished"] == false && !patience.is_zero() {
                    return self.parking.park(living, Question::Wait { actor, wait, reply }, now + patience);
                }
            }
        }
        self.batch.results.push((reply, outcome));
    }

    fn expire(&mut self, now: Duration) {
        if self.batch.spoilt {
            return;
        }
        // After a fault they go one by one, so that the one which causes it does not hold back the others.
        let most = if self.faults.are_recent(now) { 1 } else { EXPIRIES_IN_A_STEP };
        let expired = self.timers.take_expired(now, most);
        for living in &expired {
            if let Living::Node(node) = living {
                tracing::warn!(%node, "a node's heartbeats have stopped");
            }
        }
        if !expired.is_empty()
            && let Err(refusal) = self.step(Actor::server(), None, Command::Expire(expired))
        {
            tracing::error!("an expiry failed: {refusal}");
        }
    }

    /// Takes a record into the batch, and finds all that it bears on.
    fn add(&mut self, record: &Record, sealed: SealedRecord) {
        self.hash = sealed.hash;
        self.batch.bytes += sealed.body.len();
        self.batch.records.push(sealed);
        self.batch.news.add(record);
        for node in self.feeds.note(&self.cell, record) {
            self.batch.questions.extend(self.parking.take(&Living::Node(node)));
        }
        let mut subjects = Vec::new();
        record.events.iter().for_each(|event| event.subjects(&mut subjects));
        let now = self.clock.monotonic();
        for subject in subjects {
            let living = match subject {
                Subject::Node(name) => Living::Node(name),
                Subject::Lease(id) => Living::Lease(id),
                Subject::Holder(name) => Living::Holder(name),
                _ => continue,
            };
            let ttl = self.cell.ttl(&living, self.node_ttl);
            self.timers.set(&living, ttl, now);
            if let (Living::Node(name), None) = (&living, ttl) {
                self.feeds.forget(name);
            }
            self.batch.questions.extend(self.parking.take(&living));
        }
    }

    fn commit(&mut self) -> Result<(), LogError> {
        let Batch { records, news, results, mut questions, took_requests, spoilt, .. } = mem::take(&mut self.batch);
        if !records.is_empty() {
            let began = self.clock.monotonic();
            self.log.append(&records)?;
            metrics::histogram!("berth_commit_seconds").record(self.clock.monotonic() - began);
            metrics::counter!("berth_records_total").increment(records.len() as u64);
        } else if took_requests {
            self.log.confirm()?;
        }
        if spoilt {
            self.reload()?;
            questions.extend(self.parking.take_overdue(Duration::MAX));
        }
        self.clock.surroundings.committed(&self.cell, &news);
        // Orders go first: a process is waiting to be started.
        for (question, until) in questions {
            self.answer(question, until);
        }
        for (reply, result) in results {
            let _ = reply.send(result);
        }
        Ok(())
    }
}
