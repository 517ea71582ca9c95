//! Pools, leases and waits, through the command line and with real hooks.

mod by_hand;
mod deadlocks;
mod exclusion;
mod hooks;
mod jobs;
mod running;
mod support;
mod working_copies;
