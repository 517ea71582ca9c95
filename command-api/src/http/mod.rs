//! The routes, and what they share: reading bodies, and reaching the leader.

mod dialer;
mod forward;
mod openapi;
mod upload;

use std::sync::Arc;

use axum::{
    Router,
    extract::{FromRequestParts, Path, Query},
    http::{HeaderValue, Method, StatusCode, Uri, header::CONTENT_TYPE, request::Parts},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub use dialer::Dialer;
pub(crate) use dialer::cause_of;
use serde::{Serialize, de::DeserializeOwned};
pub(crate) use upload::{Intake, Lane, SMALL_BYTES, Upload, parse_json, parser_bug};

use crate::{Hub, Problem, agents, commands, tasks};

pub(crate) fn router(hub: Arc<Hub>) -> Router {
    Router::new()
        .route("/v1/commands/{name}", post(commands::post))
        .route("/v1/plan", post(commands::plan))
        .route("/v1/variables/{*name}", get(commands::get_variable))
        .route("/v1/output/{allocation}/{*task}", get(tasks::output))
        .route("/v1/exec/{allocation}/{*task}", post(tasks::exec))
        .route("/v1/agent/{message}", post(agents::post))
        .route("/v1/agent/calls/{call}", post(tasks::connect))
        .route_layer(middleware::from_fn_with_state(hub.clone(), forward::to_leader))
        .route("/v1/openapi.json", get(async || json(&openapi::document())))
        .with_state(hub)
}

pub async fn wrong_route(uri: Uri, _: Upload) -> Problem {
    Problem::not_found(format!("there is no route {}; GET /v1/openapi.json lists them", uri.path()))
}

pub async fn wrong_method(method: Method, uri: Uri, _: Upload) -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("{} does not take {method}", uri.path()))
}

pub(crate) fn json(value: &impl Serialize) -> Response {
    let body = serde_json::to_vec(value).expect("every answer can be written as JSON");
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response()
}

/// The variable parts of a route's path, refused with a [`Problem`].
pub(crate) struct InPath<T>(pub(crate) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(value)| Self(value)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

pub(crate) fn parse_query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Problem> {
    Query::try_from_uri(uri).map(|Query(value)| value).map_err(|rejection| Problem::invalid(rejection.body_text()))
}
