//! What expressions and templates compute with, and the bound on that work.

use std::{collections::BTreeMap, rc::Rc};

use berth_domain::{limits, spec::Variables};
use serde::{Serialize, Serializer};

use crate::source::too_deep;

/// Up to here, an `f64` holds every whole number.
const LARGEST_EXACT: f64 = 9_007_199_254_740_992.0;

/// It is cheap to clone, and a number is always finite.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(f64),
    Text(Rc<str>),
    List(Rc<[Value]>),
    /// In order, and with nothing twice.
    Set(Rc<[Value]>),
    Map(Rc<BTreeMap<String, Value>>),
}

impl Value {
    pub fn finite(number: f64) -> Result<Self, String> {
        if number.is_finite() { Ok(Self::Number(number)) } else { Err("the result is not a finite number".to_owned()) }
    }

    /// A whole number that is too large to be exact stays text, which converts when it is computed with.
    pub fn from_digits(digits: &str) -> Result<Self, String> {
        let number: f64 = digits.parse().map_err(|_| format!("{digits:.40} is not a number"))?;
        if number.abs() >= LARGEST_EXACT && !digits.contains(['.', 'e', 'E']) {
            return Ok(digits.into());
        }
        Self::finite(number).map_err(|_| format!("{digits:.40} is too large a number"))
    }

    pub fn set_of(items: impl IntoIterator<Item = Self>) -> Self {
        let order = |item: &Self| item.text().map_or_else(|_| item.to_json(), |text| text.to_string());
        let unique: BTreeMap<_, _> = items.into_iter().map(|item| (order(&item), item)).collect();
        let mut items: Vec<_> = unique.into_values().collect();
        let rank = |item: &Self| if let Self::Number(number) = item { *number } else { f64::INFINITY };
        items.sort_by(|left, right| rank(left).total_cmp(&rank(right)));
        Self::Set(items.into())
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Set(_) => "a set",
            Self::Map(_) => "a map",
        }
    }

    pub fn mismatch(&self, expected: &str) -> String {
        match self {
            Self::Text(text) => format!("expected {expected}, found \"{text:.60}\""),
            Self::Number(number) => format!("expected {expected}, found {:.40}", number_text(*number)),
            _ => format!("expected {expected}, found {}", self.kind()),
        }
    }

    pub fn text(&self) -> Result<Rc<str>, String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Number(number) => Ok(number_text(*number).into()),
            Self::Bool(truth) => Ok(truth.to_string().into()),
            _ => Err(self.mismatch("a string")),
        }
    }

    pub fn number(&self) -> Result<f64, String> {
        let number = match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok().filter(|number: &f64| number.is_finite()),
            _ => None,
        };
        number.ok_or_else(|| self.mismatch("a number"))
    }

    pub fn integer(&self) -> Result<i64, String> {
        let whole = self.number().ok().filter(|number| number.fract() == 0.0 && number.abs() <= LARGEST_EXACT);
        whole.map(|number| number as i64).ok_or_else(|| self.mismatch("a whole number"))
    }

    pub fn boolean(&self) -> Result<bool, String> {
        match self {
            Self::Bool(truth) => Ok(*truth),
            Self::Text(text) if matches!(&**text, "true" | "1") => Ok(true),
            Self::Text(text) if matches!(&**text, "false" | "0") => Ok(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    pub fn list(&self) -> Result<&[Self], String> {
        match self {
            Self::List(items) | Self::Set(items) => Ok(items),
            _ => Err(self.mismatch("a list")),
        }
    }

    pub fn map(&self) -> Result<&BTreeMap<String, Self>, String> {
        match self {
            Self::Map(entries) => Ok(entries),
            _ => Err(self.mismatch("a map")),
        }
    }

    /// The keys and values that a loop sees.
    pub fn entries(&self) -> Result<Vec<(Self, Self)>, String> {
        match self {
            Self::List(items) => Ok((0usize..).map(Self::from).zip(items.iter().cloned()).collect()),
            Self::Set(items) => Ok(items.iter().map(|item| (item.clone(), item.clone())).collect()),
            Self::Map(entries) => Ok(entries.iter().map(|(key, value)| (key.as_str().into(), value.clone())).collect()),
            _ => Err(self.mismatch("a list or a map")),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a value's keys are strings")
    }
}

/// Fifteen digits hide the error of binary fractions: HCL's `0.1 + 0.2` is `0.3`.
fn number_text(number: f64) -> String {
    let rounded = if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) };
    (rounded + 0.0).to_string()
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(truth) => serializer.serialize_bool(*truth),
            Self::Number(number) => match self.integer() {
                Ok(whole) => serializer.serialize_i64(whole),
                Err(_) => serializer.serialize_f64(*number),
            },
            Self::Text(text) => serializer.serialize_str(text),
            Self::List(items) | Self::Set(items) => serializer.collect_seq(items.iter()),
            Self::Map(entries) => serializer.collect_map(entries.iter()),
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(count as f64)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&Variables> for Value {
    fn from(variables: &Variables) -> Self {
        variables.iter().map(|(name, text)| (name.clone(), text.as_str().into())).collect()
    }
}

impl FromIterator<Self> for Value {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}

impl FromIterator<(String, Self)> for Value {
    fn from_iter<I: IntoIterator<Item = (String, Self)>>(entries: I) -> Self {
        Self::Map(Rc::new(entries.into_iter().collect()))
    }
}

/// The work that a file or a template may still do, in bytes that it makes or looks at. It bounds time and memory.
pub(crate) struct Budget(usize);

impl Budget {
    /// What one step, or one element of a collection, counts as.
    pub const STEP: usize = 32;
    const WHOLE: usize = 48 << 20;

    pub fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.0 = self.0.saturating_sub(bytes);
        match self.0 {
            0 => Err(format!("the expressions pass the limit of {} MiB of work", Self::WHOLE >> 20)),
            _ => Ok(()),
        }
    }

    pub fn spend_each(&mut self, count: usize, bytes: usize) -> Result<(), String> {
        self.spend(count.saturating_mul(bytes))
    }

    /// Counts shared parts each time that they appear, so that no later walk over the value can cost more.
    pub fn spend_on(&mut self, value: &Value) -> Result<(), String> {
        self.walk(value, 0)
    }

    fn walk(&mut self, value: &Value, depth: usize) -> Result<(), String> {
        if depth > limits::NESTING {
            return Err(too_deep());
        }
        self.spend(Self::STEP)?;
        match value {
            Value::Text(text) => self.spend(text.len()),
            // Written out, it has up to 309 digits.
            Value::Number(number) if !(1e-9..LARGEST_EXACT).contains(&number.abs()) && *number != 0.0 => {
                self.spend(320)
            }
            Value::List(items) | Value::Set(items) => items.iter().try_for_each(|item| self.walk(item, depth + 1)),
            Value::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                self.spend(Self::STEP + key.len())?;
                self.walk(value, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(Self::WHOLE)
    }
}
