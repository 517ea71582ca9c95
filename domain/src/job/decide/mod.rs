//! What a job decides from its own state.

mod lifecycle;
mod reports;
mod retention;
mod rollout;
mod upkeep;
