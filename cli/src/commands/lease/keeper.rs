//! Gets a lease and keeps it alive, through a server's restart.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

use berth_agent::{GuardedEnd, Uptime};
use berth_domain::{
    LeaseId, Name, Span,
    lease::{Acquire, EndReason, LeaseState, Release, Renew},
    spec::Variables,
};
use serde::{Deserialize, Serialize};

use super::EVICTION_PATIENCE;
use crate::{
    client::Client,
    context::Context,
    error::{Error, Exit, Result},
    interrupt::{self, Interrupt},
};

/// A new writer gives every lease a full TTL, so a waiter outlasts an outage. It gives up after this one.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What the server says of a lease.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Lease {
    #[serde(rename = "lease")]
    pub(super) id: LeaseId,
    pub(super) holder: Name,
    pub(super) state: LeaseState,
    pub(super) fence: Option<u64>,
    pub(super) ttl: Option<Span>,
    pub(super) env: Variables,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) place: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<EndReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) detail: Option<String>,
    /// Its holder was evicted, and is to run again.
    #[serde(default, skip_serializing)]
    pub(super) retry: bool,
}

impl Lease {
    pub(super) fn ttl(&self) -> Duration {
        self.ttl.unwrap_or(berth_domain::lease::DEFAULT_TTL).duration()
    }

    /// Of one that is being revoked or has ended.
    pub(super) fn loss(&self) -> Error {
        let code = if self.reason == Some(EndReason::Deadlock) { "deadlock" } else { "lease_ended" };
        Error::new(Exit::NoLease, code, self.detail.as_deref().unwrap_or_default()).with("lease", self.id.to_string())
    }
}

/// A lease as of a renewal. The server holds it for at least its TTL from when that was `sent`.
pub(super) struct Renewal {
    pub(super) lease: Lease,
    pub(super) sent: Uptime,
}

pub(super) enum News {
    Renewed(Box<Renewal>),
    /// A renewal got no answer, or one that another try may mend.
    Unanswered(LeaseId, Error),
    Ended(LeaseId, Error),
    Interrupted(Interrupt),
    Exited(GuardedEnd),
}

/// All that happens to this process comes to one thread, as [`News`].
pub(super) struct Keeper {
    pub(super) client: Client,
    pub(super) sender: Sender<News>,
    news: Receiver<News>,
    json: bool,
}

impl Keeper {
    pub(super) fn new(context: &Context) -> Result<Self> {
        let (sender, news) = mpsc::channel();
        let signals = sender.clone();
        interrupt::catch(move |interrupt| drop(signals.send(News::Interrupted(interrupt))))?;
        Ok(Self { client: context.client()?, sender, news, json: context.json })
    }

    pub(super) fn ask(&self, request: &Acquire) -> Result<Renewal> {
        let sent = Uptime::now();
        let answer = self.client.command("AcquireLease", request).map_err(|error| match error.code.as_str() {
            "busy" | "unsatisfiable" | "deadlock" => error.exiting(Exit::NoLease),
            _ => error,
        });
        Ok(Renewal { lease: answer?.result, sent })
    }

    /// Asks, and waits until the lease is held with time to spare. It is renewed from then on.
    pub(super) fn obtain(&self, request: &Acquire) -> Result<Renewal> {
        let obtained = self.ask(request).and_then(|first| self.await_grant(first));
        obtained.inspect_err(|error| self.await_stop_if_evicted(request, error))
    }

    fn await_grant(&self, mut latest: Renewal) -> Result<Renewal> {
        self.keep(&latest.lease);
        let mut told = None;
        loop {
            let (lease, age) = (&latest.lease, Uptime::now().since(latest.sent));
            match lease.state {
                LeaseState::Held if age < lease.ttl() / 2 => return Ok(latest),
                LeaseState::Held => {}
                LeaseState::Queued | LeaseState::Preparing => tell_progress(lease, &mut told),
                LeaseState::Revoking => return Err(self.release(lease, true).as_ref().unwrap_or(lease).loss()),
                LeaseState::Ended => return Err(lease.loss()),
            }
            match self.next(lease.id, Duration::MAX) {
                Some(News::Renewed(renewal)) => latest = *renewal,
                Some(News::Unanswered(_, error)) if error.exit != Exit::NoServer && age > lease.ttl() => {
                    return Err(error);
                }
                Some(News::Unanswered(_, error)) if age > LONGEST_OUTAGE.max(lease.ttl()) => return Err(error),
                Some(News::Ended(_, error)) => return Err(error),
                Some(News::Interrupted(interrupt)) => {
                    let outcome = if self.release(lease, true).is_ok() { "was cancelled" } else { "will expire" };
                    return Err(interrupt.error(&format!("the request {outcome}"), self.json));
                }
                _ => {}
            }
        }
    }

    /// Renews the lease in the background, until it is revoked or ends.
    pub(super) fn keep(&self, lease: &Lease) {
        let (id, ttl, mut state, sender) = (lease.id, lease.ttl(), lease.state, self.sender.clone());
        // A short block leaves most of the TTL for riding out an outage.
        let block = (ttl / 10).min(Duration::from_secs(5));
        let answer_time = (ttl / 4).clamp(Duration::from_secs(1), Duration::from_secs(5));
        let client = self.client.with_timeouts(block + answer_time, Duration::ZERO);
        thread::spawn(move || {
            let mut is_fresh = true;
            while !matches!(state, LeaseState::Revoking | LeaseState::Ended) {
                let (sent, block) = (Uptime::now(), is_fresh.then_some(Span(block.as_millis() as u64)));
                let answer = client.command::<Lease>("RenewLease", &Renew { lease: id, block, state: Some(state) });
                is_fresh = answer.is_ok();
                let news = match answer {
                    Ok(answer) => {
                        state = answer.result.state;
                        News::Renewed(Renewal { lease: answer.result, sent }.into())
                    }
                    Err(error) if matches!(error.code.as_str(), "lease_ended" | "not_found") => {
                        state = LeaseState::Ended;
                        News::Ended(id, error.exiting(Exit::NoLease))
                    }
                    Err(error) => News::Unanswered(id, error),
                };
                let _ = sender.send(news);
                if !is_fresh {
                    thread::sleep(RETRY_PAUSE);
                }
            }
        });
    }

    /// The next news that is not of an earlier lease.
    pub(super) fn next(&self, lease: LeaseId, patience: Duration) -> Option<News> {
        std::iter::from_fn(|| self.news.recv_timeout(patience).ok()).find(|news| match news {
            News::Renewed(renewal) => renewal.lease.id == lease,
            News::Unanswered(id, _) | News::Ended(id, _) => *id == lease,
            News::Interrupted(_) | News::Exited(_) => true,
        })
    }

    /// It tries for no longer than the lease would last anyway.
    pub(super) fn release(&self, lease: &Lease, failed: bool) -> Result<Lease> {
        let patience = lease.ttl().clamp(Duration::from_secs(2), Duration::from_secs(30));
        let client = self.client.with_timeouts(patience.min(Duration::from_secs(5)), patience);
        Ok(client.command("ReleaseLease", &Release { lease: lease.id, failed })?.result)
    }

    pub(super) fn await_stop_if_evicted(&self, request: &Acquire, error: &Error) {
        let is_eviction = error.code == "deadlock" || error.code == "lease_ended" && error.detail.contains("deadlock:");
        if request.nested && is_eviction {
            let mut news = std::iter::from_fn(|| self.news.recv_timeout(EVICTION_PATIENCE).ok());
            news.find(|news| matches!(news, News::Interrupted(_)));
        }
    }
}

/// On standard error, and only what is new.
fn tell_progress(lease: &Lease, told: &mut Option<String>) {
    let detail = lease.detail.as_deref().unwrap_or_default();
    let line = match lease.place {
        Some(place) => format!("waiting, number {place} in line: {detail}"),
        None if lease.state == LeaseState::Queued => format!("waiting: {detail}"),
        None => format!("preparing: {detail}"),
    };
    if told.as_ref() != Some(&line) {
        note!("berth: {line}");
        *told = Some(line);
    }
}
