//! A build that leases a working copy, waits for the build before it, works, and releases. Some vanish instead.

use std::time::Duration;

use berth_command_api::writer::{Answer, Request};
use berth_domain::{
    Command, LeaseId, Name, Span,
    lease::{Acquire, DeclareWait, LeaseRequest, Release, Renew},
};
use serde_json::Value;

use crate::{
    network::{Call, Network, Order, admin},
    workload::COPIES,
};

const TTL: Span = Span::seconds(6);

pub struct Build {
    pub name: Name,
    key: Name,
    /// Until it has finished.
    before: Option<Name>,
    may_vanish: bool,
    stage: Stage,
}

enum Stage {
    RestingUntil(Duration),
    Acquiring(Order),
    Leasing(Lease),
    /// With whether the work is done.
    Releasing(Order, bool),
    Over,
}

#[derive(Default)]
struct Lease {
    id: LeaseId,
    grant: Option<Grant>,
    next_renewal: Duration,
    renewal: Option<Call<Answer>>,
    wait: Option<Order>,
}

/// What a build works in.
pub struct Grant {
    pub resource: String,
    pub fence: u64,
    /// The TTL counts from when the last renewal that succeeded was sent.
    deadline: Duration,
}

impl Build {
    pub fn new(number: usize, network: &mut Network) -> Self {
        let name = |number| Name::from(format!("build-{number}"));
        let (key, before) = (network.pick(&["a", "b", "c", "d"]).into(), number.checked_sub(1).map(name));
        let may_vanish = network.random.usize(..5) == 0;
        Self { name: name(number), key, before, may_vanish, stage: Stage::RestingUntil(network.within(20)) }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    pub fn grant(&self, now: Duration) -> Option<&Grant> {
        let Stage::Leasing(lease) = &self.stage else { return None };
        lease.grant.as_ref().filter(|grant| now < grant.deadline)
    }

    pub fn act(&mut self, network: &mut Network) {
        let next = match &mut self.stage {
            Stage::RestingUntil(time) => {
                (network.now >= *time).then(|| Stage::Acquiring(network.order(self.acquire())))
            }
            Stage::Acquiring(order) => network.pursue(order).map(|answer| match answer {
                Ok(Answer { result, .. }) => {
                    let id = result["lease"].as_str().and_then(|id| id.parse().ok()).expect("a lease's id");
                    Stage::Leasing(Lease { id, ..Lease::default() })
                }
                Err(_) => Stage::RestingUntil(network.within(2)),
            }),
            Stage::Leasing(Lease { grant: Some(_), .. }) if self.may_vanish && network.fault_every(2.0) => {
                Some(Stage::Over)
            }
            Stage::Leasing(lease) => lease.keep(network).or_else(|| lease.work(&self.name, &mut self.before, network)),
            Stage::Releasing(order, is_done) => network
                .pursue(order)
                .map(|_| if *is_done { Stage::Over } else { Stage::RestingUntil(network.within(2)) }),
            Stage::Over => None,
        };
        if let Some(next) = next {
            self.stage = next;
        }
    }

    fn acquire(&self) -> Command {
        let (pool, key, holder) = (Some(COPIES.into()), Some(self.key.clone()), Some(self.name.clone()));
        let acquire = Acquire { pool, key, holder, ttl: Some(TTL), retry: true, ..Acquire::default() };
        Command::Lease(LeaseRequest::Acquire(Box::new(acquire)))
    }
}

impl Lease {
    /// Renews, and gives the next stage if the lease is lost.
    fn keep(&mut self, network: &mut Network) -> Option<Stage> {
        if self.grant.as_ref().is_some_and(|grant| network.now >= grant.deadline) {
            return Some(self.release(false, network));
        } else if network.now < self.next_renewal {
            return None;
        }
        let renew = Renew { lease: self.id, block: self.grant.is_none().then_some(Span::seconds(1)), state: None };
        let (sent, answer) =
            network.ask(&mut self.renewal, |reply| Request::Renew { actor: admin(), renew: renew.clone(), reply })?;
        let result = answer.map_or(Value::Null, |answer| answer.result);
        match result["state"].as_str() {
            Some("queued" | "preparing") => {}
            Some("held") => {
                let resource = result["env"]["BERTH_RESOURCE"].as_str().expect("a grant names its resource").to_owned();
                let fence = result["fence"].as_u64().expect("a grant has a fence");
                self.grant = Some(Grant { resource, fence, deadline: sent + TTL.duration() });
                self.next_renewal = sent + TTL.duration() / 3;
            }
            _ => return Some(self.release(false, network)),
        }
        None
    }

    fn work(&mut self, holder: &Name, before: &mut Option<Name>, network: &mut Network) -> Option<Stage> {
        self.grant.as_ref()?;
        let Some(target) = before.clone() else { return network.every(1.5).then(|| self.release(true, network)) };
        let declare = || DeclareWait { holder: holder.clone(), target, block: Some(Span::seconds(1)), resumed: false };
        let wait = self.wait.get_or_insert_with(|| network.order(Command::Lease(LeaseRequest::DeclareWait(declare()))));
        if network.pursue(wait)?.is_ok_and(|answer| answer.result["finished"] == true) {
            *before = None;
        }
        self.wait = None;
        None
    }

    fn release(&self, is_done: bool, network: &mut Network) -> Stage {
        let release = LeaseRequest::Release(Release { lease: self.id, failed: !is_done });
        Stage::Releasing(network.order(Command::Lease(release)), is_done)
    }
}
