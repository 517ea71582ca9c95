//! The types that an attribute can be read as.

use berth_domain::{Name, Span, spec};

use crate::value::Value;

pub(crate) trait Setting: Sized {
    fn read(value: &Value) -> Result<Self, String>;
}

impl Setting for String {
    fn read(value: &Value) -> Result<Self, String> {
        value.text().map(|text| text.to_string())
    }
}

impl Setting for Name {
    fn read(value: &Value) -> Result<Self, String> {
        value.text().map(|text| (*text).into())
    }
}

impl Setting for bool {
    fn read(value: &Value) -> Result<Self, String> {
        value.boolean()
    }
}

/// A bare number counts nanoseconds, as in Nomad.
impl Setting for Span {
    fn read(value: &Value) -> Result<Self, String> {
        match value {
            Value::Number(nanoseconds) if *nanoseconds >= 0.0 => format!("{nanoseconds}ns").parse(),
            _ => value.text()?.parse(),
        }
    }
}

/// One string stands for a list of it.
impl Setting for Vec<String> {
    fn read(value: &Value) -> Result<Self, String> {
        value.list().unwrap_or(std::slice::from_ref(value)).iter().map(String::read).collect()
    }
}

impl<T: Setting> Setting for Option<T> {
    fn read(value: &Value) -> Result<Self, String> {
        T::read(value).map(Some)
    }
}

macro_rules! whole_numbers {
    ($($number:ty),*) => {$(
        impl Setting for $number {
            fn read(value: &Value) -> Result<Self, String> {
                let out_of_range = |_| value.mismatch(&format!("a number from {} to {}", Self::MIN, Self::MAX));
                value.integer()?.try_into().map_err(out_of_range)
            }
        }
    )*};
}

whole_numbers!(i8, i32, u8, u16, u32, u64);

macro_rules! words {
    ($($word:ident),*) => {$(
        impl Setting for spec::$word {
            fn read(value: &Value) -> Result<Self, String> {
                value.text()?.parse()
            }
        }
    )*};
}

words!(ArtifactMode, DelayFunction, JobKind, JobMode, LifecycleHook, MountKind, OnDeadlock, Patience, PayloadRule);
words!(RestartMode, RestartWhen);
