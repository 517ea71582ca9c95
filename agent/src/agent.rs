//! What a program needs to be a node.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use berth_domain::{
    AllocationId, Name,
    protocol::{Caller, ExecInput, ExecOutput, ExecRequest, LinkError, OutputQuery, ServerLink},
    spec::Variables,
};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use tokio_util::sync::CancellationToken;

use crate::{
    allocation::{AllocationFolder, Record},
    node::{Node, session},
    output,
    task::Task,
};

/// A client can hear of an allocation before its node does.
const ARRIVAL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// A folder for this agent alone.
    pub data: PathBuf,
    /// None is the host's name.
    pub name: Option<Name>,
    /// Empty is `dc1`.
    pub datacenter: String,
    /// Megahertz and megabytes on offer. None is all that the machine has.
    pub cpu: Option<u32>,
    pub memory: Option<u32>,
    /// Where its tasks' ports are reached. None is loopback.
    pub advertise: Option<String>,
    pub meta: Variables,
    pub host_volumes: BTreeMap<String, HostVolume>,
    /// From a network's name to the node's address in it.
    pub host_networks: Variables,
    /// For hooks, and for tasks that are not containers. It is never stored or reported.
    pub task_env: Variables,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostVolume {
    pub path: PathBuf,
    pub read_only: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    /// Its settings or its folder cannot be used.
    #[error("{0}")]
    Unusable(String),
    /// The server will not have it.
    #[error("{detail}")]
    Refused { code: String, detail: String },
}

#[derive(Clone)]
pub struct Agent(Arc<Node>);

impl Agent {
    /// Locks the agent's folder. Nothing runs yet.
    pub fn open(settings: Settings) -> Result<Self, AgentError> {
        Node::open(settings).map(|node| Self(Arc::new(node))).map_err(AgentError::Unusable)
    }

    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// Adopts what an earlier agent left, and follows the server's orders through any outage until it is refused.
    ///
    /// Tasks go on after that, and it can be called again. It keeps the link of the first call.
    pub async fn run(&self, link: Arc<dyn ServerLink>) -> AgentError {
        if self.0.link.set(link).is_ok() {
            self.0.adopt();
        }
        session::keep(&self.0).await
    }

    /// Waits until the node has joined for the first time.
    pub async fn joined(&self) {
        self.0.joined.cancelled().await;
    }

    pub async fn output(
        &self,
        allocation: AllocationId,
        task: &str,
        query: OutputQuery,
    ) -> Result<BoxStream<'static, Bytes>, LinkError> {
        let over = self.find(allocation, task).await?.map_or_else(already_over, |task| task.over.clone());
        let place = AllocationFolder::new(&self.0.folder, allocation).logs(task);
        Ok(output::read(&place, &query, &self.0.changes, over))
    }

    /// Runs a command inside a task. It is killed when the result is dropped.
    pub async fn exec(
        &self,
        allocation: AllocationId,
        task: &str,
        request: ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, LinkError> {
        match self.find(allocation, task).await?.filter(Task::is_running) {
            Some(task) => task.exec(request, input).await.map_err(|fault| refused("exec_failed", fault)),
            None => Err(refused("not_running", format!("task {task} of allocation {allocation} is not running"))),
        }
    }

    /// None: its allocation has ended.
    async fn find(&self, id: AllocationId, task: &str) -> Result<Option<Task>, LinkError> {
        let node = &self.0;
        let no_task = || refused("not_found", format!("allocation {id} has no task {task:.256}"));
        if node.allocation(id).is_none() && node.folder.ended_record(id).is_none() {
            let mut table = node.allocations.subscribe();
            let arrival = table.wait_for(|table| table.contains_key(&id) || node.folder.ended_record(id).is_some());
            tokio::time::timeout(ARRIVAL_PATIENCE, arrival).await.ok();
        }
        if let Some(allocation) = node.allocation(id) {
            return allocation.tasks().find(|known| known.name.as_str() == task).map(Some).ok_or_else(no_task);
        }
        match node.folder.ended_record(id).and_then(|path| Record::read(&path)) {
            Some(past) if past.progress.tasks.contains_key(task) => Ok(None),
            Some(_) => Err(no_task()),
            None => Err(refused("not_found", format!("node {} no longer has allocation {id}", node.caller.node))),
        }
    }
}

fn already_over() -> CancellationToken {
    let over = CancellationToken::new();
    over.cancel();
    over
}

fn refused(code: &str, detail: String) -> LinkError {
    LinkError::Refused { code: code.to_owned(), detail }
}
