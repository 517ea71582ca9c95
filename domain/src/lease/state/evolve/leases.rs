//! The events of a lease's life.

use crate::{
    LeaseId, Name, Timestamp,
    lease::{
        EndReason, Failure, FailureKind, HolderState, LeaseState, ResourceState, WaitTime,
        event::{Admission, Claim, Ending, LeaseRef, Terms},
        state::{
            Lease, Origin, Pools, Resource, Tally,
            lease::Grant,
            resource::{Predecessor, Wear},
            tally_lease,
        },
    },
};

impl Pools {
    pub(super) fn request(&mut self, terms: Terms) {
        self.arrivals = self.arrivals.max(terms.arrival);
        for ask in &terms.asks {
            self.pool_mut(&ask.pool).last_key = ask.key.clone();
        }
        let held_back = self.join_holder(&terms) == HolderState::HeldBack;
        let lease = Lease { held_back, ..Lease::new(terms) };
        tally_lease(&mut self.pools, &lease, Tally::In);
        self.leases.insert(lease.id(), lease.into());
    }

    pub(super) fn admit(&mut self, id: LeaseId, Admission { claims, overtook }: Admission, at: Timestamp) {
        let wanted: Vec<_> = self.leases[&id].wanted().map(|ask| (ask.pool.clone(), ask.key.clone())).collect();
        self.change_lease(id, |lease| {
            (lease.state, lease.stalled) = (LeaseState::Preparing, false);
            lease.resources = claims.iter().map(Claim::id).cloned().collect();
        });
        for (claim, (pool, key)) in claims.into_iter().zip(wanted) {
            self.pool_mut(&pool).clear_stall();
            self.claim(claim, Resource { pool, key, lease: Some(id), since: at, ..Resource::default() });
        }
        for other in overtook {
            self.change_lease(other, |other| other.overtaken += 1);
        }
    }

    /// `wanted` is the resource as the lease would have it made.
    fn claim(&mut self, claim: Claim, wanted: Resource) {
        match claim {
            Claim::Slot { id, number } => {
                self.add_resource(Resource {
                    id,
                    origin: Origin::Slot(number),
                    state: ResourceState::Assigned,
                    ..wanted
                });
            }
            Claim::Existing { id, node } => self.change_resource(&id, |resource| {
                (resource.lease, resource.key) = (wanted.lease, wanted.key);
                resource.node = resource.node.take().or(node);
                if resource.state == ResourceState::Idle {
                    resource.since = wanted.since;
                }
            }),
            Claim::New { id, node, replaces, not_before } => {
                let node = Some(node);
                let replaces = replaces.map(|victim| {
                    self.change_resource(&victim, |victim| {
                        victim.successor = Some(id.clone());
                        if victim.state == ResourceState::Idle {
                            (victim.doomed, victim.since) = (true, wanted.since);
                        }
                    });
                    let Resource { key, node: its_node, .. } = &*self.resources[&victim];
                    Predecessor { same_key: *key == wanted.key, same_node: *its_node == node, id: victim }
                });
                self.add_resource(Resource { id, node, replaces, not_before, ..wanted });
            }
        }
    }

    pub(super) fn grant(&mut self, subject: &LeaseRef, fence: u64, at: Timestamp) {
        self.last_fence = fence;
        self.change_lease(subject.id, |lease| {
            (lease.state, lease.granted) = (LeaseState::Held, Some(Grant { fence, at }))
        });
        for id in &subject.resources {
            self.change_resource(id, |resource| resource.wear = Wear::Prepared);
        }
        let waited_ms = at.since(self.leases[&subject.id].terms.at).0;
        for pool in &subject.pools {
            self.pool_mut(pool).count_wait(WaitTime { granted_at: at, waited_ms });
        }
    }

    pub(super) fn requeue(&mut self, id: LeaseId, cause: String, setback: bool, at: Timestamp) {
        self.let_go(id, at);
        let Lease { held_back, terms, .. } = &*self.leases[&id];
        if *held_back {
            self.change_holder(&terms.holder.clone(), |holder| {
                (holder.state, holder.since, holder.evicted) = (HolderState::Live, at, None);
            });
        }
        self.change_lease(id, |lease| {
            if std::mem::take(&mut lease.held_back) {
                lease.queued_at = at;
            } else {
                lease.setback = Some(cause);
            }
            lease.state = LeaseState::Queued;
            lease.setbacks += u32::from(setback);
            lease.resources.clear();
        });
    }

    pub(super) fn stall(&mut self, subject: &LeaseRef, message: &str, at: Timestamp) {
        self.change_lease(subject.id, |lease| lease.stalled = true);
        let failure = self.failure_of(subject.id, FailureKind::Stall, message.to_owned(), at);
        for pool in &subject.pools {
            self.pool_mut(pool).flag_and_notify(failure.clone());
        }
    }

    pub(super) fn revoke(&mut self, id: LeaseId, ending: Ending) {
        self.change_lease(id, |lease| {
            (lease.state, lease.revoked_at, lease.ending) = (LeaseState::Revoking, Some(ending.at), Some(ending));
        });
    }

    pub(super) fn end(&mut self, subject: &LeaseRef, ending: Ending) {
        let (id, at) = (subject.id, ending.at);
        // What an actor did on purpose is no failure, and a deadlock is flagged as a whole.
        let is_failure = match ending.reason {
            EndReason::Expired | EndReason::SetupFailed | EndReason::Unsatisfiable => true,
            EndReason::Revoked => ending.by.is_none(),
            _ => false,
        };
        self.let_go(id, at);
        self.change_lease(id, |lease| {
            (lease.state, lease.ending) = (LeaseState::Ended, Some(ending));
            (lease.stalled, lease.setback) = (false, None);
        });
        self.ended.push_back((at, id));
        let failure = is_failure.then(|| self.failure_of(id, FailureKind::Lease, self.leases[&id].tell_end(), at));
        for pool in &subject.pools {
            let pool = self.pool_mut(pool);
            pool.clear_stall();
            if let Some(failure) = &failure {
                pool.flag(failure.clone());
            }
        }
        self.leave_holder(id);
    }

    fn failure_of(&self, id: LeaseId, kind: FailureKind, message: String, at: Timestamp) -> Failure {
        let terms = &self.leases[&id].terms;
        Failure {
            holder: Some(terms.holder.clone()),
            job: terms.job_name(),
            lease: Some(id),
            ..Failure::new(kind, message, at)
        }
    }

    fn let_go(&mut self, lease: LeaseId, at: Timestamp) {
        for id in self.leases[&lease].resources.clone() {
            self.let_go_of(&id, at);
        }
    }

    fn let_go_of(&mut self, id: &Name, at: Timestamp) {
        let resource = &self.resources[id];
        if resource.is_slot() || resource.is_only_planned() {
            let resource = self.remove_resource(id);
            if let Some(predecessor) = &resource.replaces {
                self.change_resource(&predecessor.id, |predecessor| predecessor.successor = None);
            }
            if let Some(successor) = &resource.successor {
                self.change_resource(successor, |successor| successor.replaces = None);
            }
            return;
        }
        let has_clean = self.pools[&resource.pool].spec_of(resource).clean.is_some();
        self.change_resource(id, |resource| {
            resource.lease = None;
            if resource.state != ResourceState::Assigned {
                return;
            }
            // A `prepare` that is cut off must be dead before the next grant, which an empty `clean` sees to.
            if resource.wear == Wear::Preparing || resource.wear == Wear::Prepared && has_clean {
                resource.enter(ResourceState::Cleaning, at);
                (resource.hook, resource.last_key) = (None, resource.key.clone());
            } else {
                resource.become_idle(at);
            }
        });
    }
}
