//! A standby passes requests on to the leader, with the caller's own token.

use std::{io, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, HeaderName, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::{Lane, Upload, cause_of};
use crate::{
    Hub, Problem,
    gate::{bearer, hash_token},
};

/// Two servers that each take the other for the leader must not pass a request back and forth.
const FORWARDED: &str = "berth-forwarded";
const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// How long a request that could not be delivered waits for another server to lead.
const SUCCESSOR_PATIENCE: Duration = Duration::from_secs(5);

enum Failure {
    /// The leader has seen nothing of the request, or its idempotency key keeps it from acting twice.
    Repeatable(Problem),
    Other(Problem),
}

pub(super) async fn to_leader(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    match hub.leader().await {
        Ok(Some(leader)) => Box::pin(forward(&hub, leader, request, next)).await.into_response(),
        Ok(None) => next.run(request).await,
        // The built-in agent's tasks can be reached without the log.
        Err(_) if is_about_a_task(&request) => next.run(request).await,
        Err(problem) => {
            let identified = hub.gate.identify(bearer(request.headers()));
            drop(Upload::from(request));
            identified.err().unwrap_or(problem).into_response()
        }
    }
}

async fn forward(hub: &Hub, leader: String, request: Request, next: Next) -> Result<Response, Problem> {
    let is_duplex = is_about_a_task(&request) && !request.body().is_end_stream();
    let (head, body) = request.into_parts();
    let upload = Upload::from(Request::from_parts(head.clone(), body));
    if head.headers.contains_key(FORWARDED) {
        return Err(Problem::unavailable("the server that led the cell no longer does"));
    } else if is_duplex {
        let body = reqwest::Body::wrap_stream(upload.into_body().into_data_stream());
        return Ok(send(hub, &leader, &head, body).await?);
    }
    // A token that is new may not have reached this server yet, so the leader judges it. Until then it gets no room.
    if upload.is_large() {
        hub.gate.identify(bearer(&head.headers))?;
    }
    let lane = if head.uri.path().starts_with("/v1/agent/") { Lane::Agent } else { Lane::Client };
    let (body, room) = hub.intake.read(upload, lane).await.map(|(body, room)| (Bytes::from(body), room))?;
    match send(hub, &leader, &head, body.clone().into()).await {
        Err(Failure::Repeatable(problem)) => {
            timeout(SUCCESSOR_PATIENCE, replaced(hub, &leader)).await.or(Err(problem))?
        }
        sent => return Ok(sent?),
    }
    match hub.leader().await? {
        Some(successor) => Ok(send(hub, &successor, &head, body.into()).await?),
        None => {
            drop(room);
            Ok(next.run(Request::from_parts(head, body.into())).await)
        }
    }
}

async fn send(hub: &Hub, leader: &str, head: &Parts, body: reqwest::Body) -> Result<Response, Failure> {
    let url = format!("{leader}{}", head.uri.path_and_query().map_or("/", |path| path.as_str()));
    let passed = [header::AUTHORIZATION, header::CONTENT_TYPE, HeaderName::from_static(IDEMPOTENCY_KEY)];
    let request = hub.options.dialer.client(&url).map_err(Failure::Other)?.request(head.method.clone(), &url);
    let sent = request.headers(only(&head.headers, &passed)).header(FORWARDED, "1").body(body).send();
    // A frozen leader never answers, and its connections stay open.
    let mut replaced = Box::pin(replaced(hub, leader));
    let has_key = head.uri.path().starts_with("/v1/commands/") && head.headers.contains_key(IDEMPOTENCY_KEY);
    let lost = |cause: &str, was_sent: bool| {
        let kind = if was_sent && !has_key { Failure::Other } else { Failure::Repeatable };
        kind(Problem::unavailable(format!(
            "the leader at {leader} did not answer ({cause}); send the request again with the same Idempotency-Key"
        )))
    };
    let answer = tokio::select! {
        answer = sent => answer.map_err(|error| lost(&cause_of(&error), !error.is_connect()))?,
        () = &mut replaced => return Err(lost("it was replaced", true)),
    };
    metrics::counter!("berth_forwarded_total").increment(1);
    let status = answer.status();
    if status == StatusCode::UNAUTHORIZED && bearer(&head.headers).map(hash_token) == Some(hub.gate.own_hash()) {
        return Err(Failure::Other(Problem::unavailable(format!("{leader} does not know this server's token yet"))));
    }
    let passed = [
        header::CONTENT_TYPE,
        header::CONTENT_LENGTH,
        header::RETRY_AFTER,
        header::WWW_AUTHENTICATE,
        header::CACHE_CONTROL,
        header::X_CONTENT_TYPE_OPTIONS,
    ];
    let headers = only(answer.headers(), &passed);
    let chunks = stream::try_unfold((answer.bytes_stream(), replaced), async |(mut chunks, mut replaced)| {
        let chunk = tokio::select! {
            biased;
            chunk = chunks.next() => chunk.transpose().map_err(io::Error::other)?,
            () = &mut replaced => return Err(io::Error::other("the leader was replaced")),
        };
        Ok(chunk.map(|chunk| (chunk, (chunks, replaced))))
    });
    Ok((status, headers, Body::from_stream(chunks)).into_response())
}

/// Resolves once this server no longer follows that leader.
fn replaced(hub: &Hub, leader: &str) -> impl Future<Output = ()> + use<> {
    let (mut standing, led) = (hub.standing.subscribe(), Ok(Some(leader.to_owned())));
    async move { drop(standing.wait_for(|standing| standing.leader() != led).await) }
}

impl From<Failure> for Problem {
    fn from((Failure::Repeatable(problem) | Failure::Other(problem)): Failure) -> Self {
        problem
    }
}

fn is_about_a_task(request: &Request) -> bool {
    ["/v1/output/", "/v1/exec/", "/v1/agent/calls/"].iter().any(|start| request.uri().path().starts_with(start))
}

fn only(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    names.iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect()
}
