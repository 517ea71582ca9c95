//! `POST /v1/replay`: rebuilds the views, and tells of its progress in lines of JSON.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use berth_domain::Role;
use futures_util::stream;
use serde_json::json;
use tokio::sync::watch;

use crate::{Api, gate::bearer, problem::Problem};

const BETWEEN_LINES: Duration = Duration::from_millis(100);

pub(crate) async fn replay(State(api): State<Api>, headers: HeaderMap) -> Result<Response, Problem> {
    api.gate.admit(bearer(&headers), Role::Admin)?;
    // Only the newest line is kept, so a client that reads slowly, or leaves, does not hold up the rebuild.
    let (line, lines) = watch::channel(json!({}));
    std::thread::spawn(move || {
        let mut next_line = Instant::now();
        let rebuilt = api.views.rebuild(&mut |done, total| {
            if Instant::now() >= next_line {
                next_line = Instant::now() + BETWEEN_LINES;
                line.send_replace(json!({ "done": done, "total": total }));
            }
        });
        line.send_replace(match rebuilt.map_err(Problem::from) {
            Ok(position) => json!({ "finished": true, "position": position }),
            Err(Problem { code, detail, .. }) => json!({ "code": code, "detail": detail }),
        });
    });
    let body = stream::unfold(lines, |mut lines| async {
        lines.changed().await.ok()?;
        let line = format!("{}\n", *lines.borrow_and_update());
        Some((Ok::<_, Infallible>(line), lines))
    });
    Ok(([(CONTENT_TYPE, "application/jsonl")], Body::from_stream(body)).into_response())
}
