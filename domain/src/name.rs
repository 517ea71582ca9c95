//! The names that users give to jobs, nodes, pools and holders.

use std::{borrow::Borrow, fmt, ops::Deref};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smol_str::SmolStr;

use crate::{Refusal, limits};

/// Text that is cheap to clone, and if it is short needs no memory of its own.
///
/// Input is checked with [`Name::check`] before it is stored.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(SmolStr);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Refuses a name that is empty, too long or holds a control character. `what` says whose name it is.
    pub fn check(&self, what: &str) -> Result<(), Refusal> {
        match name_fault(self) {
            Some(fault) => Err(Refusal::invalid("invalid_name", format!("the {what} {fault}"))),
            None => Ok(()),
        }
    }
}

pub(crate) fn name_fault(name: &str) -> Option<String> {
    if name.is_empty() {
        Some("is empty".to_owned())
    } else if name.len() > limits::NAME_BYTES {
        Some(format!("has {} bytes; the limit is {}", name.len(), limits::NAME_BYTES))
    } else if name.chars().any(char::is_control) {
        Some(format!("{name:?} holds a control character"))
    } else {
        None
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_text(deserializer, "a name", |text| Ok(text.into()))
    }
}

/// Reads a string and parses it, without the copy that `String::deserialize` makes.
pub(crate) fn parse_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &'static str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Text<T>(&'static str, fn(&str) -> Result<T, String>);

    impl<T> de::Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str(self.0)
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.1(text).map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Text(expected, parse))
}
