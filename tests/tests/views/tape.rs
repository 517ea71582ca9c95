//! A real server's log, played back under a test's control, and a view store that can fail.

use std::{
    io::Cursor as Bytes,
    sync::{
        Arc, Condvar, LazyLock, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use berth_domain::{
    Cell, Position, SealedRecord,
    log::{Claim, Cursor, EventLog, Leadership, LogError, LogReader, Moment, SnapshotStore},
};
use berth_projections::{
    MemoryViews, archive,
    store::{Change, Checkpoint, Page, Row, Selection, StoreError, Table, ViewStore},
};
use serde_json::json;

use crate::scene;

static RECORDS: LazyLock<Vec<SealedRecord>> = LazyLock::new(|| {
    let server = scene::harbour();
    server.run_job(&berth_tests::job_file("web", "exec sleep 601", ["", scene::QUICK_UPDATE, ""]));
    server.await_job("web", "its update", |job| job["deployment"]["status"] == "successful");
    let yearly = "type = \"batch\"\nperiodic {\ncrons = [\"0 0 1 1 *\"]\n}";
    server.run_job(&berth_tests::job_file("audit", "exec sleep 600", [yearly, "", ""]));
    server.run_job(&berth_tests::job_file("probe", "exec sleep 600", ["type = \"system\"", "", ""]));
    for command in [
        "launch audit --detach",
        "purge audit",
        "restart database",
        "dismiss nightly-report",
        "purge database",
        "purge nightly-report",
        "stop web",
        "stop trainer",
        "node drain quay-1 --force",
    ] {
        server.berth(&command.split(' ').collect::<Vec<_>>()).ok();
    }
    server.api.command("CollectGarbage", json!({})).result();
    archive::read(Bytes::new(server.api.get("/v1/export").text)).collect::<Result<_, _>>().expect("a sound export")
});

/// It holds the recorded records up to a position.
#[derive(Clone, Default)]
pub struct Tape(Arc<(Mutex<Position>, Condvar)>);

impl Tape {
    pub fn length() -> Position {
        RECORDS.len() as Position
    }

    pub fn at(position: Position) -> Arc<Self> {
        let tape = Self::default();
        tape.play_to(position);
        Arc::new(tape)
    }

    pub fn play_to(&self, position: Position) {
        *self.0.0.lock().unwrap() = position;
        self.0.1.notify_all();
    }
}

fn cursor_at(position: Position) -> Cursor {
    let hash = position.checked_sub(1).map(|index| RECORDS[index as usize].hash).unwrap_or_default();
    Cursor { position, hash, ..Cursor::default() }
}

impl EventLog for Tape {
    fn read_after(&self, after: &Cursor) -> Result<Box<dyn LogReader>, LogError> {
        if after.position > self.head()? || *after != cursor_at(after.position) {
            return Err(LogError::Damaged(format!("the log has no such record {}", after.position)));
        }
        Ok(Box::new(Playback(self.clone(), after.position)))
    }

    fn cursor_before(&self, position: Position) -> Result<Cursor, LogError> {
        Ok(cursor_at(position.saturating_sub(1)))
    }

    fn head(&self) -> Result<Position, LogError> {
        Ok(*self.0.0.lock().unwrap())
    }

    fn leadership(&self, _: Duration) -> Result<Leadership, LogError> {
        unreachable!("a follower does not lead")
    }

    fn claim(&self, _: &str) -> Result<Claim, LogError> {
        unreachable!("a follower does not lead")
    }
}

struct Playback(Tape, Position);

impl LogReader for Playback {
    fn read(&mut self, most: usize, patience: Duration) -> Result<Vec<SealedRecord>, LogError> {
        let (head, grown) = &*self.0.0;
        let head = *grown.wait_timeout_while(head.lock().unwrap(), patience, |head| *head == self.1).unwrap().0;
        let records: Vec<_> = RECORDS[self.1 as usize..head as usize].iter().take(most).cloned().collect();
        self.1 += records.len() as Position;
        Ok(records)
    }

    fn cursor(&self) -> Cursor {
        cursor_at(self.1)
    }
}

/// Keeps the one that it is given.
#[derive(Default)]
pub struct Snapshot(pub Option<(Cursor, Cell)>);

impl Snapshot {
    pub fn none() -> Arc<Self> {
        Arc::default()
    }

    pub fn of(cell: &Cell) -> Arc<Self> {
        Arc::new(Self(Some((cursor_at(cell.position()), cell.clone()))))
    }
}

impl SnapshotStore for Snapshot {
    fn save(&self, _: &Cursor, _: &Cell) -> Result<(), String> {
        Ok(())
    }

    fn load(&self, limit: Moment, belongs: &dyn Fn(&Cursor) -> bool) -> Option<(Cursor, Cell)> {
        self.0.clone().filter(|(cursor, cell)| limit.includes(cursor.position, cell.time()) && belongs(cursor))
    }
}

#[derive(Default)]
pub struct Store {
    tables: Mutex<Arc<MemoryViews>>,
    is_down: AtomicBool,
}

impl Store {
    pub fn empty() -> Arc<Self> {
        Arc::default()
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::SeqCst);
    }

    pub fn wipe(&self) {
        *self.tables.lock().unwrap() = Arc::default();
    }

    pub fn rows(&self) -> Vec<Row> {
        self.tables.lock().unwrap().rows()
    }

    pub fn alter_checkpoint(&self, alter: impl FnOnce(&mut Checkpoint), changes: &[Change]) {
        let found = self.checkpoint(Table::Live).unwrap().expect("a checkpoint");
        let mut altered = found;
        alter(&mut altered);
        self.write(Table::Live, Some(&found), &altered, changes).unwrap();
    }

    fn reach(&self) -> Result<Arc<MemoryViews>, StoreError> {
        match self.is_down.load(Ordering::SeqCst) {
            true => Err(StoreError::Unavailable("it is down".to_owned())),
            false => Ok(self.tables.lock().unwrap().clone()),
        }
    }
}

impl ViewStore for Store {
    fn checkpoint(&self, table: Table) -> Result<Option<Checkpoint>, StoreError> {
        self.reach()?.checkpoint(table)
    }

    fn write(
        &self,
        table: Table,
        was: Option<&Checkpoint>,
        next: &Checkpoint,
        changes: &[Change],
    ) -> Result<(), StoreError> {
        self.reach()?.write(table, was, next, changes)
    }

    fn begin_rebuild(&self) -> Result<(), StoreError> {
        self.reach()?.begin_rebuild()
    }

    fn finish_rebuild(&self, expected: &Checkpoint) -> Result<(), StoreError> {
        self.reach()?.finish_rebuild(expected)
    }

    fn read(&self, selections: &[Selection]) -> Result<Page, StoreError> {
        self.reach()?.read(selections)
    }
}
