//! What differs between two specs, field by field.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::shape;
use crate::spec::JobSpec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Like `groups[web].tasks[server].env.PORT`.
    pub path: String,
    /// Null where the field is not set.
    pub old: Value,
    pub new: Value,
    /// Whether it needs new allocations.
    pub replaces: bool,
}

pub fn changes(old: &JobSpec, new: &JobSpec) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(String::new(), &json!(old), &json!(new), None, &mut changes);
    changes
}

/// `replaces` is settled by the first field on the path that says.
fn compare(path: String, old: &Value, new: &Value, replaces: Option<bool>, changes: &mut Vec<Change>) {
    let is_object_or_unset = |value: &Value| value.is_object() || value.is_null();
    let count = changes.len();
    if old == new {
        return;
    } else if is_object_or_unset(old) && is_object_or_unset(new) {
        let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|object| object.keys());
        for key in keys.collect::<BTreeSet<_>>() {
            let replaces = replaces.or_else(|| shape::is_replaced_by(key));
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            compare(path, &old[key], &new[key], replaces, changes);
        }
    } else if let (Some(old), Some(new)) = (members(old), members(new)) {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [old, new] = [&old, &new].map(|members| members.get(name).copied().unwrap_or(&Value::Null));
            let comes_or_goes = (old.is_null() || new.is_null()).then(|| path != "groups");
            compare(format!("{path}[{name}]"), old, new, replaces.or(comes_or_goes), changes);
        }
    }
    // A plain value, a list in another order, or an empty block.
    if changes.len() == count {
        changes.push(Change { path, old: old.clone(), new: new.clone(), replaces: replaces.unwrap_or_default() });
    }
}

/// A list's objects: by name if each has its own, so that an insertion does not shift the rest, and else by index.
fn members(list: &Value) -> Option<BTreeMap<String, &Value>> {
    let objects = if list.is_null() { &[][..] } else { list.as_array()? };
    let name =
        |object: &Value| ["name", "label", "destination"].iter().find_map(|key| Some(object[key].as_str()?.to_owned()));
    let are_named = objects.iter().filter_map(name).collect::<BTreeSet<_>>().len() == objects.len();
    let member =
        |(index, object): (usize, _)| (name(object).filter(|_| are_named).unwrap_or(index.to_string()), object);
    objects.iter().all(Value::is_object).then(|| objects.iter().enumerate().map(member).collect())
}
