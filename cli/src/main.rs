//! The `berth` binary: the command line, and the wiring of the other crates into a server.

#[macro_use]
mod output;

mod backend;
mod client;
mod commands;
mod context;
mod error;
mod explanation;
mod files;
mod interrupt;
mod job;
mod local;
mod server;
mod suggest;

use std::process::ExitCode;

use crate::{commands::Cli, error::Error};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    berth_agent::run_if_reexecuted();
    let (json, outcome) = match Cli::read().map_err(suggest::command) {
        Ok(Cli { context, command }) => {
            choose_tls_provider();
            (context.json, command.run(&context))
        }
        Err(misuse) if misuse.use_stderr() && asks_for_json() => (true, Err(Error::from(misuse))),
        Err(help_or_misuse) => help_or_misuse.exit(),
    };
    outcome.map_or_else(|error| error.report(json), |()| ExitCode::SUCCESS)
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
fn choose_tls_provider() {
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// For a command line that did not parse. What follows `--` belongs to another program.
fn asks_for_json() -> bool {
    std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}
