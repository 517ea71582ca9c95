//! Answers that come from the committed state: renewals, heartbeats and orders.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use berth_domain::{
    Command, Living, Span,
    lease::{DEFAULT_TTL, DeclareWait, LeaseRequest},
    protocol::Welcome,
};
use serde_json::Value;

use super::{Answer, Question, Request, Writer};

const LONGEST_BLOCK: Span = Span::minutes(10);

impl Writer {
    /// Answers, or parks the question if it may wait until `until` and has nothing new to tell.
    pub(super) fn answer(&mut self, question: Question, until: Duration) {
        let may_wait = self.clock.monotonic() < until;
        match question {
            Question::Renewal { actor, lease, known, reply } => {
                let (living, state) = (Living::Lease(lease), self.cell.pools().lease_state(lease));
                let result = self.cell.renewal(&actor, lease);
                if result.is_ok() && may_wait && state == known {
                    return self.parking.park(living, Question::Renewal { actor, lease, known, reply }, until);
                }
                let told = result.is_ok();
                if reply.send(result.map(|result| Answer { position: self.cell.position(), result })).is_ok() && told {
                    self.timers.tell(&living, state);
                }
            }
            Question::Wait { actor, wait, reply } if !reply.is_closed() => {
                let command =
                    Command::Lease(LeaseRequest::DeclareWait(DeclareWait { block: None, resumed: true, ..wait }));
                self.again.push_back(Request::Command { actor, idempotency: None, command, reply });
            }
            Question::Wait { .. } => {}
            Question::Heartbeat { caller, reply } => {
                let _ = reply.send(self.cell.check_agent(&caller).map(|()| self.welcome()));
            }
            Question::Orders { caller, seen, reply } => {
                let checked = self.cell.check_agent(&caller);
                if checked.is_ok() && may_wait && !self.feeds.has_news(&caller.node, seen) {
                    let living = Living::Node(caller.node.clone());
                    return self.parking.park(living, Question::Orders { caller, seen, reply }, until);
                }
                let _ = reply.send(checked.map(|()| self.feeds.orders(&self.cell, &caller.node, seen)));
            }
            Question::Read(read) => {
                // A read changes nothing, so its panic costs only its own answer.
                let _ = catch_unwind(AssertUnwindSafe(|| read(&self.cell)));
            }
        }
    }

    /// How long a blocking call may wait, so that the caller has time to renew.
    pub(super) fn patience(&self, living: &Living, block: Option<Span>) -> Duration {
        let ttl = self.cell.ttl(living, self.node_ttl).unwrap_or(DEFAULT_TTL);
        block.unwrap_or_default().min(Span(ttl.0 * 3 / 10)).min(LONGEST_BLOCK).duration()
    }

    /// Remembers the state that `AcquireLease` gave, so that a grant before the first renewal is news to it.
    pub(super) fn note_acquired(&mut self, result: &Value) {
        if let Some(lease) = result["lease"].as_str().and_then(|lease| lease.parse().ok()) {
            self.timers.tell(&Living::Lease(lease), result["state"].as_str().and_then(|state| state.parse().ok()));
        }
    }

    fn welcome(&self) -> Welcome {
        Welcome {
            cell: self.cell.id().expect("a writer founds its cell before it takes requests"),
            heartbeat_every: Span(self.node_ttl.0 / 5),
            lease_ttl: Span(self.node_ttl.0 / 4 * 3),
        }
    }
}
