//! The catalogue of healthy instances at Nomad's read-only routes, for proxies that speak to Nomad.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use axum::{
    body::Body,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use berth_domain::{Position, Role, Span, protocol::ServiceInstance};
use berth_projections::survey;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Api, PATIENCE,
    gate::bearer,
    problem::{Problem, json_response},
};

/// A cell has no namespaces, so its services are all in this one.
const NAMESPACE: &str = "default";
const USUAL_WAIT: Span = Span::minutes(5);
const LONGEST_WAIT: Span = Span::minutes(10);
/// Between the empty lines that keep an event stream open.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// Nomad's clients also send `region`, `namespace` and `stale`, which mean nothing in one cell.
#[derive(Deserialize)]
pub(crate) struct Asked {
    filter: Option<String>,
    /// With it, the answer waits until the log is past this position, or for `wait`.
    index: Option<Position>,
    wait: Option<Span>,
}

pub(crate) async fn services(
    State(api): State<Api>,
    headers: HeaderMap,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Result<Response, Problem> {
    let (position, instances) = look_up(&api, &headers, asked, None).await?;
    let mut tags = BTreeMap::<_, BTreeSet<_>>::new();
    for instance in instances {
        tags.entry(instance.name).or_default().extend(instance.tags);
    }
    let services: Vec<_> = tags.iter().map(|(name, tags)| json!({ "ServiceName": name, "Tags": tags })).collect();
    let namespaces = (!services.is_empty()).then(|| json!({ "Namespace": NAMESPACE, "Services": services }));
    Ok(respond(position, namespaces.into_iter().collect()))
}

pub(crate) async fn service(
    State(api): State<Api>,
    Path(name): Path<String>,
    headers: HeaderMap,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Result<Response, Problem> {
    let (position, instances) = look_up(&api, &headers, asked, Some(name)).await?;
    let registration = |instance: &ServiceInstance| {
        json!({
            "ID": format!("_nomad-task-{}-{}-{}", instance.allocation, instance.name, instance.port),
            "ServiceName": instance.name,
            "Namespace": NAMESPACE,
            "NodeID": instance.node,
            "Datacenter": instance.datacenter,
            "JobID": instance.job,
            "AllocID": instance.allocation,
            "Tags": instance.tags,
            "Address": instance.address,
            "Port": instance.port,
        })
    };
    Ok(respond(position, instances.iter().map(registration).collect()))
}

/// Nomad's event stream, with one event at once and one whenever the catalogue has changed.
pub(crate) async fn events(State(api): State<Api>, headers: HeaderMap) -> Result<Response, Problem> {
    admit(&api, &headers)?;
    let lines = stream::unfold((0, None), move |(seen, told)| {
        let (api, headers) = (api.clone(), headers.clone());
        async move {
            if tokio::time::timeout(HEARTBEAT, api.views.pass_with_cell(seen)).await.is_err() {
                return Some((Some("{}\n".to_owned()), (seen, told)));
            }
            admit(&api, &headers).ok()?;
            let (position, instances) = instances(&api, None).await.ok()?;
            let event = json!({ "Topic": "Service", "Type": "ServiceRegistration", "Index": position });
            let line = format!("{}\n", json!({ "Index": position, "Events": [event] }));
            Some(((told.as_ref() != Some(&instances)).then_some(line), (position, Some(instances))))
        }
    });
    Ok(json_response(Body::from_stream(lines.filter_map(std::future::ready).map(Ok::<_, Infallible>))))
}

fn admit(api: &Api, headers: &HeaderMap) -> Result<(), Problem> {
    let token = headers.get("x-nomad-token").and_then(|token| token.to_str().ok());
    api.gate.admit(token.or(bearer(headers)), Role::Read)?;
    Ok(())
}

async fn look_up(
    api: &Api,
    headers: &HeaderMap,
    asked: Result<Query<Asked>, QueryRejection>,
    name: Option<String>,
) -> Result<(Position, Vec<ServiceInstance>), Problem> {
    admit(api, headers)?;
    let Query(Asked { filter, index, wait }) = asked.map_err(|rejection| Problem::invalid(rejection.body_text()))?;
    let tag = filter.as_deref().filter(|filter| !filter.is_empty()).map(tag_of_filter).transpose()?;
    api.views.reach_with_cell(api.min_position(headers).await?, PATIENCE).await?;
    if let Some(index) = index {
        let patience = wait.unwrap_or(USUAL_WAIT).min(LONGEST_WAIT).duration();
        let _ = tokio::time::timeout(patience, api.views.pass_with_cell(index)).await;
    }
    let (position, mut instances) = instances(api, name).await?;
    instances.retain(|instance| tag.as_ref().is_none_or(|tag| instance.tags.contains(tag)));
    Ok((position, instances))
}

async fn instances(api: &Api, name: Option<String>) -> Result<(Position, Vec<ServiceInstance>), Problem> {
    // A proxy that was told of an empty catalogue would drop all its routes.
    if !api.views.is_ready() {
        return Err(Problem::unavailable("views_behind", "the server is still reading its log"));
    }
    api.work(move |api| Ok(api.views.with_cell(|cell| (cell.position(), survey::services(cell, name.as_deref())))))
        .await
}

fn tag_of_filter(filter: &str) -> Result<String, Problem> {
    let quoted = filter.trim().strip_prefix("Tags contains").or_else(|| filter.trim().strip_suffix("in Tags"));
    quoted.and_then(|quoted| serde_json::from_str(quoted).ok()).ok_or_else(|| {
        Problem::invalid(format!("the filter `{filter:.80}` is not supported; the only one is `Tags contains \"TAG\"`"))
    })
}

fn respond(position: Position, body: Value) -> Response {
    let known = [("x-nomad-knownleader", "true"), ("x-nomad-lastcontact", "0")];
    ([("x-nomad-index", position.to_string())], known, json_response(body.to_string())).into_response()
}
