//! What the writer can be asked.

use berth_domain::{
    Actor, Cell, Command, Idempotency, LeaseId, Position, Refusal,
    lease::{DeclareWait, LeaseState, Renew},
    protocol::{Caller, Orders, OrdersMark, Welcome},
};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

pub enum Request {
    Command {
        actor: Actor,
        idempotency: Option<Idempotency>,
        command: Command,
        reply: Reply<Answer>,
    },
    Renew {
        actor: Actor,
        renew: Renew,
        reply: Reply<Answer>,
    },
    Heartbeat {
        caller: Caller,
        reply: Reply<Welcome>,
    },
    Orders {
        caller: Caller,
        seen: Option<OrdersMark>,
        reply: Reply<Orders>,
    },
    /// Looks at the committed state.
    Read(Read),
}

pub type Reply<T> = oneshot::Sender<Result<T, Refusal>>;
type Read = Box<dyn FnOnce(&Cell) + Send>;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answer {
    pub position: Position,
    pub result: Value,
}

/// The part of a request that is answered from the committed state, and may wait for it to change.
pub(super) enum Question {
    Renewal { actor: Actor, lease: LeaseId, known: Option<LeaseState>, reply: Reply<Answer> },
    Wait { actor: Actor, wait: DeclareWait, reply: Reply<Answer> },
    Heartbeat { caller: Caller, reply: Reply<Welcome> },
    Orders { caller: Caller, seen: Option<OrdersMark>, reply: Reply<Orders> },
    Read(Read),
}
