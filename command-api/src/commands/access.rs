//! Tokens and variables. Secrets are hashed or sealed here, before the writer sees them.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{HeaderMap, header::CACHE_CONTROL},
    response::IntoResponse,
};
use berth_domain::{
    Command, Hash, Name, Refusal, Role, Span, access::AccessRequest, limits::VARIABLE_BYTES, spec::Variables,
};
use serde_json::{Map, Value, json};

use super::{Prepared, Route, step};
use crate::{
    Hub, Problem,
    gate::{bearer, hash_token},
    http::{self, InPath},
    random_secret,
    seal::SealKey,
};

pub(super) const PUT_VARIABLE: &str = "PutVariable";
const TOKEN_SECRET: &str = "the token's secret";

pub(super) const ROUTES: &[Route] = &[
    route!("CreateToken", Admin, "Makes a token, and gives its secret", CreateToken, create_token),
    route!("RevokeToken", Admin, "Ends a token at once", RevokeToken, |RevokeToken { token }, _| {
        step(Command::Access(AccessRequest::RevokeToken { token, spared: Hash::default() }))
    }),
    route!("PutVariable", Operate, "Seals and stores a variable", PutVariable, put_variable),
    route!("DeleteVariable", Operate, "Deletes a variable", DeleteVariable, |DeleteVariable { name }, _| {
        step(Command::Access(AccessRequest::DeleteVariable { name }))
    }),
];

bodies! {
    struct CreateToken {
        /// What the log calls its actor. The default is made from the role and the id.
        #[schema(value_type = Option<String>)]
        name: Option<Name>,
        /// `read`, `lease`, `operate`, `agent` or `admin`.
        #[schema(value_type = String)]
        role: Role,
        /// The node that an agent's token speaks for.
        #[schema(value_type = Option<String>)]
        node: Option<Name>,
        /// How long it works, such as `24h`. The default is for ever.
        #[schema(value_type = Option<String>)]
        ttl: Option<Span>,
    }

    struct RevokeToken {
        /// Its name or id.
        #[schema(value_type = String)]
        token: Name,
    }

    struct PutVariable {
        #[schema(value_type = String)]
        name: Name,
        /// They replace all that the variable had.
        #[schema(value_type = std::collections::BTreeMap<String, String>)]
        items: Variables,
        /// Refuses unless the variable is at this version. 0 says that it must be new.
        check_version: Option<u64>,
    }

    struct DeleteVariable {
        #[schema(value_type = String)]
        name: Name,
    }
}

fn create_token(CreateToken { name, role, node, ttl }: CreateToken, seal: &SealKey) -> Result<Prepared, Problem> {
    let secret = random_secret();
    let (hash, sealed_secret) = (hash_token(&secret), seal.seal(TOKEN_SECRET, secret.as_bytes()));
    step(Command::Access(AccessRequest::CreateToken { name, role, node, ttl, hash, sealed_secret }))
}

/// A result may be logged as a receipt, so it holds a new token's secret only sealed.
pub(super) fn reveal_secret(result: &mut Map<String, Value>, seal: &SealKey) -> Result<(), Refusal> {
    if let Some(Value::String(sealed)) = result.remove("sealed_secret") {
        result.insert("secret".to_owned(), String::from_utf8_lossy(&seal.open(TOKEN_SECRET, &sealed)?).into());
    }
    Ok(())
}

fn put_variable(PutVariable { name, items, check_version }: PutVariable, seal: &SealKey) -> Result<Prepared, Problem> {
    if matches!(name.as_str(), "." | "..") {
        return Err(Refusal::invalid("invalid_name", format!("no URL could lead to a variable named {name}")).into());
    }
    let size: usize = items.iter().map(|(key, value)| key.len() + value.len()).sum();
    if size > VARIABLE_BYTES {
        let detail = format!("variable {name:.256} has {size} bytes of items; the limit is {VARIABLE_BYTES}");
        return Err(Refusal::invalid("too_large", detail).into());
    }
    let sealed = seal.seal_items(&name, &items);
    step(Command::Access(AccessRequest::PutVariable { name, keys: items.into_keys().collect(), sealed, check_version }))
}

/// Whoever may run a job could read any variable through it, so the same role may read one here.
pub(crate) async fn get_variable(
    State(hub): State<Arc<Hub>>,
    InPath(name): InPath<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Problem> {
    hub.gate.admit(bearer(&headers), Role::Operate)?;
    let variable = hub.read(move |cell| {
        let missing = || Refusal::not_found(format!("no variable is named {name:.256}"));
        cell.access().variable(&name).cloned().ok_or_else(missing)
    });
    let variable = variable.await?;
    let items = hub.seal.open_items(&variable)?;
    let document =
        json!({ "name": variable.name, "version": variable.version, "updated_at": variable.updated, "items": items });
    Ok(([(CACHE_CONTROL, "no-store")], http::json(&document)))
}
