//! The log as one SQLite table.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use berth_domain::{
    Hash, Position, SealedRecord,
    log::{Claim, Cursor, EventLog, Leadership, LogError, LogReader, LogWriter},
};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Statement, types::ValueRef};
use rustix::{
    fs::{AtFlags, CWD, StatxFlags, statx},
    io::Errno,
};

use super::{connect, connect_reader, create_private, is_damage, side_file};
use crate::{IfMissing, Import, READ_BYTES, lock, not_empty, not_held};

/// With `synchronous = FULL`, a commit to the write-ahead log is one fsync.
const SETUP: &str = "
    PRAGMA page_size = 8192;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA cache_size = -512;
    PRAGMA journal_size_limit = 33554432;
    CREATE TABLE IF NOT EXISTS records (position INTEGER PRIMARY KEY, hash BLOB NOT NULL, body TEXT NOT NULL);";
const INSERT: &str = "INSERT INTO records VALUES (?, ?, ?)";

/// Nothing wakes a reader in another process than the writer's, so it looks again this often.
const OUTSIDE_POLL: Duration = Duration::from_millis(100);

pub struct SqliteLog(Arc<Shared>);

struct Shared {
    path: PathBuf,
    writable: bool,
    /// The database and its write-ahead log as they were opened, each with its inode.
    files: Vec<(PathBuf, u64)>,
    connection: Mutex<Connection>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    head: Position,
    /// The number of claims so far. Only the last may append.
    epoch: u64,
    leader: Option<String>,
}

impl SqliteLog {
    /// The caller sees to it that no other process has the file open in this way.
    pub fn open(path: &Path, if_missing: IfMissing) -> Result<Self, LogError> {
        match if_missing {
            IfMissing::Fail => check_exists(path)?,
            IfMissing::Create => create_private(path)
                .map_err(|error| LogError::Unavailable(format!("cannot create {}: {error}", path.display())))?,
        }
        Self::over(path, connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, SETUP), true)
    }

    /// Opens it for reading, whether a server is using it or not.
    pub fn inspect(path: &Path) -> Result<Self, LogError> {
        check_exists(path)?;
        Self::over(path, connect_reader(path), false)
    }

    fn over(path: &Path, connection: rusqlite::Result<Connection>, writable: bool) -> Result<Self, LogError> {
        let connection = connection.map_err(|error| failure(path, &error))?;
        let head = stored_head(&connection).map_err(|error| failure(path, &error))?;
        let files = [path.to_owned(), side_file(path, "-wal")];
        Ok(Self(Arc::new(Shared {
            path: path.to_owned(),
            files: files.into_iter().filter_map(|file| inode_of(&file).ok().map(|inode| (file, inode))).collect(),
            writable,
            connection: Mutex::new(connection),
            state: Mutex::new(State { head, ..State::default() }),
            changed: Condvar::new(),
        })))
    }

    fn connect(&self) -> Result<Connection, LogError> {
        connect_reader(&self.0.path).map_err(|error| self.0.failure(&error))
    }

    fn cursor_at(&self, connection: &Connection, position: Position) -> Result<Option<Cursor>, LogError> {
        if position == 0 {
            return Ok(Some(Cursor::default()));
        }
        let key = i64::try_from(position).unwrap_or(i64::MAX);
        let hash = connection.query_row("SELECT hash FROM records WHERE position = ?", [key], |row| row.get(0));
        let hash = hash.optional().map_err(|error| self.0.failure(&error))?;
        Ok(hash.map(|hash| Cursor { position, hash: Hash(hash), ..Cursor::default() }))
    }
}

impl EventLog for SqliteLog {
    fn read_after(&self, after: &Cursor) -> Result<Box<dyn LogReader>, LogError> {
        let connection = self.connect()?;
        match self.cursor_at(&connection, after.position)? {
            Some(cursor) if cursor.hash == after.hash => {
                Ok(Box::new(Reader { log: self.0.clone(), connection, cursor }))
            }
            _ => Err(not_held(after.position, self.head()?)),
        }
    }

    fn cursor_before(&self, position: Position) -> Result<Cursor, LogError> {
        let before = position.saturating_sub(1).min(self.head()?);
        self.cursor_at(&self.connect()?, before)?.ok_or_else(|| missing(before))
    }

    fn head(&self) -> Result<Position, LogError> {
        if self.0.writable {
            Ok(lock(&self.0.state).head)
        } else {
            stored_head(&lock(&self.0.connection)).map_err(|error| self.0.failure(&error))
        }
    }

    fn leadership(&self, patience: Duration) -> Result<Leadership, LogError> {
        let waited = self.0.changed.wait_timeout_while(lock(&self.0.state), patience, |state| state.leader.is_some());
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Ok(state.leader.clone().map_or(Leadership::Vacant, |address| Leadership::Held { address }))
    }

    fn claim(&self, address: &str) -> Result<Claim, LogError> {
        let connection = lock(&self.0.connection);
        // This syncs what a killed server wrote last, and on a full disk it frees the write-ahead log for reuse.
        if let Err(error) = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)") {
            tracing::debug!(%error, "the log's checkpoint is put off");
        }
        let head = stored_head(&connection).map_err(|error| self.0.failure(&error))?;
        let mut state = lock(&self.0.state);
        *state = State { head, epoch: state.epoch + 1, leader: Some(address.to_owned()) };
        self.0.changed.notify_all();
        Ok(Claim { writer: Box::new(Writer { log: self.0.clone(), epoch: state.epoch }), head })
    }
}

impl Import for SqliteLog {
    /// It is one transaction, whose pages spill to the disk.
    fn import(&self, records: &mut dyn Iterator<Item = Result<SealedRecord, LogError>>) -> Result<(), LogError> {
        let failed = |error| self.0.failure(&error);
        let mut connection = lock(&self.0.connection);
        let transaction = connection.transaction().map_err(failed)?;
        let mut head = stored_head(&transaction).map_err(failed)?;
        if head > 0 {
            return Err(not_empty(head));
        }
        let mut statement = transaction.prepare(INSERT).map_err(failed)?;
        for record in records {
            let record = record?;
            insert(&mut statement, &record).map_err(failed)?;
            head = record.position;
        }
        drop(statement);
        transaction.commit().map_err(failed)?;
        self.0.publish(head);
        Ok(())
    }
}

impl Shared {
    /// SQLite goes on writing to a file that was deleted, and all of that is lost with the process.
    fn check_in_place(&self) -> Result<(), LogError> {
        let is_gone = |(file, inode): &&(PathBuf, u64)| match inode_of(file) {
            Ok(found) => found != *inode,
            Err(error) => error == Errno::NOENT,
        };
        match self.files.iter().find(is_gone) {
            Some((file, _)) => Err(LogError::Damaged(format!("{} was moved or deleted while in use", file.display()))),
            None => Ok(()),
        }
    }

    fn publish(&self, head: Position) {
        lock(&self.state).head = head;
        self.changed.notify_all();
    }

    fn failure(&self, error: &rusqlite::Error) -> LogError {
        failure(&self.path, error)
    }
}

struct Writer {
    log: Arc<Shared>,
    epoch: u64,
}

impl LogWriter for Writer {
    fn append(&mut self, records: &[SealedRecord]) -> Result<(), LogError> {
        let log = self.log.clone();
        let connection = lock(&log.connection);
        self.confirm()?;
        let Some(last) = records.last() else { return Ok(()) };
        let run = |sql| connection.prepare_cached(sql)?.execute([]).map(drop);
        let committed = run("BEGIN IMMEDIATE").and_then(|()| {
            let mut statement = connection.prepare_cached(INSERT)?;
            records.iter().try_for_each(|record| insert(&mut statement, record))?;
            run("COMMIT")
        });
        if let Err(error) = committed {
            // After some errors SQLite has rolled back by itself.
            if !connection.is_autocommit() {
                run("ROLLBACK").map_err(|error| log.failure(&error))?;
            }
            return Err(log.failure(&error));
        }
        log.check_in_place()?;
        log.publish(last.position);
        Ok(())
    }

    fn confirm(&mut self) -> Result<(), LogError> {
        if lock(&self.log.state).epoch == self.epoch { Ok(()) } else { Err(LogError::Deposed) }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let mut state = lock(&self.log.state);
        if state.epoch == self.epoch {
            state.leader = None;
            self.log.changed.notify_all();
        }
    }
}

struct Reader {
    log: Arc<Shared>,
    connection: Connection,
    cursor: Cursor,
}

impl LogReader for Reader {
    fn read(&mut self, most: usize, patience: Duration) -> Result<Vec<SealedRecord>, LogError> {
        let mut records = Vec::new();
        if most == 0 || !self.wait_for_more(patience)? {
            return Ok(records);
        }
        match self.read_into(&mut records, most) {
            // The records before a bad one are good. The next call meets the bad one first.
            _ if !records.is_empty() => Ok(records),
            Ok(()) => Err(missing(self.cursor.position + 1)),
            Err(error) => Err(error),
        }
    }

    fn cursor(&self) -> Cursor {
        self.cursor
    }
}

impl Reader {
    fn wait_for_more(&self, patience: Duration) -> Result<bool, LogError> {
        let position = self.cursor.position;
        if self.log.writable {
            let waited =
                self.log.changed.wait_timeout_while(lock(&self.log.state), patience, |state| state.head <= position);
            return Ok(waited.unwrap_or_else(PoisonError::into_inner).0.head > position);
        }
        let began = Instant::now();
        while stored_head(&self.connection).map_err(|error| self.log.failure(&error))? <= position {
            match patience.checked_sub(began.elapsed()) {
                Some(left) => thread::sleep(left.min(OUTSIDE_POLL)),
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    fn read_into(&mut self, records: &mut Vec<SealedRecord>, most: usize) -> Result<(), LogError> {
        let Self { log, connection, cursor } = self;
        let failed = |position: Position, error| match log.failure(&error) {
            LogError::Damaged(cause) => LogError::Damaged(format!("record {} cannot be read: {cause}", position + 1)),
            other => other,
        };
        let sql = "SELECT position, hash, body FROM records WHERE position > ? ORDER BY position";
        let mut statement = connection.prepare_cached(sql).map_err(|error| failed(cursor.position, error))?;
        let rows = statement.query_map([cursor.position.cast_signed()], |row| {
            let position = row.get::<_, i64>(0)?.cast_unsigned();
            Ok(SealedRecord { position, hash: Hash(row.get(1)?), body: row.get_ref(2)?.as_bytes()?.into() })
        });
        let mut bytes = 0;
        for row in rows.map_err(|error| failed(cursor.position, error))?.take(most) {
            let record = row.map_err(|error| failed(cursor.position, error))?;
            record.check_follows(cursor.position, &cursor.hash)?;
            (cursor.position, cursor.hash) = (record.position, record.hash);
            bytes += record.body.len();
            records.push(record);
            if bytes >= READ_BYTES {
                break;
            }
        }
        Ok(())
    }
}

fn insert(statement: &mut Statement<'_>, record: &SealedRecord) -> rusqlite::Result<()> {
    let body = ValueRef::Text(&record.body);
    statement.execute((record.position.cast_signed(), &record.hash.0, body)).map(drop)
}

fn stored_head(connection: &Connection) -> rusqlite::Result<Position> {
    let mut statement = connection.prepare_cached("SELECT coalesce(max(position), 0) FROM records")?;
    statement.query_row([], |row| row.get(0)).map(i64::cast_unsigned)
}

/// It asks for no time: Linux would then stamp the next write finely, which makes its fsync half as long again.
fn inode_of(file: &Path) -> Result<u64, Errno> {
    statx(CWD, file, AtFlags::empty(), StatxFlags::INO).map(|found| found.stx_ino)
}

fn check_exists(path: &Path) -> Result<(), LogError> {
    match path.metadata() {
        Ok(file) if file.len() > 0 => Ok(()),
        Ok(_) => Err(LogError::Damaged(format!("there is no log in {}: the file is empty", path.display()))),
        Err(error) => Err(LogError::Damaged(format!("there is no log at {}: {error}", path.display()))),
    }
}

fn missing(position: Position) -> LogError {
    LogError::Damaged(format!("record {position} is missing"))
}

fn failure(path: &Path, error: &rusqlite::Error) -> LogError {
    if is_damage(error) {
        LogError::Damaged(format!("{} is damaged: {error}", path.display()))
    } else {
        LogError::Unavailable(format!("{}: {error}", path.display()))
    }
}
