//! Errors as `application/problem+json`.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use berth_domain::{Refusal, RefusalKind, protocol::LinkError};
use serde_json::json;

use crate::writer::{INTERNAL_ERROR, RECORD_TOO_LARGE};

/// A detail may quote the request, which can be megabytes.
const DETAIL_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub status: StatusCode,
    pub code: String,
    pub detail: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &str, detail: impl Into<String>) -> Self {
        let mut detail = detail.into();
        if detail.len() > DETAIL_BYTES {
            let tail = detail.ceil_char_boundary(detail.len() - DETAIL_BYTES / 2);
            detail.replace_range(detail.floor_char_boundary(DETAIL_BYTES / 2)..tail, "…");
        }
        Self { status, code: code.to_owned(), detail }
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_request", detail)
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Refusal::not_found(detail).into()
    }

    pub(crate) fn unauthorized(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthorized", detail)
    }

    pub(crate) fn overloaded(cause: impl AsRef<str>) -> Self {
        metrics::counter!("berth_overload_refusals_total").increment(1);
        let detail = format!("the server is overloaded: {}; nothing was done, so try again", cause.as_ref());
        Self::new(StatusCode::TOO_MANY_REQUESTS, "overloaded", detail)
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
    }

    pub(crate) fn is_passing(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 502..=504)
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { kind, code, detail }: Refusal) -> Self {
        let status = match (kind, code) {
            (_, INTERNAL_ERROR) => StatusCode::INTERNAL_SERVER_ERROR,
            (_, RECORD_TOO_LARGE) => StatusCode::PAYLOAD_TOO_LARGE,
            (RefusalKind::Invalid, _) => StatusCode::BAD_REQUEST,
            (RefusalKind::NotFound, _) => StatusCode::NOT_FOUND,
            (RefusalKind::Conflict, _) => StatusCode::CONFLICT,
            (RefusalKind::Forbidden, _) => StatusCode::FORBIDDEN,
        };
        Self::new(status, code, detail)
    }
}

impl From<LinkError> for Problem {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Unavailable(detail) => Self::unavailable(detail),
            LinkError::Refused { code, detail } if code == "not_found" => Self::not_found(detail),
            LinkError::Refused { code, detail } => Self::new(StatusCode::CONFLICT, &code, detail),
        }
    }
}

impl From<Problem> for LinkError {
    fn from(problem: Problem) -> Self {
        if problem.is_passing() {
            Self::Unavailable(problem.detail)
        } else {
            Self::Refused { code: problem.code, detail: problem.detail }
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self { status, code, detail } = &self;
        let body =
            json!({ "title": status.canonical_reason(), "status": status.as_u16(), "code": code, "detail": detail });
        let mut response = (*status, body.to_string()).into_response();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        if self.is_passing() {
            headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
        } else if *status == StatusCode::UNAUTHORIZED {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
