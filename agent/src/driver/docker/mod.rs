//! The driver `docker`. The agent pulls, creates and removes; a supervisor starts, watches and stops.

mod config;
mod engine;
mod exec;
mod image;
mod leftovers;

use std::{collections::HashMap, time::Duration};

use berth_domain::{
    protocol::Assignment,
    spec::{GroupSpec, NetworkMode},
};
use bollard::{
    Docker,
    errors::Error,
    models::{ContainerCreateBody, ContainerCreateResponse, NetworkCreateRequest},
    query_parameters::{CreateContainerOptions, RemoveContainerOptions},
};
use rustix::io::retry_on_intr;

pub(super) use self::exec::exec;
pub(crate) use self::{config::publisher, engine::Engine, leftovers::sweep};
use super::{Run, stopping};
use crate::{
    allocation::group_of,
    linux::{Explain, first_cause, waiter::readable},
    node::Node,
    supervisor::message::{ContainerPlan, Work},
    task::Outcome,
};

const NOT_FOUND: u16 = 404;
/// How often the removal of a container that may still run is tried, a second apart.
const REMOVAL_TRIES: u32 = 30;

pub(super) async fn work(run: &Run<'_>) -> Result<Work, Outcome> {
    let (engine, scope) = (run.node().engine.connect().await.map_err(Outcome::passing)?, run.scope()?);
    let mut container = scope.fill_strictly(&run.spec().container.as_deref().cloned().unwrap_or_default())?;
    if !engine.is_podman {
        config::read_seccomp_profiles(&mut container.security_opt)?;
    }
    let body = config::body(run, &scope, &container)?;
    image::provide(&engine.client, run.task, &container).await?;
    let (client, assignment, name) = (engine.client, run.assignment.clone(), container_name(run));
    let labels = leftovers::labels(run.node(), run.assignment.id);
    let under_way = run.task.allocation.creations.clone().read_owned().await;
    // A stop drops this future, but the engine would go on, and make what the clean-up has just looked for.
    let creation = tokio::spawn(async move {
        let _under_way = under_way;
        create(&client, &assignment, name, body, labels).await
    });
    let created = creation.await.cannot("create its container")??;
    // The engine warns of what it leaves out.
    created.warnings.into_iter().for_each(|warning| run.task.tell("Engine warning", warning));
    Ok(Work::Container(ContainerPlan {
        engine: engine.socket,
        id: created.id,
        terminal: container.tty,
        stopping: stopping(run.spec()),
    }))
}

async fn create(
    client: &Docker,
    assignment: &Assignment,
    name: String,
    body: ContainerCreateBody,
    network_labels: HashMap<String, String>,
) -> Result<ContainerCreateResponse, Outcome> {
    if has_own_network(group_of(assignment)) {
        make_network(client, assignment, network_labels).await.map_err(|error| failure("make its network", &error))?;
    }
    // An agent may have been killed between this and the start.
    remove_container(client, &name).await.ok();
    let options = CreateContainerOptions { name: Some(name), ..Default::default() };
    client.create_container(Some(options), body).await.map_err(|error| failure("create its container", &error))
}

pub(super) async fn address(run: &Run<'_>) -> Option<String> {
    let client = run.node().engine.connect().await.ok()?.client;
    let networks = client.inspect_container(&container_name(run), None).await.ok()?.network_settings?.networks;
    let own = networks
        .into_iter()
        .flatten()
        .filter_map(|(_, network)| network.ip_address)
        .find(|address| !address.is_empty());
    own.or_else(|| Some(run.node().info.address.clone()))
}

pub(super) async fn remove(run: &Run<'_>, may_be_running: bool) {
    drop(run.task.allocation.creations.write().await);
    let is_dead = !may_be_running || kill(run).await;
    for remaining in (0..if is_dead { 1 } else { REMOVAL_TRIES }).rev() {
        let attempt = async {
            let client = run.node().engine.connect().await?.client;
            remove_container(&client, &container_name(run)).await.map_err(|error| explain(&error))
        };
        match attempt.await.cannot(format!("remove the container {}", container_name(run))) {
            Ok(()) => return,
            Err(fault) if remaining == 0 => {
                run.node().engine.note_leftovers();
                run.task.tell("Clean-up failed", format!("{fault}; it is tried again later"));
            }
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

/// It needs no engine. False if the container's first process is not known, or not the agent's to signal.
async fn kill(run: &Run<'_>) -> bool {
    let main = run.task.look(|state| run.task.progress(state).sandbox);
    let Some(main) = main.filter(|_| !run.task.has_rebooted()) else { return false };
    let Some(handle) = main.open() else { return true };
    let await_end = move || retry_on_intr(|| rustix::event::poll(&mut [readable(&handle)], None)).is_ok();
    main.signal(libc::SIGKILL) && tokio::task::spawn_blocking(await_end).await.unwrap_or(false)
}

async fn remove_container(client: &Docker, name: &str) -> Result<(), Error> {
    let options = RemoveContainerOptions { force: true, v: true, link: false };
    unless_missing(client.remove_container(name, Some(options)).await)
}

pub(super) fn has_own_network(group: &GroupSpec) -> bool {
    group.network.mode == NetworkMode::Bridge && group.tasks.iter().any(|task| task.driver.runs_containers())
}

async fn make_network(client: &Docker, assignment: &Assignment, labels: HashMap<String, String>) -> Result<(), Error> {
    // Older engines would make a second network of the same name.
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let (_turn, name) = (TURN.lock().await, network_name(assignment));
    match client.inspect_network(&name, None).await {
        Err(error) if status(&error) == Some(NOT_FOUND) => {
            let (driver, labels) = (Some("bridge".to_owned()), Some(labels));
            let request = NetworkCreateRequest { name, driver, labels, ..Default::default() };
            client.create_network(request).await.map(drop)
        }
        found => found.map(drop),
    }
}

pub(super) async fn remove_network(node: &Node, assignment: &Assignment) {
    let name = network_name(assignment);
    if let Ok(engine) = node.engine.connect().await
        && let Err(error) = unless_missing(engine.client.remove_network(&name).await)
    {
        node.engine.note_leftovers();
        tracing::warn!("cannot remove the network {name}: {}", explain(&error));
    }
}

fn container_name(run: &Run) -> String {
    format!("berth-{}", run.name())
}

fn network_name(assignment: &Assignment) -> String {
    format!("berth-{}", assignment.id)
}

fn unless_missing(outcome: Result<(), Error>) -> Result<(), Error> {
    outcome.or_else(|error| if status(&error) == Some(NOT_FOUND) { Ok(()) } else { Err(error) })
}

/// None if the engine did not answer.
fn status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            message.clone()
        }
        other => format!("the container engine does not answer: {}", first_cause(other)),
    }
}

/// What the engine has refused, it would refuse again.
fn failure(what: &str, error: &Error) -> Outcome {
    let message = format!("cannot {what}: {}", explain(error));
    if status(error).is_some() { message.into() } else { Outcome::passing(message) }
}
