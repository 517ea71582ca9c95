//! Taking a step, and going on after one that panics or cannot be stored.

use std::{
    collections::HashSet,
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use berth_domain::{Actor, Cell, Command, Hash, Idempotency, Input, Owed, Refusal, limits, log::LogError};

use super::{Answer, Replica, Writer};

pub(crate) const INTERNAL_ERROR: &str = "internal_error";
pub(crate) const RECORD_TOO_LARGE: &str = "record_too_large";

const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const TICK_PAUSE: Duration = Duration::from_secs(1);

/// Each fault costs a reload, so what has caused one is not tried again and again.
#[derive(Default)]
pub(super) struct Faults {
    last: Option<Duration>,
    /// Commands are digested only while faults are recent, so the same one can cause two.
    commands: HashSet<Hash>,
    owed: Vec<Owed>,
    pub(super) no_tick_before: Duration,
}

impl Faults {
    pub(super) fn are_recent(&self, now: Duration) -> bool {
        self.last.is_some_and(|last| now < last + REMEMBERED_FOR)
    }

    pub(super) fn protect(&self, cell: &mut Cell) {
        cell.set_aside(&self.owed);
    }

    fn digest(&mut self, command: &Command, now: Duration) -> Option<Hash> {
        if !self.are_recent(now) {
            self.commands.clear();
            return None;
        }
        (*command != Command::Tick).then(|| Hash::of(format!("{command:?}").as_bytes()))
    }
}

impl Writer {
    pub(super) fn step(
        &mut self,
        actor: Actor,
        idempotency: Option<Idempotency>,
        command: Command,
    ) -> Result<Answer, Refusal> {
        let (name, now) = (command.name(), self.clock.monotonic());
        let digest = self.faults.digest(&command, now);
        if digest.is_some_and(|digest| self.faults.commands.contains(&digest)) {
            let detail =
                format!("this very {name} has just failed in the server, so it is not tried again for a while");
            return Err(Refusal::conflict(INTERNAL_ERROR, detail));
        }
        let input = Input { now: self.clock.now(), seed: self.clock.random(), actor, idempotency, command };
        let stepped = catch_unwind(AssertUnwindSafe(|| {
            let outcome = self.cell.step(input)?;
            Ok((outcome.record.as_ref().map(|record| record.seal(&self.hash)), outcome))
        }));
        let refusal = match stepped {
            Ok(Err(refusal)) => return Err(refusal),
            Ok(Ok((Some(sealed), _))) if sealed.body.len() > limits::RECORD_BYTES => {
                let (size, limit) = (sealed.body.len(), limits::RECORD_BYTES);
                Refusal::invalid(
                    RECORD_TOO_LARGE,
                    format!("{name} makes a record of {size} bytes; the limit is {limit}"),
                )
            }
            Ok(Ok((sealed, outcome))) => {
                if let Some((record, sealed)) = outcome.record.as_ref().zip(sealed) {
                    self.add(record, sealed);
                }
                return Ok(Answer { position: outcome.position, result: outcome.result });
            }
            Err(panic) => {
                let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                let cause = cause.unwrap_or("a panic");
                Refusal::conflict(INTERNAL_ERROR, format!("{name} hit a bug in berth and changed nothing: {cause}"))
            }
        };
        tracing::error!("{refusal}; reloading from the log");
        metrics::counter!("berth_step_faults_total").increment(1);
        self.faults.last = Some(now);
        self.faults.commands.extend(digest);
        self.batch.spoilt = true;
        Err(refusal)
    }

    /// Owed work comes before any command. If it panics here it would in every step, so it is set aside.
    pub(super) fn tick(&mut self) {
        if self.step(Actor::server(), None, Command::Tick).is_ok() {
            return;
        }
        if let Some(owed) = self.cell.interrupted() {
            tracing::error!("{owed:?} is set aside until the server restarts");
            self.faults.owed.push(owed);
        } else {
            self.faults.no_tick_before = self.clock.monotonic() + TICK_PAUSE;
        }
    }

    /// Drops the cell and reads it again. The claim stands, since every append so far has succeeded.
    pub(super) fn reload(&mut self) -> Result<(), LogError> {
        drop(mem::take(&mut self.cell));
        let replica = Replica::from_source(self.source.clone())?;
        if replica.hash() != self.hash {
            return Err(LogError::Deposed);
        }
        self.cell = replica.into_cell();
        self.resume();
        Ok(())
    }
}
