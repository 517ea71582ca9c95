//! What happens to tokens and variables.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Token, Variable};
use crate::{Cell, Name, Subject, TokenId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessEvent {
    TokenCreated(Token),
    TokenRevoked {
        id: TokenId,
    },
    /// It had expired.
    TokenDropped {
        id: TokenId,
    },
    VariablePut(Variable),
    VariableDeleted {
        name: Name,
    },
}

impl AccessEvent {
    /// The event's JSON as queries may show it: without a token's hash or a variable's sealed items.
    pub fn shown(&self) -> Value {
        let mut event = json!(self);
        let payloads = event.as_object_mut().into_iter().flat_map(|variants| variants.values_mut());
        for fields in payloads.filter_map(Value::as_object_mut) {
            fields.retain(|field, _| field != "hash" && field != "sealed");
        }
        event
    }

    pub(crate) fn subjects(&self, found: &mut Vec<Subject>) {
        found.push(match self {
            Self::TokenCreated(Token { id, .. }) | Self::TokenRevoked { id } | Self::TokenDropped { id } => {
                Subject::Token(*id)
            }
            Self::VariablePut(Variable { name, .. }) | Self::VariableDeleted { name } => {
                Subject::Variable(name.clone())
            }
        });
    }

    pub(crate) fn story(&self, cell: &Cell) -> Option<String> {
        Some(match self {
            Self::TokenCreated(Token { id, server: Some(_), .. }) => {
                format!("a server brought its admin token {}", id.short())
            }
            Self::TokenCreated(Token { name, role, node, expires, .. }) => {
                let node = node.as_ref().map(|node| format!(" for node {node}")).unwrap_or_default();
                let until = expires.map(|expires| format!(", until {expires}")).unwrap_or_default();
                format!("token {name} was created with the role {role}{node}{until}")
            }
            Self::TokenRevoked { id } => format!("token {} ({}) was revoked", cell.access.token(*id)?.name, id.short()),
            Self::TokenDropped { .. } => return None,
            Self::VariablePut(Variable { name, version, keys, .. }) => {
                format!("variable {name} was set to version {version}, with {}", keys.join(", "))
            }
            Self::VariableDeleted { name } => format!("variable {name} was deleted"),
        })
    }
}
