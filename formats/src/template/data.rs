//! How Go's templates see a value: its truth, its text, its fields and its order.

use std::{cmp::Ordering, collections::BTreeMap};

use crate::{
    source::suggestion,
    value::{Budget, Value},
};

pub(super) fn is_true(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(truth) => *truth,
        Value::Number(number) => *number != 0.0,
        Value::Text(text) => !text.is_empty(),
        Value::List(items) | Value::Set(items) => !items.is_empty(),
        Value::Map(entries) => !entries.is_empty(),
    }
}

pub(super) fn display(value: &Value) -> String {
    let spaced = |parts: Vec<String>| parts.join(" ");
    match value {
        Value::List(items) | Value::Set(items) => format!("[{}]", spaced(items.iter().map(display).collect())),
        Value::Map(entries) => {
            format!("map[{}]", spaced(entries.iter().map(|(key, item)| format!("{key}:{}", display(item))).collect()))
        }
        _ => value.text().map_or_else(|_| "<no value>".to_owned(), |text| text.to_string()),
    }
}

pub(super) fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// A map's key, or one of the methods that Nomad's variables and tags have. A method takes its arguments.
pub(super) fn field(
    value: &Value,
    name: &str,
    arguments: &mut Vec<Value>,
    must_exist: bool,
    budget: &mut Budget,
) -> Result<Value, String> {
    if let Some(found) = value.map().ok().and_then(|entries| entries.get(name)) {
        return Ok(found.clone());
    }
    budget.spend_on(value)?;
    match (value, name) {
        (Value::Map(entries), "Keys") => Ok(entries.keys().map(|key| Value::from(key.as_str())).collect()),
        (Value::Map(entries), "Values") => Ok(entries.values().cloned().collect()),
        (Value::Map(_), "Tuples") => {
            Ok(value.entries()?.into_iter().map(|(key, item)| record([("K", key), ("V", item)])).collect())
        }
        (Value::Map(_), "Metadata" | "Parent") => Err(format!(".{name} of a variable is not supported")),
        // A service is a struct in Go, so a field that it lacks is a mistake.
        (Value::Map(entries), _) if matches!(entries.get("Tags"), Some(Value::List(_))) => {
            Err(format!("a service has no field {name:.60}{}", suggestion(name, entries.keys().map(String::as_str))))
        }
        (Value::Map(_) | Value::Null, _) if must_exist => Err(format!("there is no key {name:.60}")),
        (Value::Map(entries), _) => Ok(absent(entries)),
        (Value::Null, _) => Ok(Value::Null),
        (Value::Text(_), "Value" | "String") => Ok(value.clone()),
        (Value::List(items), "Contains") => Ok(arguments.pop().is_some_and(|item| items.contains(&item)).into()),
        _ => Err(format!("{} has no field {name:.60}", value.kind())),
    }
}

/// In Go, what a map of strings lacks is the empty string. A variable's items and a service's meta are such maps.
fn absent(entries: &BTreeMap<String, Value>) -> Value {
    if entries.values().all(|item| matches!(item, Value::Text(_))) { "".into() } else { Value::Null }
}

/// Maps are merged at every level. Elsewhere the stronger value wins.
pub(super) fn merge(strong: &Value, weak: &Value) -> Value {
    let (Value::Map(strong), Value::Map(weak)) = (strong, weak) else { return strong.clone() };
    let merged = |(key, item): (&String, &Value)| (key.clone(), merge(item, weak.get(key).unwrap_or(&Value::Null)));
    BTreeMap::clone(weak).into_iter().chain(strong.iter().map(merged)).collect()
}

pub(super) fn element(collection: &Value, key: &Value) -> Result<Value, String> {
    match collection {
        Value::Map(entries) => Ok(entries.get(&*key.text()?).cloned().unwrap_or_else(|| absent(entries))),
        _ => {
            let (items, index) = (collection.list()?, key.integer()?);
            let item = usize::try_from(index).ok().and_then(|index| items.get(index));
            item.cloned().ok_or_else(|| format!("{index} is outside a list of {}", items.len()))
        }
    }
}

pub(super) fn compare(left: &Value, right: &Value) -> Result<Ordering, String> {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) => Ok((left + 0.0).total_cmp(&(right + 0.0))),
        (Value::Text(left), Value::Text(right)) => Ok(left.cmp(right)),
        (Value::Bool(left), Value::Bool(right)) => Ok(left.cmp(right)),
        _ => Err(format!("{} cannot be compared with {}", left.kind(), right.kind())),
    }
}

pub(super) fn is_equal(left: &Value, right: &Value) -> Result<bool, String> {
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) => Ok(left == right),
        _ => compare(left, right).map(Ordering::is_eq),
    }
}
