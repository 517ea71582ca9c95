//! The GraphQL endpoint.
//!
//! The schema is built from `schema.graphql`. A field is the key of the same name in its object's JSON, unless
//! [`resolvers`] has a function for it.

mod arguments;
mod connection;
mod limits;
mod resolvers;
mod schema;
mod scope;
mod socket;
mod subscriptions;

use async_graphql::{Request, ServerError, parser::types::Selection};
use axum::{body::Body, extract::State, http::HeaderMap, response::Response};
use berth_domain::{Role, limits::BODY_BYTES};
use serde_json::json;
pub(crate) use socket::upgrade;

use self::scope::Scope;
use crate::{
    Api, PATIENCE,
    gate::bearer,
    problem::{Problem, discard_body, json_response, read_body},
};

pub(crate) async fn answer(State(api): State<Api>, headers: HeaderMap, body: Body) -> Result<Response, Problem> {
    let actor = match api.gate.admit(bearer(&headers), Role::Read) {
        Ok(actor) => actor,
        Err(denied) => {
            discard_body(body, &headers);
            return Err(denied.into());
        }
    };
    let body = read_body(body, BODY_BYTES).await?;
    let mut request = api.work(move |_| limits::checked(parse_request(&body)?)).await?;
    let least = api.min_position(&headers).await?;
    if asks_only_why(&mut request) {
        api.views.reach_with_cell(least, PATIENCE).await?;
    } else {
        api.views.reach(least, PATIENCE).await?;
    }
    let answered = api.work(move |api| {
        let request = request.data(Scope::new(api.clone(), actor, least));
        let mut response = tokio::runtime::Handle::current().block_on(schema::schema().execute(request));
        response.errors.truncate(limits::ERRORS);
        Ok(match response.errors.iter().find_map(refusal_of_request) {
            Some(problem) => problem.respond_with(json!(response.errors)),
            None => json_response(serde_json::to_vec(&response).expect("an answer can be written as JSON")),
        })
    });
    answered.await
}

fn parse_request(body: &[u8]) -> Result<Request, Problem> {
    let expected = r#"the body must be JSON like {"query": "…", "variables": {…}}"#;
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.trim_ascii_start().starts_with(b"[") {
        return Err(Problem::invalid(format!("{expected}, not a list")));
    }
    serde_json::from_slice(body).map_err(|error| Problem::invalid(format!("{expected}: {:.200}", error.to_string())))
}

/// `why` reads no rows, so it need not wait for a store that hangs.
fn asks_only_why(request: &mut Request) -> bool {
    let is_why = |selection: &Selection| matches!(selection, Selection::Field(field) if field.node.name.node == "why");
    request.parsed_query().is_ok_and(|document| {
        let mut selections =
            document.operations.iter().flat_map(|(_, operation)| &operation.node.selection_set.node.items);
        selections.all(|selection| is_why(&selection.node))
    })
}

/// That something is not there is part of an answer. Any other error stands for the whole request.
fn refusal_of_request(error: &ServerError) -> Option<Problem> {
    match error.source::<Problem>() {
        Some(problem) => Some(problem.clone()).filter(|problem| problem.code != "not_found"),
        None => Some(Problem::invalid(match error.locations.first() {
            Some(place) => format!("line {}, column {}: {}", place.line, place.column, error.message),
            None => error.message.clone(),
        })),
    }
}

impl From<Problem> for async_graphql::Error {
    fn from(problem: Problem) -> Self {
        let mut error = Self::new(&problem.detail);
        error.extensions.get_or_insert_default().set("code", problem.code);
        error.source = Some(std::sync::Arc::new(problem));
        error
    }
}
