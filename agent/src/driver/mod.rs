//! Turns a task's spec into a supervisor's plan: a `process` on the node or in a sandbox, or a `docker` container.

pub(crate) mod docker;
mod process;

use std::{path::PathBuf, sync::Arc};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use berth_domain::{
    Span,
    protocol::{Assignment, EndKind, ExecInput, ExecOutput, ExecRequest},
    spec::{GroupSpec, TaskSpec, Variables, VolumeMount},
};
use futures_util::stream::BoxStream;

use crate::{
    allocation::{TaskFolder, Tenant, group_of, task_of},
    artifact,
    files::Ownership,
    linux::{Explain, cgroup, signal},
    node::Node,
    supervisor::message::{Output, Plan, Stopping},
    task::{Outcome, Scope, Task},
};

/// What a terminal takes for the end of the input.
const CONTROL_D: u8 = 4;
/// Of any task but a daemon.
const LONGEST_GRACE: Span = Span::seconds(30);

/// One run of a task, under one version of its spec.
pub(crate) struct Run<'a> {
    pub task: &'a Task,
    pub assignment: Arc<Assignment>,
    pub number: u32,
}

impl<'a> Run<'a> {
    pub fn spec(&self) -> &TaskSpec {
        task_of(&self.assignment, &self.task.name)
    }

    fn group(&self) -> &GroupSpec {
        group_of(&self.assignment)
    }

    fn node(&self) -> &'a Node {
        &self.task.allocation.node
    }

    pub fn folder(&self) -> TaskFolder {
        self.task.allocation.folder.task(&self.task.name)
    }

    /// Names its journal, its cgroup and its container.
    fn name(&self) -> String {
        format!("{}-{}-{}", self.assignment.id, self.task.number, self.number)
    }

    pub fn journal(&self) -> PathBuf {
        self.node().folder.journal(&self.name())
    }

    fn is_container(&self) -> bool {
        self.spec().driver.runs_containers()
    }

    /// Its variables, before its templates add theirs.
    pub fn bare_scope(&self) -> Result<Scope<'a>, String> {
        let base = if self.is_container() { Variables::new() } else { process::base_env(self)? };
        Ok(Scope::new(self.node(), &self.assignment, Some(self.spec()), base))
    }

    fn scope(&self) -> Result<Scope<'a>, String> {
        let mut scope = self.bare_scope()?;
        for template in self.spec().templates.iter().filter(|template| template.env) {
            let failure = format!("read the variables in {}", template.destination);
            let text = self.folder().locate(&scope.fill(&template.destination)).read().cannot(&failure)?;
            scope.env.extend(berth_formats::parse_env(&text).cannot(&failure)?);
        }
        Ok(scope)
    }

    /// Megabytes. Zero is none.
    fn memory_limit(&self) -> u32 {
        self.spec().memory_max.unwrap_or(self.spec().memory)
    }

    /// Its path on the node, and whether it is to be read-only.
    fn volume(&self, mount: &VolumeMount) -> Result<(PathBuf, bool), String> {
        let asked = self
            .group()
            .volumes
            .get(&mount.volume)
            .ok_or_else(|| format!("its group has no volume {}", mount.volume))?;
        let offered = self.node().settings.host_volumes.get(&asked.source);
        let offered = offered.ok_or_else(|| format!("this node offers no host volume {}", asked.source))?;
        let path = std::path::absolute(&offered.path).cannot(format_args!("find the host volume {}", asked.source))?;
        Ok((path, mount.read_only || asked.read_only || offered.read_only))
    }
}

pub(crate) fn tenant(run: &Run) -> Result<Tenant, String> {
    if run.is_container() { Ok(Tenant::Container) } else { process::tenant(run) }
}

/// Makes the task's folder, with its payload and artifacts.
pub(crate) async fn furnish(run: &Run<'_>) -> Result<(), Outcome> {
    let (folder, tenant) = (run.folder(), tenant(run)?);
    folder.make(tenant).cannot("make its folder")?;
    if let Some(file) = &run.spec().payload_file {
        let payload = BASE64_STANDARD.decode(&run.assignment.spec.payload).cannot("decode its payload")?;
        let ownership = Ownership { mode: 0o644, uid: None, gid: None };
        folder.locate(&format!("local/{file}")).replace(&payload, &ownership).cannot("write its payload")?;
    }
    for artifact in &run.spec().artifacts {
        let mut artifact = run.bare_scope()?.fill_leniently(artifact);
        run.task.tell("Downloading", format!("an artifact to {}", artifact.destination));
        let destination = folder.locate(&artifact.destination);
        artifact.destination = destination.root.join(destination.relative).display().to_string();
        Box::pin(artifact::fetch(&artifact, &folder.path(), &folder.allocation.root))
            .await
            .map_err(Outcome::passing)?;
    }
    Ok(())
}

pub(crate) async fn plan(run: &Run<'_>) -> Result<Plan, Outcome> {
    let node = run.node();
    let (work, cgroup) = match run.is_container() {
        true => (Box::pin(docker::work(run)).await?, None),
        false => (process::work(run)?, node.cgroup_of(&run.name())),
    };
    let is_limited = node.info.attributes.get("memory.limited").is_some_and(|it| it == "true");
    if run.spec().memory_max.is_some() && !run.is_container() && !is_limited && run.number == 0 {
        run.task.tell("Memory not limited", "its node has no cgroup to enforce that; see `berth doctor`".to_owned());
    }
    let place = run.task.allocation.folder.logs(&run.task.name);
    Ok(Plan {
        journal: Some(run.journal()),
        output: Output::Log { place, rotation: run.spec().logs.clone(), merged: false },
        deadline: if run.assignment.lease.is_some() { Some(node.confirmed_deadline().await) } else { None },
        cgroup: cgroup.map(|cgroup| (cgroup, run.memory_limit())),
        work,
    })
}

pub(crate) fn stopping(spec: &TaskSpec) -> Stopping {
    let usual = if spec.daemon.is_some() || spec.driver.runs_containers() { libc::SIGTERM } else { libc::SIGINT };
    Stopping {
        signal: spec.kill_signal.as_deref().and_then(|name| signal::number(name).ok()).unwrap_or(usual),
        timeout: if spec.daemon.is_some() { spec.kill_timeout } else { spec.kill_timeout.min(LONGEST_GRACE) },
    }
}

/// The address of its container, if that has one of its own.
pub(crate) async fn address(run: &Run<'_>) -> Option<String> {
    if run.is_container() { Box::pin(docker::address(run)).await } else { None }
}

pub(crate) async fn exec(
    run: &Run<'_>,
    request: ExecRequest,
    input: BoxStream<'static, ExecInput>,
) -> Result<BoxStream<'static, ExecOutput>, String> {
    if run.is_container() { docker::exec(run, request, input).await } else { process::exec(run, request, input).await }
}

/// Leaves nothing of a run but its files. It has no end if it never began.
pub(crate) async fn clean_up(run: &Run<'_>, end: Option<EndKind>) {
    let has_vanished = end == Some(EndKind::Vanished);
    if run.is_container() {
        Box::pin(docker::remove(run, has_vanished)).await;
    } else if has_vanished {
        let known = run.task.look(|state| run.task.progress(state).cgroup.clone());
        cgroup::clear(known.or_else(|| run.node().cgroup_of(&run.name()))).await;
    }
}

/// Removes what an allocation's tasks have shared.
pub(crate) async fn dismantle(node: &Node, assignment: &Assignment) {
    if docker::has_own_network(group_of(assignment)) {
        Box::pin(docker::remove_network(node, assignment)).await;
    }
}
