//! Who a token stands for. It keeps its own copy of the tokens, so it works while the log is down.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock},
};

use axum::http::{HeaderMap, header::AUTHORIZATION};
use berth_domain::{
    Actor, Cell, Hash, Refusal, Role, TokenId,
    access::{ADMIN, Token},
    log::EventLog,
};

use crate::{problem::Problem, wall_clock};

pub(crate) struct Gate {
    own: Hash,
    admin: Actor,
    log: Arc<dyn EventLog>,
    /// None until the log has been read.
    known: RwLock<Option<Known>>,
}

#[derive(Default)]
struct Known {
    tokens: HashMap<Hash, Token>,
    hashes: HashMap<TokenId, Hash>,
}

impl Gate {
    pub(crate) fn new(own_token: &str, log: Arc<dyn EventLog>) -> Self {
        let admin = Actor { name: ADMIN.into(), role: Role::Admin, node: None };
        Self { own: hash_token(own_token), admin, log, known: RwLock::default() }
    }

    pub(crate) fn admit(&self, token: Option<&str>, needed: Role) -> Result<Actor, Problem> {
        let actor = self.identify(token)?;
        check_role(&actor, needed)?;
        Ok(actor)
    }

    pub(crate) fn identify(&self, token: Option<&str>) -> Result<Actor, Problem> {
        let missing = "no token was sent; send the header Authorization: Bearer TOKEN, or set BERTH_TOKEN";
        let hash = hash_token(token.ok_or_else(|| Problem::unauthorized(missing))?);
        if hash == self.own {
            return Ok(self.admin.clone());
        }
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        let known = known.as_ref().ok_or_else(|| Problem::unavailable("the server has not read its tokens yet"))?;
        match known.tokens.get(&hash) {
            Some(token @ Token { name, expires: Some(expires), .. }) if token.has_expired(wall_clock()) => {
                Err(Problem::unauthorized(format!("token {name} expired at {expires}")))
            }
            Some(token) => Ok(token.actor()),
            // A standby cannot log its own token, but only who may write to the log can introduce one.
            None if self.log.introduced(&hash) => Ok(self.admin.clone()),
            None => Err(Problem::unauthorized("the token is wrong, was revoked, or belongs to another cell")),
        }
    }

    pub(crate) fn own_hash(&self) -> Hash {
        self.own
    }

    pub(crate) fn load(&self, cell: &Cell) {
        let mut known = Known::default();
        cell.access().tokens().for_each(|token| known.add(token));
        *self.known.write().unwrap_or_else(PoisonError::into_inner) = Some(known);
    }

    pub(crate) fn update(&self, cell: &Cell, changed: &[TokenId]) {
        for id in changed {
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            let known = known.get_or_insert_default();
            match (cell.access().token(*id), known.hashes.remove(id)) {
                (Some(token), _) => known.add(token),
                (None, Some(hash)) => drop(known.tokens.remove(&hash)),
                (None, None) => {}
            }
        }
    }
}

impl Known {
    fn add(&mut self, token: &Token) {
        self.hashes.insert(token.id, token.hash);
        self.tokens.insert(token.hash, token.clone());
    }
}

pub(crate) fn check_role(actor: &Actor, needed: Role) -> Result<(), Refusal> {
    if actor.role.includes(needed) {
        return Ok(());
    }
    Err(Refusal::forbidden(format!("token {} has the role {}, and this needs {needed}", actor.name, actor.role)))
}

pub(crate) fn hash_token(token: &str) -> Hash {
    Hash(blake3::derive_key("berth token 1", token.as_bytes()))
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
