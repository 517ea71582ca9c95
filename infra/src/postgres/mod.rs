//! The views in Postgres, in one schema for each cell.

mod schema;
mod settings;
mod workers;

use std::{error::Error, io::Write, time::Duration};

use berth_projections::store::{Change, Checkpoint, Page, Selected, Selection, StoreError, Table, ViewStore};
use postgres::{
    Client, Row,
    types::{ToSql, Type},
};
pub use settings::PostgresSettings;
use workers::{Failure, TIMEOUT, Workers};

use crate::view_sql::{Dialect, Query, read_checkpoint, table_name, write_checkpoint};

const READERS: usize = 4;
/// One for the live table and one for a rebuild.
const WRITERS: usize = 2;
/// For work that grows with the cell.
const BULK_TIMEOUT: Duration = Duration::from_secs(600);
/// A write of more bytes than this is such work.
const BULK_BYTES: usize = 1 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(6);

/// It connects when it is first used, and again whenever it has to.
pub struct PostgresViews {
    readers: Workers,
    writers: Workers,
}

impl PostgresViews {
    pub fn new(settings: &PostgresSettings) -> Result<Self, StoreError> {
        Ok(Self { readers: Workers::start(settings, READERS)?, writers: Workers::start(settings, WRITERS)? })
    }

    /// Connects now. The outer error is a refusal, such as of a password. The inner one may pass by itself.
    pub fn try_connect(&self) -> Result<Result<(), StoreError>, String> {
        match self.readers.run(START_TIMEOUT, |_| Ok(())) {
            Err(failure) if failure.is_refusal() => Err(failure.to_string()),
            result => Ok(result.map_err(StoreError::from)),
        }
    }

    /// Checks that the views could be kept, and changes nothing. Returns a finding.
    pub fn examine(settings: &PostgresSettings) -> Result<String, String> {
        let (settings, (reply, answer)) = (settings.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let sql = "SELECT current_setting('server_version'), coalesce(
                (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
                has_database_privilege(current_database(), 'CREATE'))";
            let row = settings.connect().and_then(|mut client| client.query_one(sql, &[&settings.schema]));
            reply.send(row.map_err(|error| describe(&error)).and_then(|row| {
                match (row.get::<_, &str>(0), row.get(1)) {
                    (version, true) => {
                        Ok(format!("version {version} answers, and the schema {} can be used", settings.schema))
                    }
                    _ => Err(format!("the user may not create the schema {} or its tables", settings.schema)),
                }
            }))
        });
        answer.recv_timeout(START_TIMEOUT).unwrap_or_else(|_| Err(format!("no answer within {START_TIMEOUT:?}")))
    }
}

impl ViewStore for PostgresViews {
    fn checkpoint(&self, table: Table) -> Result<Option<Checkpoint>, StoreError> {
        Ok(self.readers.run(TIMEOUT, move |client| stored_checkpoint(client, table, ""))?)
    }

    fn write(
        &self,
        table: Table,
        expected: Option<&Checkpoint>,
        next: &Checkpoint,
        changes: &[Change],
    ) -> Result<(), StoreError> {
        let (name, expected, next, rows) = (table_name(table), expected.copied(), *next, copy_format(changes));
        let timeout = if rows.len() > BULK_BYTES { BULK_TIMEOUT } else { TIMEOUT };
        let mut merge = match expected {
            None => format!("DELETE FROM {name};"),
            Some(_) => String::new(),
        };
        if changes.iter().any(|change| matches!(change, Change::Delete { .. })) {
            merge +=
                &format!("DELETE FROM {name} WHERE (kind, id) IN (SELECT kind, id FROM incoming WHERE json IS NULL);");
        }
        merge += &format!(
            "INSERT INTO {name} SELECT * FROM incoming WHERE json IS NOT NULL ON CONFLICT (kind, id) DO UPDATE
             SET (owner, place, state, json) = (excluded.owner, excluded.place, excluded.state, excluded.json)"
        );
        self.writers.run(timeout, move |client| {
            begin(client, timeout)?;
            // The rows travel before any lock is taken, since no timeout ends a COPY whose sender has frozen.
            let mut copy = client.copy_in("COPY incoming FROM STDIN (FORMAT binary)")?;
            rows.chunks(64 << 10).try_for_each(|chunk| copy.write_all(chunk))?;
            copy.finish()?;
            if_at(client, table, expected, |client| {
                client.batch_execute(&merge)?;
                set_checkpoint(client, table, Some(&next))
            })
        })?
    }

    fn begin_rebuild(&self) -> Result<(), StoreError> {
        Ok(self.writers.run(TIMEOUT, |client| {
            begin(client, TIMEOUT)?;
            set_checkpoint(client, Table::Rebuilding, None)?;
            Ok(client.batch_execute("TRUNCATE rebuilding; COMMIT")?)
        })?)
    }

    fn finish_rebuild(&self, expected: &Checkpoint) -> Result<(), StoreError> {
        let expected = *expected;
        self.writers.run(BULK_TIMEOUT, move |client| {
            begin(client, BULK_TIMEOUT)?;
            if_at(client, Table::Rebuilding, Some(expected), |client| {
                client.batch_execute(&format!("{} ANALYZE rebuilding", schema::indexes("rebuilding")))?;
                set_checkpoint(client, Table::Rebuilding, None)?;
                set_checkpoint(client, Table::Live, Some(&expected))?;
                let columns = schema::COLUMNS;
                let swap = format!(
                    "DROP TABLE live; ALTER TABLE rebuilding RENAME TO live; CREATE TABLE rebuilding ({columns})"
                );
                Ok(client.batch_execute(&swap)?)
            })
        })?
    }

    fn read(&self, selections: &[Selection]) -> Result<Page, StoreError> {
        let to_queries =
            |selection| (Query::rows(Dialect::Postgres, selection), Query::count(Dialect::Postgres, selection));
        let queries: Vec<_> = selections.iter().map(to_queries).collect();
        Ok(self.readers.run(TIMEOUT, move |client| {
            // The lock comes before the snapshot, so that no rebuild swaps the table between the two.
            client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; LOCK live IN ACCESS SHARE MODE")?;
            let position =
                stored_checkpoint(client, Table::Live, "")?.map_or(0, |checkpoint| checkpoint.cursor.position);
            let results =
                queries.iter().map(|(rows, count)| select(client, rows, count.as_ref())).collect::<Result<_, _>>()?;
            client.batch_execute("COMMIT")?;
            Ok(Page { position, results })
        })?)
    }
}

fn begin(client: &mut Client, timeout: Duration) -> Result<(), Failure> {
    Ok(client.batch_execute(&format!("BEGIN; SET LOCAL statement_timeout = {}", timeout.as_millis()))?)
}

/// Ends the transaction: with `work` if the table's checkpoint is `expected`, else with nothing.
fn if_at(
    client: &mut Client,
    table: Table,
    expected: Option<Checkpoint>,
    work: impl FnOnce(&mut Client) -> Result<(), Failure>,
) -> Result<Result<(), StoreError>, Failure> {
    if stored_checkpoint(client, table, "FOR UPDATE")? != expected {
        client.batch_execute("ROLLBACK")?;
        return Ok(Err(StoreError::Moved));
    }
    work(client)?;
    client.batch_execute("COMMIT")?;
    Ok(Ok(()))
}

fn stored_checkpoint(client: &mut Client, table: Table, locking: &str) -> Result<Option<Checkpoint>, Failure> {
    let sql = format!("SELECT checkpoint FROM checkpoints WHERE name = $1 {locking}");
    let rows = client.query_typed(&sql, &[(&table_name(table), Type::TEXT)])?;
    let stored: Option<&str> = rows.first().map(|row| row.try_get(0)).transpose()?.flatten();
    Ok(stored.and_then(read_checkpoint))
}

fn set_checkpoint(client: &mut Client, table: Table, checkpoint: Option<&Checkpoint>) -> Result<(), Failure> {
    let sql = "INSERT INTO checkpoints VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET checkpoint = $2";
    client.query_typed(sql, &[(&table_name(table), Type::TEXT), (&checkpoint.map(write_checkpoint), Type::TEXT)])?;
    Ok(())
}

fn select(client: &mut Client, rows: &Query, count: Option<&Query>) -> Result<Selected, postgres::Error> {
    let mut run = |query: &Query| {
        let parameters: Vec<_> =
            query.parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        client.query_typed(&query.sql, &parameters)
    };
    let pair = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?));
    let rows = run(rows)?.iter().map(pair).collect::<Result<_, postgres::Error>>()?;
    let counted = count.map(run).transpose()?.unwrap_or_default();
    Ok(Selected { rows, count: counted.first().map(|row| row.try_get(0)).transpose()?.map(i64::cast_unsigned) })
}

/// The changes in COPY's binary format, made here so that the rows are copied only once. A deletion has no JSON.
fn copy_format(changes: &[Change]) -> Vec<u8> {
    const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

    let mut bytes = HEADER.to_vec();
    for change in changes {
        let fields = match change {
            Change::Put(row) => {
                let (owner, place, state) = (row.owner.as_deref(), row.place.as_deref(), row.state.as_deref());
                [Some(row.kind), Some(row.id.as_str()), owner, place, state, Some(row.json.as_str())]
            }
            Change::Delete { kind, id } => [Some(*kind), Some(id.as_str()), None, None, None, None],
        };
        bytes.extend((fields.len() as i16).to_be_bytes());
        for field in fields {
            bytes.extend(field.map_or(-1, |text| text.len() as i32).to_be_bytes());
            bytes.extend_from_slice(field.unwrap_or_default().as_bytes());
        }
    }
    bytes.extend((-1_i16).to_be_bytes());
    bytes
}

/// The error's own text leaves out its cause.
fn describe(error: &postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
