//! JSON that remembers where its parts stand.

use std::fmt;

use berth_domain::limits;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{
    source::{At, Fault, too_deep},
    value::Value,
};

const MOST_VALUES: usize = 500_000;

pub(crate) struct Json {
    /// The key of a member, or else the value.
    pub at: At,
    pub shape: Shape,
}

pub(crate) enum Shape {
    Scalar(Value),
    List(Vec<Json>),
    /// In the file's order, with keys that are repeated.
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let mut reader = Reader { text, values: 0 };
        let whole = serde_json::from_str(text).map_err(|error| syntax_fault(text, &error))?;
        reader.read(whole, 0)
    }

    pub fn members(&self) -> &[(String, Self)] {
        if let Shape::Object(members) = &self.shape { members } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, member)| member)
    }

    /// The elements of a list. Anything else stands for a list of itself.
    pub fn one_or_many(&self) -> &[Self] {
        if let Shape::List(items) = &self.shape { items } else { std::slice::from_ref(self) }
    }

    pub fn value(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::value).collect(),
            Shape::Object(members) => members.iter().map(|(key, member)| (key.clone(), member.value())).collect(),
        }
    }
}

/// Moves the line and column out of the error's message.
pub(crate) fn syntax_fault(text: &str, error: &serde_json::Error) -> Fault {
    let line_start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let offset = line_start + error.column().saturating_sub(1);
    let message = error.to_string();
    At::new(offset, offset + 1).fault(message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause))
}

struct Reader<'s> {
    text: &'s str,
    values: usize,
}

impl<'s> Reader<'s> {
    fn read(&mut self, raw: &'s RawValue, depth: usize) -> Result<Json, Fault> {
        let raw = raw.get();
        let at = At::of(raw, self.text);
        self.values += 1;
        if self.values > MOST_VALUES {
            return Err(at.fault(format!("there are more values than the limit of {MOST_VALUES}")));
        } else if depth >= limits::NESTING {
            return Err(at.fault(too_deep()));
        }
        let malformed = |error| at.fault(syntax_fault(raw, &error).message);
        let shape = match raw.as_bytes().first() {
            Some(b'{') => {
                let members = serde_json::Deserializer::from_str(raw).deserialize_map(Members).map_err(malformed)?;
                let members = members.into_iter().map(|(key, value)| {
                    let name = serde_json::from_str(key.get()).map_err(malformed)?;
                    Ok((name, Json { at: At::of(key.get(), self.text), ..self.read(value, depth + 1)? }))
                });
                Shape::Object(members.collect::<Result<_, Fault>>()?)
            }
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(raw).map_err(malformed)?;
                Shape::List(items.into_iter().map(|item| self.read(item, depth + 1)).collect::<Result<_, _>>()?)
            }
            Some(b'"') => Shape::Scalar(serde_json::from_str::<String>(raw).map_err(malformed)?.into()),
            Some(b'n') => Shape::Scalar(Value::Null),
            Some(b't' | b'f') => Shape::Scalar((raw == "true").into()),
            _ => Shape::Scalar(Value::from_digits(raw).map_err(|message| at.fault(message))?),
        };
        Ok(Json { at, shape })
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}
