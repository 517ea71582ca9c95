//! Wires the crates into a server.

pub(crate) mod identity;
mod listener;
mod memory;
pub(crate) mod node;
pub(crate) mod process;
mod routes;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use berth_command_api::{CommandApi, Dialer, Options};
use berth_domain::{Span, spec::Variables};
use berth_projections::Views;
pub(crate) use process::log_to_stderr;
use tokio::{runtime::Runtime, time::timeout};

use self::{
    identity::Identity,
    listener::{ListenArgs, Serving},
    node::NodeArgs,
};
use crate::{
    backend::{Backend, BackendArgs, FolderLock},
    client::read_ca_file,
    context::Context,
    error::{Error, OrFail, Result},
};

/// How long a stopping server waits for the writer's last commit, which a log that is down would hold up.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "server")]
pub(crate) struct Args {
    /// Use the token in this file as the admin token, in place of DIR/admin.token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Seal variables with the key in this file, in place of DIR/seal.key. A cell's servers need the same key
    #[arg(long, value_name = "FILE")]
    seal_key_file: Option<PathBuf>,

    /// A node is down after this long without a heartbeat. A cell's servers need the same value
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = parse_node_ttl)]
    node_ttl: Span,

    /// Run no tasks on this machine
    #[arg(long)]
    no_agent: bool,

    #[command(flatten)]
    listen: ListenArgs,

    #[command(flatten)]
    backend: BackendArgs,

    #[command(flatten)]
    node: NodeArgs,
}

/// A server that is ready. Its threads work until it is stopped.
pub(crate) struct Running {
    /// Where it listens.
    pub(crate) listening: String,
    /// Where this machine reaches it.
    pub(crate) url: String,
    pub(crate) token: String,
    parts: Parts,
    serving: Serving,
    runtime: Runtime,
    _lock: FolderLock,
}

/// The write side and the read side.
#[derive(Clone)]
struct Parts {
    commands: CommandApi,
    views: Views,
    started: Arc<AtomicBool>,
}

/// Returns once the server leads or stands by, its views have caught up and its node has joined.
pub(crate) fn start(args: Args, context: &Context, task_env: Variables) -> Result<Running> {
    if args.no_agent && args.node != NodeArgs::default() {
        caution!("the flags that describe a node have no effect with --no-agent");
    }
    let dialer = dialer(context)?;
    let runtime = process::runtime()?;
    let endpoint = runtime.block_on(args.listen.check())?;
    let Backend { data, log, views, snapshots, lock } = args.backend.open()?;
    let Identity { server_id, token, seal_key } =
        Identity::load(&data, args.token_file.as_deref(), args.seal_key_file.as_deref())?;
    let listener = runtime.block_on(endpoint.bind())?;
    let (listening, url) = (listener.url(), listener.local_url());
    let options = Options {
        log: log.clone(),
        snapshots: snapshots.clone(),
        replicated: args.backend.is_replicated(),
        address: listener.public_url(args.node.advertise.as_deref()),
        dialer,
        server_id,
        admin_token: token.clone(),
        seal_key,
        node_ttl: args.node_ttl,
    };
    let metrics = routes::install_metrics()?;
    let views = Views::start(log, snapshots, views).map_err(|cause| Error::failed("log_damaged", cause))?;
    let agent = if args.no_agent { None } else { Some(args.node.open(data.join("agent"), listener.ip(), task_env)?) };
    let commands = CommandApi::start(options).or_cannot("start the writer")?;
    let parts = Parts { commands, views, started: Arc::default() };
    let serving = runtime.block_on(async {
        let serving = listener.serve(routes::router(&parts, metrics));
        let get_ready = async {
            parts.commands.ready().await;
            if let Some(agent) = agent {
                node::run_built_in(agent, &parts.commands).await;
            }
            let _ = parts.views.reach_with_cell(parts.commands.position(), CATCH_UP_PATIENCE).await;
        };
        tokio::select! {
            () = get_ready => Ok(serving),
            fault = parts.fault() => Err(fault),
        }
    });
    let serving = match serving {
        Ok(serving) => serving,
        Err(fault) => {
            runtime.shutdown_background();
            return Err(fault);
        }
    };
    runtime.spawn(memory::release_in_lulls(parts.views.clone()));
    identity::publish_address(&data, &url);
    parts.started.store(true, Ordering::Relaxed);
    Ok(Running { listening, url, token, parts, serving, runtime, _lock: lock })
}

impl Args {
    /// For a server that clients find by its folder: another program may have the default port.
    pub(crate) fn on_any_port_if_taken(mut self) -> Self {
        self.listen.leave_default_if_taken();
        self
    }
}

impl Running {
    /// Blocks until SIGINT or SIGTERM, or fails if the server cannot go on. `begin` runs once both are caught.
    pub(crate) fn wait(&self, begin: impl FnOnce()) -> Result {
        let interrupted = process::catch_interrupts(&self.runtime)?;
        begin();
        self.until(interrupted)
    }

    /// Blocks until the future resolves, or fails if the server cannot go on.
    pub(crate) fn until<T>(&self, end: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            tokio::select! {
                outcome = end => Ok(outcome),
                fault = self.parts.fault() => Err(fault),
            }
        })
    }

    /// Tasks run on.
    pub(crate) fn stop(self) {
        self.runtime.block_on(async {
            let _ = timeout(STOP_PATIENCE, self.parts.commands.stop()).await;
            self.parts.views.stop();
            self.serving.stop().await;
        });
        self.runtime.shutdown_background();
    }
}

impl Parts {
    async fn fault(&self) -> Error {
        let cause = tokio::select! {
            cause = self.commands.fault() => cause,
            cause = self.views.fault() => cause,
        };
        Error::failed("log_damaged", cause)
    }
}

pub(crate) fn dialer(context: &Context) -> Result<Dialer> {
    Ok(Dialer::trusting(context.ca_file.as_deref().map(read_ca_file).transpose()?))
}

fn parse_node_ttl(text: &str) -> Result<Span, String> {
    match text.parse()? {
        span if (Span::seconds(1)..=Span::hours(24)).contains(&span) => Ok(span),
        _ => Err("it must be between 1s and 24h".to_owned()),
    }
}
