//! The node that `serve` has built in and `agent` runs alone.

use std::{
    net::IpAddr,
    path::{self, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use axum::body::Bytes;
use berth_agent::{Agent, HostVolume, Settings};
use berth_command_api::{CommandApi, Tasks};
use berth_domain::{
    AllocationId, Name,
    protocol::{ExecInput, ExecOutput, ExecRequest, LinkError, OutputQuery},
    spec::Variables,
};
use clap::{builder::NonEmptyStringValueParser, value_parser};
use futures_util::stream::BoxStream;
use tokio::{sync::watch, time::sleep};

use crate::{
    error::{OrFail, Result},
    files::parse_pair,
};

/// A server is of use without its node, so it waits no longer than this for it.
const JOIN_PATIENCE: Duration = Duration::from_secs(10);
const REJOIN_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Node", about = None, long_about = None)]
pub(crate) struct NodeArgs {
    /// The node's name [default: the machine's]
    #[arg(long, value_parser = parse_name)]
    name: Option<Name>,

    /// [default: dc1]
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    datacenter: Option<Name>,

    /// The CPU on offer [default: all cores]
    #[arg(long, value_name = "MHZ", value_parser = value_parser!(u32).range(1..))]
    cpu: Option<u32>,

    /// The memory on offer [default: all]
    #[arg(long, value_name = "MB", value_parser = value_parser!(u32).range(1..))]
    memory: Option<u32>,

    /// Where others reach the ports of this node's tasks [default: its address toward the server]
    #[arg(long, value_name = "ADDRESS", value_parser = NonEmptyStringValueParser::new())]
    pub(super) advertise: Option<String>,

    /// For constraints, as ${meta.KEY}
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    meta: Vec<(String, String)>,

    /// A folder that jobs may mount
    #[arg(long, value_name = "NAME=PATH[:ro]", value_parser = parse_volume)]
    host_volume: Vec<(String, HostVolume)>,

    /// The node's address in a network that a port may ask for
    #[arg(long, value_name = "NAME=ADDRESS", value_parser = parse_pair)]
    host_network: Vec<(String, String)>,
}

impl NodeArgs {
    /// `address` is advertised unless a flag says otherwise.
    pub(crate) fn open(self, data: PathBuf, address: Option<IpAddr>, task_env: Variables) -> Result<Agent> {
        let settings = Settings {
            data,
            name: self.name,
            datacenter: self.datacenter.as_deref().unwrap_or("dc1").to_owned(),
            cpu: self.cpu,
            memory: self.memory,
            advertise: self.advertise.or(address.map(|address| address.to_string())),
            meta: self.meta.into_iter().collect(),
            host_volumes: self.host_volume.into_iter().collect(),
            host_networks: self.host_network.into_iter().collect(),
            task_env,
        };
        Agent::open(settings).or_cannot("start the agent")
    }
}

/// Returns once the node has joined, or cannot yet: an earlier agent has its name until that node is down.
pub(super) async fn run_built_in(agent: Agent, commands: &CommandApi) {
    let (refusal, mut refused) = watch::channel(String::new());
    let (commands, running) = (commands.clone(), agent.clone());
    tokio::spawn(async move {
        let keep_running = async {
            loop {
                let cause = running.run(commands.link()).await.to_string();
                if refusal.send_replace(cause.clone()) != cause {
                    tracing::warn!("this server's own node cannot join, and keeps trying: {cause}");
                }
                sleep(REJOIN_PAUSE).await;
            }
        };
        tokio::join!(keep_running, commands.offer(running.caller().clone(), tasks_of(&running)))
    });
    tokio::select! {
        () = agent.joined() => {}
        _ = refused.changed() => {}
        () = sleep(JOIN_PATIENCE) => {}
    }
}

pub(crate) fn tasks_of(agent: &Agent) -> Arc<dyn Tasks> {
    Arc::new(AgentTasks(agent.clone()))
}

struct AgentTasks(Agent);

#[async_trait]
impl Tasks for AgentTasks {
    async fn output(
        &self,
        allocation: AllocationId,
        task: &str,
        query: OutputQuery,
    ) -> Result<BoxStream<'static, Bytes>, LinkError> {
        self.0.output(allocation, task, query).await
    }

    async fn exec(
        &self,
        allocation: AllocationId,
        task: &str,
        request: ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, LinkError> {
        self.0.exec(allocation, task, request, input).await
    }
}

fn parse_name(text: &str) -> Result<Name> {
    let name = Name::from(text);
    name.check("name")?;
    Ok(name)
}

fn parse_volume(text: &str) -> Result<(String, HostVolume), String> {
    let (name, place) = parse_pair(text).map_err(|_| "write it as NAME=PATH or NAME=PATH:ro")?;
    let (folder, read_only) = match place.rsplit_once(':') {
        Some((folder, "ro")) => (folder, true),
        Some((folder, "rw")) => (folder, false),
        _ => (place.as_str(), false),
    };
    let path = path::absolute(folder).and_then(|path| path.metadata().map(|_| path));
    Ok((name, HostVolume { path: path.map_err(|error| format!("cannot use {folder}: {error}"))?, read_only }))
}
