//! Who gives a command.

use crate::{Name, spec::words};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Actor {
    /// The token's name, which the log records.
    pub name: Name,
    pub role: Role,
    /// The only node that an agent's token speaks for.
    pub node: Option<Name>,
}

impl Actor {
    /// The server itself, acting on a timer.
    pub fn server() -> Self {
        Self { name: "berth".into(), role: Role::Admin, node: None }
    }
}

words! {
    pub enum Role {
        Read = "read",
        Lease = "lease",
        Operate = "operate",
        Agent = "agent",
        Admin = "admin",
    }
}

impl Role {
    /// `lease` includes `read`, `operate` includes both, and `admin` all. `agent` includes only itself.
    pub fn includes(self, needed: Self) -> bool {
        match self {
            Self::Admin => true,
            Self::Agent => needed == Self::Agent,
            _ => needed <= self,
        }
    }
}
