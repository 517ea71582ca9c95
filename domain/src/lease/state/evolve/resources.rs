//! The events of pools' settings, resources and hooks.

use std::collections::BTreeMap;

use crate::{
    HookId, Name, Timestamp,
    lease::{
        Failure, FailureKind, Hook, ResourceState,
        event::{HookResult, ResourceRef},
        hooks::{backoff, script},
        state::{
            Origin, Pools, Resource,
            resource::{Declared, Wear},
        },
    },
    spec::{PoolSpec, Variables},
};

impl Pools {
    pub(super) fn apply_spec(&mut self, spec: PoolSpec, inventory: &[Name], dropped: &[Name], at: Timestamp) {
        let (name, declarations) = (spec.name.clone(), declarations(&spec));
        let pool = self.pools.entry(name.clone()).or_default();
        pool.broken.retain(|hook, _| script(&pool.spec, *hook) == script(&spec, *hook));
        pool.set_spec(spec);
        (pool.removing, pool.failed_creates, pool.refill_at) = (false, 0, at);
        for key in pool.line.keys() {
            pool.review_key(&key);
        }
        for id in pool.stock.quarantined.clone() {
            self.change_resource(&id, |resource| resource.not_before = at);
        }
        for (id, declared) in inventory.iter().zip(declarations) {
            if self.resources.contains_key(id) {
                self.change_resource(id, |resource| {
                    (resource.origin, resource.doomed) = (Origin::Fixed(declared), false)
                });
            } else {
                self.declare(id.clone(), name.clone(), declared, at);
            }
        }
        for id in dropped {
            self.retire(id, at);
        }
    }

    fn declare(&mut self, id: Name, pool: Name, declared: Declared, at: Timestamp) {
        let (node, origin, state) = (declared.node.clone(), Origin::Fixed(declared), ResourceState::Idle);
        self.add_resource(Resource { id, pool, origin, node, state, since: at, ..Resource::default() });
    }

    pub(super) fn stock(&mut self, ResourceRef { id, pool, node }: ResourceRef, key: Name, at: Timestamp) {
        self.add_resource(Resource { id, pool, key, node, since: at, not_before: at, ..Resource::default() });
    }

    pub(super) fn retire(&mut self, id: &Name, at: Timestamp) {
        self.change_resource(id, |resource| {
            resource.doomed = true;
            let is_unbegun = resource.state == ResourceState::Creating && resource.lease.is_none();
            let is_resting = matches!(resource.state, ResourceState::Idle | ResourceState::Quarantined);
            if (is_resting || is_unbegun) && resource.hook.is_none() {
                resource.enter(ResourceState::Destroying, at);
                resource.not_before = at;
            }
        });
    }

    pub(super) fn start_hook(&mut self, ResourceRef { id, node, .. }: ResourceRef, hook: Hook, run: HookId) {
        self.change_resource(&id, |resource| {
            (resource.node, resource.hook) = (node, Some((hook, run)));
            resource.attempts += 1;
            if hook == Hook::Prepare {
                resource.wear = Wear::Preparing;
            }
        });
    }

    pub(super) fn end_hook(&mut self, subject: &ResourceRef, hook: Hook, result: HookResult, at: Timestamp) {
        self.note_health(subject, hook, &result, at);
        if hook == Hook::Create && matches!(result, HookResult::Failed { .. }) {
            self.fall_back_to_proven_key(&subject.pool);
        }
        self.change_resource(&subject.id, |resource| {
            resource.hook = None;
            match result {
                HookResult::Lost => {}
                HookResult::Succeeded { env } => resource.succeed(hook, env, at),
                HookResult::Failed { then: ResourceState::Assigned, .. } => resource.wear = Wear::Prepared,
                HookResult::Failed { message, then, not_before } => {
                    if then != resource.state {
                        let attempts = resource.attempts;
                        resource.enter(then, at);
                        resource.attempts = if then == ResourceState::Quarantined { attempts } else { 0 };
                    }
                    (resource.fault, resource.not_before) = (Some(message), not_before);
                    resource.wear = Wear::Untouched;
                    resource.doomed |= resource.origin == Origin::Made;
                }
            }
        });
    }

    /// A hook that fails for one request says nothing of the pool, since its key or its parameters may be at fault.
    fn note_health(&mut self, subject: &ResourceRef, hook: Hook, result: &HookResult, at: Timestamp) {
        let is_for_request =
            self.resources[&subject.id].lease.is_some() && matches!(hook, Hook::Create | Hook::Prepare);
        let is_made = self.resources[&subject.id].origin == Origin::Made;
        let pool = self.pool_mut(&subject.pool);
        match result {
            HookResult::Lost => {}
            HookResult::Succeeded { .. } => {
                pool.broken.remove(&hook);
                if hook == Hook::Create {
                    pool.failed_creates = 0;
                }
            }
            HookResult::Failed { message, then, .. } => {
                if hook == Hook::Create {
                    pool.failed_creates += 1;
                    pool.refill_at = at + backoff(pool.failed_creates);
                }
                let failure = Failure::new(FailureKind::Hook, message.clone(), at);
                if *then == ResourceState::Quarantined {
                    pool.flag(Failure { resource: Some(subject.id.clone()), ..failure });
                } else if !is_for_request && hook != Hook::Destroy {
                    // The resource will be gone, so the failure is the pool's, unless that has lost the hook.
                    if !(is_made && pool.former.is_some()) {
                        pool.broken.insert(hook, message.clone());
                    }
                    pool.flag(failure);
                }
            }
        }
    }

    /// So that one request with a wrong key does not stop `min_idle`.
    fn fall_back_to_proven_key(&mut self, pool: &Name) {
        let made = self.pools[pool].stock.members.iter().map(|id| &self.resources[id]).filter(|unit| unit.has_folder);
        if let Some(key) = made.max_by_key(|unit| unit.since).map(|unit| unit.key.clone()) {
            self.pool_mut(pool).last_key = key;
        }
    }

    pub(super) fn discard(&mut self, id: &Name, forgotten: bool, at: Timestamp) {
        let resource = self.remove_resource(id);
        if let Some(successor) = &resource.successor {
            self.change_resource(successor, |successor| (successor.replaces, successor.since) = (None, at));
        }
        // It was put back in the inventory while it was being destroyed.
        if let Origin::Fixed(declared) = resource.origin
            && !resource.doomed
            && !forgotten
        {
            self.declare(resource.id, resource.pool, declared, at);
        }
    }
}

impl Resource {
    fn succeed(&mut self, hook: Hook, env: Variables, at: Timestamp) {
        (self.has_folder, self.fault) = (true, None);
        if hook == Hook::Prepare {
            (self.wear, self.prepare_output, self.attempts) = (Wear::Prepared, env, 0);
        } else {
            self.output.extend(env);
            self.become_idle(at);
        }
    }

    pub(super) fn become_idle(&mut self, at: Timestamp) {
        self.enter(ResourceState::Idle, at);
        self.wear = Wear::Untouched;
        self.prepare_output.clear();
        if self.declared().is_some() && self.lease.is_none() {
            self.key = Name::default();
        }
    }
}

fn declarations(spec: &PoolSpec) -> Vec<Declared> {
    let mut sharing = BTreeMap::<_, u64>::new();
    for label in spec.resources.iter().flat_map(|resource| &resource.labels) {
        *sharing.entry(label).or_default() += 1;
    }
    let declare = |resource: &crate::spec::FixedResource| Declared {
        name: resource.name.clone(),
        node: resource.node.clone().or_else(|| spec.node.clone()),
        labels: spec.labels.clone().into_iter().chain(resource.labels.clone()).collect(),
        env: resource.env.clone(),
        rarity: resource.labels.iter().map(|label| 1_000_000 / sharing[&label]).sum(),
    };
    spec.resources.iter().map(declare).collect()
}
