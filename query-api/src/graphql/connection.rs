//! Relay connections. A cursor is a row's id, a record's position or a place in a computed list.

use async_graphql::{Name, Value, value};
use berth_projections::{RecordFilter, store::Selection};
use serde::Serialize;

use super::{
    arguments::{Arguments, fault},
    scope::Call,
};
use crate::problem::Problem;

pub(super) const USUAL_PAGE: u64 = 100;
pub(super) const LARGEST_PAGE: u64 = 10_000;

/// A page of the rows that the selection passes.
pub(super) fn of_rows(call: &Call, selection: Selection) -> Result<Value, Problem> {
    let window = Window::new(call.arguments)?;
    let selected = call.scope.viewpoint.select(Selection {
        after: call.arguments.text("after")?,
        before: call.arguments.text("before")?,
        descending: window.from_end,
        limit: Some(window.size + 1),
        count: selects(call, "totalCount"),
        ..selection
    })?;
    let (nodes, total) = (selected.parse()?, selected.count);
    Ok(window.page(call, selected.rows.into_iter().map(|(id, _)| id).zip(nodes).collect(), total))
}

pub(super) fn of_records(call: &Call, mut filter: RecordFilter) -> Result<Value, Problem> {
    let window = Window::new(call.arguments)?;
    filter.from = filter.from.max(call.arguments.number("after")?.map(|after| after.saturating_add(1)));
    filter.to =
        filter.to.into_iter().chain(call.arguments.number("before")?.map(|before| before.saturating_sub(1))).min();
    let found = call.scope.viewpoint.records(&filter, window.from_end, window.size + 1)?;
    let edges = found.records.iter().map(|record| (record.position.to_string(), to_value(record)));
    Ok(window.page(call, edges.collect(), None))
}

/// A page of a list that is computed from the cell.
pub(super) fn of_list<T: Serialize>(call: &Call, list: &[T]) -> Result<Value, Problem> {
    let window = Window::new(call.arguments)?;
    let place =
        |name| Ok::<_, Problem>(call.arguments.number(name)?.map(|place| place.min(list.len() as u64) as usize));
    let places = place("after")?.map_or(0, |after| after + 1)..place("before")?.unwrap_or(list.len());
    let edges = places.map(|place| (place.to_string(), to_value(&list[place])));
    let most = window.size + 1;
    let edges = if window.from_end { edges.rev().take(most).collect() } else { edges.take(most).collect() };
    Ok(window.page(call, edges, Some(list.len() as u64)))
}

pub(super) fn to_value(row: &impl Serialize) -> Value {
    async_graphql::to_value(row).expect("a row can be written as JSON")
}

fn selects(call: &Call, field: &str) -> bool {
    call.context.look_ahead().field(field).exists()
}

struct Window {
    size: usize,
    from_end: bool,
    has_after: bool,
    has_before: bool,
}

impl Window {
    fn new(arguments: Arguments) -> Result<Self, Problem> {
        let (name, size) = match (arguments.number("first")?, arguments.number("last")?) {
            (Some(_), Some(_)) => return Err(Problem::invalid("give `first` or `last`, not both")),
            (None, Some(last)) => ("last", last),
            (first, None) => ("first", first.unwrap_or(USUAL_PAGE)),
        };
        if size > LARGEST_PAGE {
            return Err(fault(name, format!("{size} is above the limit of {LARGEST_PAGE} for a page")));
        }
        let (has_after, has_before) = (arguments.text("after")?.is_some(), arguments.text("before")?.is_some());
        Ok(Self { size: size as usize, from_end: name == "last", has_after, has_before })
    }

    /// `edges` are in the order in which they were found, and are one more than the size if there are more.
    fn page(&self, call: &Call, mut edges: Vec<(String, Value)>, total: Option<u64>) -> Value {
        let has_more = edges.len() > self.size;
        edges.truncate(self.size);
        if self.from_end {
            edges.reverse();
        }
        let cursor = |edge: Option<&(String, Value)>| edge.map(|(cursor, _)| cursor.clone());
        let page_info = value!({
            "has_next_page": if self.from_end { self.has_before } else { has_more },
            "has_previous_page": if self.from_end { has_more } else { self.has_after },
            "start_cursor": cursor(edges.first()),
            "end_cursor": cursor(edges.last()),
        });
        let edge =
            |(cursor, node): &(String, Value)| object([("cursor", cursor.as_str().into()), ("node", node.clone())]);
        object([
            ("page_info", page_info),
            ("total_count", to_value(&total)),
            ("edges", if selects(call, "edges") { edges.iter().map(edge).collect() } else { Value::Null }),
            ("nodes", Value::List(edges.into_iter().map(|(_, node)| node).collect())),
        ])
    }
}

fn object<const FIELDS: usize>(fields: [(&str, Value); FIELDS]) -> Value {
    Value::Object(fields.into_iter().map(|(key, value)| (Name::new(key), value)).collect())
}
