//! The rules of the write path.

use berth_command_api::writer::Request;
use berth_domain::{
    Actor, AgentId, Command, LeaseId, Span, Timestamp,
    access::AccessRequest,
    job::JobRequest,
    lease::{Acquire, LeaseRequest, LeaseState, Release, Renew},
    limits,
    node::NodeRequest,
    protocol::{Caller, Join, NodeInfo, Orders, OrdersMark},
    spec::Driver,
};
use berth_tests::service;
use tokio::sync::oneshot::error::TryRecvError;

use crate::rig::{NODE_TTL, Pending, Rig};

const TTL: Span = Span::seconds(30);

#[test]
fn commands_that_wait_together_are_committed_together() {
    let mut rig = Rig::new();
    let (before, position) = (rig.world.with(|world| world.appends), rig.writer.cell().position());
    let mut pending: Vec<_> = (0..20).map(|number| rig.post_command(put(&format!("v{number}"), ""), None)).collect();
    rig.turn().unwrap();
    assert_eq!(rig.world.with(|world| world.appends), before + 1);
    let positions = pending.iter_mut().map(|pending| pending.try_recv().unwrap().unwrap().position);
    assert!(positions.eq(position + 1..=position + 20));
}

#[test]
fn a_commit_of_unknown_fate_answers_nobody_and_a_retry_acts_once() {
    let mut rig = Rig::new();
    rig.world.with(|world| world.is_cut_off = true);
    let mut command = rig.post_command(put("once", ""), Some("key"));
    let mut refusal = rig.post_command(Command::Dismiss("nothing".into()), None);
    rig.turn().unwrap_err();
    assert_eq!((command.try_recv(), refusal.try_recv()), (Err(TryRecvError::Closed), Err(TryRecvError::Closed)));

    rig.world.with(|world| world.is_cut_off = false);
    let mut rig = rig.restarted();
    let retried = rig.post_command(put("once", ""), Some("key"));
    assert_eq!(rig.answer(retried).unwrap().result["version"], 1);
}

#[test]
fn a_renewal_is_not_answered_unless_the_log_confirms_the_writer() {
    let (mut rig, lease) = holding();
    rig.world.with(|world| world.is_cut_off = true);
    let mut renewal = renew(&mut rig, lease, None);
    rig.turn().unwrap_err();
    assert_eq!(renewal.try_recv(), Err(TryRecvError::Closed));
}

#[test]
fn renewals_are_not_records_and_expiry_is() {
    let (mut rig, lease) = holding();
    let position = rig.writer.cell().position();
    for _ in 0..5 {
        rig.pass(Span(TTL.0 - 1));
        let renewal = renew(&mut rig, lease, None);
        assert_eq!(rig.answer(renewal).unwrap().position, position);
    }
    rig.pass(TTL);
    assert!(rig.writer.cell().position() > position);
    let renewal = renew(&mut rig, lease, None);
    assert_eq!(rig.answer(renewal).unwrap_err().code, "lease_ended");
}

#[test]
fn a_writer_that_is_new_or_was_stalled_gives_a_full_ttl() {
    for is_new in [true, false] {
        let (mut rig, lease) = holding();
        rig.pass(Span(TTL.0 - 1000));
        rig.stall(Span::minutes(5));
        let mut rig = if is_new { rig.restarted() } else { rig };
        rig.pass(Span(TTL.0 - 1));
        assert!(is_held(&rig, lease));
        rig.pass(Span(2));
        assert!(!is_held(&rig, lease));
    }
}

#[test]
fn a_jump_of_the_wall_clock_expires_nothing_and_never_turns_log_time_back() {
    let (mut rig, lease) = holding();
    rig.world.with(|world| world.wall = world.wall + Span::hours(5));
    rig.run(put("ahead", ""));
    assert!(is_held(&rig, lease));

    let ahead = rig.writer.cell().time();
    rig.world.with(|world| world.wall = Timestamp(1000));
    rig.pass(Span::seconds(1));
    rig.run(put("behind", ""));
    assert_eq!(rig.writer.cell().time(), ahead + Span::seconds(1));
}

#[test]
fn a_blocking_renewal_is_answered_with_the_grant_or_within_a_third_of_the_ttl() {
    let (mut rig, first) = holding();
    let second = acquire(&mut rig);
    let mut unchanged = renew(&mut rig, second, Some(Span::hours(1)));
    rig.turn().unwrap();
    assert_eq!(unchanged.try_recv(), Err(TryRecvError::Empty));
    rig.pass(Span(TTL.0 / 3));
    assert_eq!(unchanged.try_recv().unwrap().unwrap().result["state"], "queued");

    let mut granted = renew(&mut rig, second, Some(Span::hours(1)));
    rig.turn().unwrap();
    let released = rig.run(release(first));
    let granted = granted.try_recv().unwrap().unwrap();
    assert_eq!((granted.position, granted.result["state"].as_str()), (released.position, Some("held")));
}

#[test]
fn a_grant_that_came_before_the_first_renewal_does_not_block_it() {
    let (mut rig, first) = holding();
    let second = acquire(&mut rig);
    rig.run(release(first));
    let renewal = renew(&mut rig, second, Some(Span::hours(1)));
    assert_eq!(rig.answer(renewal).unwrap().result["state"], "held");
}

#[test]
fn a_record_that_cannot_be_stored_changes_nothing_and_spares_its_neighbours() {
    let mut rig = Rig::new();
    let mut before = rig.post_command(put("before", ""), None);
    let huge = rig.post_command(put("huge", &"x".repeat(limits::RECORD_BYTES)), None);
    let after = rig.post_command(put("after", ""), None);
    assert_eq!(rig.answer(huge).unwrap_err().code, "record_too_large");
    assert_eq!(rig.answer(after).unwrap().position, before.try_recv().unwrap().unwrap().position + 1);
    let live = rig.writer.cell().clone();
    assert!(live.access().variable("huge").is_none());
    assert_eq!(*rig.restarted().writer.cell(), live);
}

#[test]
#[cfg(debug_assertions)]
fn a_step_that_panics_changes_nothing_and_spares_its_neighbours() {
    let (rig, lease) = holding();
    let mut rig = with_node(rig);
    // No route lets this spec through. Its counts overflow once the job has been registered.
    let mut spec = berth_formats::parse_job(&service("bad", "true"), "job.nomad").unwrap().jobs.remove(0);
    let ask = |count| berth_domain::spec::LeaseAsk { pool: "lock".into(), count, ..Default::default() };
    spec.groups[0].leases = vec![ask(u32::MAX), ask(1)];
    let mut before = rig.post_command(put("before", ""), None);
    let bad =
        rig.post_command(Command::Job(JobRequest::Run { spec: spec.into(), start: true, check_version: None }), None);
    let after = rig.post_command(put("after", ""), None);
    let refusal = rig.answer(bad).unwrap_err();
    assert!(refusal.code == "internal_error" && refusal.detail.contains("overflow"), "{refusal}");
    assert_eq!(rig.answer(after).unwrap().position, before.try_recv().unwrap().unwrap().position + 1);
    let live = rig.writer.cell().clone();
    assert!(live.jobs().named("bad").is_none() && is_held(&rig, lease));
    assert_eq!(*rig.restarted().writer.cell(), live);
}

#[test]
fn an_agent_gets_only_what_changed_and_everything_from_a_new_writer() {
    let mut rig = joined();
    rig.run(run_job("first"));
    let all = orders(&mut rig, None);
    let all = rig.answer(all).unwrap();
    assert_eq!((all.complete, all.assignments.len()), (true, 1));

    let mut next = orders(&mut rig, Some(all.mark));
    rig.run(put("unrelated", ""));
    assert_eq!(next.try_recv(), Err(TryRecvError::Empty));
    rig.run(run_job("second"));
    let next = next.try_recv().unwrap().unwrap();
    let names: Vec<_> = next.assignments.iter().map(|assignment| assignment.spec.name.as_str()).collect();
    assert_eq!((next.complete, names), (false, vec!["second"]));

    let repeated = orders(&mut rig, Some(all.mark));
    assert_eq!(rig.answer(repeated).unwrap(), next);

    let mut rig = rig.restarted();
    let again = orders(&mut rig, Some(next.mark));
    let again = rig.answer(again).unwrap();
    assert_eq!((again.complete, again.assignments.len()), (true, 2));
}

#[test]
fn a_node_is_down_after_its_ttl_without_a_heartbeat() {
    let mut rig = joined();
    let mut beat_after = |span| {
        rig.pass(span);
        let heartbeat = rig.post(|reply| Request::Heartbeat { caller: caller(), reply });
        rig.answer(heartbeat)
    };
    for _ in 0..3 {
        assert!(beat_after(Span(NODE_TTL.0 - 1)).unwrap().lease_ttl < NODE_TTL);
    }
    assert_eq!(beat_after(NODE_TTL).unwrap_err().code, "node_down");
}

#[test]
fn a_renewal_behind_more_commands_than_fit_in_a_turn_is_in_time() {
    let (mut rig, lease) = holding();
    rig.pass(Span(TTL.0 - 1));
    rig.stall(Span(1));
    let _full = rig.post_command(put("large", &"x".repeat(limits::BODY_BYTES)), None);
    let mut left_over = rig.post_command(put("small", ""), None);
    let renewal = renew(&mut rig, lease, None);
    assert_eq!(rig.answer(renewal).unwrap().result["state"], "held");
    assert_eq!(left_over.try_recv(), Err(TryRecvError::Empty));
}

#[test]
fn a_writer_with_nothing_to_time_asks_for_no_turn() {
    let mut rig = Rig::new();
    rig.run(put("idle", ""));
    assert_eq!(rig.writer.next_turn(), None);
}

fn put(name: &str, sealed: &str) -> Command {
    let (name, keys, sealed) = (name.into(), vec!["key".to_owned()], sealed.to_owned());
    Command::Access(AccessRequest::PutVariable { name, keys, sealed, check_version: None })
}

fn holding() -> (Rig, LeaseId) {
    let mut rig = Rig::new();
    let pools = berth_formats::parse_pools("pool \"lock\" { limit = 1 }", "lock.hcl").unwrap().pools;
    rig.run(Command::Lease(LeaseRequest::ApplyPool(pools)));
    let lease = acquire(&mut rig);
    (rig, lease)
}

fn acquire(rig: &mut Rig) -> LeaseId {
    let acquire = Acquire { pool: Some("lock".into()), ttl: Some(TTL), ..Acquire::default() };
    rig.run(Command::Lease(LeaseRequest::Acquire(Box::new(acquire)))).result["lease"].as_str().unwrap().parse().unwrap()
}

fn release(lease: LeaseId) -> Command {
    Command::Lease(LeaseRequest::Release(Release { lease, failed: false }))
}

fn renew(rig: &mut Rig, lease: LeaseId, block: Option<Span>) -> Pending {
    rig.post(|reply| Request::Renew { actor: Actor::server(), renew: Renew { lease, block, state: None }, reply })
}

fn is_held(rig: &Rig, lease: LeaseId) -> bool {
    rig.writer.cell().pools().lease_state(lease) == Some(LeaseState::Held)
}

fn caller() -> Caller {
    Caller { node: "node".into(), agent: AgentId(1) }
}

fn joined() -> Rig {
    with_node(Rig::new())
}

fn with_node(mut rig: Rig) -> Rig {
    let node = NodeInfo {
        cpu: 9000,
        memory: 9000,
        disk: 9000,
        cores: 4,
        drivers: vec![Driver::RawExec],
        ..NodeInfo::default()
    };
    rig.run(Command::Node(NodeRequest::Join(Box::new(Join { caller: caller(), cell: None, node }))));
    rig
}

fn run_job(name: &str) -> Command {
    let spec = berth_formats::parse_job(&service(name, "true"), "job.nomad").unwrap().jobs.remove(0).into();
    Command::Job(JobRequest::Run { spec, start: true, check_version: None })
}

fn orders(rig: &mut Rig, seen: Option<OrdersMark>) -> Pending<Orders> {
    rig.post(|reply| Request::Orders { caller: caller(), seen, reply })
}
