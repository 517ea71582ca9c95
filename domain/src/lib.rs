//! The aggregates, events and rules of a cell. No I/O, clock or randomness.
//!
//! [`Cell::step`] decides and [`Cell::apply`] replays. Each aggregate's folder has a `step` module, which is
//! where it meets the others.

pub mod access;
mod actor;
mod aggregate;
mod cell;
mod command;
mod event;
mod id;
pub mod job;
pub mod lease;
pub mod limits;
pub mod log;
mod name;
pub mod node;
pub mod operation;
pub mod protocol;
mod record;
mod refusal;
pub mod spec;
mod subject;
mod time;
mod upcast;
pub mod why;
mod wording;

pub use actor::{Actor, Role};
pub use cell::{Cell, Idempotency, Input, Outcome, Owed};
pub use command::{Command, Living};
pub use event::Event;
pub use id::*;
pub use name::Name;
pub use record::{FORMAT, Hash, Position, Receipt, Record, SealedRecord};
pub use refusal::{Refusal, RefusalKind};
pub use subject::Subject;
pub use time::{Span, Timestamp};
