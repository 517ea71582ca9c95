//! Random requests, hook results, faults and crashes, against a model of what the hooks really did.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::world::*;
use crate::{
    Cell, HookId, LeaseId, Living, Name, Span,
    lease::{
        Acquire, Claim, EndReason, LeaseRequest, LeaseState, LeaseStatus, Override, PoolEvent, ResourceState, Revoke,
        allocator::Draft, explain::obstacle, fit::has_labels,
    },
    protocol::HookOrder,
    spec::{LeaseAsk, Patience, PoolSpec},
};

const NODES: [&str; 2] = [NODE, "far"];
const POOLS: [&str; 3] = ["p", "boards", "gate"];

#[test]
fn the_invariants_hold_under_random_work_and_faults() {
    let mut endings = BTreeSet::new();
    for seed in 0..60 {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for _ in 0..120 {
            run.observe();
            run.act();
        }
        run.observe();
        run.drain();
        run.rest();
        endings.extend(run.leases.iter().filter_map(|lease| run.world.lease(*lease).reason));
    }
    assert!(endings.len() >= EndReason::ALL.len() - 1, "the runs reach only {endings:?}");
}

struct Run {
    world: World,
    random: Rng,
    /// Of the pool `p`, at its highest.
    spec: PoolSpec,
    leases: Vec<LeaseId>,
    /// The key and the node of all that a `create` began and no `destroy` finished.
    objects: BTreeMap<Name, (String, &'static str)>,
    /// Made by half, or used and not cleaned.
    dirty: BTreeSet<Name>,
    begun: BTreeMap<HookId, (&'static str, HookOrder)>,
    last_fence: u64,
    replica: Cell,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let limit = random.u32(2..=4);
        let mut maybe = |most| random.bool().then(|| random.u32(1..=most));
        let spec = PoolSpec {
            limit_per_key: maybe(2),
            limit_per_node: maybe(3),
            min_idle: maybe(1).unwrap_or(0),
            notify: Some("true".into()),
            ..on_demand(limit)
        };
        let boards = inventory(&[("a", &["arm"]), ("b", &["arm", "gpu"]), ("c", &[])]);
        let boards = PoolSpec { clean: spec.clean.clone(), ..named("boards", boards) };
        let mut world = World::with([spec.clone(), boards, named("gate", semaphore(2))]);
        world.join("far");
        let (leases, objects, dirty, begun, replica) = Default::default();
        Self { world, random, spec, leases, objects, dirty, begun, last_fence: 0, replica }
    }

    fn live(&self) -> Vec<LeaseStatus> {
        self.leases.iter().map(|id| self.world.lease(*id)).filter(|lease| lease.state != LeaseState::Ended).collect()
    }

    fn is_up(&self, node: &str) -> bool {
        self.world.cell.nodes.get(node).unwrap().is_up()
    }

    fn running(&self) -> Vec<(&'static str, HookOrder)> {
        let nodes = NODES.into_iter().filter(|node| self.is_up(node));
        nodes.flat_map(|node| self.world.cell.hook_orders(node).into_iter().map(move |order| (node, order))).collect()
    }

    fn act(&mut self) {
        let (live, running) = (self.live(), self.running());
        let (lease, hook) = (self.random.choice(live).map(|lease| lease.id), self.random.choice(running));
        let node = NODES[self.random.usize(..2)];
        match (self.random.u8(..100), lease, hook) {
            (..45, _, Some((node, order))) => {
                let status = [0, 0, 0, 0, 0, 1, 1, 75][self.random.usize(..8)];
                self.finish(node, &order, status);
            }
            (45..62, Some(lease), _) => self.world.release(lease),
            (62..64, Some(lease), _) => self.world.expire(Living::Lease(lease)),
            (64..66, Some(lease), _) => drop(self.world.request(LeaseRequest::Revoke(Revoke { lease, reason: None }))),
            (66..70, ..) => self.world.pass(Span::seconds([1, 10, 700][self.random.usize(..3)])),
            (70..73, ..) => self.crash(),
            (73..75, ..) => self.repeat_a_result(),
            (75..78, ..) if !self.is_up(node) => self.world.join(node),
            (75, ..) => self.world.expire(Living::Node(node.into())),
            (78, ..) => self.world.apply(PoolSpec { limit: Some(self.random.u32(1..=2)), ..self.spec.clone() }),
            (79, ..) => self.world.apply(self.spec.clone()),
            (80..83, ..) => self.overrule(),
            _ => self.acquire(),
        }
    }

    fn acquire(&mut self) {
        let random = &mut self.random;
        let parts = 1 + usize::from(random.u8(..4) == 0);
        let part = |_| {
            let pool = POOLS[random.usize(..5).saturating_sub(2)];
            let labels = labels(if pool == "boards" { [&[][..], &["arm"], &["gpu"]][random.usize(..3)] } else { &[] });
            let (key, count) = (["x", "y", "z"][random.usize(..3)].into(), 1 + u32::from(random.u8(..4) == 0));
            LeaseAsk { key, labels, count, ..ask(pool) }
        };
        let requests = (0..parts).map(part).collect();
        let wait = [Patience::Never, Patience::For(Span::seconds(5))].get(random.usize(..8)).copied();
        match self.world.try_acquire(Acquire { requests, wait, priority: random.i32(0..4) / 3, ..Acquire::default() }) {
            Ok(lease) => self.leases.push(lease),
            Err(refusal) => assert!(["busy", "unsatisfiable"].contains(&refusal.code), "{refusal}"),
        }
    }

    fn overrule(&mut self) {
        let resources: Vec<_> = self.world.cell.pools.resources_of("p").collect();
        let Some(resource) = self.random.choice(resources).map(|resource| resource.id) else { return };
        let action = Override::ALL[self.random.usize(..Override::ALL.len())];
        let done = self.world.request(LeaseRequest::Override { resource: resource.clone(), action });
        if done.is_ok() && action == Override::Forget {
            self.objects.remove(&resource);
        }
    }

    fn finish(&mut self, node: &str, order: &HookOrder, status: i32) {
        match (&*order.env["BERTH_HOOK"], &order.resource) {
            ("create" | "clean", Some(id)) if status == 0 => drop(self.dirty.remove(id)),
            ("destroy", Some(id)) if status == 0 => drop(self.objects.remove(id)),
            _ => {}
        }
        self.world.finish(node, order, status);
    }

    fn repeat_a_result(&mut self) {
        let is_over = |(node, order): &&(&str, HookOrder)| {
            self.is_up(node) && self.world.cell.hook_orders(node).iter().all(|running| running.id != order.id)
        };
        let over: Vec<_> = self.begun.values().filter(is_over).cloned().collect();
        let records = self.world.records.len();
        self.random.choice(over).iter().for_each(|(node, order)| self.world.finish(node, order, 1));
        assert_eq!(self.world.records.len(), records);
    }

    /// The new writer starts from a snapshot of a replay, and finds nothing that the old one left undone.
    fn crash(&mut self) {
        self.world.cell = serde_json::from_str(&serde_json::to_string(&self.replica).unwrap()).unwrap();
        assert!(self.world.cell == self.replica);
        self.world.cell.resume();
        self.world.pass(Span::ZERO);
    }

    fn observe(&mut self) {
        while let Some(record) = self.world.records.get(self.replica.position() as usize) {
            let record = serde_json::from_str(&serde_json::to_string(record).unwrap()).unwrap();
            let mut fresh_grants = Vec::new();
            self.replica.apply_watching(&record, |cell, event| {
                if let crate::Event::Pool(event) = event {
                    check_nothing_is_made_in_vain(cell, event);
                    assert!(event.story(cell).is_none_or(|story| !story.is_empty()));
                    if let PoolEvent::Granted { lease, .. } = event {
                        fresh_grants.push(lease.id);
                    }
                }
            });
            fresh_grants.into_iter().for_each(|lease| self.check_grant(&self.world.lease(lease)));
        }
        assert!(self.replica == self.world.cell, "a replay differs from the live state");
        self.running().into_iter().for_each(|(node, order)| self.begin(node, order));
        self.check_holders();
        self.check_waiters();
    }

    fn check_grant(&mut self, lease: &LeaseStatus) {
        assert!(lease.fence.unwrap() > self.last_fence);
        self.last_fence = lease.fence.unwrap();
        let wanted: Vec<_> = lease.requests.iter().flat_map(|ask| (0..ask.count).map(move |_| ask)).collect();
        assert_eq!(wanted.len(), lease.resources.len());
        for (ask, id) in wanted.into_iter().zip(&lease.resources).filter(|(ask, _)| &*ask.pool != "gate") {
            assert!(self.dirty.insert(id.clone()), "{id} is granted without a create or a clean");
            assert!(has_labels(&self.world.cell.pools.resource_status(id).unwrap().labels, &ask.labels));
            assert!(&*ask.pool != "p" || self.objects[id].0 == *ask.key);
        }
    }

    fn begin(&mut self, node: &'static str, order: HookOrder) {
        let is_new = self.begun.insert(order.id, (node, order.clone())).is_none();
        if is_new && order.env["BERTH_HOOK"] == "create" {
            let (id, key) = (order.resource.unwrap(), order.env["BERTH_KEY"].clone());
            self.dirty.insert(id.clone());
            self.objects.insert(id, (key.clone(), node));
            let is_within = |limit: Option<u32>, count: usize| limit.is_none_or(|limit| count <= limit as usize);
            assert!(is_within(self.spec.limit, self.objects.len()));
            assert!(is_within(self.spec.limit_per_key, self.objects.values().filter(|it| it.0 == key).count()));
            assert!(is_within(self.spec.limit_per_node, self.objects.values().filter(|it| it.1 == node).count()));
        }
    }

    fn check_holders(&self) {
        let held: Vec<_> =
            self.live().into_iter().filter(|it| it.fence.is_some()).flat_map(|it| it.resources).collect();
        assert_eq!(held.iter().collect::<BTreeSet<_>>().len(), held.len());
        assert!(held.iter().filter(|id| id.starts_with("gate")).count() <= 2);
        assert!(self.running().iter().filter_map(|(_, order)| order.resource.as_ref()).all(|id| !held.contains(id)));
    }

    /// Every waiter is tried, without the indexes that let the allocator skip most.
    fn check_waiters(&self) {
        let cell = &self.world.cell;
        let waiters: Vec<_> = cell.pools.leases.values().filter(|lease| lease.is_in_line()).collect();
        for lease in &waiters {
            let (fits, reason) = (Draft::new(cell).serve(lease).is_ok(), obstacle(cell, lease));
            let is_kept = waiters.iter().any(|other| other.is_starved() && other.rank() < lease.rank());
            assert!(!fits || is_kept, "{} could be served", lease.title());
            assert_eq!(fits, reason.contains("are kept for"), "{reason}");
            assert!(!cell.why(&lease.id().to_string()).unwrap().steps[0].summary.is_empty());
        }
    }

    /// Faults stop, and holders finish: no waiter may be left.
    fn drain(&mut self) {
        NODES.into_iter().for_each(|node| self.world.join(node));
        self.world.apply(self.spec.clone());
        for resource in self.world.cell.pools.resources_of("p").collect::<Vec<_>>() {
            let _ = self.world.request(LeaseRequest::Override { resource: resource.id, action: Override::Enable });
        }
        self.observe();
        self.work_for(Span::minutes(20));
        let spec = &self.spec;
        let is_too_large = |lease: &LeaseStatus| {
            let wanted: u32 = lease.requests.iter().filter(|ask| ask.pool == spec.name).map(|ask| ask.count).sum();
            spec.limit_per_node.is_some_and(|each| wanted > each * NODES.len() as u32)
        };
        for lease in self.live() {
            assert!(is_too_large(&lease), "{:#?}", self.world.cell.why(&lease.id.to_string()));
        }
        self.live().into_iter().for_each(|lease| self.world.release(lease.id));
    }

    fn rest(&mut self) {
        self.work_for(Span::hours(1));
        let idle = vec![ResourceState::Idle; self.spec.min_idle as usize];
        assert_eq!((self.objects.len(), self.world.resources()), (idle.len(), idle));
        assert_eq!(POOLS.map(|pool| self.world.cell.pools.pool_status(pool).unwrap().leased), [0; 3]);
        let records = self.world.records.len();
        self.work_for(Span::hours(1));
        assert_eq!(self.world.records.len(), records, "the pools do not come to rest");
    }

    fn work_for(&mut self, span: Span) {
        let end = self.world.now + span;
        loop {
            self.observe();
            if let Some((node, order)) = self.running().pop() {
                self.finish(node, &order, 0);
            } else if let Some(lease) = self.live().iter().find(|lease| lease.fence.is_some()) {
                self.world.release(lease.id);
            } else if let Some(due) = self.world.cell.next_due().filter(|due| *due <= end) {
                self.world.pass(due.since(self.world.now));
            } else {
                return;
            }
        }
    }
}

/// Nothing is created or reclaimed while a resource of the key is free and within reach.
fn check_nothing_is_made_in_vain(cell: &Cell, event: &PoolEvent) {
    let PoolEvent::Admitted { lease, admission, .. } = event else { return };
    let (pools, pool) = (&cell.pools, &cell.pools.pools["p"]);
    for (claim, ask) in admission.claims.iter().zip(pools.leases[&lease.id].wanted()) {
        let is_usable = |id: &&Name| {
            let unit = &pools.resources[*id];
            cell.nodes.get(unit.node.as_ref().unwrap()).unwrap().is_up() && !pool.is_rid_of(unit)
        };
        let is_claimed = |id: &Name| lease.resources.contains(id);
        let may_be_kept = !pool.line.starved.is_empty();
        assert!(
            !matches!(claim, Claim::New { .. })
                || may_be_kept
                || pool.stock.free_made(&ask.key).filter(is_usable).all(is_claimed)
        );
    }
}
