//! The server's side of the agents' protocol, and the links by which agents reach it.

mod built_in;
mod http_link;
mod lookup;

use std::sync::Arc;

use axum::{
    extract::{Request as HttpRequest, State},
    response::Response,
};
use berth_domain::{
    Actor, Command, Refusal, Role,
    node::NodeRequest,
    protocol::{Caller, Join, Lookup, Orders, OrdersMark, Reports, Welcome},
};
pub(crate) use built_in::BuiltInLink;
pub use http_link::HttpLink;
use serde::{Deserialize, Serialize};

use crate::{
    Hub, Problem,
    gate::bearer,
    http::{InPath, Lane, Upload, json, parse_json},
    writer::Request,
};

/// The body of every message but `join`.
#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    caller: Caller,
    message: T,
}

pub(crate) async fn post(
    State(hub): State<Arc<Hub>>,
    InPath(kind): InPath<String>,
    request: HttpRequest,
) -> Result<Response, Problem> {
    let actor = hub.gate.admit(bearer(request.headers()), Role::Agent);
    let upload = Upload::from(request);
    let actor = actor?;
    let (body, _room) = hub.intake.read(upload, Lane::Agent).await?;
    Ok(match kind.as_str() {
        "join" => {
            let join: Join = parse_json(&body)?;
            check_speaks_for(&actor, &join.caller.node)?;
            json(&hub.join(actor, join).await?)
        }
        "heartbeat" => json(&hub.heartbeat(open::<()>(&actor, &body)?.caller).await?),
        "orders" => {
            let Envelope { caller, message } = open(&actor, &body)?;
            json(&hub.orders(caller, message).await?)
        }
        "report" => {
            let Envelope { caller, message } = open(&actor, &body)?;
            json(&hub.report(actor, caller, message).await?)
        }
        "lookup" => {
            let Envelope::<Lookup> { caller, message } = open(&actor, &body)?;
            json(&hub.look_up(caller, message).await?)
        }
        "calls" => json(&hub.relay.next_calls(&open::<()>(&actor, &body)?.caller).await),
        _ => return Err(Problem::not_found(format!("this server knows no agent's message {kind:.100}; upgrade it"))),
    })
}

fn open<T: serde::de::DeserializeOwned>(actor: &Actor, body: &[u8]) -> Result<Envelope<T>, Problem> {
    let envelope: Envelope<T> = parse_json(body)?;
    check_speaks_for(actor, &envelope.caller.node)?;
    Ok(envelope)
}

pub(crate) fn check_speaks_for(actor: &Actor, node: &str) -> Result<(), Refusal> {
    match &actor.node {
        Some(own) if own.as_str() != node => {
            Err(Refusal::forbidden(format!("token {} speaks only for node {own}, not for {node:.256}", actor.name)))
        }
        _ => Ok(()),
    }
}

impl Hub {
    async fn join(&self, actor: Actor, join: Join) -> Result<Welcome, Problem> {
        let caller = join.caller.clone();
        self.tell(actor, NodeRequest::Join(Box::new(join))).await?;
        self.heartbeat(caller).await
    }

    async fn heartbeat(&self, caller: Caller) -> Result<Welcome, Problem> {
        self.inbox.ask(|reply| Request::Heartbeat { caller, reply }).await
    }

    async fn orders(&self, caller: Caller, seen: Option<OrdersMark>) -> Result<Orders, Problem> {
        self.inbox.ask(|reply| Request::Orders { caller, seen, reply }).await
    }

    async fn report(&self, actor: Actor, caller: Caller, reports: Reports) -> Result<(), Problem> {
        self.tell(actor, NodeRequest::Report { caller, reports }).await
    }

    async fn tell(&self, actor: Actor, request: NodeRequest) -> Result<(), Problem> {
        let command = Command::Node(request);
        self.inbox.ask(|reply| Request::Command { actor, idempotency: None, command, reply }).await.map(drop)
    }
}
