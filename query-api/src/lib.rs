//! GraphQL over the views, and the web page.

mod admin;
mod catalogue;
mod gate;
mod graphql;
mod moment;
mod problem;
mod status;
mod web;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::HeaderMap,
    routing::{get, post},
};
use berth_domain::Position;
use berth_projections::{Viewpoint, Views};
pub use gate::{Denied, Gate};
use tokio::sync::Semaphore;

use crate::problem::Problem;

/// How long a query waits for a position, and then for its turn.
const PATIENCE: Duration = Duration::from_secs(10);
const QUERIES_AT_ONCE: usize = 32;
/// How long a folded moment is kept for the queries that may follow.
const PAST_LIFETIME: Duration = Duration::from_secs(20);

/// Every route of the read side. It checks tokens itself, and needs a multi-threaded runtime.
pub fn router(views: Views, gate: Arc<dyn Gate>) -> Router {
    let api = Api { views, gate, turns: Arc::new(Semaphore::new(QUERIES_AT_ONCE)), codes: Arc::default() };
    Router::new()
        .route("/graphql", post(graphql::answer).get(graphql::upgrade))
        .route("/v1/status", get(status::status))
        .route("/v1/replay", post(admin::replay))
        .route("/v1/export", get(admin::export))
        .route("/v1/services", get(catalogue::services))
        .route("/v1/service/{name}", get(catalogue::service))
        .route("/v1/event/stream", get(catalogue::events))
        .route("/v1/sign-in/codes", post(web::issue_code))
        .route("/v1/sign-in/token", post(web::redeem_code))
        .route("/", get(web::page))
        .route("/ui/{*path}", get(web::asset))
        .with_state(api)
}

#[derive(Clone)]
struct Api {
    views: Views,
    gate: Arc<dyn Gate>,
    turns: Arc<Semaphore>,
    codes: Arc<web::Codes>,
}

impl Api {
    /// The position that the header `Berth-Min-Position` asks for, or 0.
    async fn min_position(&self, headers: &HeaderMap) -> Result<Position, Problem> {
        let Some(value) = headers.get("berth-min-position") else { return Ok(0) };
        match String::from_utf8_lossy(value.as_bytes()).trim() {
            "head" => self.work(|api| Ok(api.views.head()?)).await,
            text => text.parse().map_err(|_| {
                Problem::invalid(format!("the header Berth-Min-Position is \"{text:.40}\"; give a position or `head`"))
            }),
        }
    }

    /// Does blocking or long work off the runtime's threads, a bounded amount of it at once.
    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let Ok(Ok(turn)) = tokio::time::timeout(PATIENCE, self.turns.clone().acquire_owned()).await else {
            return Err(Problem::unavailable("overloaded", format!("{QUERIES_AT_ONCE} queries are running already")));
        };
        let api = self.clone();
        let done = tokio::task::spawn_blocking(move || (work(&api), drop(turn)).0).await;
        done.unwrap_or_else(|_| Err(Problem::internal("the query failed; the server's log has the cause")))
    }

    /// It blocks while the log is folded.
    fn look_back(&self, moment: berth_domain::log::Moment) -> Result<Viewpoint, Problem> {
        let past = self.views.at(moment)?;
        let (views, position) = (self.views.clone(), past.with_cell(|cell| cell.position()));
        tokio::spawn(async move {
            tokio::time::sleep(PAST_LIFETIME).await;
            tokio::task::spawn_blocking(move || views.forget_past(position));
        });
        Ok(past)
    }
}
