//! Serves the web page, whose files are part of the binary.

mod sign_in;

use axum::{
    extract::Path,
    http::header,
    response::{IntoResponse, Response},
};
use berth_domain::Refusal;
pub(crate) use sign_in::{Codes, issue_code, redeem_code};

use crate::problem::Problem;

/// Only the page's own files run, it speaks only to this server, no text becomes markup, and no site may frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../web/page/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "actions.js",
    "api.js",
    "dom.js",
    "format.js",
    "frame.css",
    "graph.js",
    "header.js",
    "icon.svg",
    "index.html",
    "main.js",
    "parts.css",
    "parts.js",
    "route.js",
    "views/allocations.js",
    "views/job-actions.js",
    "views/job.js",
    "views/jobs.js",
    "views/log.js",
    "views/nodes.js",
    "views/overview.js",
    "views/pools.js",
    "views/sign-in.js",
    "views/why.js",
];

pub(crate) async fn page() -> Result<Response, Problem> {
    asset(Path("index.html".to_owned())).await
}

pub(crate) async fn asset(Path(path): Path<String>) -> Result<Response, Problem> {
    let file = FILES.iter().find(|(name, _)| *name == path);
    let (_, text) = file.ok_or_else(|| Refusal::not_found(format!("the page has no file {path:.80}")))?;
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, *text).into_response())
}
