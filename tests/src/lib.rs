//! The harness of the end-to-end tests. It runs `$BERTH_BIN`, or `target/debug/berth`.
//!
//! ```text
//! let server = Server::start();
//! server.run_job(&service("web", "exec sleep 600"));
//! server.await_state("web", "active");
//! server.berth(&["stop", "web"]).ok();
//! ```

mod engine;
mod engine_relay;
mod http;
mod jobs;
mod network;
mod process;
mod sandbox;
mod server;
mod stragglers;
mod wait;

pub use engine::Engine;
pub use engine_relay::{EngineRelay, HeldCall};
pub use http::{Answer, Api, http_client};
pub use jobs::{allocations, batch, job_file, pids, service};
pub use network::in_own_network;
pub use process::{Process, Ran, is_alive, signal};
pub use rustix::process::Signal;
pub use sandbox::{Sandbox, binary, free_port, repository};
pub use server::Server;
pub use wait::{PATIENCE, eventually, eventually_within, until};
