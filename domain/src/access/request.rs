//! What can be asked of tokens and variables.

use crate::{Hash, Name, Role, Span};

#[derive(Clone, Debug, PartialEq)]
pub enum AccessRequest {
    CreateToken {
        /// None: it is named after its role and id.
        name: Option<Name>,
        role: Role,
        node: Option<Name>,
        ttl: Option<Span>,
        hash: Hash,
        /// Given back in the result, so that a repeated command can be answered with the same secret.
        sealed_secret: String,
    },
    /// A server that has begun to lead makes its admin token known to the others.
    AdoptToken {
        server: Name,
        hash: Hash,
    },
    /// By name or id. `spared` is the leader's own, which would work all the same.
    RevokeToken {
        token: Name,
        spared: Hash,
    },
    /// A `check_version` of 0 says that the variable must be new.
    PutVariable {
        name: Name,
        keys: Vec<String>,
        sealed: String,
        check_version: Option<u64>,
    },
    DeleteVariable {
        name: Name,
    },
}

impl AccessRequest {
    pub fn name(&self) -> &'static str {
        match self {
            Self::CreateToken { .. } => "CreateToken",
            Self::AdoptToken { .. } => "AdoptToken",
            Self::RevokeToken { .. } => "RevokeToken",
            Self::PutVariable { .. } => "PutVariable",
            Self::DeleteVariable { .. } => "DeleteVariable",
        }
    }
}
