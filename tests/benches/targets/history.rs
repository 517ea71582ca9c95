//! What a million records cost: for the next command, to replay, to project, and to look back into.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use berth_command_api::writer::Replica;
use berth_domain::{
    Command, Position, Span,
    lease::{Acquire, LeaseRequest, Release},
    log::{Cursor, EventLog, Moment, SnapshotStore},
    spec::{JobSpec, PoolSpec},
};
use berth_infra::{NoSnapshots, SnapshotFolder, SqliteViews};
use berth_projections::{
    History, Views, rebuild,
    store::{Change, Checkpoint, Page, Selection, StoreError, Table, ViewStore},
};

use crate::{
    fleet,
    logged::Logged,
    measure::{at_most, cpu_microseconds, in_turns, ratio, seconds},
};

const RECORDS: Position = 1_000_000;
const STANDING_JOBS: u32 = 200;
const JOBS_AT_ONCE: u32 = 100;

pub fn all() {
    let mut cells = [0, 0].map(|_| cell());
    let snapshots = Arc::new(SnapshotFolder::new(&cells[0].folder.path().join("snapshots")));
    let log = cells[0].log.clone();
    // The real follower decides when to save a snapshot.
    let follower = Views::start(log.clone(), snapshots.clone(), Arc::new(NoRows::default())).unwrap();
    live_until(&mut cells[0], RECORDS);
    live_until(&mut cells[1], 1000);
    while follower.position() < log.head().unwrap() {
        thread::sleep(Duration::from_millis(50));
    }
    follower.stop();
    let spec = fleet::spec("service", 1);
    let costs = in_turns(&mut cells, 200, |cell| command_cost(cell, &spec));
    ratio("A command after 1,000,000 records / after 1,000", costs, "µs of CPU", 1.2);

    let load = |snapshots: Arc<dyn SnapshotStore>| seconds(|| Replica::load(log.clone(), snapshots).unwrap()).0;
    let (reading, replay) = (seconds(|| read_all(&*log)).0, load(Arc::new(NoSnapshots)));
    ratio("Replay / reading, hashing and parsing", [replay, reading], "s", 2.0);
    ratio("Start-up from a snapshot / replay", [load(snapshots.clone()), replay], "s", 0.1);
    let history = History::new(log.clone(), snapshots);
    let looks = (1..=20).map(|step| seconds(|| history.cell_at(Moment::Position(step * 49_999)).unwrap()).0);
    ratio("The slowest of 20 looks at the past / replay", [looks.fold(0.0, f64::max), replay], "s", 0.1);

    let views = cells[0].folder.path().join("views.db");
    let rebuilding = seconds(|| rebuild(log, Arc::new(SqliteViews::open(&views).unwrap()), &mut |_, _| {}).unwrap()).0;
    let loading = seconds(|| load_in_bulk(&views)).0;
    let detail = format!("{rebuilding:.2} / ({replay:.2} + {loading:.2}) s");
    at_most(
        "A rebuild of the views / (replay + a bulk load of its rows)",
        rebuilding / (replay + loading),
        3.0,
        detail,
    );
}

fn cell() -> Logged {
    let (mut cell, spec) = (Logged::with_nodes(10), fleet::spec("service", 3));
    let pool = PoolSpec { name: "pool".into(), ..PoolSpec::default() };
    cell.commit([Command::Lease(LeaseRequest::ApplyPool(vec![pool]))]);
    cell.commit((0..STANDING_JOBS).map(|job| fleet::run(&format!("standing-{job}"), &spec)));
    cell.obey();
    cell
}

/// Batch jobs are run and purged, and leases are taken and released.
fn live_until(cell: &mut Logged, position: Position) {
    let spec = fleet::spec("batch", 1);
    let acquire = Acquire { pool: Some("pool".into()), ..Acquire::default() };
    while cell.writer.cell().position() < position {
        let first = cell.writer.cell().position();
        let names: Vec<_> = (0..JOBS_AT_ONCE).map(|job| format!("job-{first}-{job}")).collect();
        cell.commit(names.iter().map(|name| fleet::run(name, &spec)));
        let granted = cell.commit((0..10).map(|_| Command::Lease(LeaseRequest::Acquire(Box::new(acquire.clone())))));
        let leases = granted.iter().map(|answer| answer.result["lease"].as_str().unwrap().parse().unwrap());
        cell.commit(leases.map(|lease| Command::Lease(LeaseRequest::Release(Release { lease, failed: false }))));
        cell.obey();
        cell.commit(names.iter().map(|name| fleet::purge(name)));
        cell.obey();
        cell.pass(Span::minutes(10));
    }
}

/// One job is registered and placed, in a commit of its own.
fn command_cost(cell: &mut Logged, spec: &JobSpec) -> f64 {
    let (cost, _) = cpu_microseconds(|| cell.commit([fleet::run("probe", spec)]));
    cell.commit([fleet::purge("probe")]);
    cell.obey();
    cost
}

fn read_all(log: &dyn EventLog) {
    let (mut reader, head) = (log.read_after(&Cursor::default()).unwrap(), log.head().unwrap());
    while reader.cursor().position < head {
        reader.read(1024, Duration::ZERO).unwrap().iter().for_each(|sealed| drop(sealed.open().unwrap()));
    }
}

/// Has SQLite itself copy the rows to a new file, in one transaction with no journal, and then index them.
fn load_in_bulk(views: &Path) {
    let copy = rusqlite::Connection::open(views.with_file_name("copy.db")).unwrap();
    copy.execute_batch("PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").unwrap();
    copy.execute("ATTACH ? AS views", [views.to_str().unwrap()]).unwrap();
    let schema = |kind: &str| -> String {
        let query = "SELECT group_concat(sql, ';') FROM views.sqlite_schema WHERE tbl_name = 'live' AND type = ?";
        copy.query_row(query, [kind], |row| row.get(0)).unwrap()
    };
    // Without a condition SQLite would copy pages, not rows.
    let rows = "INSERT INTO main.live SELECT * FROM views.live WHERE rowid > 0";
    copy.execute_batch(&format!("BEGIN; {}; {rows}; {}; COMMIT", schema("table"), schema("index"))).unwrap();
}

/// Lets the follower run for its snapshots alone.
#[derive(Default)]
struct NoRows(Mutex<Option<Checkpoint>>);

impl ViewStore for NoRows {
    fn checkpoint(&self, _: Table) -> Result<Option<Checkpoint>, StoreError> {
        Ok(*self.0.lock().unwrap())
    }

    fn write(&self, _: Table, _: Option<&Checkpoint>, next: &Checkpoint, _: &[Change]) -> Result<(), StoreError> {
        *self.0.lock().unwrap() = Some(*next);
        Ok(())
    }

    fn begin_rebuild(&self) -> Result<(), StoreError> {
        unreachable!("its rows are never of an older release")
    }

    fn finish_rebuild(&self, _: &Checkpoint) -> Result<(), StoreError> {
        unreachable!("no rebuild begins")
    }

    fn read(&self, _: &[Selection]) -> Result<Page, StoreError> {
        unreachable!("nothing queries it")
    }
}
