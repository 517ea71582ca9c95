//! A writer on a real log, with clocks that the test moves and a log that it can break.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use berth_command_api::writer::{Answer, Replica, Reply, Request, Surroundings, Writer};
use berth_domain::{
    Actor, Command, Hash, Idempotency, Position, Refusal, SealedRecord, Span, Timestamp,
    log::{Claim, Cursor, EventLog, Leadership, LogError, LogReader, LogWriter},
};
use berth_infra::{IfMissing, NoSnapshots, SqliteLog};
use tempfile::TempDir;
use tokio::sync::oneshot;

pub const NODE_TTL: Span = Span::seconds(20);

pub type Pending<T = Answer> = oneshot::Receiver<Result<T, Refusal>>;

pub struct Rig {
    pub writer: Writer,
    pub world: Shared,
    log: Arc<Watched>,
    requests: VecDeque<Request>,
    _folder: TempDir,
}

#[derive(Default)]
pub struct World {
    pub wall: Timestamp,
    pub monotonic: Duration,
    pub appends: usize,
    /// Appends are stored, but they and confirmations report a failure.
    pub is_cut_off: bool,
    seed: u64,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Rig {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let world = Shared(Arc::new(Mutex::new(World { wall: Timestamp(1_800_000_000_000), ..World::default() })));
        let log = Arc::new(Watched(
            SqliteLog::open(&folder.path().join("log.db"), IfMissing::Create).unwrap(),
            world.clone(),
        ));
        Self { writer: lead(&log, &world), world, log, requests: VecDeque::new(), _folder: folder }
    }

    /// A new writer on the same log.
    pub fn restarted(self) -> Self {
        let Self { writer, world, log, _folder, .. } = self;
        drop(writer);
        Self { writer: lead(&log, &world), world, log, requests: VecDeque::new(), _folder }
    }

    pub fn post<T>(&mut self, make: impl FnOnce(Reply<T>) -> Request) -> Pending<T> {
        let (reply, pending) = oneshot::channel();
        self.requests.push_back(make(reply));
        pending
    }

    pub fn post_command(&mut self, command: Command, key: Option<&str>) -> Pending {
        let idempotency = key.map(|key| Idempotency { key: key.to_owned(), digest: Hash::default() });
        self.post(|reply| Request::Command { actor: Actor::server(), idempotency, command, reply })
    }

    pub fn turn(&mut self) -> Result<(), LogError> {
        self.writer.turn(&mut self.requests)
    }

    #[track_caller]
    pub fn answer<T>(&mut self, mut pending: Pending<T>) -> Result<T, Refusal> {
        self.turn().unwrap();
        pending.try_recv().expect("it is answered in one turn")
    }

    #[track_caller]
    pub fn run(&mut self, command: Command) -> Answer {
        let pending = self.post_command(command, None);
        self.answer(pending).unwrap()
    }

    /// Lets time pass, with a turn whenever the writer asks for one.
    pub fn pass(&mut self, span: Span) {
        let end = self.world.with(|world| world.monotonic) + span.duration();
        while let Some(due) = self.writer.next_turn().filter(|due| *due <= end) {
            self.world.move_to(due);
            self.turn().unwrap();
        }
        self.world.move_to(end);
    }

    /// Lets time pass while the writer is frozen.
    pub fn stall(&mut self, span: Span) {
        self.world.move_to(self.world.with(|world| world.monotonic) + span.duration());
    }
}

fn lead(log: &Arc<Watched>, world: &Shared) -> Writer {
    Replica::load(log.clone(), Arc::new(NoSnapshots)).unwrap().lead("here", Box::new(world.clone()), NODE_TTL).unwrap()
}

impl Shared {
    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut self.0.lock().unwrap())
    }

    fn move_to(&self, time: Duration) {
        self.with(|world| {
            let passed = time.saturating_sub(world.monotonic);
            (world.monotonic, world.wall) = (world.monotonic + passed, world.wall + Span(passed.as_millis() as u64));
        });
    }

    fn check(&self) -> Result<(), LogError> {
        if self.with(|world| world.is_cut_off) { Err(LogError::Unavailable("cut off".to_owned())) } else { Ok(()) }
    }
}

impl Surroundings for Shared {
    fn wall(&self) -> Timestamp {
        self.with(|world| world.wall)
    }

    fn monotonic(&self) -> Duration {
        self.with(|world| world.monotonic)
    }

    fn random(&mut self) -> u64 {
        self.with(|world| {
            world.seed += 1;
            fastrand::Rng::with_seed(world.seed).u64(..)
        })
    }
}

struct Watched(SqliteLog, Shared);
struct WatchedWriter(Box<dyn LogWriter>, Shared);

impl EventLog for Watched {
    fn read_after(&self, after: &Cursor) -> Result<Box<dyn LogReader>, LogError> {
        self.0.read_after(after)
    }

    fn cursor_before(&self, position: Position) -> Result<Cursor, LogError> {
        self.0.cursor_before(position)
    }

    fn head(&self) -> Result<Position, LogError> {
        self.0.head()
    }

    fn leadership(&self, patience: Duration) -> Result<Leadership, LogError> {
        self.0.leadership(patience)
    }

    fn claim(&self, address: &str) -> Result<Claim, LogError> {
        let Claim { writer, head } = self.0.claim(address)?;
        Ok(Claim { writer: Box::new(WatchedWriter(writer, self.1.clone())), head })
    }
}

impl LogWriter for WatchedWriter {
    fn append(&mut self, records: &[SealedRecord]) -> Result<(), LogError> {
        self.1.with(|world| world.appends += 1);
        self.0.append(records).and_then(|()| self.1.check())
    }

    fn confirm(&mut self) -> Result<(), LogError> {
        self.0.confirm().and_then(|()| self.1.check())
    }
}
