//! The views in a SQLite file.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError, RwLock},
};

use berth_projections::store::{Change, Checkpoint, Page, Selected, Selection, StoreError, Table, ViewStore};
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params_from_iter};

use super::{connect, connect_reader, create_private, is_damage, side_file};
use crate::{
    lock,
    view_sql::{Dialect, Query, read_checkpoint, table_name, write_checkpoint},
};

/// A commit is not synced: a power cut may take the views back a little, but leaves them whole.
const PRAGMAS: &str = "
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -2048;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 67108864;";
const COLUMNS: &str =
    "(kind TEXT NOT NULL, id TEXT NOT NULL, owner TEXT, place TEXT, state TEXT, json TEXT NOT NULL, UNIQUE (kind, id))";
/// A rebuild fills its table without these, and adds them at the end.
const INDEXES: &str = "
    CREATE INDEX IF NOT EXISTS by_owner ON live (kind, owner, id) WHERE owner IS NOT NULL;
    CREATE INDEX IF NOT EXISTS by_place ON live (kind, place, id) WHERE place IS NOT NULL;";
const IDLE_READERS: usize = 2;

/// A file that turns out to be damaged is replaced by an empty one, which the follower fills again.
pub struct SqliteViews {
    path: PathBuf,
    /// Locked for writing only to replace the file.
    connections: RwLock<Connections>,
}

#[derive(Default)]
struct Connections {
    writer: Mutex<Option<Connection>>,
    readers: Mutex<Vec<Connection>>,
}

impl SqliteViews {
    /// The caller sees to it that no other process has the file open.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let views = Self { path: path.to_owned(), connections: RwLock::default() };
        create_private(path).map_err(|error| views.unavailable(error))?;
        views.with_writer(|_| Ok(()))?;
        Ok(views)
    }

    /// Removes the file, and those that SQLite keeps beside it.
    pub fn delete(path: &Path) -> io::Result<()> {
        ["-wal", "-shm", ""].iter().try_for_each(|suffix| {
            fs::remove_file(side_file(path, suffix))
                .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
        })
    }

    fn connect_writer(&self) -> rusqlite::Result<Connection> {
        let connection = connect(&self.path, OpenFlags::SQLITE_OPEN_READ_WRITE, PRAGMAS)?;
        connection.execute_batch(&format!(
            "BEGIN;
             CREATE TABLE IF NOT EXISTS checkpoints (name TEXT PRIMARY KEY, checkpoint TEXT NOT NULL) WITHOUT ROWID;
             DELETE FROM checkpoints WHERE name NOT IN (SELECT name FROM sqlite_schema);
             CREATE TABLE IF NOT EXISTS live {COLUMNS};
             CREATE TABLE IF NOT EXISTS rebuilding {COLUMNS};
             {INDEXES}
             COMMIT;"
        ))?;
        Ok(connection)
    }

    fn with_writer<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        self.mending(|connections| {
            let mut slot = lock(&connections.writer);
            let writer = match slot.take() {
                Some(writer) => writer,
                None => self.connect_writer()?,
            };
            let transaction = slot.insert(writer).transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit().map(|()| result)
        })
    }

    fn with_reader<T>(&self, work: impl Fn(&Connection) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        self.mending(|connections| {
            let idle = lock(&connections.readers).pop();
            let mut reader = idle.map_or_else(|| connect_reader(&self.path), Ok)?;
            let result = work(&*reader.transaction()?)?;
            let mut readers = lock(&connections.readers);
            if readers.len() < IDLE_READERS {
                readers.push(reader);
            }
            Ok(result)
        })
    }

    fn mending<T>(&self, work: impl Fn(&Connections) -> rusqlite::Result<T>) -> Result<T, StoreError> {
        let first_try = work(&self.connections.read().unwrap_or_else(PoisonError::into_inner));
        match first_try {
            Err(error) if is_damage(&error) => {
                tracing::warn!(path = %self.path.display(), %error, "the views are damaged, and will be rebuilt");
                let mut connections = self.connections.write().unwrap_or_else(PoisonError::into_inner);
                *connections = Connections::default();
                Self::delete(&self.path)
                    .and_then(|()| create_private(&self.path))
                    .map_err(|error| self.unavailable(error))?;
                *lock(&connections.writer) = Some(self.connect_writer().map_err(|error| self.unavailable(error))?);
                work(&connections)
            }
            result => result,
        }
        .map_err(|error| self.unavailable(error))
    }

    /// Does `work` in one transaction, if the table's checkpoint is `expected`.
    fn if_at(
        &self,
        table: Table,
        expected: Option<&Checkpoint>,
        work: impl Fn(&Connection) -> rusqlite::Result<()>,
    ) -> Result<(), StoreError> {
        self.with_writer(|connection| {
            if stored_checkpoint(connection, table)?.as_ref() == expected {
                work(connection).map(Ok)
            } else {
                Ok(Err(StoreError::Moved))
            }
        })?
    }

    fn unavailable(&self, error: impl std::fmt::Display) -> StoreError {
        StoreError::Unavailable(format!("{}: {error}", self.path.display()))
    }
}

impl ViewStore for SqliteViews {
    fn checkpoint(&self, table: Table) -> Result<Option<Checkpoint>, StoreError> {
        self.with_reader(|connection| stored_checkpoint(connection, table))
    }

    fn write(
        &self,
        table: Table,
        expected: Option<&Checkpoint>,
        next: &Checkpoint,
        changes: &[Change],
    ) -> Result<(), StoreError> {
        let name = table_name(table);
        self.if_at(table, expected, |connection| {
            if expected.is_none() {
                connection.execute_batch(&format!("DELETE FROM {name}"))?;
            }
            apply(connection, name, changes)?;
            let mut advance = connection.prepare_cached("REPLACE INTO checkpoints VALUES (?, ?)")?;
            advance.execute((name, write_checkpoint(next))).map(drop)
        })
    }

    fn begin_rebuild(&self) -> Result<(), StoreError> {
        let sql = "DELETE FROM rebuilding; DELETE FROM checkpoints WHERE name = 'rebuilding'";
        self.with_writer(|connection| connection.execute_batch(sql))
    }

    fn finish_rebuild(&self, expected: &Checkpoint) -> Result<(), StoreError> {
        self.if_at(Table::Rebuilding, Some(expected), |connection| {
            connection.execute_batch(&format!(
                "DROP TABLE live;
                 ALTER TABLE rebuilding RENAME TO live;
                 {INDEXES}
                 CREATE TABLE rebuilding {COLUMNS};
                 UPDATE OR REPLACE checkpoints SET name = 'live' WHERE name = 'rebuilding';"
            ))
        })
    }

    fn read(&self, selections: &[Selection]) -> Result<Page, StoreError> {
        self.with_reader(|connection| {
            let position =
                stored_checkpoint(connection, Table::Live)?.map_or(0, |checkpoint| checkpoint.cursor.position);
            let results = selections.iter().map(|selection| select(connection, selection)).collect::<Result<_, _>>()?;
            Ok(Page { position, results })
        })
    }
}

fn stored_checkpoint(connection: &Connection, table: Table) -> rusqlite::Result<Option<Checkpoint>> {
    let mut statement = connection.prepare_cached("SELECT checkpoint FROM checkpoints WHERE name = ?")?;
    let stored = statement.query_row([table_name(table)], |row| Ok(read_checkpoint(row.get_ref(0)?.as_str()?)));
    Ok(stored.optional()?.flatten())
}

fn apply(connection: &Connection, table: &str, changes: &[Change]) -> rusqlite::Result<()> {
    let mut put = connection.prepare_cached(&format!(
        "INSERT INTO {table} VALUES (?1, ?2, ?3, ?4, ?5, ?6)
         ON CONFLICT DO UPDATE SET owner = ?3, place = ?4, state = ?5, json = ?6"
    ))?;
    let mut delete = connection.prepare_cached(&format!("DELETE FROM {table} WHERE kind = ? AND id = ?"))?;
    for change in changes {
        match change {
            Change::Put(row) => put.execute((row.kind, &row.id, &row.owner, &row.place, &row.state, &row.json))?,
            Change::Delete { kind, id } => delete.execute((kind, id))?,
        };
    }
    Ok(())
}

fn select(connection: &Connection, selection: &Selection) -> rusqlite::Result<Selected> {
    let query = Query::rows(Dialect::Sqlite, selection);
    let mut statement = connection.prepare_cached(&query.sql)?;
    let rows = statement.query_map(params_from_iter(&query.parameters), |row| Ok((row.get(0)?, row.get(1)?)))?;
    let rows = rows.collect::<Result<_, _>>()?;
    let count = Query::count(Dialect::Sqlite, selection).map(|query| {
        connection.prepare_cached(&query.sql)?.query_row(params_from_iter(&query.parameters), |row| row.get(0))
    });
    Ok(Selected { rows, count: count.transpose()?.map(i64::cast_unsigned) })
}
