//! The write side: the writer on a clock of the test's own, and the commands over HTTP.

mod agents;
mod bad_input;
mod idempotency;
mod overload;
mod rig;
mod serve;
mod standby;
mod tls;
mod tokens;
mod variables;
mod writer;

use berth_tests::{Api, Server, service};
use serde_json::{Value, json};

/// It writes no record of its own accord.
fn quiet_server() -> Server {
    Server::with(&["--no-agent"])
}

fn head(api: &Api) -> u64 {
    api.graphql("{ position }")["position"].as_u64().expect("a position")
}

/// A body for `RunJob` that starts nothing.
fn loading(name: &str) -> Value {
    json!({"source": service(name, "exec sleep 600"), "filename": "job.nomad", "start": false})
}

fn apply_semaphore(api: &Api, name: &str) {
    api.command("ApplyPool", json!({"source": format!("pool \"{name}\" {{ limit = 1 }}")})).result();
}

fn with_new_token(api: &Api, token: Value) -> Api {
    api.with_token(api.command("CreateToken", token).result()["secret"].as_str().expect("a secret"))
}

/// Whether any file under the folder holds the text.
fn is_stored(server: &Server, text: &str) -> bool {
    !server.shell(&format!("grep -rlaF -e '{text}' '{}'", server.data)).stdout.is_empty()
}
