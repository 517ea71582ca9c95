//! `POST /v1/commands/NAME`: from a body to a request of the writer, and from its answer to a response.

/// Declares the bodies of commands. Their comments are the descriptions in the OpenAPI document.
macro_rules! bodies {
    ($($body:item)*) => {$(
        #[derive(serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        $body
    )*};
}

/// A [`Route`], with a function from its body and the seal key to what is asked of the writer.
macro_rules! route {
    ($name:literal, $role:ident, $summary:literal, $body:ty, $prepare:expr) => {
        Route {
            name: $name,
            role: berth_domain::Role::$role,
            summary: $summary,
            schema: <$body as utoipa::PartialSchema>::schema,
            prepare: |bytes, seal| {
                let prepare: fn($body, &SealKey) -> Result<Prepared, Problem> = $prepare;
                prepare(crate::http::parse_json(bytes)?, seal)
            },
        }
    };
}

mod access;
mod job;
mod lease;
mod node;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

pub(crate) use access::get_variable;
use axum::{
    extract::{Request as HttpRequest, State},
    http::{HeaderMap, StatusCode},
    response::Response,
};
use berth_domain::{Actor, Command, Hash, Idempotency, Role, access::AccessRequest, lease::Renew, limits};
use berth_formats::Warning;
pub(crate) use job::{RunJob, plan};
use serde_json::{Value, json};
use utoipa::openapi::{RefOr, Schema};

use crate::{
    Hub, Problem,
    gate::{bearer, check_role},
    http::{self, InPath, Lane, SMALL_BYTES, Upload},
    seal::SealKey,
    writer::{Answer, Request},
};

pub(crate) struct Route {
    pub(crate) name: &'static str,
    /// The least that a token needs.
    pub(crate) role: Role,
    pub(crate) summary: &'static str,
    pub(crate) schema: fn() -> RefOr<Schema>,
    prepare: fn(&[u8], &SealKey) -> Result<Prepared, Problem>,
}

enum Prepared {
    Step(Command, Vec<Warning>),
    Renewal(Renew),
}

pub(crate) fn routes() -> impl Iterator<Item = &'static Route> {
    [job::ROUTES, node::ROUTES, lease::ROUTES, access::ROUTES].into_iter().flatten()
}

pub(crate) async fn post(
    State(hub): State<Arc<Hub>>,
    InPath(name): InPath<String>,
    request: HttpRequest,
) -> Result<Response, Problem> {
    let (actor, key) = (hub.gate.identify(bearer(request.headers())), idempotency_key(request.headers()));
    let upload = Upload::from(request);
    let actor = actor?;
    let route = routes().find(|route| route.name == name).ok_or_else(|| {
        let detail = format!("there is no command {name:.100}; GET /v1/openapi.json lists them");
        Problem::new(StatusCode::NOT_FOUND, "unknown_command", detail)
    })?;
    let answer = carry_out(&hub, route, &actor, key?, upload).await;
    let outcome = match &answer {
        Ok(_) => "done",
        Err(problem) if problem.is_passing() => "unavailable",
        Err(_) => "refused",
    };
    metrics::counter!("berth_commands_total", "command" => route.name, "outcome" => outcome).increment(1);
    match &answer {
        Ok(answer) => tracing::debug!(command = route.name, actor = %actor.name, position = answer.position, outcome),
        Err(problem) => tracing::debug!(command = route.name, actor = %actor.name, code = problem.code, outcome),
    }
    Ok(http::json(&answer?))
}

async fn carry_out(
    hub: &Arc<Hub>,
    route: &'static Route,
    actor: &Actor,
    key: Option<String>,
    upload: Upload,
) -> Result<Answer, Problem> {
    check_role(actor, route.role)?;
    // A lease's commands are cheap to parse, and some of them must get through.
    if route.role != Role::Lease {
        hub.inbox.check_room()?;
    }
    let (body, _room) = hub.intake.read(upload, Lane::Client).await?;
    let (is_cheap, shared) = (is_cheap(&body), hub.clone());
    let parse = move || {
        let prepared = (route.prepare)(&body, &shared.seal)?;
        Ok((prepared, key.map(|key| Idempotency { key, digest: digest(route, &body, &shared.seal) })))
    };
    let (prepared, idempotency) = if is_cheap {
        catch_unwind(AssertUnwindSafe(parse)).unwrap_or_else(|_| Err(http::parser_bug()))?
    } else {
        hub.intake.parse(parse).await?
    };
    let actor = actor.clone();
    let (mut command, warnings) = match prepared {
        Prepared::Step(command, warnings) => (command, warnings),
        Prepared::Renewal(renew) => return hub.inbox.ask(|reply| Request::Renew { actor, renew, reply }).await,
    };
    if let Command::Access(AccessRequest::RevokeToken { spared, .. }) = &mut command {
        *spared = hub.gate.own_hash();
    }
    let mut answer = hub.inbox.ask(|reply| Request::Command { actor, idempotency, command, reply }).await?;
    if let Some(result) = answer.result.as_object_mut() {
        access::reveal_secret(result, &hub.seal)?;
        if !warnings.is_empty() {
            result.insert("warnings".to_owned(), json!(warnings));
        }
    }
    Ok(answer)
}

fn step(command: Command) -> Result<Prepared, Problem> {
    Ok(Prepared::Step(command, Vec::new()))
}

/// Whether parsing takes less than a hop to another thread would. Only loops, calls, locals and regular
/// expressions make a small file costly, and an escape could hide any of them.
fn is_cheap(body: &[u8]) -> bool {
    let costly = ["for", "(", "local", "regexp", "\\u"];
    body.len() <= SMALL_BYTES && str::from_utf8(body).is_ok_and(|text| !costly.iter().any(|word| text.contains(word)))
}

/// The same for bodies that differ only in spacing and the order of their fields.
fn digest(route: &Route, body: &[u8], seal: &SealKey) -> Hash {
    let canonical = http::parse_json::<Value>(body).map(|mut value| {
        value.sort_all_objects();
        value.to_string()
    });
    let digest = Hash::of(route.name.as_bytes()).chain(canonical.as_ref().map_or(body, String::as_bytes));
    if route.name == access::PUT_VARIABLE { seal.digest(&digest.0) } else { digest }
}

fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, Problem> {
    let Some(value) = headers.get("idempotency-key") else { return Ok(None) };
    let key = str::from_utf8(value.as_bytes()).ok().filter(|key| (1..=limits::NAME_BYTES).contains(&key.len()));
    let malformed = || Problem::invalid(format!("an Idempotency-Key is 1 to {} bytes of UTF-8", limits::NAME_BYTES));
    key.map(|key| Some(key.to_owned())).ok_or_else(malformed)
}
