//! Runs tasks and pool hooks on a node.
//!
//! An [`Agent`] keeps a session with the server (`node`) and carries out each `allocation` that it is assigned. A
//! `task` is prepared by a `driver`, and each of its runs belongs to a `supervisor`, a process that outlives the agent.

mod agent;
mod allocation;
mod artifact;
mod driver;
mod environment_file;
mod files;
mod guard;
mod hook;
mod linux;
mod node;
mod output;
mod supervisor;
mod task;

use std::{
    os::unix::ffi::OsStrExt,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use agent::{Agent, AgentError, HostVolume, Settings};
pub use guard::{Guarded, GuardedEnd};
pub use linux::clock::Uptime;
pub use node::fingerprint::{examine_cgroups, examine_engine, host_name};

/// The agent and [`Guarded`] execute the current program again. Its `main` must call this before all else.
pub fn run_if_reexecuted() {
    let mut arguments = std::env::args_os();
    let outcome = match arguments.next().unwrap_or_default().as_bytes() {
        name if name == supervisor::helper::NAME.to_bytes() => supervisor::helper::serve(),
        name if name == guard::process::NAME.to_bytes() => guard::process::guard(arguments),
        _ => return,
    };
    std::process::exit(outcome.is_err().into());
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps what is reported to a size that always fits in a record.
fn shortened(mut text: String) -> String {
    const LONGEST: usize = 1024;
    if text.len() > LONGEST {
        text.truncate(text.floor_char_boundary(LONGEST));
        text.push('…');
    }
    text
}
