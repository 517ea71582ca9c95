//! Why a command was not carried out.

/// Names the real state and, where there is one, a way out. Programs match on the code.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub kind: RefusalKind,
    pub code: &'static str,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// The command is wrong, whatever the state.
    Invalid,
    NotFound,
    /// The state is in the way.
    Conflict,
    Forbidden,
}

impl Refusal {
    pub fn invalid(code: &'static str, detail: impl Into<String>) -> Self {
        Self { kind: RefusalKind::Invalid, code, detail: detail.into() }
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self { kind: RefusalKind::NotFound, code: "not_found", detail: detail.into() }
    }

    pub fn conflict(code: &'static str, detail: impl Into<String>) -> Self {
        Self { kind: RefusalKind::Conflict, code, detail: detail.into() }
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self { kind: RefusalKind::Forbidden, code: "forbidden", detail: detail.into() }
    }
}
