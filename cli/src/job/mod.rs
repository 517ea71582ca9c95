//! What the commands about jobs have in common.

pub(crate) mod changes;
pub(crate) mod describe;
pub(crate) mod follow;
pub(crate) mod lookup;
pub(crate) mod narrator;
pub(crate) mod operation;
pub(crate) mod order;
mod rollout;
mod secrets;
pub(crate) mod submit;
pub(crate) mod tail;
