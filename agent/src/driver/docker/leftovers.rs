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
    if let Err(error) = remove_ended(node, &client).await {
        tracing::debug!("cannot remove old containers: {}", explain(&error));
        node.engine.note_leftovers();
    }
}

async fn remove_ended(node: &Node, client: &Docker) -> Result<(), Error> {
    let filters = || Some([("label".to_owned(), vec![format!("{AGENT}={}", node.caller.agent)])].into());
    let has_ended = |labels: Option<HashMap<String, String>>| {
        let allocation = labels.and_then(|labels| labels.get(ALLOCATION)?.parse().ok());
        allocation.is_some_and(|id| node.allocation(id).is_none())
    };
    let all = ListContainersOptions { all: true, filters: filters(), ..Default::default() };
    for container in client.list_containers(Some(all)).await? {
        if has_ended(container.labels) {
            remove_container(client, &container.id.unwrap_or_default()).await?;
        } else if container.state != Some(RUNNING) {
            // It may be of an earlier run, and goes when its allocation has ended.
            node.engine.note_leftovers();
        }
    }
    for network in client.list_networks(Some(ListNetworksOptions { filters: filters() })).await? {
        if has_ended(network.labels) {
            unless_missing(client.remove_network(&network.name.unwrap_or_default()).await)?;
        }
    }
    Ok(())
}
