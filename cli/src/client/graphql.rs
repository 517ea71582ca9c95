//! Queries, and waiting for their answers to change.

use std::{
    thread,
    time::{Duration, Instant},
};

use berth_domain::Position;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json, value::RawValue};

use super::{Client, MIN_POSITION, decode, encode};
use crate::error::{Error, Result};

/// How the server says that the views did not reach a position in the time that it waits.
const NOT_REACHED: &str = "position_not_reached";
/// On a busy cell, a watcher asks again only after a pause that grows to this.
const LONGEST_REST: Duration = Duration::from_millis(200);

/// An object of which the query has selected `json`.
#[derive(Deserialize)]
pub(crate) struct Object<T> {
    pub(crate) json: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    nodes: Vec<Object<T>>,
    page_info: PageInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(default)]
    errors: Vec<Fault>,
}

#[derive(Deserialize)]
struct Fault {
    message: String,
    #[serde(default)]
    extensions: Value,
}

impl Client {
    /// Returns the query's `data`, which reflects all that was committed before the call.
    pub(crate) fn query<T: DeserializeOwned>(&self, query: &str, variables: Value) -> Result<T> {
        self.query_from("head", query, &variables, |data| decode(data))
    }

    /// Returns the root field that has the alias `found`.
    pub(crate) fn find<T: DeserializeOwned>(&self, query: &str, variables: Value) -> Result<T> {
        #[derive(Deserialize)]
        struct Data<T> {
            found: T,
        }

        Ok(self.query::<Data<T>>(query, variables)?.found)
    }

    /// The `json` of every node of a root list, page by page. The arguments must be scalars; nulls are left out.
    pub(crate) fn list<T: DeserializeOwned>(&self, root: &str, arguments: &[(&str, Value)]) -> Result<Vec<T>> {
        // A scalar's JSON is also its GraphQL.
        let given = arguments.iter().filter(|(_, value)| !value.is_null());
        let arguments: String = given.map(|(name, value)| format!("{name}: {value}, ")).collect();
        let selection = "nodes { json } pageInfo { hasNextPage endCursor }";
        let query = format!(
            "query($after: String) {{ found: {root}({arguments}first: 5000, after: $after) {{ {selection} }} }}"
        );
        let (mut rows, mut after) = (Vec::new(), None);
        loop {
            let page: Page<T> = self.find(&query, json!({"after": after}))?;
            rows.extend(page.nodes.into_iter().map(|node| node.json));
            after = page.page_info.end_cursor.filter(|_| page.page_info.has_next_page);
            if after.is_none() {
                return Ok(rows);
            }
        }
    }

    /// Calls `look` now, and again whenever the cell has changed, until it returns something.
    pub(crate) fn on_change<R>(&self, mut look: impl FnMut() -> Result<Option<R>>) -> Result<R> {
        self.watch("{ position }", json!({}), |_: IgnoredAny| look())
    }

    /// Shows `look` the query's `data`, and again whenever the cell has changed, until it returns something.
    ///
    /// The query must select `position` at its root. The server holds each request until there is a new record, or
    /// for some seconds, so `look` also gets its turn while nothing changes.
    pub(crate) fn watch<T: DeserializeOwned, R>(
        &self,
        query: &str,
        variables: Value,
        mut look: impl FnMut(T) -> Result<Option<R>>,
    ) -> Result<R> {
        #[derive(Deserialize)]
        struct Seen {
            position: Position,
        }

        let began = Instant::now();
        let mut from = "head".to_owned();
        loop {
            let read = |data: &[u8]| Ok((decode::<Seen>(data)?, decode(data)?));
            match self.query_from(&from, query, &variables, read) {
                Ok((seen, data)) => {
                    if let Some(found) = look(data)? {
                        return Ok(found);
                    }
                    from = (seen.position + 1).to_string();
                    thread::sleep((began.elapsed() / 20).min(LONGEST_REST));
                }
                Err(error) if error.code == NOT_REACHED => from = "head".to_owned(),
                Err(error) => return Err(error),
            }
        }
    }

    fn query_from<T>(
        &self,
        from: &str,
        query: &str,
        variables: &Value,
        read: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let request = encode(&json!({"query": query, "variables": variables}))?;
        let body = self.post_json("/graphql", &request, (MIN_POSITION, from))?;
        let answer: Answer<'_> = decode(&body)?;
        match answer.errors.first() {
            Some(fault) => {
                Err(Error::refused(fault.extensions["code"].as_str().unwrap_or("bad_query"), &fault.message))
            }
            None => read(answer.data.map_or("null", RawValue::get).as_bytes()),
        }
    }
}
