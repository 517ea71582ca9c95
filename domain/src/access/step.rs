//! Requests for tokens and variables. Nothing follows from them in the other aggregates.

use serde_json::{Value, json};

use super::{ADMIN, AccessCommand, AccessRequest, Token};
use crate::{Actor, Event, Name, Refusal, Role, Span, TokenId, aggregate, cell::Step};

pub(crate) fn request(step: &mut Step, request: AccessRequest) -> Result<Value, Refusal> {
    let now = step.now;
    match request {
        AccessRequest::CreateToken { name, role, node, ttl, hash, sealed_secret } => {
            let id: TokenId = step.ids.fresh();
            let name = name.unwrap_or_else(|| format!("{role}-{}", id.short()).into());
            check_token(&name, role, node.as_ref(), ttl)?;
            let expires = ttl.map(|ttl| now + ttl);
            let result = json!({
                "id": id, "name": name, "role": role, "node": node, "expires": expires, "sealed_secret": sealed_secret,
            });
            execute(
                step,
                AccessCommand::Create(Token { id, name, role, node, server: None, created: now, expires, hash }),
            )?;
            Ok(result)
        }
        AccessRequest::AdoptToken { server, hash } => {
            let (id, name, server) = (step.ids.fresh(), ADMIN.into(), Some(server));
            let token = Token { id, name, role: Role::Admin, node: None, server, created: now, expires: None, hash };
            execute(step, AccessCommand::Adopt(token))?;
            Ok(json!({}))
        }
        AccessRequest::RevokeToken { token, spared } => {
            let Token { id, name, hash, .. } = step.cell.access.find_token(&token)?.clone();
            if hash == spared {
                let detail = format!("token {id} is this server's own; to change it, replace its file and restart");
                return Err(Refusal::conflict("token_in_use", detail));
            }
            execute(step, AccessCommand::Revoke(id))?;
            Ok(json!({ "id": id, "name": name }))
        }
        AccessRequest::PutVariable { name, keys, sealed, check_version } => {
            name.check("variable's name")?;
            if keys.is_empty() {
                return Err(Refusal::invalid("invalid_request", format!("variable {name} needs at least one item")));
            }
            keys.iter().try_for_each(|key| Name::from(key.as_str()).check("item's key"))?;
            execute(step, AccessCommand::Put { name: name.clone(), keys, sealed, check_version, now })?;
            Ok(json!({ "name": name, "version": step.cell.access.variable(&name).map(|variable| variable.version) }))
        }
        AccessRequest::DeleteVariable { name } => {
            execute(step, AccessCommand::Delete(name.clone()))?;
            Ok(json!({ "name": name }))
        }
    }
}

fn check_token(name: &Name, role: Role, node: Option<&Name>, ttl: Option<Span>) -> Result<(), Refusal> {
    let invalid = |detail: &str| Err(Refusal::invalid("invalid_request", detail));
    name.check("token's name")?;
    if name.as_str() == ADMIN || *name == Actor::server().name {
        return Err(Refusal::conflict("name_taken", format!("the name {name} is the server's own; choose another")));
    }
    match (role, node) {
        _ if ttl.is_some_and(|ttl| ttl.is_zero()) => invalid("a token with a ttl of 0s would never work"),
        (Role::Agent, Some(node)) => node.check("node's name"),
        (Role::Agent, None) => invalid("an agent's token speaks for one node; name the node"),
        (_, Some(_)) => invalid("only a token with the role agent is bound to a node"),
        (_, None) => Ok(()),
    }
}

fn execute(step: &mut Step, command: AccessCommand) -> Result<(), Refusal> {
    let events = aggregate::execute(&mut step.cell.access, command)?;
    step.record(events.into_iter().map(Event::Access));
    Ok(())
}
