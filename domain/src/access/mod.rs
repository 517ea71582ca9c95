//! Tokens and sealed variables. Secrets never come here: only hashes, and what was sealed outside the log.

mod event;
mod request;
mod step;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use event::AccessEvent;
pub use request::AccessRequest;
use serde::{Deserialize, Serialize};
pub(crate) use step::request;

use crate::{Actor, Hash, Name, Refusal, Role, Span, Timestamp, TokenId, aggregate::aggregate};

/// The name that every server's own token acts under.
pub const ADMIN: &str = "admin";
const MOST_TOKENS: usize = 50_000;
/// For this long an expired token is told from an unknown one.
const EXPIRED_KEPT: Span = Span::hours(24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    tokens: BTreeMap<TokenId, Token>,
    /// All but the servers' own.
    named: BTreeMap<Name, TokenId>,
    expiring: BTreeSet<(Timestamp, TokenId)>,
    variables: BTreeMap<Name, Variable>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub id: TokenId,
    pub name: Name,
    pub role: Role,
    /// The only node that an agent's token speaks for.
    pub node: Option<Name>,
    /// The data folder whose admin token this is.
    pub server: Option<Name>,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    /// Of the secret. No query shows it.
    pub hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: Name,
    pub keys: Vec<String>,
    /// From 1.
    pub version: u64,
    pub updated: Timestamp,
    /// The items, encrypted. No query shows it.
    pub sealed: String,
}

impl Token {
    pub fn actor(&self) -> Actor {
        Actor { name: self.name.clone(), role: self.role, node: self.node.clone() }
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}

pub enum AccessCommand {
    Create(Token),
    /// A server's own token, which replaces the one that it had before.
    Adopt(Token),
    Revoke(TokenId),
    Put {
        name: Name,
        keys: Vec<String>,
        sealed: String,
        check_version: Option<u64>,
        now: Timestamp,
    },
    Delete(Name),
}

impl Access {
    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.tokens.values()
    }

    pub fn token(&self, id: TokenId) -> Option<&Token> {
        self.tokens.get(&id)
    }

    /// By its name, or else its id.
    fn find_token(&self, token: &str) -> Result<&Token, Refusal> {
        let id = self.named.get(token).copied().or_else(|| token.parse().ok());
        id.and_then(|id| self.token(id)).ok_or_else(|| match token {
            ADMIN => Refusal::not_found("every server's own token is named admin; give the id of the one you mean"),
            _ => Refusal::not_found(format!("no token has the name or id {token:.256}")),
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.variables.values()
    }

    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.get(name)
    }

    fn decide(&self, command: AccessCommand) -> Result<Vec<AccessEvent>, Refusal> {
        match command {
            AccessCommand::Create(token) => self.create(token),
            AccessCommand::Adopt(token) => {
                let replaced = self.tokens().filter(|old| old.server == token.server && old.hash != token.hash);
                let mut events: Vec<_> = replaced.map(|old| AccessEvent::TokenRevoked { id: old.id }).collect();
                if !self.tokens().any(|old| old.hash == token.hash) {
                    events.push(AccessEvent::TokenCreated(token));
                }
                Ok(events)
            }
            AccessCommand::Revoke(id) => Ok(vec![AccessEvent::TokenRevoked { id }]),
            AccessCommand::Put { name, keys, sealed, check_version, now } => {
                let current = self.variable(&name).map_or(0, |variable| variable.version);
                if let Some(expected) = check_version.filter(|expected| *expected != current) {
                    let detail = format!("variable {name} is at version {current}, not {expected}");
                    return Err(Refusal::conflict("version_changed", detail));
                }
                Ok(vec![AccessEvent::VariablePut(Variable { name, keys, version: current + 1, updated: now, sealed })])
            }
            AccessCommand::Delete(name) if self.variables.contains_key(&name) => {
                Ok(vec![AccessEvent::VariableDeleted { name }])
            }
            AccessCommand::Delete(name) => Err(Refusal::not_found(format!("no variable is named {name:.256}"))),
        }
    }

    fn create(&self, token: Token) -> Result<Vec<AccessEvent>, Refusal> {
        let now = token.created;
        let long_expired = self.expiring.iter().take_while(|(expires, _)| *expires + EXPIRED_KEPT <= now);
        let mut dropped: BTreeSet<_> = long_expired.map(|(_, id)| *id).take(100).collect();
        if let Some(namesake) = self.named.get(&token.name).and_then(|id| self.token(*id)) {
            if !namesake.has_expired(now) {
                let Token { name, role, created, .. } = namesake;
                let detail =
                    format!("a token named {name}, with the role {role}, exists since {created}; revoke it first");
                return Err(Refusal::conflict("name_taken", detail));
            }
            dropped.insert(namesake.id);
        }
        if self.tokens.len() - dropped.len() >= MOST_TOKENS {
            return Err(Refusal::conflict(
                "too_many_tokens",
                format!("the limit is {MOST_TOKENS} tokens; revoke some"),
            ));
        }
        let dropped = dropped.into_iter().map(|id| AccessEvent::TokenDropped { id });
        Ok(dropped.chain([AccessEvent::TokenCreated(token)]).collect())
    }

    fn evolve(&mut self, event: AccessEvent) {
        match event {
            AccessEvent::TokenCreated(token) => {
                if token.server.is_none() {
                    self.named.insert(token.name.clone(), token.id);
                }
                self.expiring.extend(token.expires.map(|expires| (expires, token.id)));
                self.tokens.insert(token.id, token);
            }
            AccessEvent::TokenRevoked { id } | AccessEvent::TokenDropped { id } => {
                let Some(token) = self.tokens.remove(&id) else { return };
                self.named.remove(&token.name);
                if let Some(expires) = token.expires {
                    self.expiring.remove(&(expires, id));
                }
            }
            AccessEvent::VariablePut(variable) => {
                self.variables.insert(variable.name.clone(), variable);
            }
            AccessEvent::VariableDeleted { name } => {
                self.variables.remove(&name);
            }
        }
    }
}

aggregate!(Access, "access", AccessCommand, AccessEvent);
