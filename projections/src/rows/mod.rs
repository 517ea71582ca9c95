//! What the views hold, and what `--json` prints. Times are milliseconds since 1970.

mod access;
mod job;
mod node;
mod pool;
mod record;

pub use access::*;
pub use job::*;
pub use node::*;
pub use pool::*;
pub use record::*;
use serde::de::DeserializeOwned;

use crate::store::{Selected, StoreError};

/// The kinds of row.
pub mod kind {
    pub const JOB: &str = "job";
    pub const ALLOCATION: &str = "allocation";
    pub const DEPLOYMENT: &str = "deployment";
    pub const NODE: &str = "node";
    pub const POOL: &str = "pool";
    pub const RESOURCE: &str = "resource";
    pub const LEASE: &str = "lease";
    pub const HOLDER: &str = "holder";
    pub const TOKEN: &str = "token";
    pub const VARIABLE: &str = "variable";
    pub const INCARNATION: &str = "incarnation";
    pub const RECORD: &str = "record";

    /// Those that are rendered from a cell's state.
    pub const OF_STATE: [&str; 10] =
        [JOB, ALLOCATION, DEPLOYMENT, NODE, POOL, RESOURCE, LEASE, HOLDER, TOKEN, VARIABLE];
    /// Those that are written once, and outlive what they tell of.
    pub const OF_HISTORY: [&str; 2] = [INCARNATION, RECORD];
}

/// Declares the structs of rows, whose fields are all public.
macro_rules! rows {
    ($($(#[$doc:meta])* pub struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name { $($(#[$attribute])* pub $field: $type,)* }
    )*};
}

use rows;

impl Selected {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Vec<T>, StoreError> {
        let unreadable =
            |id, error| StoreError::Unavailable(format!("row {id} is damaged ({error}); run `berth replay`"));
        self.rows.iter().map(|(id, json)| serde_json::from_str(json).map_err(|error| unreadable(id, error))).collect()
    }
}

/// Text as it stands inside a JSON string, to search rows for.
pub(crate) fn as_in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
