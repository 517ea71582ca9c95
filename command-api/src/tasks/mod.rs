//! A task's output, and `exec` in it, on the built-in node or any other.

mod frames;
mod relay;

use std::{io, sync::Arc};

use async_trait::async_trait;
use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, Uri, header},
    response::{IntoResponse, Response},
};
use berth_domain::{
    AllocationId, Cell, Name, Refusal, Role, Timestamp,
    protocol::{Caller, ExecInput, ExecOutput, ExecRequest, LinkError, OutputQuery, OutputStream},
};
use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
pub(crate) use relay::{Call, Relay, answer, connect};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use self::frames::Chunks;
use crate::{
    Hub, Problem,
    gate::bearer,
    http::{InPath, Upload, parse_query},
};

const JSON_LINES: &str = "application/jsonl";

/// The tasks of one node.
#[async_trait]
pub trait Tasks: Send + Sync {
    async fn output(
        &self,
        allocation: AllocationId,
        task: &str,
        query: OutputQuery,
    ) -> Result<BoxStream<'static, Bytes>, LinkError>;

    async fn exec(
        &self,
        allocation: AllocationId,
        task: &str,
        request: ExecRequest,
        input: BoxStream<'static, ExecInput>,
    ) -> Result<BoxStream<'static, ExecOutput>, LinkError>;
}

/// What a client wants of a task.
#[derive(Serialize, Deserialize)]
struct Wish {
    allocation: AllocationId,
    task: String,
    action: Action,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Output(OutputQuery),
    Exec(ExecRequest),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OutputParameters {
    stream: OutputStream,
    follow: bool,
    since: Option<String>,
    tail: Option<u32>,
    format: Format,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Text,
    Json,
}

pub(crate) async fn output(
    State(hub): State<Arc<Hub>>,
    InPath((allocation, task)): InPath<(String, String)>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    hub.gate.admit(bearer(&headers), Role::Read)?;
    let OutputParameters { stream, follow, since, tail, format } = parse_query(&uri)?;
    let (since, json) = (since.as_deref().map(parse_time).transpose()?, format == Format::Json);
    let action = Action::Output(OutputQuery { stream, follow, since, tail, json });
    let wish = Wish { allocation: parse_allocation(&allocation)?, task, action };
    let chunks = hub.reach(wish, stream::empty().boxed()).await?;
    let kind = if json { JSON_LINES } else { "text/plain; charset=utf-8" };
    Ok(streamed(kind, while_admitted(hub, &headers, chunks)))
}

/// The body's first line is the request and the rest is input, which may go on while the output is read.
pub(crate) async fn exec(
    State(hub): State<Arc<Hub>>,
    InPath((allocation, task)): InPath<(String, String)>,
    headers: HeaderMap,
    upload: Upload,
) -> Result<Response, Problem> {
    let actor = hub.gate.admit(bearer(&headers), Role::Operate)?;
    let allocation = parse_allocation(&allocation)?;
    let mut lines = frames::lines(frames::chunks(upload.into_body()));
    let first = lines.next().await.transpose().map_err(|error| Problem::invalid(error.to_string()))?;
    let request: ExecRequest = crate::http::parse_json(&first.unwrap_or_default())?;
    let program = request.command.first().ok_or_else(|| Problem::invalid("command: it is empty"))?;
    tracing::info!(actor = %actor.name, %allocation, ?task, ?program, "exec");
    let input = while_admitted(hub.clone(), &headers, lines);
    let output = hub.reach(Wish { allocation, task, action: Action::Exec(request) }, input).await?;
    Ok(streamed(JSON_LINES, while_admitted(hub, &headers, output)))
}

/// Breaks off at the first chunk after the request's token was revoked or has expired.
fn while_admitted(hub: Arc<Hub>, headers: &HeaderMap, chunks: Chunks) -> Chunks {
    let token = bearer(headers).map(str::to_owned);
    chunks.map(move |chunk| hub.gate.identify(token.as_deref()).map_err(io::Error::other).and(chunk)).boxed()
}

impl Hub {
    async fn reach(&self, wish: Wish, input: Chunks) -> Result<Chunks, Problem> {
        let allocation = wish.allocation;
        let host = self.read(move |cell| {
            let node = node_of(cell, allocation)?;
            let up = cell.nodes().get(&node).filter(|node| node.is_up());
            let down =
                || Refusal::conflict("node_down", format!("allocation {allocation} is on node {node}, which is down"));
            up.map(|up| Caller { node: node.clone(), agent: up.agent }).ok_or_else(down)
        });
        match (host.await, self.built_in.get()) {
            (Ok(host), Some((own, tasks))) if host.node == *own => Ok(wish.grant(&**tasks, input).await?),
            (Ok(host), _) => self.relay.call(host, wish, input).await,
            // Without the writer there is no telling where the task is, but it may well be here.
            (Err(problem), Some((_, tasks))) if problem.is_passing() => {
                wish.grant(&**tasks, input).await.or(Err(problem))
            }
            (Err(problem), _) => Err(problem),
        }
    }
}

impl Wish {
    async fn grant(self, tasks: &dyn Tasks, input: Chunks) -> Result<Chunks, LinkError> {
        Ok(match self.action {
            Action::Output(query) => tasks.output(self.allocation, &self.task, query).await?.map(Ok).boxed(),
            Action::Exec(request) => {
                let (fault, mut told) = oneshot::channel();
                let output = tasks.exec(self.allocation, &self.task, request, frames::decode(input, fault)).await?;
                let with_fault =
                    move |frame| stream::iter(told.try_recv().ok().map(ExecOutput::Error).into_iter().chain([frame]));
                output.flat_map(with_fault).map(|frame| Ok(frames::encode(&frame))).boxed()
            }
        })
    }
}

pub(crate) fn node_of(cell: &Cell, allocation: AllocationId) -> Result<Name, Refusal> {
    let found = cell.jobs().find_allocation(allocation).map(|(_, allocation)| allocation.node().clone());
    found.ok_or_else(|| Refusal::not_found(format!("there is no allocation {allocation}")))
}

/// A browser must never take a task's output for a page.
fn streamed(kind: &'static str, chunks: Chunks) -> Response {
    let headers = [(header::CONTENT_TYPE, kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, Body::from_stream(chunks)).into_response()
}

fn parse_allocation(text: &str) -> Result<AllocationId, Problem> {
    text.parse().map_err(|cause| Problem::not_found(format!("there is no such allocation: {cause}")))
}

fn parse_time(text: &str) -> Result<Timestamp, Problem> {
    let written = || text.parse::<jiff::Timestamp>().ok().map(|time| time.as_millisecond().max(0).unsigned_abs());
    let malformed =
        || Problem::invalid(format!("since: \"{text:.40}\" is neither RFC 3339 nor milliseconds since 1970"));
    text.parse().ok().or_else(written).map(Timestamp).ok_or_else(malformed)
}
