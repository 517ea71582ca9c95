//! The real writer on the SQLite log, with simulated nodes and a clock that moves only when it is told to.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use berth_command_api::writer::{Answer, Replica, Request, Surroundings, Writer};
use berth_domain::{
    Actor, Command, Name, Refusal, Span, Timestamp,
    protocol::{Orders, OrdersMark},
};
use berth_infra::{IfMissing, NoSnapshots, SqliteLog};
use tempfile::TempDir;
use tokio::sync::oneshot;

use crate::fleet::{self, EPOCH};

/// The simulated nodes send no heartbeats.
const NODE_TTL: Span = Span::hours(24 * 365);

pub struct Logged {
    pub writer: Writer,
    pub log: Arc<SqliteLog>,
    pub folder: TempDir,
    nodes: Vec<Node>,
    requests: VecDeque<Request>,
    milliseconds: Arc<AtomicU64>,
}

struct Node {
    name: Name,
    seen: Option<OrdersMark>,
    asked: Option<oneshot::Receiver<Result<Orders, Refusal>>>,
}

impl Logged {
    pub fn with_nodes(count: u32) -> Self {
        let (folder, milliseconds) = (TempDir::new().unwrap(), Arc::new(AtomicU64::new(0)));
        let log = Arc::new(SqliteLog::open(&folder.path().join("log.db"), IfMissing::Create).unwrap());
        let clock = Box::new(Clock(milliseconds.clone(), fastrand::Rng::with_seed(1)));
        let writer = Replica::load(log.clone(), Arc::new(NoSnapshots)).unwrap().lead("here", clock, NODE_TTL).unwrap();
        let nodes = (0..count).map(|index| Node { name: fleet::node(index).caller.node, seen: None, asked: None });
        let mut logged = Self { writer, log, folder, nodes: nodes.collect(), requests: VecDeque::new(), milliseconds };
        logged.commit((0..count).map(fleet::join));
        logged
    }

    /// Returns when the commands, and all that the server owes for them, are durable.
    pub fn commit(&mut self, commands: impl IntoIterator<Item = Command>) -> Vec<Answer> {
        let mut answers = Vec::new();
        for command in commands {
            let (reply, answer) = oneshot::channel();
            self.requests.push_back(Request::Command { actor: Actor::server(), idempotency: None, command, reply });
            answers.push(answer);
        }
        let now = Duration::from_millis(self.milliseconds.load(Ordering::Relaxed));
        while !self.requests.is_empty() || self.writer.next_turn().is_some_and(|due| due <= now) {
            self.writer.turn(&mut self.requests).unwrap();
        }
        answers.into_iter().map(|mut answer| answer.try_recv().unwrap().unwrap()).collect()
    }

    /// The nodes take their orders, and report that they have carried them out, until none has any.
    pub fn obey(&mut self) {
        while self.obey_once() {}
    }

    /// Whether a node had orders.
    fn obey_once(&mut self) -> bool {
        for node in self.nodes.iter_mut().filter(|node| node.asked.is_none()) {
            let (reply, asked) = oneshot::channel();
            self.requests.push_back(Request::Orders {
                caller: fleet::caller(node.name.clone()),
                seen: node.seen,
                reply,
            });
            node.asked = Some(asked);
        }
        self.commit([]);
        let (mut reports, mut had_orders) = (Vec::new(), false);
        for node in &mut self.nodes {
            let Some(Ok(orders)) = node.asked.as_mut().map(oneshot::Receiver::try_recv) else { continue };
            let orders = orders.unwrap();
            (node.seen, node.asked, had_orders) = (Some(orders.mark), None, true);
            reports.extend(fleet::reports(&node.name, &orders.assignments));
        }
        self.commit(reports);
        had_orders
    }

    pub fn pass(&mut self, span: Span) {
        self.milliseconds.fetch_add(span.0, Ordering::Relaxed);
        self.commit([]);
    }
}

struct Clock(Arc<AtomicU64>, fastrand::Rng);

impl Surroundings for Clock {
    fn wall(&self) -> Timestamp {
        EPOCH + Span(self.0.load(Ordering::Relaxed))
    }

    fn monotonic(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::Relaxed))
    }

    fn random(&mut self) -> u64 {
        self.1.u64(..)
    }
}
