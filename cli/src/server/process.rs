//! What a long-running process sets up: its messages, its runtime and its signals.

use std::{env, io, thread};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::EnvFilter;

use crate::{
    error::{OrFail, Result},
    output::Stream,
};

/// One writer decides everything, so more threads than this only wait for it.
const MOST_WORKERS: usize = 8;
/// Parsers recurse up to their limits. Only what is touched of it costs memory.
const STACK_BYTES: usize = 16 << 20;

/// berth's own messages from this level on, unless `RUST_LOG` says otherwise. The first call decides.
pub(crate) fn log_to_stderr(level: &str) {
    let filter = env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty());
    let filter = EnvFilter::new(filter.unwrap_or_else(|| format!("berth={level}")));
    let _ = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_ansi(Stream::Stderr.is_coloured())
        .with_target(false)
        // Else a message that cannot be written panics.
        .log_internal_errors(false)
        .try_init();
}

pub(crate) fn runtime() -> Result<Runtime> {
    // What is private gets its mode where it is made, and tasks of other users must reach the rest.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    // Every connection and every task takes a descriptor or more.
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let workers = thread::available_parallelism().map_or(2, usize::from).clamp(2, MOST_WORKERS);
    let built = Builder::new_multi_thread().worker_threads(workers).thread_stack_size(STACK_BYTES).enable_all().build();
    built.or_cannot("start the runtime")
}

/// Catches SIGINT and SIGTERM from now on. The future resolves at the first.
pub(crate) fn catch_interrupts(runtime: &Runtime) -> Result<impl Future<Output = ()> + use<>> {
    let _inside = runtime.enter();
    let mut interrupt = signal(SignalKind::interrupt()).or_cannot("catch SIGINT")?;
    let mut terminate = signal(SignalKind::terminate()).or_cannot("catch SIGTERM")?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
