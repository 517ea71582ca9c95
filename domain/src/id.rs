//! Typed ids: 64 random bits, written as 16 hex digits.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::name::parse_text;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            /// The first 8 digits, as people see them.
            pub fn short(self) -> String {
                format!("{:08x}", self.0 >> 32)
            }
        }

        impl From<u64> for $name {
            fn from(bits: u64) -> Self {
                Self(bits)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{:016x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, formatter)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                parse_bits(text).map(Self)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serialize_bits(self.0, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                parse_text(deserializer, "an id of 16 hex digits", parse_bits).map(Self)
            }
        }
    )*};
}

ids! {
    /// The identity of a log.
    CellId,
    /// One life of a job's name, from registration to purge.
    IncarnationId,
    AllocationId,
    DeploymentId,
    OperationId,
    /// An agent's data folder. It tells two agents with one name apart.
    AgentId,
    LeaseId,
    /// One run of a pool's hook.
    HookId,
    TokenId,
}

fn serialize_bits<S: Serializer>(bits: u64, serializer: S) -> Result<S::Ok, S::Error> {
    let mut digits = [0; 16];
    hex::encode_to_slice(bits.to_be_bytes(), &mut digits).expect("8 bytes fill 16 digits");
    serializer.serialize_str(str::from_utf8(&digits).expect("hex digits are ASCII"))
}

fn parse_bits(text: &str) -> Result<u64, String> {
    let mut bytes = [0; 8];
    hex::decode_to_slice(text, &mut bytes).map_err(|_| format!("{text:.40} is not an id of 16 hex digits"))?;
    Ok(u64::from_be_bytes(bytes))
}

/// Turns a step's one random input into as many ids as it needs (SplitMix64).
#[derive(Clone, Debug)]
pub struct Ids(u64);

impl Ids {
    pub fn from_seed(seed: u64) -> Self {
        Self(seed)
    }

    pub fn fresh<T: From<u64>>(&mut self) -> T {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        T::from(bits ^ (bits >> 31))
    }
}
