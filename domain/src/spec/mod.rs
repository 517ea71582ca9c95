//! What users ask for. Every file format is read into these types, and their JSON is what the log stores.
//!
//! A field that is left out of the JSON has its default, so a default can never change.

mod check;
mod container;
mod daemon;
mod job;
mod network;
mod placement;
mod policy;
mod pool;
mod signal;
mod supervision;
mod task;

pub use check::SpecFault;
pub use container::*;
pub use daemon::*;
pub use job::*;
pub use network::*;
pub use placement::*;
pub use policy::*;
pub use pool::*;
pub use signal::signal_name;
pub use supervision::*;
pub use task::*;

pub type Variables = std::collections::BTreeMap<String, String>;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads a list of large items. It mostly has one, and would else keep room for four.
pub(crate) fn without_slack<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de>,
{
    <Box<[T]> as serde::Deserialize>::deserialize(deserializer).map(Vec::from)
}

/// Declares a struct whose JSON leaves out empty fields and refuses unknown ones.
///
/// A field with `= value` has that default, and is always written.
macro_rules! settings {
    ($(#[$attribute:meta])* pub struct $name:ident { $($fields:tt)* }) => {
        $crate::spec::settings!(@fields [$(#[$attribute])*] $name [] [] $($fields)*);
    };
    (@fields $head:tt $name:ident [$($done:tt)*] [$($defaults:tt)*]
        $(#[$doc:meta])* pub $field:ident: $type:ty = $default:expr, $($rest:tt)*) => {
        $crate::spec::settings!(@fields $head $name
            [$($done)* $(#[$doc])* pub $field: $type,] [$($defaults)* $field: $default,] $($rest)*);
    };
    (@fields $head:tt $name:ident [$($done:tt)*] [$($defaults:tt)*]
        $(#[$doc:meta])* pub $field:ident: $type:ty, $($rest:tt)*) => {
        $crate::spec::settings!(@fields $head $name
            [$($done)* $(#[$doc])* #[serde(skip_serializing_if = "crate::spec::is_default")] pub $field: $type,]
            [$($defaults)* $field: Default::default(),] $($rest)*);
    };
    (@fields [$($head:tt)*] $name:ident [$($done:tt)*] [$($defaults:tt)*]) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        $($head)*
        pub struct $name { $($done)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($defaults)* }
            }
        }
    };
}

/// Declares an enum that is one word in JSON, in files and in messages. The first is the default.
macro_rules! words {
    ($(#[$attribute:meta])* pub enum $name:ident {
        $(#[$first_doc:meta])* $first:ident = $first_word:literal, $($(#[$doc:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $(#[$first_doc])* #[default] $first,
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[Self::$first, $(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $first_word,
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $first_word => Ok(Self::$first),
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("\"{text:.40}\" is not one of: {}", concat!($first_word $(, ", ", $word)*))),
                }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::name::parse_text(deserializer, concat!("one of: ", $first_word $(, ", ", $word)*), str::parse)
            }
        }
    };
}

pub(crate) use {settings, words};
