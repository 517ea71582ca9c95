//! What changed between two moments.

use std::collections::{BTreeMap, BTreeSet};

use berth_domain::Cell;
use serde_json::Value;

use crate::{
    render,
    rows::{Difference, FieldDifference, kind},
};

/// By kind, and then by id.
pub fn diff(before: &Cell, after: &Cell) -> Vec<Difference> {
    let mut differences = Vec::new();
    for kind in kind::OF_STATE {
        let mut pairs = BTreeMap::<String, [Option<String>; 2]>::new();
        for (side, cell) in [before, after].into_iter().enumerate() {
            for row in render::of_kind(cell, kind) {
                pairs.entry(row.id).or_default()[side] = Some(row.json);
            }
        }
        for (id, pair) in pairs {
            let mut fields = Vec::new();
            let change = match &pair {
                [Some(old), Some(new)] if old == new => continue,
                [Some(old), Some(new)] => {
                    compare(
                        String::new(),
                        &detailed(before, kind, &id, old),
                        &detailed(after, kind, &id, new),
                        &mut fields,
                    );
                    "changed"
                }
                [None, _] => "added",
                [_, None] => "removed",
            };
            let job = pair.iter().flatten().find_map(|json| job_of(json));
            differences.push(Difference { kind: kind.to_owned(), id, job, change: change.to_owned(), fields });
        }
    }
    differences
}

fn job_of(row: &str) -> Option<String> {
    Some(serde_json::from_str::<Value>(row).ok()?["job"].as_str()?.to_owned())
}

/// A job's row leaves out its spec, which is often what one wants to see the change of.
fn detailed(cell: &Cell, kind: &str, id: &str, json: &str) -> Value {
    let mut row: Value = serde_json::from_str(json).expect("a rendered row is JSON");
    if let Some(job) = cell.jobs().named(id).filter(|_| kind == kind::JOB) {
        row["spec"] = serde_json::json!(job.spec());
    }
    row
}

fn compare(path: String, before: &Value, after: &Value, found: &mut Vec<FieldDifference>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                compare(path, &before[key], &after[key], found);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.iter().chain(new).all(Value::is_object) => {
            for index in 0..old.len().max(new.len()) {
                compare(format!("{path}[{index}]"), &before[index], &after[index], found);
            }
        }
        _ => found.push(FieldDifference { path, before: before.clone(), after: after.clone() }),
    }
}
