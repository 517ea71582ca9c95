//! The mode `append`.

use berth_domain::{
    Command,
    operation::{
        OperationRequest,
        Verb::{self, Restart, Start, Stop, TryRestart},
    },
    spec::{
        DependencyKind::{After, Requires, Wants},
        JobMode::{Append, Fail, Flush, Replace, ReplaceIrreversibly},
    },
};
use serde_json::Value;

use crate::{
    last_result, queued,
    support::{Gate, Rig, exited, unit},
};

/// The stop of `db` is held at its gate.
fn stopping_db() -> Rig {
    let mut rig = Rig::new();
    rig.run(unit("db", &[]));
    rig.shut("db", Gate::Stop);
    rig.stop("db");
    rig
}

#[track_caller]
fn append(rig: &mut Rig, verb: Verb, job: &str) -> Value {
    rig.enqueue(verb, job, Append).expect("it is accepted")["operation"].clone()
}

#[test]
fn with_nothing_in_the_way_it_is_replace() {
    let mut rig = Rig::new();
    rig.load(unit("db", &[]));
    append(&mut rig, Start, "db");
    assert_eq!((rig.state("db"), queued(&rig, "db").as_str()), ("active", ""));
}

#[test]
fn operations_run_in_the_order_of_their_arrival() {
    let mut rig = stopping_db();
    for verb in [Start, Stop, Start] {
        append(&mut rig, verb, "db");
    }
    assert_eq!(queued(&rig, "db"), "stop/running start/parked stop/parked start/parked");
    rig.restart_server();
    rig.open("db", Gate::Stop);
    assert_eq!((rig.state("db"), rig.arrivals("db", Gate::Start), rig.arrivals("db", Gate::Stop)), ("active", 3, 2));
}

#[test]
fn a_transaction_is_parked_whole() {
    let mut rig = stopping_db();
    rig.load(unit("cache", &[]));
    rig.load(unit("web", &[(Requires, "db"), (Wants, "cache")]));
    append(&mut rig, Start, "web");
    assert_eq!(["web", "cache"].map(|job| queued(&rig, job)), ["start/parked"; 2]);
    rig.open("db", Gate::Stop);
    assert_eq!(["web", "cache", "db"].map(|job| rig.state(job)), ["active"; 3]);
}

#[test]
fn what_was_redundant_when_it_was_parked_is_done_if_it_is_needed_later() {
    let mut rig = stopping_db();
    rig.run(unit("cache", &[]));
    rig.load(unit("web", &[(Requires, "db"), (Requires, "cache")]));
    append(&mut rig, Start, "web");
    rig.end("cache", exited(1));
    rig.open("db", Gate::Stop);
    assert_eq!(rig.state("cache"), "active");
}

#[test]
fn the_same_request_at_the_tail_joins_it() {
    let mut rig = stopping_db();
    assert_eq!(append(&mut rig, Start, "db"), append(&mut rig, Start, "db"));
    assert_eq!(queued(&rig, "db"), "stop/running start/parked");
}

#[test]
fn one_full_queue_refuses_the_whole_transaction() {
    let mut rig = stopping_db();
    for verb in [Start, Stop, Start, Stop, Start, Stop, Start] {
        append(&mut rig, verb, "db");
    }
    rig.load(unit("web", &[(Requires, "db")]));
    let refusal = rig.enqueue(Start, "web", Append).expect_err("the queue is full");
    assert_eq!(refusal.code, "queue_full");
    assert!(refusal.detail.contains("its stop") && refusal.detail.contains("alice"), "{refusal}");
    assert_eq!((queued(&rig, "web").as_str(), rig.queue("db").operations().count()), ("", 8));
}

#[test]
fn a_try_restart_goes_by_the_tail_of_the_queue() {
    let mut rig = stopping_db();
    append(&mut rig, TryRestart, "db");
    assert_eq!(queued(&rig, "db"), "stop/running");
    append(&mut rig, Start, "db");
    append(&mut rig, TryRestart, "db");
    assert_eq!(queued(&rig, "db"), "stop/running start/parked restart/parked");
}

#[test]
fn it_waits_behind_an_irreversible_operation_instead_of_being_refused() {
    let mut rig = stopping_db();
    rig.enqueue(Stop, "db", ReplaceIrreversibly).expect("it merges");
    assert_eq!(rig.enqueue(Restart, "db", Replace).map_err(|refusal| refusal.code), Err("destructive"));
    append(&mut rig, Restart, "db");
    rig.open("db", Gate::Stop);
    assert_eq!(rig.state("db"), "active");
}

#[test]
fn how_the_operation_before_it_ended_does_not_matter() {
    let mut rig = Rig::new();
    rig.shut("db", Gate::Start);
    rig.run(unit("db", &[]));
    append(&mut rig, Stop, "db");
    append(&mut rig, Start, "db");
    rig.end("db", exited(1));
    assert_eq!(queued(&rig, "db"), "start/running");
}

#[test]
fn a_parked_operation_orders_nothing() {
    let mut rig = stopping_db();
    rig.load(unit("web", &[(Requires, "db")]));
    rig.load(unit("proxy", &[(After, "web")]));
    append(&mut rig, Start, "web");
    rig.start("proxy");
    assert_eq!(rig.state("proxy"), "active");
}

#[test]
fn a_deliberate_stop_deletes_a_parked_start_and_its_transaction() {
    let mut rig = stopping_db();
    rig.load(unit("web", &[(Requires, "db")]));
    append(&mut rig, Start, "web");
    rig.stop("web");
    assert_eq!(["web", "db"].map(|job| queued(&rig, job)), ["", "stop/running"]);
}

#[test]
fn a_parked_transaction_outlives_a_member_that_it_only_wants() {
    let mut rig = stopping_db();
    rig.load(unit("web", &[(Wants, "db")]));
    append(&mut rig, Start, "web");
    rig.stop("db");
    assert_eq!((rig.state("web"), queued(&rig, "db").as_str()), ("active", "stop/running"));
}

#[test]
fn the_mode_fail_respects_a_parked_operation_and_flush_deletes_it() {
    let mut rig = stopping_db();
    rig.load(unit("other", &[]));
    append(&mut rig, Start, "db");
    assert_eq!(rig.enqueue(Stop, "db", Fail).map_err(|refusal| refusal.code), Err("destructive"));
    rig.enqueue(Start, "other", Flush).expect("it is accepted");
    assert_eq!(queued(&rig, "db"), "");
}

#[test]
fn cancelling_one_operation_lets_the_next_go() {
    let mut rig = stopping_db();
    append(&mut rig, Start, "db");
    let stop = rig.queue("db").operations().next().map(|operation| operation.id);
    rig.send(Command::Operation(OperationRequest::Cancel { job: "db".into(), operation: stop })).expect("it is there");
    assert_eq!((queued(&rig, "db").as_str(), last_result(&rig, "db")), ("start/waiting", "cancelled"));
}

#[test]
fn a_restart_that_closes_an_ordering_cycle_as_it_becomes_a_start_fails() {
    let mut rig = Rig::new();
    rig.run(unit("a", &[(After, "b")]));
    rig.load(unit("b", &[(After, "a")]));
    rig.shut("a", Gate::Stop);
    rig.enqueue(Restart, "a", Replace).expect("it is accepted");
    rig.start("b");
    rig.open("a", Gate::Stop);
    let mut results = ["a", "b"].map(|job| last_result(&rig, job));
    results.sort_unstable();
    assert_eq!(results, ["cycle", "done"]);
}
