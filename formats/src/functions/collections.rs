//! Functions on lists, sets and maps.

use std::collections::BTreeSet;

use super::Call;
use crate::value::{Budget, Value};

pub(super) fn call(name: &str, call: &mut Call) -> Result<Option<Value>, String> {
    let is_blank = |value: &Value| *value == Value::Null || *value == "".into();
    Ok(Some(match name {
        "length" => match call.any()? {
            Value::Text(text) => text.chars().count().into(),
            Value::Map(entries) => entries.len().into(),
            other => other.list()?.len().into(),
        },
        "coalesce" => call.rest().iter().find(|value| **value != Value::Null).ok_or("every argument is null")?.clone(),
        "coalescelist" => lists(call)?
            .into_iter()
            .find(|list| !list.is_empty())
            .ok_or("every list is empty")?
            .iter()
            .cloned()
            .collect(),
        "compact" => call.list()?.iter().filter(|item| !is_blank(item)).cloned().collect(),
        "concat" => lists(call)?.into_iter().flatten().cloned().collect(),
        "contains" => call.list()?.contains(call.any()?).into(),
        "distinct" => {
            let mut seen = BTreeSet::new();
            call.list()?.iter().filter(|item| seen.insert(item.to_json())).cloned().collect()
        }
        "element" => {
            let (items, index) = (call.list()?, call.count()?);
            items[index.checked_rem(items.len()).ok_or("the list is empty")?].clone()
        }
        "index" => {
            let (items, wanted) = (call.list()?, call.any()?);
            items.iter().position(|item| item == wanted).ok_or("the value is not in the list")?.into()
        }
        "flatten" => {
            let mut flat = Vec::new();
            flatten(call.list()?, &mut flat);
            flat.into_iter().collect()
        }
        "reverse" => call.list()?.iter().rev().cloned().collect(),
        "slice" => call
            .list()?
            .get(call.count()?..call.count()?)
            .ok_or("the range is outside the list")?
            .iter()
            .cloned()
            .collect(),
        "sort" => {
            let mut texts: Vec<_> = call.list()?.iter().map(Value::text).collect::<Result<_, _>>()?;
            texts.sort();
            texts.into_iter().map(Value::Text).collect()
        }
        "chunklist" => {
            let (items, size) = (call.list()?, call.count()?);
            let chunks = items.chunks(if size == 0 { usize::MAX } else { size });
            chunks.map(|chunk| Value::List(chunk.into())).collect()
        }
        "keys" => call.map()?.keys().map(|key| Value::from(key.as_str())).collect(),
        "values" => call.map()?.values().cloned().collect(),
        "lookup" => {
            let (entries, key, default) = (call.map()?, call.text()?, call.optional());
            entries.get(&*key).or(default).ok_or_else(|| format!("the map has no key \"{key:.60}\""))?.clone()
        }
        "merge" => {
            let maps = call.rest().iter().filter(|map| **map != Value::Null).map(Value::map);
            maps.collect::<Result<Vec<_>, _>>()?.into_iter().flat_map(Clone::clone).collect()
        }
        "zipmap" => {
            let (keys, values) = (call.list()?, call.list()?);
            if keys.len() != values.len() {
                return Err("the lists differ in length".to_owned());
            }
            let entries = keys.iter().zip(values).map(|(key, value)| Ok((key.text()?.to_string(), value.clone())));
            entries.collect::<Result<_, String>>()?
        }
        "tolist" => call.list()?.iter().cloned().collect(),
        "tomap" => call.map()?.clone().into_iter().collect(),
        "toset" | "setunion" => Value::set_of(lists(call)?.into_iter().flatten().cloned()),
        "setintersection" | "setsubtract" => {
            let mut items = call.list()?.to_vec();
            for other in lists(call)? {
                call.budget.spend_on(&Value::List(items.as_slice().into()))?;
                let other: BTreeSet<_> = other.iter().map(Value::to_json).collect();
                items.retain(|item| other.contains(&item.to_json()) == (name == "setintersection"));
            }
            Value::set_of(items)
        }
        "setproduct" => product(call)?,
        _ => return Ok(None),
    }))
}

fn lists<'a>(call: &mut Call<'a>) -> Result<Vec<&'a [Value]>, String> {
    call.rest().iter().map(Value::list).collect()
}

fn flatten(items: &[Value], flat: &mut Vec<Value>) {
    for item in items {
        match item {
            Value::List(inner) | Value::Set(inner) => flatten(inner, flat),
            _ => flat.push(item.clone()),
        }
    }
}

fn product(call: &mut Call) -> Result<Value, String> {
    let mut rows = vec![Vec::new()];
    for (index, list) in lists(call)?.into_iter().enumerate() {
        call.budget.spend_each(rows.len().saturating_mul(list.len()), (index + 2) * Budget::STEP)?;
        let extend =
            |row: Vec<Value>| list.iter().map(move |item| [row.as_slice(), std::slice::from_ref(item)].concat());
        rows = rows.into_iter().flat_map(extend).collect();
    }
    Ok(rows.into_iter().map(|row| Value::List(row.into())).collect())
}
