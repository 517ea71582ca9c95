//! Why a request was not answered.

use axum::{
    body::{Body, Bytes},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use berth_domain::{Refusal, RefusalKind};
use berth_projections::{ViewError, store::StoreError};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::Denied;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) code: &'static str,
    pub(crate) detail: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self { status, code, detail: detail.into() }
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_query", detail)
    }

    pub(crate) fn too_costly(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "too_costly", detail)
    }

    pub(crate) fn unavailable(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail)
    }

    pub(crate) fn internal(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", detail)
    }

    /// As the `errors` of a GraphQL answer.
    pub(crate) fn errors(&self) -> Value {
        json!([{ "message": self.detail, "extensions": { "code": self.code } }])
    }

    /// The body suits both kinds of client: it has the `code` and `detail` of a refusal, and GraphQL's `errors`.
    pub(crate) fn respond_with(self, errors: Value) -> Response {
        let Self { status, code, detail } = self;
        let title = status.canonical_reason();
        let body =
            json!({ "status": status.as_u16(), "title": title, "code": code, "detail": detail, "errors": errors });
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], body.to_string()).into_response();
        let (name, value) = match status {
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let errors = self.errors();
        self.respond_with(errors)
    }
}

impl From<Denied> for Problem {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Unknown(detail) => Self::new(StatusCode::UNAUTHORIZED, "unauthorized", detail),
            Denied::Forbidden(detail) => Self::new(StatusCode::FORBIDDEN, "forbidden", detail),
            Denied::Unavailable(detail) => Self::unavailable("unavailable", detail),
        }
    }
}

impl From<Refusal> for Problem {
    fn from(Refusal { kind, code, detail }: Refusal) -> Self {
        let status = match kind {
            RefusalKind::Invalid => StatusCode::BAD_REQUEST,
            RefusalKind::NotFound => StatusCode::NOT_FOUND,
            RefusalKind::Conflict => StatusCode::CONFLICT,
            RefusalKind::Forbidden => StatusCode::FORBIDDEN,
        };
        Self { status, code, detail }
    }
}

impl From<ViewError> for Problem {
    fn from(error: ViewError) -> Self {
        let detail = error.to_string();
        match error {
            ViewError::Future { .. } => Self::new(StatusCode::BAD_REQUEST, "future_position", detail),
            ViewError::NotReached { .. } => Self::new(StatusCode::CONFLICT, "position_not_reached", detail),
            ViewError::Behind { .. } => Self::unavailable("views_behind", detail),
            ViewError::Rebuilding => Self::unavailable("rebuilding", detail),
            _ if error.is_fatal() => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "damaged", detail),
            _ => Self::unavailable("unavailable", detail),
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        ViewError::from(error).into()
    }
}

pub(crate) fn json_response(json: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], json.into()).into_response()
}

/// Reads a body of up to `most` bytes.
pub(crate) async fn read_body(body: Body, most: usize) -> Result<Bytes, Problem> {
    // A sender that is cut off in the middle sees a broken connection and not the refusal, so some more is read.
    let (mut chunks, mut bytes, mut length) = (body.into_data_stream(), Vec::new(), 0);
    while length <= 16 * most
        && let Some(chunk) = chunks.next().await
    {
        let chunk = chunk.map_err(|error| Problem::invalid(format!("the body cannot be read: {error}")))?;
        length += chunk.len();
        if length <= most {
            bytes.extend_from_slice(&chunk);
        }
    }
    if length > most {
        let detail = format!("the body is larger than the limit of {most} bytes");
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail));
    }
    Ok(bytes.into())
}

/// Reads a refused body in the background, unless its sender waits to be asked for it.
pub(crate) fn discard_body(body: Body, headers: &axum::http::HeaderMap) {
    if !headers.contains_key(axum::http::header::EXPECT) {
        let mut chunks = body.into_data_stream();
        tokio::spawn(tokio::time::timeout(
            crate::PATIENCE,
            async move { while let Some(Ok(_)) = chunks.next().await {} },
        ));
    }
}
