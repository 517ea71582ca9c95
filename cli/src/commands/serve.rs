//! `berth serve`.

use berth_domain::spec::Variables;
use serde_json::json;

use crate::{context::Context, error::Result, output::Stream, server};

/// Run a server, with a node built in
///
/// Jobs outlive it, and it adopts them when it starts again. With --kafka, a second server on the same cell stands
/// by: it answers queries, forwards commands, and takes over when the first falls silent.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth serve
  berth serve --data /var/lib/berth --listen 0.0.0.0:7420 --tls-cert berth.pem --tls-key berth.key
  berth serve --kafka kafka-1:9092 --postgres postgres://berth@db/berth --no-agent")]
pub(crate) struct Args {
    #[command(flatten)]
    server: server::Args,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    server::log_to_stderr("info");
    let running = server::start(args.server, context, Variables::new())?;
    let url = &running.listening;
    let line = if context.json { json!({"listening": url}).to_string() } else { format!("listening on {url}") };
    let outcome = running.wait(|| drop(Stream::Stdout.line(&line)));
    running.stop();
    outcome
}
