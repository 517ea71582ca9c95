//! A short life of a cell, in which every type of event happens.

use berth_domain::{
    Command, Hash, Name, Record, Role, Span,
    access::AccessRequest,
    job::{JobRequest, NamedJob},
    lease::{Acquire, CancelWait, DeclareWait, LeaseRequest, Override, Release, Revoke},
    node::{DrainNode, NamedNode, NodeRequest, SetNodeEligibility},
    operation::Verb,
    spec::{
        DependencyKind::{After, BindsTo, OnFailure},
        JobMode, JobSpec, LeaseAsk, OnDeadlock, Periodic, PoolSpec, ReschedulePolicy, RestartWhen, StartLimit,
        UpdatePolicy,
    },
};
use serde_json::Value;

use crate::support::{FakeNode, Gate, Rig, batch, exited, hook_ended, service, unit};

pub fn records() -> Vec<Record> {
    let mut rig = Rig::new();
    // Those that end with things in the cell come last, so that the state has some of each.
    for part in [waits, access, nodes, resources, units, deployments, schedules] {
        part(&mut rig);
    }
    rig.records
}

#[track_caller]
fn send(rig: &mut Rig, command: Command) -> Value {
    rig.send(command).expect("the tour's commands are accepted")
}

#[track_caller]
fn lease(rig: &mut Rig, request: LeaseRequest) -> Value {
    send(rig, Command::Lease(request))
}

fn acquire(rig: &mut Rig, pool: &str, holder: &str) -> Release {
    let acquire = Acquire { pool: Some(pool.into()), holder: Some(holder.into()), retry: true, ..Acquire::default() };
    let id = lease(rig, LeaseRequest::Acquire(Box::new(acquire)))["lease"].as_str().and_then(|id| id.parse().ok());
    Release { lease: id.expect("a lease's id"), failed: false }
}

fn waits(rig: &mut Rig) {
    let slot = |on_deadlock| {
        let notify = Some("true".to_owned());
        let pool = PoolSpec { name: "slot".into(), limit: Some(1), on_deadlock, notify, ..PoolSpec::default() };
        LeaseRequest::ApplyPool(vec![pool])
    };
    let (holder, target) = (Name::from("later"), Name::from("earlier"));
    let wait = DeclareWait { holder: holder.clone(), target: target.clone(), block: None, resumed: false };
    lease(rig, slot(OnDeadlock::Report));
    let (later, earlier) = (acquire(rig, "slot", "later"), acquire(rig, "slot", "earlier"));
    lease(rig, LeaseRequest::DeclareWait(wait.clone()));
    rig.advance(Span::minutes(6));
    lease(rig, LeaseRequest::CancelWait(CancelWait { holder, target }));
    send(rig, Command::Dismiss("slot".into()));
    lease(rig, slot(OnDeadlock::Evict));
    lease(rig, LeaseRequest::DeclareWait(wait));
    lease(rig, LeaseRequest::Release(later));
    lease(rig, LeaseRequest::Release(earlier));
    rig.expire(berth_domain::Living::Holder("later".into()));
    rig.advance(Span::hours(25));
}

fn access(rig: &mut Rig) {
    for (name, ttl) in [("revoked", None), ("expired", Some(Span::seconds(1))), ("kept", None)] {
        let (hash, sealed_secret) = (Hash::of(name.as_bytes()), String::new());
        let (name, role) = (Some(name.into()), Role::Read);
        send(rig, Command::Access(AccessRequest::CreateToken { name, role, node: None, ttl, hash, sealed_secret }));
        rig.advance(Span::hours(25 * 7));
    }
    send(rig, Command::Access(AccessRequest::RevokeToken { token: "revoked".into(), spared: Hash::default() }));
    for name in ["deleted", "kept"] {
        let (name, keys, sealed) = (name.into(), vec!["key".to_owned()], "00".to_owned());
        send(rig, Command::Access(AccessRequest::PutVariable { name, keys, sealed, check_version: None }));
    }
    send(rig, Command::Access(AccessRequest::DeleteVariable { name: "deleted".into() }));
}

fn nodes(rig: &mut Rig) {
    rig.add_node(FakeNode::new("n2"));
    let eligibility =
        |node: &str, eligible| NodeRequest::SetEligibility(SetNodeEligibility { node: node.into(), eligible });
    let drain = |enable| Command::Node(NodeRequest::Drain(DrainNode { node: "n2".into(), enable, deadline: None }));
    send(rig, Command::Node(eligibility("n1", false)));
    rig.run(service("moved"));
    rig.shut("moved", Gate::Stop);
    for enable in [true, false, true] {
        send(rig, drain(enable));
    }
    rig.open("moved", Gate::Stop);
    send(rig, Command::Node(eligibility("n1", true)));
    rig.lose_node("n2");
    send(rig, Command::Node(NodeRequest::Remove(NamedNode { node: "n2".into() })));
    rig.end("moved", exited(1));
    send(rig, Command::Dismiss("moved".into()));
    rig.start("moved");
    send(rig, Command::Job(JobRequest::CollectGarbage));
    rig.purge("moved");
}

fn resources(rig: &mut Rig) {
    let (create, prepare) = (Some("create".to_owned()), Some("prepare".to_owned()));
    let copies =
        PoolSpec { name: "copies".into(), limit: Some(1), min_idle: 1, create, prepare, ..PoolSpec::default() };
    lease(rig, LeaseRequest::ApplyPool(vec![copies]));
    lease(rig, LeaseRequest::RemovePool { pool: "slot".into() });
    for action in [Override::Disable, Override::Enable, Override::Destroy] {
        let resource = rig.cell.pools().resources_of("copies").next().expect("one is in stock").id;
        lease(rig, LeaseRequest::Override { resource, action });
    }
    let mut statuses = [75].into_iter();
    rig.hook_rule = Box::new(move |hook| Some(hook_ended(hook, statuses.next().unwrap_or(0), "output")));
    let held = acquire(rig, "copies", "build");
    rig.advance(Span::minutes(1));
    let mut spec = service("leased");
    spec.groups[0].leases = vec![LeaseAsk { pool: "copies".into(), ..LeaseAsk::default() }];
    rig.run(spec);
    rig.stop("leased");
    lease(rig, LeaseRequest::Revoke(Revoke { lease: held.lease, reason: None }));
    lease(rig, LeaseRequest::Release(held));
    rig.start("leased");
}

fn units(rig: &mut Rig) {
    let mut db = unit("db", &[(OnFailure, "alert")]);
    db.supervision.restart = RestartWhen::Always;
    db.supervision.start_limit = Some(StartLimit { burst: 3, ..StartLimit::default() });
    rig.load(db);
    rig.run(unit("app", &[(BindsTo, "db"), (After, "db")]));
    for verb in [Verb::Reload, Verb::Restart] {
        rig.enqueue(verb, "db", JobMode::Replace).expect("it is accepted");
    }
    rig.end("db", exited(1));
    rig.advance(Span::seconds(1));
    rig.shut("app", Gate::Stop);
    rig.stop("app");
    rig.enqueue(Verb::Start, "app", JobMode::Append).expect("it is parked");
    rig.stop("db");
    rig.enqueue(Verb::TryRestart, "db", JobMode::Append).expect("it is skipped");
    rig.open("app", Gate::Stop);
    rig.start("app");
    send(rig, Command::Dismiss("db".into()));
}

fn deployments(rig: &mut Rig) {
    let mut web = service("web");
    web.groups[0].update = Some(UpdatePolicy { canary: 1, ..UpdatePolicy::default() });
    rig.run(web.clone());
    rig.advance(Span::minutes(1));
    web.priority = 60;
    rig.run(web.clone());
    rig.advance(Span::minutes(1));
    web.groups[0].tasks[0].memory = 400;
    rig.run(web);
    rig.advance(Span::minutes(1));
    send(rig, Command::Job(JobRequest::Promote(NamedJob::from("web"))));
    let mut retried = service("retried");
    retried.groups[0].reschedule = Some(ReschedulePolicy::default());
    rig.run(retried.clone());
    rig.end("retried", exited(1));
    retried.priority = 60;
    rig.run(retried);
}

fn schedules(rig: &mut Rig) {
    let periodic = Periodic { crons: vec!["* * * * *".to_owned()], prohibit_overlap: true, ..Periodic::default() };
    rig.run(JobSpec { periodic: Some(periodic), ..batch("report") });
    rig.advance(Span::minutes(2));
}
