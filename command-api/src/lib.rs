//! The writer, and the HTTP routes for commands and agents.
//!
//! [`writer`] is the synchronous core. [`CommandApi`] runs it on a thread, and puts a queue and the routes before it.

mod agents;
mod commands;
mod duty;
mod gate;
mod http;
mod inbox;
mod problem;
mod seal;
mod tasks;
pub mod writer;

use std::{
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::SystemTime,
};

pub use agents::HttpLink;
use berth_domain::{
    Actor, Cell, Name, Position, Role, Span, Timestamp,
    log::{EventLog, SnapshotStore},
    protocol::{Caller, ServerLink},
};
pub use http::{Dialer, wrong_method, wrong_route};
pub use problem::Problem;
pub use tasks::Tasks;
use tokio::sync::watch;

use crate::{duty::Standing, gate::Gate, inbox::Inbox, seal::SealKey, writer::Request};

/// Only what a step touches of it costs memory.
const WRITER_STACK_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct CommandApi(Arc<Hub>);

pub struct Options {
    pub log: Arc<dyn EventLog>,
    pub snapshots: Arc<dyn SnapshotStore>,
    /// Whether other servers can share the log.
    pub replicated: bool,
    /// The URL at which the other servers reach this one.
    pub address: String,
    /// For reaching them.
    pub dialer: Dialer,
    /// Names this server's data folder, whose admin token replaces the one that it had before.
    pub server_id: Name,
    pub admin_token: String,
    pub seal_key: String,
    pub node_ttl: Span,
}

/// What the routes and the writer's thread share.
struct Hub {
    options: Options,
    inbox: Inbox,
    standing: watch::Sender<Standing>,
    position: AtomicU64,
    /// Signals each commit after which a template may render otherwise.
    lookups: watch::Sender<()>,
    gate: Gate,
    seal: SealKey,
    intake: http::Intake,
    relay: tasks::Relay,
    built_in: OnceLock<(Name, Arc<dyn Tasks>)>,
    /// Closed when the writer's thread has ended.
    thread: watch::Receiver<()>,
}

impl CommandApi {
    /// Starts the writer's thread, which reads the log and then leads or stands by.
    pub fn start(options: Options) -> io::Result<Self> {
        let (alive, thread) = watch::channel(());
        let hub = Arc::new(Hub {
            inbox: Inbox::default(),
            standing: watch::Sender::new(Standing::Undecided),
            position: AtomicU64::new(0),
            lookups: watch::Sender::new(()),
            gate: Gate::new(&options.admin_token, options.log.clone()),
            seal: SealKey::new(&options.seal_key),
            intake: http::Intake::default(),
            relay: tasks::Relay::default(),
            built_in: OnceLock::new(),
            thread,
            options,
        });
        let api = Self(hub.clone());
        thread::Builder::new().name("writer".to_owned()).stack_size(WRITER_STACK_BYTES).spawn(move || {
            duty::run(&hub);
            drop(alive);
        })?;
        Ok(api)
    }

    /// The routes for commands, agents, tasks' output and variables. They check tokens themselves.
    pub fn router(&self) -> axum::Router {
        http::router(self.0.clone())
    }

    pub fn admit(&self, token: Option<&str>, needed: Role) -> Result<Actor, Problem> {
        self.0.gate.admit(token, needed)
    }

    /// As [`Self::admit`], with the bearer token in these headers.
    pub fn admit_request(&self, headers: &axum::http::HeaderMap, needed: Role) -> Result<Actor, Problem> {
        self.admit(gate::bearer(headers), needed)
    }

    /// Whether commands can be taken now, by this server or through it.
    pub fn check_ready(&self) -> Result<(), Problem> {
        self.0.standing.borrow().leader().map(drop)
    }

    /// Waits until this server leads, with its start-up records written, or stands by.
    pub async fn ready(&self) {
        let _ = self.0.standing.subscribe().wait_for(|standing| standing.leader().is_ok()).await;
    }

    /// The last record that this server knows to be committed.
    pub fn position(&self) -> Position {
        self.0.position.load(Ordering::Relaxed)
    }

    /// Resolves if the writer must stop for good.
    pub async fn fault(&self) -> String {
        let mut standing = self.0.standing.subscribe();
        loop {
            if let Standing::Failed { cause } = &*standing.borrow_and_update() {
                return cause.clone();
            }
            let _ = standing.changed().await;
        }
    }

    /// For the built-in agent. It goes straight to the writer, or over HTTP while another server leads.
    pub fn link(&self) -> Arc<dyn ServerLink> {
        Arc::new(agents::BuiltInLink::new(self.0.clone()))
    }

    /// Makes the built-in agent's tasks reachable for output and `exec`. It never returns.
    pub async fn offer(&self, caller: Caller, tasks: Arc<dyn Tasks>) {
        let _ = self.0.built_in.set((caller.node.clone(), tasks.clone()));
        HttpLink::to_leader(&self.0).offer(caller, tasks).await;
    }

    /// Sets the gauges that are not kept up to date as things happen.
    pub fn publish_gauges(&self) {
        metrics::gauge!("berth_leader").set(u8::from(*self.0.standing.borrow() == Standing::Leading));
        metrics::gauge!("berth_log_position").set(self.position() as f64);
        metrics::gauge!("berth_writer_queue").set(self.0.inbox.len() as f64);
    }

    /// Lets the writer finish its turn and give up the log.
    pub async fn stop(&self) {
        self.0.inbox.stop();
        let _ = self.0.thread.clone().changed().await;
    }
}

impl Hub {
    /// Looks at the committed state, on the writer's thread.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Cell) -> Result<T, berth_domain::Refusal> + Send + 'static,
    ) -> Result<T, Problem> {
        self.inbox.ask(|reply| Request::Read(Box::new(|cell| drop(reply.send(read(cell)))))).await
    }
}

/// 256 random bits, as hex digits.
pub fn random_secret() -> String {
    hex::encode(random_bytes::<32>())
}

fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel has random bytes");
    bytes
}

fn wall_clock() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
}
