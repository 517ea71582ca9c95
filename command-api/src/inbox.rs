//! The queue before the writer's thread. It is bounded, and signs of life have a lane of their own.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use berth_domain::{Command, Refusal, lease::LeaseRequest, node::NodeRequest};
use tokio::sync::oneshot;

use crate::{
    problem::Problem,
    writer::{Reply, Request},
};

const MOST_URGENT: usize = 200_000;
const MOST_ORDINARY: usize = 1024;
/// A queue of this length is also full once its oldest request has waited for [`LONGEST_WAIT`].
const LONG_QUEUE: usize = 64;
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const ORDINARY_IN_A_TURN: usize = 256;

#[derive(Default)]
pub(crate) struct Inbox {
    lanes: Mutex<Lanes>,
    bell: Condvar,
}

#[derive(Default)]
struct Lanes {
    urgent: VecDeque<Request>,
    ordinary: VecDeque<(Instant, Request)>,
    /// Whether this server leads.
    open: bool,
    /// Ringing the bell is a system call, which a busy writer is spared.
    asleep: bool,
    stopping: bool,
}

impl Inbox {
    /// Queues the request that `make` builds around a reply, and waits for that.
    pub(crate) async fn ask<T>(&self, make: impl FnOnce(Reply<T>) -> Request) -> Result<T, Problem> {
        let (reply, answer) = oneshot::channel::<Result<T, Refusal>>();
        self.post(make(reply))?;
        let lost = "the server could not confirm the request with its log, so it may or may not have acted; \
            send it again with the same Idempotency-Key";
        Ok(answer.await.map_err(|_| Problem::unavailable(lost))??)
    }

    /// Lets a command be refused before it is read and parsed.
    pub(crate) fn check_room(&self) -> Result<(), Problem> {
        self.lock().check_room()
    }

    pub(crate) fn len(&self) -> usize {
        let lanes = self.lock();
        lanes.urgent.len() + lanes.ordinary.len()
    }

    fn post(&self, request: Request) -> Result<(), Problem> {
        let mut lanes = self.lock();
        if !lanes.open {
            return Err(Problem::unavailable("this server does not lead the cell just now"));
        } else if !is_urgent(&request) {
            lanes.check_room()?;
            lanes.ordinary.push_back((Instant::now(), request));
        } else if lanes.urgent.len() < MOST_URGENT {
            lanes.urgent.push_back(request);
        } else {
            return Err(Problem::overloaded(format!("{MOST_URGENT} heartbeats, reports and renewals are waiting")));
        }
        if std::mem::take(&mut lanes.asleep) {
            drop(lanes);
            self.bell.notify_one();
        }
        Ok(())
    }

    /// Moves requests to `taken`, the urgent ones before the others. While there are none it waits, until `until`.
    /// False once the server is stopping.
    pub(crate) fn take(&self, taken: &mut VecDeque<Request>, until: Option<Instant>) -> bool {
        let mut lanes = self.lock();
        while taken.is_empty() && lanes.urgent.is_empty() && lanes.ordinary.is_empty() && !lanes.stopping {
            lanes.asleep = true;
            lanes = match until.map(|until| until.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => break,
                Some(wait) => self.bell.wait_timeout(lanes, wait).unwrap_or_else(PoisonError::into_inner).0,
                None => self.bell.wait(lanes).unwrap_or_else(PoisonError::into_inner),
            };
        }
        lanes.asleep = false;
        let left_over = taken.split_off(taken.partition_point(is_urgent));
        let room = ORDINARY_IN_A_TURN.saturating_sub(left_over.len()).min(lanes.ordinary.len());
        taken.extend(lanes.urgent.drain(..).chain(left_over));
        taken.extend(lanes.ordinary.drain(..room).map(|(_, request)| request));
        !lanes.stopping
    }

    pub(crate) fn open(&self) {
        self.lock().open = true;
    }

    /// Drops what is queued, which tells its senders.
    pub(crate) fn close(&self) {
        let mut lanes = self.lock();
        *lanes = Lanes { stopping: lanes.stopping, ..Lanes::default() };
    }

    pub(crate) fn stop(&self) {
        self.lock().stopping = true;
        self.bell.notify_one();
    }

    /// Sleeps for `pause`. False once the server is stopping.
    pub(crate) fn rest(&self, pause: Duration) -> bool {
        let waited = self.bell.wait_timeout_while(self.lock(), pause, |lanes| !lanes.stopping);
        !waited.unwrap_or_else(PoisonError::into_inner).0.stopping
    }

    fn lock(&self) -> MutexGuard<'_, Lanes> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lanes {
    fn check_room(&self) -> Result<(), Problem> {
        let waiting = self.ordinary.len();
        let is_slow = || self.ordinary.front().is_some_and(|(since, _)| since.elapsed() > LONGEST_WAIT);
        if waiting >= MOST_ORDINARY || (waiting >= LONG_QUEUE && is_slow()) {
            return Err(Problem::overloaded(format!("{waiting} commands are waiting for the writer")));
        }
        Ok(())
    }
}

/// What keeps things alive or frees them must get through when new work does not.
fn is_urgent(request: &Request) -> bool {
    match request {
        Request::Renew { .. } | Request::Heartbeat { .. } | Request::Orders { .. } => true,
        Request::Command { command, .. } => matches!(
            command,
            Command::Node(NodeRequest::Join { .. } | NodeRequest::Report { .. })
                | Command::Lease(LeaseRequest::Release(_) | LeaseRequest::DeclareWait(_))
        ),
        Request::Read(_) => false,
    }
}

#[cfg(test)]
mod tests {
    use berth_domain::{AgentId, protocol::Caller};

    use super::*;

    #[test]
    fn a_full_inbox_refuses_commands_and_puts_a_heartbeat_first() {
        let inbox = Inbox::default();
        inbox.open();
        let refusal = (0..=MOST_ORDINARY).find_map(|_| inbox.post(Request::Read(Box::new(|_| {}))).err());
        assert_eq!(refusal.map(|problem| problem.status.as_u16()), Some(429));

        let caller = Caller { node: "node".into(), agent: AgentId(1) };
        inbox.post(Request::Heartbeat { caller, reply: oneshot::channel().0 }).unwrap();
        let mut taken = VecDeque::new();
        inbox.take(&mut taken, None);
        assert!(matches!(taken[0], Request::Heartbeat { .. }));
        assert_eq!(inbox.check_room(), Ok(()));
    }
}
