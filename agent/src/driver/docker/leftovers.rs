//! Containers and networks that could not be removed when their allocation ended.

use std::collections::HashMap;

use berth_domain::AllocationId;
use bollard::{
    Docker,
    errors::Error,
    models::ContainerSummaryStateEnum::RUNNING,
    query_parameters::{ListContainersOptions, ListNetworksOptions},
};

use super::{explain, remove_container, unless_missing};
use crate::node::Node;

const AGENT: &str = "berth.agent";
const ALLOCATION: &str = "berth.allocation";

/// Several agents may share an engine, and each removes only its own.
pub(super) fn labels(node: &Node, allocation: AllocationId) -> HashMap<String, String> {
    [(AGENT.to_owned(), node.caller.agent.to_string()), (ALLOCATION.to_owned(), allocation.to_string())].into()
}

/// It asks the engine only while there may be some.
pub(crate) async fn sweep(node: &Node) {
    let Some(client) = node.engine.take_leftovers() else { return };
    retry_later(node, remove_ended(node, &client).await);
}

fn retry_later(node: &Node, outcome: Result<(), Error>) {
    if let Err(error) = outcome {
        tracing::debug!("cannot remove what is left in the engine: {}", explain(&error));
        node.engine.note_leftovers();
    }
}

async fn remove_ended(node: &Node, client: &Docker) -> Result<(), Error> {
    let filters = || Some([("label".to_owned(), vec![format!("{AGENT}={}", node.caller.agent)])].into());
    let allocation = |labels: Option<HashMap<String, String>>| labels?.get(ALLOCATION)?.parse().ok();
    let all = ListContainersOptions { all: true, filters: filters(), ..Default::default() };
    for container in client.list_containers(Some(all)).await? {
        match allocation(container.labels).map(|id| node.allocation(id)) {
            Some(None) => retry_later(node, remove_container(client, &container.id.unwrap_or_default()).await),
            // It may be left from a run that is over, and goes when its allocation has ended.
            Some(Some(live)) if container.state != Some(RUNNING) || live.state.borrow().progress.closing.is_some() => {
                node.engine.note_leftovers();
            }
            _ => {}
        }
    }
    for network in client.list_networks(Some(ListNetworksOptions { filters: filters() })).await? {
        if allocation(network.labels).is_some_and(|id| node.allocation(id).is_none()) {
            retry_later(node, unless_missing(client.remove_network(&network.name.unwrap_or_default()).await));
        }
    }
    Ok(())
}
