//! A step: one input, every reaction that follows from it, and one record.

use serde_json::{Value, json};

use super::{
    agenda::{Agenda, Owed, Topic},
    receipts::Receipts,
};
use crate::{
    Actor, Cell, Command, Event, FORMAT, Hash, Ids, Living, Name, Position, Receipt, Record, Refusal, Timestamp,
    access, job,
    lease::{self, LeaseRequest},
    node, operation,
};

/// After this many events a step leaves the rest of its work to the next, which keeps a record within its limit.
const EVENT_BUDGET: usize = 2000;
const BYTES_OF_AN_EVENT: usize = 512;

#[derive(Clone, Debug)]
pub struct Input {
    pub now: Timestamp,
    /// Random. The step's ids follow from it.
    pub seed: u64,
    pub actor: Actor,
    pub idempotency: Option<Idempotency>,
    pub command: Command,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Idempotency {
    pub key: String,
    /// Of the command's name and body.
    pub digest: Hash,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Already applied to the cell. None if nothing changed.
    pub record: Option<Record>,
    /// For the answer: the record's position, the first answer's if this is a repeat, or else the cell's.
    pub position: Position,
    pub result: Value,
}

/// What only the writer keeps. It is neither saved nor compared, and a new writer derives it from the state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scratch {
    agenda: Agenda,
    /// Of commands that changed nothing. A new writer begins with none.
    unlogged: Receipts,
    pub(crate) scheduler: job::Scheduler,
    pub(crate) queue: operation::QueueScratch,
    pub(crate) leases: lease::LeaseScratch,
}

impl PartialEq for Scratch {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Cell {
    /// Makes a replayed cell ready to take steps, by putting all that may be owed on the agenda.
    pub fn resume(&mut self) {
        self.scratch = Scratch::default();
        let mut step = Step::new(self, self.time, 0, Actor::server());
        job::resume(&mut step);
        operation::resume(&mut step);
        lease::resume(&mut step);
        assert!(step.events.is_empty(), "resuming changes no state");
    }

    /// When a [`Command::Tick`] is next needed. It may be in the past.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.scratch.agenda.next_due()
    }

    /// After a step has panicked: the work that it was doing, unless that was the command's own.
    pub fn interrupted(&self) -> Option<Owed> {
        self.scratch.agenda.under_way.clone().map(Owed)
    }

    /// Leaves this work undone until the next [`Self::resume`], so that one bug does not stop all steps.
    pub fn set_aside(&mut self, owed: &[Owed]) {
        self.scratch.agenda.set_aside = owed.iter().map(|owed| owed.0.clone()).collect();
    }

    /// Decides a command. A refusal changes nothing. After a panic the cell must be dropped and replayed.
    pub fn step(&mut self, input: Input) -> Result<Outcome, Refusal> {
        let Input { now, seed, actor, idempotency, command } = input;
        let now = now.max(self.time);
        if let Some(idempotency) = &idempotency
            && let Some(outcome) = self.repeated(&actor.name, idempotency, now)?
        {
            return Ok(outcome);
        }
        let (name, is_poll) = (command.name(), matches!(command, Command::Lease(LeaseRequest::DeclareWait(_))));
        let mut step = Step::new(self, now, seed, actor);
        let answer = step.decide(command).inspect_err(|refusal| {
            assert!(step.events.is_empty(), "{name} changed the cell and was then refused: {refusal}");
        })?;
        step.settle();
        let Step { events, actor, .. } = step;
        let result = match answer {
            Answer::Now(result) => result,
            Answer::Lease(answer) => answer.render(self),
        };
        let receipt = idempotency.map(|Idempotency { key, digest }| Receipt { key, digest, result: result.clone() });
        if events.is_empty() {
            if let Some(receipt) = receipt.filter(|_| !is_poll) {
                self.scratch.unlogged.keep_unlogged(&actor.name, &receipt, self.position, now);
            }
            return Ok(Outcome { record: None, position: self.position, result });
        }
        let (position, actor) = (self.position + 1, actor.name);
        let record = Record { format: FORMAT, position, time: now, actor, command: name.into(), receipt, events };
        self.advance(&record);
        Ok(Outcome { record: Some(record), position, result })
    }

    fn repeated(&self, actor: &Name, idempotency: &Idempotency, now: Timestamp) -> Result<Option<Outcome>, Refusal> {
        let all = [&self.receipts, &self.scratch.unlogged];
        let Some(kept) = all.into_iter().find_map(|it| it.find(actor, &idempotency.key, now)) else { return Ok(None) };
        if kept.digest != idempotency.digest {
            let (key, position) = (&idempotency.key, kept.position);
            let detail = format!("the idempotency key {key:?} was used for another request, at position {position}");
            return Err(Refusal::conflict("idempotency_key_reused", detail));
        }
        let result = serde_json::from_str(&kept.result).expect("a kept result is JSON");
        Ok(Some(Outcome { record: None, position: kept.position, result }))
    }
}

enum Answer {
    Now(Value),
    /// Known only once the step has settled.
    Lease(lease::LeaseAnswer),
}

/// A step under way.
pub(crate) struct Step<'a> {
    pub(crate) cell: &'a mut Cell,
    pub(crate) now: Timestamp,
    pub(crate) actor: Actor,
    pub(crate) ids: Ids,
    events: Vec<Event>,
    reacted: usize,
    /// What large events take of the budget, beyond one each.
    surcharge: usize,
}

impl<'a> Step<'a> {
    fn new(cell: &'a mut Cell, now: Timestamp, seed: u64, actor: Actor) -> Self {
        Self { cell, now, actor, ids: Ids::from_seed(seed), events: Vec::new(), reacted: 0, surcharge: 0 }
    }

    /// Adds events that an aggregate has decided and applied.
    pub(crate) fn record(&mut self, events: impl IntoIterator<Item = Event>) {
        self.events.extend(events);
    }

    /// Has the topic settled later in this step, or in the next if this one is full.
    pub(crate) fn revisit(&mut self, topic: Topic) {
        self.cell.scratch.agenda.add(topic);
    }

    /// Sets or clears the topic's one timer. A timer that has fired is cleared.
    pub(crate) fn revisit_at(&mut self, topic: Topic, time: Option<Timestamp>) {
        self.cell.scratch.agenda.set_timer(topic, time);
    }

    /// How many more events fit. Work that runs out of room revisits its topic and returns.
    pub(crate) fn room(&self) -> usize {
        EVENT_BUDGET.saturating_sub(self.events.len() + self.surcharge)
    }

    /// For an event that is larger than most, by about this much.
    pub(crate) fn charge(&mut self, bytes: usize) {
        self.surcharge += bytes / BYTES_OF_AN_EVENT;
    }

    fn decide(&mut self, command: Command) -> Result<Answer, Refusal> {
        Ok(Answer::Now(match command {
            Command::Found => {
                if self.cell.id.is_none() {
                    let id = *self.cell.id.insert(self.ids.fresh());
                    self.record([Event::Founded(id)]);
                }
                json!({ "cell": self.cell.id })
            }
            Command::Job(request) => job::request(self, request)?,
            Command::Node(request) => node::request(self, request)?,
            Command::Operation(request) => operation::request(self, request)?,
            Command::Lease(request) => return lease::request(self, request).map(Answer::Lease),
            Command::Access(request) => access::request(self, request)?,
            Command::Dismiss(name) => {
                if !(job::dismiss(self, &name) | lease::dismiss(self, &name)) {
                    return Err(Refusal::not_found(format!("no job, pool, holder or lease is named {name}")));
                }
                json!({ "dismissed": name })
            }
            Command::Expire(expired) => {
                for living in expired {
                    match living {
                        Living::Node(name) => node::expire(self, &name),
                        Living::Lease(_) | Living::Holder(_) => lease::expire(self, &living),
                    }
                }
                json!({})
            }
            Command::Tick => json!({}),
        }))
    }

    /// Every event is reacted to, in order, before the next topic is taken up.
    fn settle(&mut self) {
        loop {
            while let Some(event) = self.events.get(self.reacted).cloned() {
                self.reacted += 1;
                job::react(self, &event);
                operation::react(self, &event);
                lease::react(self, &event);
            }
            if self.room() == 0 {
                self.cell.scratch.agenda.under_way = None;
                return;
            }
            match self.cell.scratch.agenda.take(self.now) {
                Some(Topic::Job(topic)) => job::settle(self, topic),
                Some(Topic::Queue(topic)) => operation::settle(self, topic),
                Some(Topic::Lease(topic)) => lease::settle(self, topic),
                None => return,
            }
        }
    }
}
