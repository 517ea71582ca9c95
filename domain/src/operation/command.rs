//! The aggregate's commands.

use std::sync::Arc;

use super::{Duty, JobQueue, OperationQueue, Origin, QueueEvent, Verb};
use crate::{
    IncarnationId, Name, OperationId, Refusal, Timestamp,
    job::ActiveState,
    protocol::End,
    spec::{JobMode, Supervision},
};

/// A job's dependencies, as JSON, so that they fit in a record beside its spec.
const DEPENDENCY_BYTES: usize = 3 << 19;
const BYTES_AROUND_A_DEPENDENCY: usize = 32;
/// Names that have or are a dependency. One failure or purge may reach them all, in one record.
const LINKED_JOBS: usize = 50_000;

#[derive(Clone, Debug, PartialEq)]
pub enum QueueCommand {
    /// A new incarnation or version. `supervision` is None if it is the default.
    Define {
        job: IncarnationId,
        name: Name,
        supervision: Option<Arc<Supervision>>,
    },
    /// The job is purged. The stops of its dependents get the id.
    Forget {
        job: IncarnationId,
        id: OperationId,
    },
    Enqueue(Ask),
    Cancel {
        job: IncarnationId,
        operation: Option<OperationId>,
        actor: Name,
    },
    /// Installs a parked transaction, if its turn has come.
    Release {
        id: OperationId,
    },
    /// Runs the job's installed operation, if it can run.
    Advance {
        job: IncarnationId,
        now: Timestamp,
    },
    /// The job's installed operation waits, through others, for itself.
    BreakCycle {
        job: IncarnationId,
        now: Timestamp,
    },
    Notice {
        job: IncarnationId,
        state: ActiveState,
        end: Option<End>,
        now: Timestamp,
    },
    NoticeReload {
        job: IncarnationId,
        failure: Option<String>,
    },
    ResetStartLimit {
        job: IncarnationId,
    },
    /// The duty is no longer owed: it has been seen to, or with a `refusal` it cannot be.
    Discharge {
        job: IncarnationId,
        duty: Duty,
        refusal: Option<String>,
    },
}

/// The request that a transaction grows from.
#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub id: OperationId,
    pub job: IncarnationId,
    pub verb: Verb,
    pub mode: JobMode,
    pub origin: Origin,
}

pub(super) type Decision = Result<Vec<QueueEvent>, Refusal>;

impl OperationQueue {
    pub(super) fn decide(&self, command: QueueCommand) -> Decision {
        match command {
            QueueCommand::Define { job, name, supervision } => self.define(job, name, supervision),
            QueueCommand::Forget { job, id } => Ok(self.forget(self.known(job)?, id)),
            QueueCommand::Enqueue(ask) => self.enqueue(self.known(ask.job)?, &ask),
            QueueCommand::Cancel { job, operation, actor } => self.cancel(self.known(job)?, operation, &actor),
            QueueCommand::Release { id } => Ok(self.release(id)),
            QueueCommand::Advance { job, now } => Ok(self.advance(self.known(job)?, now)),
            QueueCommand::BreakCycle { job, now } => Ok(self.break_cycle(self.known(job)?, now)),
            QueueCommand::Notice { job, state, end, now } => Ok(self.notice(self.known(job)?, state, end, now)),
            QueueCommand::NoticeReload { job, failure } => Ok(self.notice_reload(self.known(job)?, failure)),
            QueueCommand::ResetStartLimit { job } => {
                Ok(Vec::from_iter(self.known(job)?.starts.map(|_| QueueEvent::StartLimitReset { job })))
            }
            QueueCommand::Discharge { job, duty, refusal } => {
                self.known(job).map(|_| vec![QueueEvent::Discharged { job, duty, refusal }])
            }
        }
    }

    fn known(&self, job: IncarnationId) -> Result<&JobQueue, Refusal> {
        self.job(job).ok_or_else(|| Refusal::not_found(format!("no job has the incarnation {job}")))
    }

    fn define(&self, job: IncarnationId, name: Name, supervision: Option<Arc<Supervision>>) -> Decision {
        if self.job(job).is_some_and(|known| known.supervision == supervision) {
            return Ok(Vec::new());
        }
        let dependencies = supervision.as_ref().map_or(&[][..], |supervision| &supervision.dependencies);
        let bytes: usize = dependencies.iter().map(|each| each.job.len() + BYTES_AROUND_A_DEPENDENCY).sum();
        if bytes > DEPENDENCY_BYTES {
            let detail = format!("the dependencies of {name} take {bytes} bytes; the limit is {DEPENDENCY_BYTES}");
            return Err(Refusal::invalid("invalid_spec", detail));
        }
        if !dependencies.is_empty() {
            let names = dependencies.iter().map(|each| &each.job).chain([&name]);
            let new: foldhash::HashSet<_> = names.filter(|name| !self.links.involve(name)).collect();
            if self.links.len() + new.len() > LINKED_JOBS {
                let detail = format!("with {name}, dependencies would tie more than {LINKED_JOBS} jobs of this cell");
                return Err(Refusal::conflict("too_large", detail));
            }
        }
        Ok(vec![QueueEvent::Defined { job, name, supervision }])
    }
}
