//! Reaching a task on a node that listens on nothing.
//!
//! The agent polls for calls. It answers each with one request, whose body is the task's output and whose response
//! is the client's input. That response ends when the client has gone.

use std::{
    collections::HashMap,
    future::ready,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, Uri},
};
use berth_domain::{
    AgentId, Name, Role,
    protocol::{Caller, ExecInput, LinkError},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::timeout,
};

use super::{
    Tasks, Wish,
    frames::{self, Chunks},
};
use crate::{
    HttpLink, Hub, Problem,
    agents::check_speaks_for,
    gate::bearer,
    http::{InPath, Upload, cause_of, parse_query},
    random_secret,
};

const POLL_PATIENCE: Duration = Duration::from_secs(25);
const ANSWER_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Relay(Mutex<Switchboard>);

#[derive(Default)]
struct Switchboard {
    waiting: HashMap<String, Waiting>,
    /// For the agents that are polling or are being called.
    bells: HashMap<(Name, AgentId), Arc<Notify>>,
}

struct Waiting {
    host: Caller,
    /// None once the agent has fetched it.
    wish: Option<Wish>,
    input: Chunks,
    output: oneshot::Sender<Result<Chunks, LinkError>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    id: String,
    wish: Wish,
}

/// The query by which an agent says that it cannot answer. Without a code, trying again may help.
#[derive(Default, Serialize, Deserialize)]
struct Excuse {
    code: Option<String>,
    detail: Option<String>,
}

impl Relay {
    pub(super) async fn call(&self, host: Caller, wish: Wish, input: Chunks) -> Result<Chunks, Problem> {
        let (id, (output, answered)) = (random_secret(), oneshot::channel());
        let silent = Problem::unavailable(format!("node {} did not answer; its agent may be away", host.node));
        {
            let mut board = self.lock();
            board.waiting.retain(|_, waiting| !waiting.output.is_closed());
            board.bell(&host).notify_waiters();
            board.waiting.insert(id, Waiting { host, wish: Some(wish), input, output });
        }
        Ok(timeout(ANSWER_PATIENCE, answered).await.ok().and_then(Result::ok).ok_or(silent)??)
    }

    pub(crate) async fn next_calls(&self, caller: &Caller) -> Vec<Call> {
        let bell = self.lock().bell(caller);
        let rung = bell.notified();
        let calls = self.lock().fetch(caller);
        if !calls.is_empty() {
            return calls;
        }
        let _ = timeout(POLL_PATIENCE, rung).await;
        self.lock().fetch(caller)
    }

    fn lock(&self) -> MutexGuard<'_, Switchboard> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Switchboard {
    fn bell(&mut self, caller: &Caller) -> Arc<Notify> {
        if self.bells.len() == self.bells.capacity() {
            self.bells.retain(|_, bell| Arc::strong_count(bell) > 1);
        }
        self.bells.entry((caller.node.clone(), caller.agent)).or_default().clone()
    }

    fn fetch(&mut self, caller: &Caller) -> Vec<Call> {
        let own = self.waiting.iter_mut().filter(|(_, waiting)| waiting.host == *caller && !waiting.output.is_closed());
        own.filter_map(|(id, waiting)| Some(Call { id: id.clone(), wish: waiting.wish.take()? })).collect()
    }
}

/// The server's end of an answer.
pub(crate) async fn connect(
    State(hub): State<Arc<Hub>>,
    InPath(id): InPath<String>,
    uri: Uri,
    headers: HeaderMap,
    upload: Upload,
) -> Result<Body, Problem> {
    let actor = hub.gate.admit(bearer(&headers), Role::Agent)?;
    let excuse = parse_query(&uri)?;
    let waiting = hub.relay.lock().waiting.remove(&id).ok_or_else(|| Problem::not_found("the caller has given up"))?;
    check_speaks_for(&actor, &waiting.host.node)?;
    let (present, gone) = oneshot::channel::<()>();
    let _ = waiting.output.send(match excuse {
        Excuse { code: Some(code), detail } => Err(LinkError::Refused { code, detail: detail.unwrap_or_default() }),
        Excuse { detail: Some(detail), .. } => Err(LinkError::Unavailable(detail)),
        _ => Ok(frames::chunks(upload.into_body())
            .inspect(move |_| {
                let _held = &present;
            })
            .boxed()),
    });
    let input = waiting.input.take_while(|line| ready(line.is_ok()));
    let closed = input.chain(stream::iter([Ok(frames::encode(&ExecInput::Close))])).chain(stream::pending());
    Ok(Body::from_stream(closed.take_until(gone)))
}

/// The agent's end.
pub(crate) async fn answer(link: HttpLink, Call { id, wish }: Call, tasks: Arc<dyn Tasks>) {
    let (feed, mut fed) = mpsc::channel(4);
    let granted = wish.grant(&*tasks, stream::poll_fn(move |context| fed.poll_recv(context)).boxed()).await;
    let Ok(request) = link.post(&format!("calls/{id}")) else { return };
    let (_present, gone) = oneshot::channel::<()>();
    let request = match granted {
        Ok(output) => request.body(reqwest::Body::wrap_stream(output.take_until(gone))),
        Err(LinkError::Refused { code, detail }) => request.query(&Excuse { code: Some(code), detail: Some(detail) }),
        Err(LinkError::Unavailable(detail)) => request.query(&Excuse { code: None, detail: Some(detail) }),
    };
    match request.send().await.and_then(reqwest::Response::error_for_status) {
        Ok(response) => {
            let mut lines = frames::lines(response.bytes_stream().map_err(io::Error::other).boxed());
            while let Some(Ok(line)) = lines.next().await {
                let _ = feed.send(Ok(line)).await;
            }
        }
        Err(error) => tracing::debug!("a call for a task's output or exec was dropped: {}", cause_of(&error)),
    }
}
