//! Who may ask.

use axum::http::{HeaderMap, header::AUTHORIZATION};
use berth_domain::{Actor, Role};

/// Checks tokens. It must not block for long.
pub trait Gate: Send + Sync {
    fn admit(&self, token: Option<&str>, needed: Role) -> Result<Actor, Denied>;
}

/// Each holds the cause, for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denied {
    Unknown(String),
    Forbidden(String),
    Unavailable(String),
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok().and_then(token_in)
}

/// The token in the value of an `Authorization` header.
pub(crate) fn token_in(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
