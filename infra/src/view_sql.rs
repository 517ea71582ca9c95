//! What the two view stores share: the names of their tables, and a selection as SQL.

use berth_projections::store::{Checkpoint, Selection, Table};

pub(crate) fn table_name(table: Table) -> &'static str {
    match table {
        Table::Live => "live",
        Table::Rebuilding => "rebuilding",
    }
}

pub(crate) fn write_checkpoint(checkpoint: &Checkpoint) -> String {
    serde_json::to_string(checkpoint).expect("a checkpoint can be written as JSON")
}

/// One that cannot be read counts as none, so that the views are rebuilt.
pub(crate) fn read_checkpoint(json: &str) -> Option<Checkpoint> {
    serde_json::from_str(json).ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

/// A statement on the live table. Every parameter is text.
pub(crate) struct Query {
    dialect: Dialect,
    pub(crate) sql: String,
    pub(crate) parameters: Vec<String>,
}

impl Query {
    /// Gives each row's id and JSON.
    pub(crate) fn rows(dialect: Dialect, selection: &Selection) -> Self {
        let mut query = Self::filtered(dialect, "id, json", selection);
        query.compare("id >", selection.after.as_deref());
        query.compare("id <", selection.before.as_deref());
        // To spare itself a sort, SQLite would walk all rows of the kind. The plus makes it use the owners' index.
        let by_owners = dialect == Dialect::Sqlite && selection.owners.as_ref().is_some_and(|owners| owners.len() > 1);
        query.sql += if by_owners { " ORDER BY +id" } else { " ORDER BY id" };
        if selection.descending {
            query.sql += " DESC";
        }
        if let Some(limit) = selection.limit.and_then(|limit| i64::try_from(limit).ok()) {
            let limit = query.bind(&limit.to_string());
            query.sql += &format!(" LIMIT CAST({limit} AS BIGINT)");
        }
        query
    }

    pub(crate) fn count(dialect: Dialect, selection: &Selection) -> Option<Self> {
        selection.count.then(|| Self::filtered(dialect, "count(*)", selection))
    }

    fn filtered(dialect: Dialect, columns: &str, selection: &Selection) -> Self {
        let mut query = Self { dialect, sql: format!("SELECT {columns} FROM live WHERE "), parameters: Vec::new() };
        let kind = query.bind(selection.kind);
        query.sql += &format!("kind = {kind}");
        query.one_of("id", selection.ids.as_deref());
        query.one_of("owner", selection.owners.as_deref());
        query.one_of("state", selection.states.as_deref());
        query.compare("place =", selection.place.as_deref());
        if let Some(prefix) = &selection.id_prefix {
            query.compare("id >=", Some(prefix));
            query.compare("id <", first_without(&storable(prefix)).as_deref());
        }
        if let Some(text) = &selection.contains {
            // Both change the case of ASCII letters only: SQLite always, and Postgres under the "C" collation.
            let find = if dialect == Dialect::Sqlite { "instr" } else { "strpos" };
            let text = query.bind(&text.to_ascii_lowercase());
            query.sql += &format!(" AND {find}(lower(json), {text}) > 0");
        }
        query
    }

    fn compare(&mut self, comparison: &str, value: Option<&str>) {
        if let Some(value) = value {
            let value = self.bind(value);
            self.sql += &format!(" AND {comparison} {value}");
        }
    }

    fn one_of(&mut self, column: &str, values: Option<&[String]>) {
        match values {
            None => {}
            Some([value]) => self.compare(&format!("{column} ="), Some(value)),
            Some(values) => {
                let list: serde_json::Value = values.iter().map(|value| storable(value)).collect();
                let list = self.bind(&list.to_string());
                self.sql += &match self.dialect {
                    Dialect::Sqlite => format!(" AND {column} IN (SELECT value FROM json_each({list}))"),
                    Dialect::Postgres => {
                        format!(" AND {column} = ANY(ARRAY(SELECT json_array_elements_text({list}::json)))")
                    }
                };
            }
        }
    }

    /// Returns the parameter's placeholder.
    fn bind(&mut self, value: &str) -> String {
        self.parameters.push(storable(value));
        format!("{}{}", if self.dialect == Dialect::Sqlite { '?' } else { '$' }, self.parameters.len())
    }
}

/// Postgres refuses a NUL. No row holds one, so the next control character stands in for it.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{1}")
}

/// The least text that sorts after all that start with `prefix`, if there is any.
fn first_without(prefix: &str) -> Option<String> {
    prefix.char_indices().rev().find_map(|(index, letter)| {
        let next = (letter..=char::MAX).nth(1)?;
        Some(format!("{}{next}", &prefix[..index]))
    })
}
