//! The protocol `graphql-transport-ws`.

use std::{collections::HashMap, time::Duration};

use async_graphql::Request;
use axum::{
    extract::{
        State, WebSocketUpgrade,
        ws::{CloseFrame, Message, WebSocket, rejection::WebSocketUpgradeRejection},
    },
    http::{HeaderMap, StatusCode},
    response::Response,
};
use berth_domain::{Actor, Role};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::{limits, schema, scope::Scope};
use crate::{
    Api, Denied,
    gate::{bearer, token_in},
    problem::Problem,
};

const PROTOCOL: &str = "graphql-transport-ws";
const MESSAGE_BYTES: usize = 256 << 10;
const SUBSCRIPTIONS: usize = 100;
/// Messages that wait for a client to read them. Past this, its subscriptions wait too.
const BACKLOG: usize = 16;
const GREETING_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Received {
    ConnectionInit {
        #[serde(default)]
        payload: Value,
    },
    Subscribe {
        id: String,
        payload: Box<Request>,
    },
    Complete {
        id: String,
    },
    Ping,
    Pong,
}

/// Why the connection ends: one of the protocol's codes, and the reason.
struct Close(u16, String);

pub(crate) async fn upgrade(
    State(api): State<Api>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Problem> {
    // A browser cannot set headers here, so it sends its token in the first message.
    let token = bearer(&headers).map(str::to_owned);
    if token.is_some() || upgrade.is_err() {
        api.gate.admit(token.as_deref(), Role::Read)?;
    }
    let detail = format!("POST a query, or open a WebSocket with the protocol {PROTOCOL}");
    let upgrade = upgrade.map_err(|_| Problem::new(StatusCode::METHOD_NOT_ALLOWED, "invalid_query", detail))?;
    let upgrade = upgrade.protocols([PROTOCOL]).max_message_size(MESSAGE_BYTES).read_buffer_size(4096);
    Ok(upgrade.on_upgrade(|mut socket| async move {
        let (outbox, outgoing) = mpsc::channel(BACKLOG);
        let session = Session { api, token, is_greeted: false, outbox, tasks: JoinSet::new(), by_id: HashMap::new() };
        if let Err(Close(code, mut reason)) = session.run(&mut socket, outgoing).await {
            reason.truncate(reason.floor_char_boundary(120));
            let _ = socket.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await;
        }
    }))
}

struct Session {
    api: Api,
    token: Option<String>,
    is_greeted: bool,
    outbox: mpsc::Sender<Value>,
    /// They end with the session.
    tasks: JoinSet<()>,
    by_id: HashMap<String, AbortHandle>,
}

impl Session {
    async fn run(mut self, socket: &mut WebSocket, mut outgoing: mpsc::Receiver<Value>) -> Result<(), Close> {
        let greeted_by = tokio::time::Instant::now() + GREETING_PATIENCE;
        loop {
            let reply = tokio::select! {
                received = socket.recv() => match received {
                    Some(Ok(Message::Text(text))) => self.receive(text.as_bytes())?,
                    Some(Ok(Message::Binary(bytes))) => self.receive(&bytes)?,
                    Some(Ok(_)) => None,
                    Some(Err(error)) => return Err(Close(4400, error.to_string())),
                    None => return Ok(()),
                },
                // The token may have been revoked since the last message.
                Some(message) = outgoing.recv() => self.admit().map(|_| self.pass_on(message))?,
                () = tokio::time::sleep_until(greeted_by), if !self.is_greeted => {
                    return Err(Close(4408, "connection_init did not come in time".to_owned()));
                }
            };
            if let Some(reply) = reply
                && socket.send(reply.to_string().into()).await.is_err()
            {
                return Ok(());
            }
        }
    }

    fn receive(&mut self, message: &[u8]) -> Result<Option<Value>, Close> {
        while self.tasks.try_join_next().is_some() {}
        match serde_json::from_slice(message).map_err(|error| Close(4400, error.to_string()))? {
            Received::ConnectionInit { .. } if self.is_greeted => {
                Err(Close(4429, "connection_init came twice".to_owned()))
            }
            Received::ConnectionInit { payload } => {
                self.token = token_of_greeting(&payload).or(self.token.take());
                self.admit()?;
                self.is_greeted = true;
                Ok(Some(json!({ "type": "connection_ack" })))
            }
            Received::Subscribe { .. } if !self.is_greeted => {
                Err(Close(4401, "connection_init must come first".to_owned()))
            }
            Received::Subscribe { id, .. } if self.by_id.contains_key(&id) => {
                Err(Close(4409, format!("a subscriber for {id} already exists")))
            }
            Received::Subscribe { id, .. } if self.by_id.len() == SUBSCRIPTIONS => {
                let problem = Problem::too_costly(format!("a connection may have {SUBSCRIPTIONS} subscriptions"));
                Ok(Some(json!({ "type": "error", "id": id, "payload": problem.errors() })))
            }
            Received::Subscribe { id, payload } => {
                let serving = serve(self.api.clone(), self.admit()?, id.clone(), *payload, self.outbox.clone());
                self.by_id.insert(id, self.tasks.spawn(serving));
                Ok(None)
            }
            Received::Complete { id } => {
                self.by_id.remove(&id).inspect(AbortHandle::abort);
                Ok(None)
            }
            Received::Ping => Ok(Some(json!({ "type": "pong" }))),
            Received::Pong => Ok(None),
        }
    }

    /// Nothing is sent for a subscription that has ended.
    fn pass_on(&mut self, message: Value) -> Option<Value> {
        let id = message["id"].as_str()?;
        let is_live =
            if message["type"] == "next" { self.by_id.contains_key(id) } else { self.by_id.remove(id).is_some() };
        is_live.then_some(message)
    }

    fn admit(&self) -> Result<Actor, Close> {
        match self.api.gate.admit(self.token.as_deref(), Role::Read) {
            Ok(actor) => Ok(actor),
            Err(Denied::Unknown(cause) | Denied::Forbidden(cause)) => Err(Close(4403, cause)),
            Err(Denied::Unavailable(cause)) => Err(Close(1013, cause)),
        }
    }
}

/// Clients put it under `token` or `Authorization`, and some put that under `headers`.
fn token_of_greeting(payload: &Value) -> Option<String> {
    let mut fields = [payload, &payload["headers"]].into_iter().filter_map(Value::as_object).flatten();
    let (_, value) = fields.find(|(key, _)| *key == "token" || key.eq_ignore_ascii_case("authorization"))?;
    value.as_str().map(|value| token_in(value).unwrap_or(value).to_owned())
}

async fn serve(api: Api, actor: Actor, id: String, request: Request, outbox: mpsc::Sender<Value>) {
    let errors = match api.work(|_| limits::checked(request)).await {
        Err(problem) => Some(problem.errors()),
        Ok(request) => {
            let mut responses = schema::schema().execute_stream(request.data(Scope::new(api, actor, 0)));
            loop {
                match responses.next().await {
                    None => break None,
                    Some(response) if response.is_err() && response.data == async_graphql::Value::Null => {
                        break Some(json!(response.errors));
                    }
                    Some(response) => drop(outbox.send(json!({ "type": "next", "id": id, "payload": response })).await),
                }
            }
        }
    };
    let last = match errors {
        Some(errors) => json!({ "type": "error", "id": id, "payload": errors }),
        None => json!({ "type": "complete", "id": id }),
    };
    let _ = outbox.send(last).await;
}
