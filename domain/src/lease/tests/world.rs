//! A cell with one node, whose agent and holders the test plays.

use serde_json::Value;

use crate::{
    Actor, AgentId, Cell, Command, Event, Input, LeaseId, Living, Record, Refusal, Role, Span, Timestamp,
    lease::{
        Acquire, DeclareWait, EndReason, LeaseRequest, LeaseState, LeaseStatus, PoolEvent, PoolStatus, Release,
        ResourceState,
    },
    node::NodeRequest,
    protocol::{Caller, End, EndKind, HookOrder, HookReport, Join, NodeInfo, Reports},
    spec::{FixedResource, LeaseAsk, PoolSpec, Variables},
};

pub(super) const NODE: &str = "lab";

pub(super) struct World {
    pub(super) cell: Cell,
    pub(super) now: Timestamp,
    pub(super) records: Vec<Record>,
    pub(super) actor: Actor,
}

impl World {
    pub(super) fn with(pools: impl IntoIterator<Item = PoolSpec>) -> Self {
        let actor = Actor { name: "admin".into(), role: Role::Admin, node: None };
        let mut world = Self { cell: Cell::default(), now: Timestamp(1_800_000_000_000), records: Vec::new(), actor };
        world.step(Command::Found).unwrap();
        world.join(NODE);
        pools.into_iter().for_each(|pool| world.apply(pool));
        world
    }

    /// Every step takes a millisecond.
    pub(super) fn step(&mut self, command: Command) -> Result<Value, Refusal> {
        self.now.0 += 1;
        let input = Input { now: self.now, seed: self.now.0, actor: self.actor.clone(), idempotency: None, command };
        let outcome = self.cell.step(input)?;
        self.records.extend(outcome.record);
        crate::lease::check_invariants(&self.cell).unwrap();
        Ok(outcome.result)
    }

    pub(super) fn request(&mut self, request: LeaseRequest) -> Result<Value, Refusal> {
        self.step(Command::Lease(request))
    }

    pub(super) fn apply(&mut self, pool: PoolSpec) {
        self.request(LeaseRequest::ApplyPool(vec![pool])).unwrap();
    }

    pub(super) fn try_acquire(&mut self, acquire: Acquire) -> Result<LeaseId, Refusal> {
        Ok(self.request(LeaseRequest::Acquire(acquire.into()))?["lease"].as_str().unwrap().parse().unwrap())
    }

    pub(super) fn acquire(&mut self, acquire: Acquire) -> LeaseId {
        self.try_acquire(acquire).unwrap()
    }

    pub(super) fn release(&mut self, lease: LeaseId) {
        self.request(LeaseRequest::Release(Release { lease, failed: false })).unwrap();
    }

    /// A whole lease, with hooks that succeed. Returns its resource.
    pub(super) fn use_once(&mut self, acquire: Acquire) -> String {
        let lease = self.acquire(acquire);
        self.run_hooks();
        assert_eq!(self.state(lease), LeaseState::Held);
        self.release(lease);
        self.run_hooks();
        self.lease(lease).resources[0].to_string()
    }

    pub(super) fn wait(&mut self, holder: &str, target: &str) -> Result<Value, Refusal> {
        let wait = DeclareWait { holder: holder.into(), target: target.into(), block: None, resumed: false };
        self.request(LeaseRequest::DeclareWait(wait))
    }

    pub(super) fn expire(&mut self, living: Living) {
        self.step(Command::Expire(vec![living])).unwrap();
    }

    pub(super) fn join(&mut self, node: &str) {
        let join = Join { caller: caller(node), cell: None, node: NodeInfo::default() };
        self.step(Command::Node(NodeRequest::Join(join.into()))).unwrap();
    }

    /// Each timer fires at its own time.
    pub(super) fn pass(&mut self, span: Span) {
        let end = self.now + span;
        while let Some(due) = self.cell.next_due().filter(|due| *due <= end) {
            self.now = self.now.max(due);
            self.step(Command::Tick).unwrap();
        }
        self.now = self.now.max(end);
    }

    pub(super) fn orders(&self) -> Vec<HookOrder> {
        self.cell.hook_orders(NODE)
    }

    /// The only hook that is running, which must be this one.
    #[track_caller]
    pub(super) fn order(&self, hook: &str) -> HookOrder {
        let mut orders = self.orders();
        assert_eq!(orders.iter().map(|order| &order.env["BERTH_HOOK"]).collect::<Vec<_>>(), [hook]);
        orders.remove(0)
    }

    pub(super) fn finish(&mut self, node: &str, order: &HookOrder, status: i32) {
        let kind = if status == 0 { EndKind::Clean } else { EndKind::ExitCode };
        let end = End { code: Some(status), ..End::new(kind, format!("exited with status {status}")) };
        let output = format!("output of {}", order.env["BERTH_HOOK"]);
        let hooks = vec![HookReport { id: order.id, end, output, env: Variables::new() }];
        let reports = Reports { hooks, ..Reports::default() };
        self.step(Command::Node(NodeRequest::Report { caller: caller(node), reports })).unwrap();
    }

    #[track_caller]
    pub(super) fn end_hook(&mut self, hook: &str, status: i32) {
        self.finish(NODE, &self.order(hook), status);
    }

    pub(super) fn run_hooks(&mut self) {
        while let Some(order) = self.orders().first() {
            self.finish(NODE, order, 0);
        }
    }

    pub(super) fn lease(&self, id: LeaseId) -> LeaseStatus {
        self.cell.pools.lease_status(id).unwrap()
    }

    pub(super) fn state(&self, id: LeaseId) -> LeaseState {
        self.lease(id).state
    }

    pub(super) fn states<const N: usize>(&self, ids: [LeaseId; N]) -> [LeaseState; N] {
        ids.map(|id| self.state(id))
    }

    #[track_caller]
    pub(super) fn assert_ended(&self, id: LeaseId, reason: EndReason, detail: &str) {
        let lease = self.lease(id);
        assert_eq!((lease.state, lease.reason), (LeaseState::Ended, Some(reason)));
        assert!(lease.detail.as_ref().unwrap().contains(detail), "{:?}", lease.detail);
    }

    pub(super) fn pool(&self) -> PoolStatus {
        self.cell.pools.pool_status("p").unwrap()
    }

    pub(super) fn resources(&self) -> Vec<ResourceState> {
        self.cell.pools.resources_of("p").map(|resource| resource.state).collect()
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &PoolEvent> {
        pool_events(&self.records)
    }

    #[track_caller]
    pub(super) fn assert_why(&self, name: &str, text: &str) {
        let steps: Vec<_> = self.cell.why(name).unwrap().steps.into_iter().map(|step| step.summary).collect();
        assert!(steps.iter().any(|step| step.contains(text)), "{steps:#?}");
    }
}

pub(super) fn pool_events(records: &[Record]) -> impl Iterator<Item = &PoolEvent> {
    records.iter().flat_map(|record| &record.events).filter_map(|event| match event {
        Event::Pool(event) => Some(event),
        _ => None,
    })
}

fn caller(node: &str) -> Caller {
    Caller { node: node.into(), agent: AgentId(node.bytes().map(u64::from).sum()) }
}

/// Unless a test has several, its pool is named `p`.
pub(super) fn semaphore(limit: u32) -> PoolSpec {
    PoolSpec { name: "p".into(), limit: Some(limit), ..PoolSpec::default() }
}

pub(super) fn named(name: &str, pool: PoolSpec) -> PoolSpec {
    PoolSpec { name: name.into(), ..pool }
}

pub(super) fn on_demand(limit: u32) -> PoolSpec {
    let script = || Some("true".to_owned());
    PoolSpec { create: script(), prepare: script(), clean: script(), destroy: script(), ..semaphore(limit) }
}

/// Each resource is a name and labels, which all have the value `yes`.
pub(super) fn inventory(resources: &[(&str, &[&str])]) -> PoolSpec {
    let declare = |(name, has): &(&str, &[&str])| FixedResource {
        name: (*name).into(),
        labels: labels(has),
        ..FixedResource::default()
    };
    PoolSpec { name: "p".into(), resources: resources.iter().map(declare).collect(), ..PoolSpec::default() }
}

pub(super) fn labels(names: &[&str]) -> Variables {
    names.iter().map(|name| ((*name).to_owned(), "yes".to_owned())).collect()
}

pub(super) fn ask(pool: &str) -> LeaseAsk {
    LeaseAsk { pool: pool.into(), ..LeaseAsk::default() }
}

pub(super) fn all_of(asks: impl IntoIterator<Item = LeaseAsk>) -> Acquire {
    Acquire { requests: asks.into_iter().collect(), ..Acquire::default() }
}

pub(super) fn one() -> Acquire {
    units(1)
}

pub(super) fn units(count: u32) -> Acquire {
    all_of([LeaseAsk { count, ..ask("p") }])
}

pub(super) fn key(key: &str) -> Acquire {
    all_of([LeaseAsk { key: key.into(), ..ask("p") }])
}

pub(super) fn by(holder: &str, acquire: Acquire) -> Acquire {
    Acquire { holder: Some(holder.into()), ..acquire }
}
