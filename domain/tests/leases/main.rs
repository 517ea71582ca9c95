//! Where leases meet jobs. The rules of pools alone are tested in the crate.

mod random;
mod slots;
#[path = "../support/mod.rs"]
mod support;

use berth_domain::{
    AgentId, Command, LeaseId, Name, Span,
    lease::{Acquire, DeclareWait, LeaseRequest, LeaseState, LeaseStatus, Override, Release, Revoke},
    limits,
    node::{DrainNode, NodeRequest},
    protocol::{End, EndKind},
    spec::{
        Constraint,
        DependencyKind::{After, Requires},
        FixedResource, JobSpec, LeaseAsk, OnDeadlock, PoolSpec, ReschedulePolicy, UpdatePolicy,
    },
};
use serde_json::Value;
use support::*;

fn semaphore(name: &str) -> PoolSpec {
    PoolSpec { name: name.into(), limit: Some(1), ..PoolSpec::default() }
}

fn with_pools(pools: impl Into<Vec<PoolSpec>>) -> Rig {
    let mut rig = Rig::new();
    request(&mut rig, LeaseRequest::ApplyPool(pools.into()));
    rig
}

fn request(rig: &mut Rig, request: LeaseRequest) -> Value {
    rig.send(Command::Lease(request)).unwrap()
}

fn leasing(pool: &str, mut spec: JobSpec) -> JobSpec {
    spec.groups[0].leases.push(LeaseAsk { pool: pool.into(), ..LeaseAsk::default() });
    spec
}

fn rescheduled(mut spec: JobSpec) -> JobSpec {
    spec.groups[0].reschedule = Some(ReschedulePolicy::default());
    spec
}

/// Two do not fit on one node.
fn large(mut spec: JobSpec) -> JobSpec {
    spec.groups[0].tasks[0].memory = 60_000;
    spec
}

fn only_on(node: &str, mut spec: JobSpec) -> JobSpec {
    spec.constraints =
        vec![Constraint { attribute: "${node.unique.name}".into(), value: node.into(), ..Constraint::default() }];
    spec
}

/// The pool `p`, with a resource on each of the nodes.
fn boards(nodes: &[&str]) -> PoolSpec {
    let board = |node: &&str| FixedResource {
        name: format!("board-{node}").into(),
        node: Some((*node).into()),
        ..FixedResource::default()
    };
    PoolSpec { name: "p".into(), resources: nodes.iter().map(board).collect(), ..PoolSpec::default() }
}

fn drain(rig: &mut Rig, node: &str, enable: bool) {
    rig.send(Command::Node(NodeRequest::Drain(DrainNode { node: node.into(), enable, deadline: None }))).unwrap();
}

fn acquire(rig: &mut Rig, holder: &str, pool: &str, nested: bool) -> LeaseId {
    let acquire = Acquire { pool: Some(pool.into()), holder: Some(holder.into()), nested, ..Acquire::default() };
    request(rig, LeaseRequest::Acquire(acquire.into()))["lease"].as_str().unwrap().parse().unwrap()
}

fn wait(rig: &mut Rig, holder: &str, target: &str) -> Value {
    let wait = DeclareWait { holder: holder.into(), target: target.into(), block: None, resumed: false };
    request(rig, LeaseRequest::DeclareWait(wait))
}

fn leases(rig: &Rig, pool: &str) -> Vec<LeaseStatus> {
    rig.cell.pools().leases_of(pool).collect()
}

fn holder_of(rig: &Rig, pool: &str) -> Name {
    leases(rig, pool).remove(0).holder
}

fn done() -> End {
    End::new(EndKind::Clean, "done")
}

#[test]
fn a_lease_outlasts_a_purge_until_the_allocation_has_ended() {
    let mut rig = with_pools([semaphore("p")]);
    rig.run(leasing("p", service("first")));
    rig.run(leasing("p", service("second")));
    assert!(rig.why("second").contains("holds p"), "{}", rig.why("second"));

    rig.shut("first", Gate::Stop);
    rig.purge("first");
    assert!(rig.runs("second").is_empty());

    rig.open("first", Gate::Stop);
    assert_eq!(rig.runs("second")[0].assignment.env["BERTH_POOL"], "p");
}

#[test]
fn a_lease_ends_when_its_node_is_lost() {
    let mut rig = with_pools([semaphore("p")]);
    rig.run(leasing("p", service("web")));
    let next = acquire(&mut rig, "script", "p", false);
    rig.lose_node("n1");
    assert_eq!(rig.cell.pools().lease_state(next), Some(LeaseState::Held));
}

#[test]
fn a_job_waits_for_a_pool_that_is_not_there_yet_and_goes_where_its_resource_is() {
    let mut rig = Rig::new();
    rig.add_node(FakeNode::new("lab"));
    rig.run(leasing("p", service("flasher")));
    assert!(rig.why("flasher").contains("no pool is named p"));

    request(&mut rig, LeaseRequest::ApplyPool(vec![boards(&["lab"])]));

    assert_eq!(rig.node("lab").runs.len(), 1);
}

#[test]
fn a_revoked_job_stops_before_its_slot_is_granted_again() {
    let mut rig = with_pools([semaphore("p")]);
    rig.run(rescheduled(leasing("p", service("web"))));
    let next = acquire(&mut rig, "script", "p", false);
    rig.shut("web", Gate::Stop);

    let lease = leases(&rig, "p")[0].id;
    request(&mut rig, LeaseRequest::Revoke(Revoke { lease, reason: None }));

    assert_eq!(rig.cell.pools().lease_state(next), Some(LeaseState::Queued));
    rig.open("web", Gate::Stop);
    assert_eq!(rig.cell.pools().lease_state(next), Some(LeaseState::Held));
    request(&mut rig, LeaseRequest::Release(Release { lease: next, failed: false }));
    rig.advance(Span::minutes(1));
    assert_eq!(rig.runs("web").len(), 1);
}

#[test]
fn a_job_that_loses_its_lease_has_failed_and_runs_again_only_by_its_own_policy() {
    for job in [batch("slow"), service("slow"), unit("slow", &[])] {
        let mut rig = with_pools([PoolSpec { max_hold: Some(Span::seconds(2)), ..semaphore("p") }]);
        rig.run(leasing("p", job));
        rig.advance(Span::minutes(1));
        assert_eq!((rig.state("slow"), rig.arrivals("slow", Gate::Start)), ("failed", 1));
        assert!(rig.why("slow").contains("max_hold"), "{}", rig.why("slow"));
    }
}

#[test]
fn a_job_that_no_node_suits_takes_no_slot() {
    let mut rig = with_pools([semaphore("p")]);
    rig.run(only_on("later", leasing("p", service("web"))));
    assert!(leases(&rig, "p").is_empty() && rig.why("web").contains("rules out node n1"), "{}", rig.why("web"));

    rig.add_node(FakeNode::new("later"));
    assert_eq!(rig.runs("web").len(), 1);
    rig.lose_node("later");
    assert_eq!(leases(&rig, "p"), []);
}

#[test]
fn what_was_made_on_a_node_is_not_granted_once_another_agent_has_its_name() {
    let mut rig = with_pools([PoolSpec { create: Some("true".into()), ..semaphore("p") }]);
    let use_once = |rig: &mut Rig| {
        let lease = acquire(rig, "script", "p", false);
        let resources = leases(rig, "p").remove(0).resources;
        request(rig, LeaseRequest::Release(Release { lease, failed: false }));
        resources
    };
    let first = use_once(&mut rig);
    rig.lose_node("n1");
    rig.rejoin("n1");
    assert_eq!(use_once(&mut rig), first);

    rig.lose_node("n1");
    rig.node("n1").caller.agent = AgentId(2);
    rig.rejoin("n1");
    assert_ne!(use_once(&mut rig), first);
}

#[test]
fn a_wait_for_a_job_lasts_until_it_has_run_by_either_name_and_through_a_restart() {
    let mut rig = Rig::new();
    wait(&mut rig, "early", "report.service");
    rig.load(batch("report"));
    assert_eq!(wait(&mut rig, "late", "report")["finished"], false);
    rig.start("report");
    rig.restart_server();

    rig.end("report", done());

    assert_eq!(wait(&mut rig, "early", "report.service")["finished"], true);
    assert_eq!(wait(&mut rig, "late", "report")["finished"], true);
}

#[test]
fn an_allocation_that_waits_for_a_job_which_needs_its_room_gives_way_once() {
    let mut rig = with_pools([semaphore("p")]);
    rig.run(rescheduled(leasing("p", large(batch("later")))));
    rig.run(large(batch("earlier")));
    let holder = holder_of(&rig, "p");

    wait(&mut rig, &holder, "earlier");

    let failures = rig.cell.pools().pool_status("p").unwrap().failures;
    assert!(failures[0].message.contains("earlier waits for room on a node (taken by later/"), "{failures:?}");
    assert_eq!((rig.runs("earlier").len(), rig.runs("later").len()), (1, 0));
    rig.end("earlier", done());
    rig.advance(Span::minutes(1));
    assert_eq!(rig.runs("later").len(), 1);
}

#[test]
fn a_wait_for_room_is_no_deadlock_if_another_node_can_be_freed() {
    let mut rig = with_pools([semaphore("p")]);
    rig.add_node(FakeNode::new("n2"));
    rig.run(large(batch("other")));
    rig.run(leasing("p", large(batch("later"))));
    rig.run(large(batch("earlier")));
    let holder = holder_of(&rig, "p");

    wait(&mut rig, &holder, "earlier");

    assert_eq!(leases(&rig, "p")[0].state, LeaseState::Held);
    assert_eq!(rig.cell.pools().pool_status("p").unwrap().failures, []);
}

#[test]
fn an_allocation_that_has_its_lease_and_no_room_can_be_part_of_a_deadlock() {
    let mut rig = with_pools(["p", "q"].map(|name| PoolSpec { on_deadlock: OnDeadlock::Report, ..semaphore(name) }));
    rig.run(leasing("p", large(batch("running"))));
    rig.run(leasing("q", large(batch("unplaced"))));
    let holder = holder_of(&rig, "p");

    acquire(&mut rig, &holder, "q", true);

    let why = rig.why("unplaced");
    assert!(why.contains("holds q and waits for room on a node (taken by running/"), "{why}");
}

#[test]
fn a_drained_job_gets_a_resource_on_another_node() {
    let mut rig = with_pools([PoolSpec { create: Some("true".into()), ..semaphore("p") }]);
    rig.run(leasing("p", service("web")));
    rig.add_node(FakeNode::new("n2"));

    drain(&mut rig, "n1", true);

    assert_eq!(rig.node("n2").runs.len(), 1, "{}", rig.why("web"));
}

#[test]
fn a_job_whose_only_resource_is_on_a_drained_node_says_so_and_waits() {
    let mut rig = with_pools([boards(&["n1"])]);
    rig.run(leasing("p", service("web")));

    drain(&mut rig, "n1", true);
    assert!(rig.why("web").contains("takes no new work"), "{}", rig.why("web"));

    drain(&mut rig, "n1", false);
    assert_eq!(rig.runs("web").len(), 1);
}

#[test]
fn a_job_that_waits_for_room_gives_up_a_resource_whose_node_is_lost() {
    for spare_nodes in [0, 20] {
        let mut rig = with_pools([boards(&["n1", "n2"])]);
        rig.run(large(service("other")));
        rig.run(leasing("p", large(service("web"))));
        rig.add_node(FakeNode::new("n2"));
        (0..spare_nodes).for_each(|number| rig.add_node(FakeNode::new(&format!("spare{number}"))));
        rig.load(only_on("n1", large(service("other"))));

        rig.lose_node("n1");

        assert_eq!(rig.runs("web").len(), 1, "{}", rig.why("web"));
    }
}

#[test]
fn a_mended_constraint_lets_a_queued_job_have_its_resource() {
    let mut rig = with_pools([boards(&["n1"])]);
    rig.run(only_on("typo", leasing("p", service("web"))));

    rig.run(only_on("n1", leasing("p", service("web"))));

    assert_eq!(rig.runs("web").len(), 1, "{}", rig.why("web"));
}

#[test]
fn a_leases_variables_never_make_a_record_too_large() {
    let env = [("TEXT".to_owned(), "x".repeat(100_000))].into();
    let mut rig = with_pools([PoolSpec { limit: Some(100), env, ..semaphore("p") }]);
    let (mut greedy, mut wide) = (leasing("p", batch("greedy")), leasing("p", batch("wide")));
    (greedy.groups[0].leases[0].count, wide.groups[0].count) = (100, 100);
    rig.run(greedy);
    rig.run(wide);

    assert!(rig.why("greedy").contains("bytes of variables; the limit is"), "{}", rig.why("greedy"));
    assert_eq!(rig.runs("wide").len(), 100);
    assert!(rig.records.iter().all(|record| record.seal(&Default::default()).body.len() < limits::RECORD_BYTES));
}

#[test]
fn a_wait_fails_for_a_batch_that_could_not_start_or_was_stopped() {
    let mut rig = Rig::new();
    let mut report = batch("report");
    report.supervision.dependencies = unit("", &[(Requires, "migrate"), (After, "migrate")]).supervision.dependencies;
    rig.load(batch("migrate"));
    rig.run(report);
    rig.run(batch("stopped"));
    for job in ["report", "stopped"] {
        assert_eq!(wait(&mut rig, "script", job)["finished"], false);
    }

    rig.end("migrate", exited(1));
    rig.stop("stopped");

    for (job, cause) in [("report", "it needs migrate"), ("stopped", "stopped before it finished")] {
        let answer = wait(&mut rig, "script", job);
        assert!(answer["failed"] == true && answer["detail"].as_str().unwrap().contains(cause), "{answer}");
    }
}

#[test]
fn a_key_that_would_need_a_node_to_fill_it_in_is_refused() {
    let mut spec = leasing("p", batch("build"));
    spec.groups[0].leases[0].key = "${NOMAD_META_repo}".into();
    assert!(spec.check().is_err_and(|fault| fault.to_string().contains("cannot be filled in")));
}

#[test]
fn a_job_whose_resources_are_on_different_nodes_says_so_and_has_none_kept() {
    let mut rig = with_pools([boards(&["n1"]), PoolSpec { name: "q".into(), ..boards(&["n2"]) }]);
    rig.add_node(FakeNode::new("n2"));
    rig.run(leasing("q", leasing("p", service("both"))));
    rig.run(only_on("n2", leasing("p", service("astray"))));

    for _ in 0..5 {
        let lease = acquire(&mut rig, "script", "p", false);
        assert_eq!(rig.cell.pools().lease_state(lease), Some(LeaseState::Held));
        request(&mut rig, LeaseRequest::Release(Release { lease, failed: false }));
    }
    for (job, place) in [("both", "those of pool q are on n2"), ("astray", "those of pool p are on n1")] {
        assert!(rig.why(job).contains(place), "{}", rig.why(job));
    }
}

#[test]
fn the_failed_leases_of_a_job_show_once_and_are_dismissed_by_its_name() {
    let mut rig = with_pools([PoolSpec { prepare: Some("false".into()), ..semaphore("p") }]);
    rig.hook_rule = Box::new(|hook| Some(hook_ended(hook, i32::from(hook.script.is_some()), "no")));
    rig.run(rescheduled(leasing("p", service("web"))));
    rig.advance(Span::minutes(10));
    assert!(rig.job("web").allocations().count() > 2);
    rig.purge("web");
    let failures = |rig: &Rig| rig.cell.pools().pool_status("p").unwrap().failures.len();
    assert_eq!(failures(&rig), 1);
    rig.send(Command::Dismiss("web".into())).unwrap();
    assert_eq!(failures(&rig), 0);
}

#[test]
fn a_revocation_keeps_its_time() {
    let mut rig = with_pools([semaphore("p")]);
    let lease = acquire(&mut rig, "script", "p", false);
    request(&mut rig, LeaseRequest::Revoke(Revoke { lease, reason: None }));
    let revoked = rig.now;
    rig.advance(Span::seconds(5));
    request(&mut rig, LeaseRequest::Release(Release { lease, failed: true }));
    assert!(rig.why(&lease.to_string()).contains(&format!("at {revoked}")), "{}", rig.why(&lease.to_string()));
}

fn blocked(rig: &Rig, job: &str) -> String {
    rig.job(job).summary().remove(0).blocked.unwrap_or_default()
}
