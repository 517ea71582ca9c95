//! `GET /v1/status`: the documents of `berth status --json`, at the speed of reading the rows.

use axum::{
    extract::{Query, State, rejection::QueryRejection},
    http::HeaderMap,
    response::Response,
};
use berth_domain::{Refusal, Role};
use serde::Deserialize;

use crate::{
    Api, PATIENCE,
    gate::bearer,
    moment::parse_moment,
    problem::{Problem, json_response},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Asked {
    /// A name, or a prefix of just one.
    job: Option<String>,
    at: Option<String>,
}

pub(crate) async fn status(
    State(api): State<Api>,
    headers: HeaderMap,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Result<Response, Problem> {
    api.gate.admit(bearer(&headers), Role::Read)?;
    let Query(Asked { job, at }) = asked.map_err(|rejection| Problem::invalid(rejection.body_text()))?;
    let moment = at.as_deref().map(parse_moment).transpose().map_err(Problem::invalid)?;
    let least = if moment.is_none() { api.min_position(&headers).await? } else { 0 };
    api.views.reach(least, PATIENCE).await?;
    let document = api.work(move |api| {
        let viewpoint = moment.map_or_else(|| Ok(api.views.present(least)), |moment| api.look_back(moment))?;
        let Some(job) = job else { return Ok(viewpoint.status()?) };
        let name = viewpoint.with_cell(|cell| cell.jobs().by_prefix(&job).map(|job| job.name.clone()))?;
        Ok(viewpoint.job_status(&name)?.ok_or_else(|| Refusal::not_found(format!("no job is named {name}")))?)
    });
    Ok(json_response(document.await?))
}
