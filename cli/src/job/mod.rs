//! What the commands about jobs have in common.

pub(crate) mod describe;
pub(crate) mod follow;
pub(crate) mod lookup;
pub(crate) mod narrator;
pub(crate) mod operation;
mod order;
mod rollout;
mod secrets;
pub(crate) mod submit;
pub(crate) mod tail;
