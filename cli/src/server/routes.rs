//! Both sides' routes in one, and those that need both: health and metrics.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use berth_command_api::{CommandApi, Problem, wrong_method, wrong_route};
use berth_domain::{Actor, Role};
use berth_projections::Views;
use berth_query_api::{Denied, Gate};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::Parts;
use crate::error::{OrFail, Result};

const SECONDS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
const UPKEEP_PAUSE: Duration = Duration::from_secs(2);

pub(super) fn install_metrics() -> Result<PrometheusHandle> {
    PrometheusBuilder::new()
        .set_buckets(&SECONDS)
        .and_then(PrometheusBuilder::install_recorder)
        .or_cannot("set up metrics")
}

pub(super) fn router(parts: &Parts, metrics: PrometheusHandle) -> Router {
    tokio::spawn(keep_up(parts.views.clone(), metrics.clone()));
    let (ready, measured) = (parts.clone(), parts.clone());
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(move || async move { check_ready(&ready).map(|()| "ready\n") }))
        .route("/metrics", get(move |headers| render_metrics(measured, metrics, headers)))
        .merge(parts.commands.router())
        .merge(berth_query_api::router(parts.views.clone(), Arc::new(Tokens(parts.commands.clone()))))
        .fallback(wrong_route)
        .method_not_allowed_fallback(wrong_method)
}

fn check_ready(parts: &Parts) -> Result<(), Problem> {
    if !parts.started.load(Ordering::Relaxed) {
        return Err(Problem::unavailable("the server is starting"));
    }
    parts.commands.check_ready()
}

async fn render_metrics(
    parts: Parts,
    metrics: PrometheusHandle,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    parts.commands.admit_request(&headers, Role::Read)?;
    parts.commands.publish_gauges();
    let text = tokio::task::spawn_blocking(move || metrics.render() + &parts.views.gauges()).await;
    let text = text.map_err(|_| Problem::unavailable("the metrics could not be gathered"))?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// A histogram keeps every sample until it is summed up. Samples come with records, so an idle server sleeps.
async fn keep_up(views: Views, metrics: PrometheusHandle) {
    let mut position = 0;
    loop {
        position = views.pass_with_cell(position).await;
        tokio::time::sleep(UPKEEP_PAUSE).await;
        metrics.run_upkeep();
    }
}

/// The write side knows the tokens, and the read side asks it.
struct Tokens(CommandApi);

impl Gate for Tokens {
    fn admit(&self, token: Option<&str>, needed: Role) -> Result<Actor, Denied> {
        self.0.admit(token, needed).map_err(|Problem { status, detail, .. }| match status {
            StatusCode::UNAUTHORIZED => Denied::Unknown(detail),
            StatusCode::FORBIDDEN => Denied::Forbidden(detail),
            _ => Denied::Unavailable(detail),
        })
    }
}
