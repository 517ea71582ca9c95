//! A standby passes requests on to the leader, with the caller's own token.

use std::{io, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{HeaderMap, HeaderName, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};

use super::{Lane, Upload, cause_of};
use crate::{Hub, Problem, gate::bearer};

/// Two servers that each take the other for the leader must not pass a request back and forth.
const FORWARDED: &str = "berth-forwarded";

pub(super) async fn to_leader(State(hub): State<Arc<Hub>>, request: Request, next: Next) -> Response {
    match hub.leader().await {
        Ok(Some(leader)) => Box::pin(forward(hub, leader, request)).await.into_response(),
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

async fn forward(hub: Arc<Hub>, leader: String, request: Request) -> Result<Response, Problem> {
    let url = format!("{leader}{}", request.uri().path_and_query().map_or("/", |path| path.as_str()));
    let passed = [header::AUTHORIZATION, header::CONTENT_TYPE, HeaderName::from_static("idempotency-key")];
    let (method, headers) = (request.method().clone(), only(request.headers(), &passed));
    let is_bounced = request.headers().contains_key(FORWARDED);
    let is_duplex = is_about_a_task(&request) && !request.body().is_end_stream();
    let lane = if request.uri().path().starts_with("/v1/agent/") { Lane::Agent } else { Lane::Client };
    let upload = Upload::from(request);
    if is_bounced {
        return Err(Problem::unavailable("the server that led the cell no longer does"));
    }
    let (body, _room) = if is_duplex {
        (reqwest::Body::wrap_stream(upload.into_body().into_data_stream()), None)
    } else {
        // A token that is new may not have reached this server yet, so the leader judges it. Until then it gets no room.
        if upload.is_large() {
            hub.gate.identify(bearer(&headers))?;
        }
        hub.intake.read(upload, lane).await.map(|(bytes, room)| (bytes.into(), room))?
    };
    let client = hub.options.dialer.client(&url)?;
    let sent = client.request(method, &url).headers(headers).header(FORWARDED, "1").body(body).send();
    let (mut standing, led) = (hub.standing.subscribe(), Ok(Some(leader.clone())));
    // A frozen leader never answers, and its connections stay open.
    let mut replaced = Box::pin(async move { drop(standing.wait_for(|standing| standing.leader() != led).await) });
    let lost = |cause: String| {
        Problem::unavailable(format!(
            "the leader at {leader} did not answer ({cause}); send the request again with the same Idempotency-Key"
        ))
    };
    let answer = tokio::select! {
        answer = sent => answer.map_err(|error| lost(cause_of(&error)))?,
        () = &mut replaced => return Err(lost("it was replaced".to_owned())),
    };
    metrics::counter!("berth_forwarded_total").increment(1);
    let passed = [
        header::CONTENT_TYPE,
        header::CONTENT_LENGTH,
        header::RETRY_AFTER,
        header::WWW_AUTHENTICATE,
        header::CACHE_CONTROL,
        header::X_CONTENT_TYPE_OPTIONS,
    ];
    let (status, headers) = (answer.status(), only(answer.headers(), &passed));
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

fn is_about_a_task(request: &Request) -> bool {
    ["/v1/output/", "/v1/exec/", "/v1/agent/calls/"].iter().any(|start| request.uri().path().starts_with(start))
}

fn only(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    names.iter().filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect()
}
