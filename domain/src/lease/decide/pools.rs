//! The operator's commands.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Name, Refusal, Timestamp,
    lease::{
        LeaseState, Override, PoolEvent, ResourceState,
        event::Retirement,
        state::{Pool, Pools, Resource},
    },
    limits,
    spec::PoolSpec,
    wording::{counted, listed},
};

/// Fixed resources in one file.
const MOST_FIXED: usize = 10_000;

impl Pools {
    pub(super) fn decide_apply(&self, specs: Vec<PoolSpec>, at: Timestamp) -> Result<Vec<PoolEvent>, Refusal> {
        check_specs(&specs)?;
        let (mut events, mut new_ids) = (Vec::new(), BTreeSet::new());
        for spec in specs {
            let pool = self.pools.get(&spec.name);
            let members = pool.into_iter().flat_map(|pool| &pool.stock.members).map(|id| &*self.resources[id]);
            let mut fixed: BTreeMap<_, _> =
                members.filter(|unit| unit.declared().is_some()).map(|unit| (unit.name(), unit)).collect();
            let (mut inventory, mut is_complete) = (Vec::new(), true);
            for declared in &spec.resources {
                let known = fixed.remove(&declared.name);
                is_complete &= known.is_some_and(|unit| !unit.doomed);
                inventory.push(
                    known.map_or_else(
                        || self.fixed_id(&spec.name, &declared.name, &mut new_ids),
                        |unit| unit.id.clone(),
                    ),
                );
            }
            if is_complete && pool.is_some_and(|pool| pool.spec == spec && !has_work_to_retry(pool)) {
                continue;
            }
            let dropped = fixed.values().filter(|unit| !unit.doomed).map(|unit| unit.id.clone()).collect();
            events.push(PoolEvent::Applied { spec: spec.into(), inventory, dropped, at });
        }
        Ok(events)
    }

    /// Its name, unless another pool's resource has that.
    fn fixed_id(&self, pool: &Name, name: &Name, new_ids: &mut BTreeSet<Name>) -> Name {
        let mut id = name.clone();
        while self.resources.contains_key(&id) || !new_ids.insert(id.clone()) {
            id = format!("{pool}/{id}").into();
        }
        id
    }

    pub(super) fn decide_remove(&self, name: &Name) -> Result<Vec<PoolEvent>, Refusal> {
        let pool = self.known_pool(name)?;
        if !pool.line.served.is_empty() {
            let (leases, holders) = (counted(pool.line.served.len(), "lease"), self.holders_listed(pool, None));
            let detail = format!("pool {name} has {leases}, of {holders}; wait for them, or revoke them");
            return Err(Refusal::conflict("in_use", detail));
        }
        Ok(Vec::from_iter((!pool.removing).then(|| PoolEvent::RemovalBegun { pool: name.clone() })))
    }

    pub(super) fn decide_override(
        &self,
        name: &str,
        action: Override,
        at: Timestamp,
    ) -> Result<Vec<PoolEvent>, Refusal> {
        let unit = self.named_resource(name)?;
        let resource = unit.reference();
        let is_quarantined = unit.state == ResourceState::Quarantined;
        Ok(Vec::from_iter(match action {
            Override::Disable => (!unit.disabled).then_some(PoolEvent::Disabled { resource }),
            Override::Enable => (unit.disabled || is_quarantined).then_some(PoolEvent::Enabled { resource }),
            Override::Destroy => (!unit.doomed || is_quarantined).then_some(PoolEvent::Retired {
                resource,
                cause: Retirement::Override,
                at,
            }),
            Override::Forget => return self.decide_forget(unit, at),
        }))
    }

    fn decide_forget(&self, resource: &Resource, at: Timestamp) -> Result<Vec<PoolEvent>, Refusal> {
        let id = &resource.id;
        let mut events = Vec::new();
        if let Some(lease) = resource.lease.map(|lease| &self.leases[&lease]) {
            if lease.state != LeaseState::Preparing {
                let (holder, lease) = (&lease.terms.holder, lease.id());
                let detail = format!("resource {id} is held by {holder}; first run `berth lease revoke {lease}`");
                return Err(Refusal::conflict("in_use", detail));
            }
            events.push(self.requeuing(lease, format!("resource {id} was forgotten"), false, at));
        }
        if events.is_empty() || !resource.is_only_planned() {
            events.push(resource.gone(true, at));
        }
        Ok(events)
    }

    /// By its id, or as `POOL/NAME`.
    pub(in crate::lease) fn named_resource(&self, name: &str) -> Result<&Resource, Refusal> {
        let is_shown = |unit: &&Resource| !unit.is_slot() && unit.replaces.is_none();
        let by_id = self.resources.get(name).map(|unit| &**unit).filter(is_shown);
        let in_pool = || {
            let (pool, name) = name.rsplit_once('/')?;
            self.resources.get(name).map(|unit| &**unit).filter(|unit| &*unit.pool == pool).filter(is_shown)
        };
        by_id.or_else(in_pool).ok_or_else(|| {
            Refusal::not_found(format!("no resource is named {name:.256}; `berth pool status POOL` lists a pool's"))
        })
    }

    pub(super) fn decide_dismiss(&self, name: &Name) -> Vec<PoolEvent> {
        let has_any = |pool: &&Pool| pool.failures.iter().any(|failure| pool.name() == name || failure.is_of(name));
        let dismissal = |pool: &Pool| PoolEvent::Dismissed { pool: pool.name().clone(), name: name.clone() };
        self.pools.values().filter(has_any).map(dismissal).collect()
    }
}

impl Resource {
    pub(in crate::lease) fn gone(&self, forgotten: bool, at: Timestamp) -> PoolEvent {
        PoolEvent::Gone { resource: self.reference(), successor: self.successor.clone(), forgotten, at }
    }
}

fn has_work_to_retry(pool: &Pool) -> bool {
    pool.removing || pool.failed_creates > 0 || !pool.stock.quarantined.is_empty()
}

fn check_specs(specs: &[PoolSpec]) -> Result<(), Refusal> {
    let invalid = |detail: String| Err(Refusal::invalid("invalid_spec", detail));
    specs.iter().try_for_each(PoolSpec::check)?;
    let mut names = BTreeSet::new();
    let repeated: Vec<_> = specs.iter().map(|spec| &spec.name).filter(|name| !names.insert(*name)).collect();
    let fixed: usize = specs.iter().map(|spec| spec.resources.len()).sum();
    let bytes = serde_json::to_vec(specs).map_or(0, |json| json.len());
    if specs.is_empty() {
        invalid("the file defines no pool".to_owned())
    } else if !repeated.is_empty() {
        invalid(format!("pool {} is defined twice", listed(&repeated)))
    } else if fixed > MOST_FIXED {
        invalid(format!("the file declares {fixed} resources; the limit is {MOST_FIXED}"))
    } else if bytes > limits::BODY_BYTES / 2 {
        invalid(format!("the pools take {bytes} bytes as JSON; the limit is {}", limits::BODY_BYTES / 2))
    } else {
        Ok(())
    }
}
