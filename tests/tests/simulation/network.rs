//! Time, chance, and the way to the servers, on which messages are lost, delayed and repeated.

use std::time::Duration;

use berth_command_api::writer::{Answer, Reply, Request};
use berth_domain::{Actor, Command, Hash, Idempotency, Refusal, Role};
use fastrand::Rng;
use tokio::sync::oneshot::{self, Receiver, error::TryRecvError};

use crate::servers::SERVERS;

const PATIENCE: Duration = Duration::from_secs(2);

pub struct Network {
    pub now: Duration,
    /// How long ago the last moment was.
    pub elapsed: Duration,
    pub random: Rng,
    pub is_stormy: bool,
    /// Where clients believe the writer to be.
    pub leader: usize,
    /// With when and where each arrives.
    in_flight: Vec<(Duration, usize, Request)>,
    /// Each key with the answer that its client got.
    pub acknowledged: Vec<(String, Answer)>,
    keys: u64,
}

pub struct Call<T> {
    pub sent: Duration,
    until: Duration,
    /// None if the answer is lost.
    receiver: Option<Receiver<Result<T, Refusal>>>,
}

/// A command that is sent again, under the same key, until it is answered.
pub struct Order {
    key: String,
    pub command: Command,
    call: Option<Call<Answer>>,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let (now, elapsed, leader, in_flight, acknowledged, keys) = Default::default();
        Self { now, elapsed, random: Rng::with_seed(seed), is_stormy: false, leader, in_flight, acknowledged, keys }
    }

    /// True about once in so many seconds.
    pub fn every(&mut self, seconds: f64) -> bool {
        self.random.f64() * seconds < self.elapsed.as_secs_f64()
    }

    /// As [`Self::every`], but never in the calm.
    pub fn fault_every(&mut self, seconds: f64) -> bool {
        self.is_stormy && self.every(seconds)
    }

    pub fn within(&mut self, seconds: u64) -> Duration {
        self.now + Duration::from_millis(self.random.u64(..seconds * 1000))
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Sends the request if there is no call, and gives its answer once there is one. It tries again by itself.
    pub fn ask<T>(
        &mut self,
        slot: &mut Option<Call<T>>,
        request: impl Fn(Reply<T>) -> Request,
    ) -> Option<(Duration, Result<T, Refusal>)> {
        let Some(call) = slot else {
            *slot = Some(self.send(request));
            return None;
        };
        match call.receiver.as_mut().map(Receiver::try_recv) {
            Some(Ok(answer)) => return slot.take().map(|call| (call.sent, answer)),
            Some(Err(TryRecvError::Closed)) => (call.receiver, call.until) = (None, self.within(1)),
            _ if self.now >= call.until => *slot = None,
            _ => {}
        }
        None
    }

    pub fn order(&mut self, command: Command) -> Order {
        self.keys += 1;
        Order { key: format!("key-{}", self.keys), command, call: None }
    }

    /// Gives the order's answer once there is one.
    pub fn pursue(&mut self, order: &mut Order) -> Option<Result<Answer, Refusal>> {
        let Order { key, command, call } = order;
        let (_, answer) = self.ask(call, |reply| {
            let idempotency = Some(Idempotency { key: key.clone(), digest: Hash::of(key.as_bytes()) });
            Request::Command { actor: admin(), idempotency, command: command.clone(), reply }
        })?;
        self.acknowledged.extend(answer.iter().map(|answer| (key.clone(), answer.clone())));
        Some(answer)
    }

    pub fn arrivals(&mut self, server: usize) -> impl Iterator<Item = Request> {
        let now = self.now;
        self.in_flight.extract_if(.., move |(time, to, _)| *time <= now && *to == server).map(|(.., request)| request)
    }

    fn send<T>(&mut self, request: impl Fn(Reply<T>) -> Request) -> Call<T> {
        let (reply, receiver) = oneshot::channel();
        let (mut arrival, mut server, mut receiver) = (self.now, self.leader, Some(receiver));
        match if self.is_stormy { self.random.usize(..40) } else { usize::MAX } {
            0 => return Call { sent: self.now, until: self.now + PATIENCE, receiver: None },
            1 => receiver = None,
            2 => arrival = self.within(4),
            3 => server = self.random.usize(..SERVERS),
            4 | 5 => {
                let later = self.within(4);
                self.in_flight.push((later, server, request(oneshot::channel().0)));
            }
            _ => {}
        }
        self.in_flight.push((arrival, server, request(reply)));
        Call { sent: self.now, until: self.now + PATIENCE, receiver }
    }
}

pub fn admin() -> Actor {
    Actor { name: "admin".into(), role: Role::Admin, node: None }
}
