//! What a query may cost. It is checked before the GraphQL library sees the query, which recurses without bound.

use async_graphql::{
    Request, Value, Variables,
    parser::{
        self,
        types::{ExecutableDocument, Field, OperationDefinition, Selection, SelectionSet},
    },
};
use berth_domain::limits::NESTING;

use super::{connection, schema};
use crate::problem::Problem;

const QUERY_BYTES: usize = 100_000;
/// Fields and fragments inside each other.
const DEPTH: usize = 24;
/// Operations and fragments in one query.
const DEFINITIONS: usize = 100;
/// Fields and fragments, with each fragment counted wherever it is used.
const SELECTIONS: usize = 10_000;
/// A field costs 1, for each node that the lists around it may have.
const COST: u64 = 500_000;
/// What a field costs that reads a list, and one that folds the log.
const LIST_COST: u64 = 20;
const FOLD_COST: u64 = 25_000;
/// Errors that an answer tells of.
pub(super) const ERRORS: usize = 20;

/// Parses the request's query, if it is within the limits.
pub(super) fn checked(mut request: Request) -> Result<Request, Problem> {
    if request.query.len() > QUERY_BYTES {
        return Err(Problem::too_costly(format!(
            "the query has {} bytes; the limit is {QUERY_BYTES}",
            request.query.len()
        )));
    }
    check_brackets(&request.query)?;
    let document = parser::parse_query(&request.query).map_err(|error| Problem::invalid(syntax_fault(&error)))?;
    if document.operations.iter().len() + document.fragments.len() > DEFINITIONS {
        return Err(Problem::too_costly(format!("the query has more than {DEFINITIONS} operations and fragments")));
    }
    let mut meter = Meter { document: &document, variables: &request.variables, operation: None, selections: 0 };
    for fragment in document.fragments.values() {
        meter.cost(&fragment.node.selection_set.node, "", 1)?;
    }
    for (_, operation) in document.operations.iter() {
        meter.operation = Some(&operation.node);
        let root = if operation.node.ty == parser::types::OperationType::Query { "Query" } else { "Subscription" };
        let cost = meter.cost(&operation.node.selection_set.node, root, 1)?;
        if cost > COST {
            let advice = "ask for fewer fields, or for smaller pages with `first`";
            return Err(Problem::too_costly(format!("the query's cost is {cost}; the limit is {COST}: {advice}")));
        }
    }
    request.set_parsed_query(document);
    Ok(request)
}

/// The parser's own message quotes the whole line, which may be the whole query.
fn syntax_fault(error: &parser::Error) -> String {
    let message = error.to_string();
    let cause = message.lines().last().unwrap_or_default().trim_start_matches([' ', '=']);
    match error.positions().next() {
        Some(place) => {
            format!("the query cannot be read at line {}, column {}: {cause:.200}", place.line, place.column)
        }
        None => format!("the query cannot be read: {cause:.200}"),
    }
}

fn check_brackets(query: &str) -> Result<(), Problem> {
    let (mut rest, mut depth) = (query.as_bytes(), 0_usize);
    loop {
        rest = match rest {
            [] => return Ok(()),
            [b'"', b'"', b'"', text @ ..] => after_string(text, b"\"\"\"", &[b"\\\"\"\""])?,
            [b'"', text @ ..] => after_string(text, b"\"", &[b"\\\"", b"\\\\"])?,
            [b'#', text @ ..] => &text[text.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(text.len())..],
            [byte, tail @ ..] => {
                depth = (depth + usize::from(b"{[(".contains(byte))).saturating_sub(usize::from(b"}])".contains(byte)));
                tail
            }
        };
        if depth > NESTING {
            return Err(Problem::too_costly(format!("the query is nested too deep: the limit is {NESTING} brackets")));
        }
    }
}

fn after_string<'a>(mut text: &'a [u8], end: &[u8], escapes: &[&[u8]]) -> Result<&'a [u8], Problem> {
    loop {
        if let Some(rest) = text.strip_prefix(end) {
            return Ok(rest);
        }
        let rest = escapes.iter().find_map(|escape| text.strip_prefix(*escape)).or(text.get(1..));
        text = rest.ok_or_else(|| Problem::invalid("the query has a string that does not end"))?;
    }
}

struct Meter<'a> {
    document: &'a ExecutableDocument,
    variables: &'a Variables,
    operation: Option<&'a OperationDefinition>,
    selections: usize,
}

impl Meter<'_> {
    /// What is unknown costs little here, and is refused by the validation that follows.
    fn cost(&mut self, set: &SelectionSet, parent: &str, depth: usize) -> Result<u64, Problem> {
        let mut total = 0_u64;
        for selection in &set.items {
            self.selections += 1;
            if depth > DEPTH {
                return Err(Problem::too_costly(format!("the query is nested too deep: the depth limit is {DEPTH}")));
            }
            if self.selections > SELECTIONS {
                return Err(Problem::too_costly(format!(
                    "the query selects more than the limit of {SELECTIONS} fields"
                )));
            }
            total = total.saturating_add(match &selection.node {
                Selection::Field(field) => self.field_cost(&field.node, parent, depth)?,
                Selection::InlineFragment(inline) => self.cost(&inline.node.selection_set.node, parent, depth + 1)?,
                Selection::FragmentSpread(spread) => match self.document.fragments.get(&spread.node.fragment_name.node)
                {
                    Some(fragment) => self.cost(&fragment.node.selection_set.node, parent, depth + 1)?,
                    None => 0,
                },
            });
        }
        Ok(total)
    }

    fn field_cost(&mut self, field: &Field, parent: &str, depth: usize) -> Result<u64, Problem> {
        let name = field.name.node.as_str();
        let known = schema::type_of_field(parent, name);
        let each = self.cost(&field.selection_set.node, known.unwrap_or_default(), depth + 1)?;
        let (own, times) = match (known, name) {
            (Some(list), _) if list.ends_with("Connection") => (LIST_COST, self.page_size(field)),
            (Some("Difference"), _) => (2 * FOLD_COST, 1),
            // The lists of introspection, at about their lengths in this schema.
            (None, "types") => (1, 70),
            (None, "fields") => (1, 10),
            (None, "args") => (1, 3),
            _ => (1, 1),
        };
        let fold = if self.argument(field, "at").is_some() { FOLD_COST } else { 0 };
        Ok(each.saturating_mul(times).saturating_add(own + fold))
    }

    fn page_size(&self, field: &Field) -> u64 {
        let size = |name| match self.argument(field, name) {
            Some(Value::Number(size)) => size.as_u64(),
            _ => None,
        };
        size("first").max(size("last")).unwrap_or(connection::USUAL_PAGE).min(connection::LARGEST_PAGE)
    }

    fn argument(&self, field: &Field, name: &str) -> Option<Value> {
        let value = field.get_argument(name)?.node.clone().into_const_with(|variable| {
            let mut declared = self.operation.iter().flat_map(|operation| &operation.variable_definitions);
            let default = || declared.find(|declared| declared.node.name.node == variable)?.node.default_value();
            // Only scalars matter here, and a large value could be named many times.
            let value = self.variables.get(&variable).or_else(default);
            value
                .map(|value| if let Value::Number(_) | Value::Null = value { value.clone() } else { Value::from(true) })
                .ok_or(())
        });
        value.ok().filter(|value| *value != Value::Null)
    }
}
