//! Tokens and variables, without their secrets.

use berth_domain::{Name, Role, Timestamp, TokenId};

use super::rows;

rows! {
    pub struct TokenRow {
        id: TokenId,
        name: Name,
        role: Role,
        node: Option<Name>,
        created_at: Timestamp,
        expires_at: Option<Timestamp>,
    }

    pub struct VariableRow {
        name: Name,
        keys: Vec<String>,
        version: u64,
        updated_at: Timestamp,
    }
}
