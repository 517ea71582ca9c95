//! Two servers that share the log. They crash, freeze, claim it at the wrong time, and have clocks that jump.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use berth_command_api::writer::{Replica, Request, Surroundings, Writer};
use berth_domain::{Cell, Span, Timestamp, log::LogError};
use fastrand::Rng;

use crate::{log::Log, network::Network, support::BEGINNING};

pub const SERVERS: usize = 2;
const NODE_TTL: Span = Span::seconds(8);
const TAKEOVER_AFTER: Duration = Duration::from_secs(2);

pub struct Servers {
    log: Log,
    servers: [Server; SERVERS],
    /// When the holder of the last claim last showed a sign of life.
    last_beat: Option<Duration>,
}

#[derive(Default)]
struct Server {
    writer: Option<Writer>,
    replica: Option<Replica>,
    inbox: VecDeque<Request>,
    /// It is down or frozen until then.
    away_until: Duration,
    clock: Arc<Clock>,
}

/// In milliseconds.
#[derive(Default)]
struct Clock {
    monotonic: AtomicU64,
    /// The wall clock is this far ahead. It wraps around, to be behind.
    error: AtomicU64,
}

struct Machine(Arc<Clock>, Rng);

impl Surroundings for Machine {
    fn wall(&self) -> Timestamp {
        Timestamp((BEGINNING.0 + self.0.monotonic.load(Relaxed)).wrapping_add(self.0.error.load(Relaxed)))
    }

    fn monotonic(&self) -> Duration {
        Duration::from_millis(self.0.monotonic.load(Relaxed))
    }

    fn random(&mut self) -> u64 {
        self.1.u64(..)
    }
}

impl Servers {
    pub fn new(log: Log) -> Self {
        Self { log, servers: Default::default(), last_beat: None }
    }

    pub fn act(&mut self, network: &mut Network) {
        if !network.is_stormy {
            self.log.fail_next_append(None);
        } else if network.every(25.0) {
            self.log.fail_next_append(Some(network.random.usize(..3)));
        }
        for number in 0..SERVERS {
            let server = &mut self.servers[number];
            server.clock.monotonic.store(network.now.as_millis() as u64, Relaxed);
            server.suffer(network);
            server.inbox.extend(network.arrivals(number));
            if network.now >= server.away_until
                && let Err(error) = self.work(number, network)
            {
                assert!(!matches!(error, LogError::Damaged(_)), "{error}");
                self.servers[number].crash(network.now);
            }
        }
    }

    /// What each server believes, be it a writer, a deposed one or a standby.
    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        let writers = self.servers.iter().filter_map(|server| server.writer.as_ref().map(Writer::cell));
        writers.chain(self.servers.iter().filter_map(|server| server.replica.as_ref().map(Replica::cell)))
    }

    fn work(&mut self, number: usize, network: &mut Network) -> Result<(), LogError> {
        let server = &mut self.servers[number];
        if let Some(writer) = &mut server.writer {
            if network.leader == number {
                self.last_beat = Some(network.now);
            } else if network.every(2.0) {
                // As an idle writer does, to learn that it has been deposed.
                server.inbox.push_back(Request::Read(Box::new(|_| {})));
            }
            for _ in 0..1000 {
                if server.inbox.is_empty() && writer.next_turn().is_none_or(|due| due > network.now) {
                    return Ok(());
                }
                writer.turn(&mut server.inbox)?;
            }
            panic!("the writer does not come to rest");
        }
        server.inbox.clear();
        let mut replica = match server.replica.take() {
            Some(replica) => replica,
            None => Replica::load(Arc::new(self.log.clone()), Arc::new(self.log.clone()))?,
        };
        if self.last_beat.is_none_or(|beat| network.now > beat + TAKEOVER_AFTER) || network.fault_every(60.0) {
            (network.leader, self.last_beat) = (number, Some(network.now));
            let machine = Box::new(Machine(server.clock.clone(), network.random.fork()));
            server.writer = Some(replica.lead(&number.to_string(), machine, NODE_TTL)?);
        } else {
            if network.fault_every(5.0) {
                replica.follow(Duration::ZERO)?;
            }
            server.replica = Some(replica);
        }
        Ok(())
    }
}

impl Server {
    fn suffer(&mut self, network: &mut Network) {
        if network.fault_every(60.0) {
            self.crash(network.within(3));
        } else if network.fault_every(40.0) {
            self.away_until = network.within(10);
        } else if network.fault_every(40.0) {
            self.clock.error.fetch_add(network.random.i64(-300_000..300_000) as u64, Relaxed);
        }
    }

    fn crash(&mut self, until: Duration) {
        *self = Self { away_until: until, clock: self.clock.clone(), ..Self::default() };
    }
}
