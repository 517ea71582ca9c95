//! The aggregate alone: given events, when a command, then events or a refusal.

use std::sync::Arc;

use berth_domain::{
    IncarnationId, OperationId,
    job::ActiveState,
    operation::{
        Ask, Member,
        OperationKind::{self, Reload, Restart, Start, Stop},
        OperationQueue, OperationResult, Origin, ParkedMember, QueueCommand, QueueEvent, Verb,
    },
    spec::{
        DependencyKind::{self, After, Conflicts, Requires, Wants},
        JobMode,
    },
};
use cqrs_es::test::TestFramework;

use crate::support::{BEGINNING, exited, target};

const OLD: OperationId = OperationId(1);
const NEW: OperationId = OperationId(2);

#[test]
fn a_start_pulls_in_what_it_requires_and_wants() {
    queue()
        .given(vec![defined("web", &[(Requires, "db"), (Wants, "cache")]), defined("db", &[]), defined("cache", &[])])
        .when(ask(Verb::Start, "web", JobMode::Replace))
        .then_expect_events(vec![queued(vec![anchor(Start, "web"), pulled("db", "web"), pulled("cache", "web")])]);
}

#[test]
fn what_is_already_active_is_left_out() {
    queue()
        .given(vec![defined("web", &[(Requires, "db")]), defined("db", &[]), became("db", ActiveState::Active)])
        .when(ask(Verb::Start, "web", JobMode::Replace))
        .then_expect_events(vec![queued(vec![anchor(Start, "web")])]);
}

#[test]
fn a_boot_target_counts_as_active_and_a_missing_want_is_passed_over() {
    queue()
        .given(vec![defined("web", &[(Requires, "network.target"), (Wants, "cache")])])
        .when(ask(Verb::Start, "web", JobMode::Replace))
        .then_expect_events(vec![queued(vec![anchor(Start, "web")])]);
}

#[test]
fn a_missing_requirement_is_named() {
    queue()
        .given(vec![defined("web", &[(Requires, "db")]), defined("db", &[(Requires, "disk")])])
        .when(ask(Verb::Start, "web", JobMode::Replace))
        .then_expect_error_message("db needs disk, which is not loaded; load it first");
}

#[test]
fn a_cycle_loses_a_job_that_is_only_wanted() {
    queue()
        .given(vec![defined("web", &[(Wants, "db"), (After, "db")]), defined("db", &[(After, "web")])])
        .when(ask(Verb::Start, "web", JobMode::Replace))
        .then_expect_events(vec![queued(vec![anchor(Start, "web")])]);
}

#[test]
fn a_cycle_of_required_jobs_is_refused() {
    queue()
        .given(vec![defined("web", &[(Requires, "db"), (After, "db")]), defined("db", &[(After, "web")])])
        .when(ask(Verb::Start, "web", JobMode::Replace))
        .then_expect_error_message(
            "the start of web has an ordering cycle: the start of db and the start of web would wait for each \
             other; see After= and Before=",
        );
}

#[test]
fn a_job_cannot_both_require_and_conflict_with_another() {
    queue()
        .given(vec![defined("web", &[(Requires, "db"), (Conflicts, "db")]), defined("db", &[])])
        .when(ask(Verb::Start, "web", JobMode::Replace))
        .then_expect_error_message(
            "the start of web is conflicting: it needs both the stop of web (for db) and the start of web",
        );
}

#[test]
fn the_mode_fail_names_the_operation_in_the_way_and_who_asked_for_it() {
    queue().given(running(Stop)).when(ask(Verb::Start, "web", JobMode::Fail)).then_expect_error_message(
        "the start of web is destructive: the start of web would cancel its stop (operation 0000000000000001), \
         asked for by bob; use the mode append to wait for it, or replace to cancel it",
    );
}

#[test]
fn the_mode_replace_cancels_the_operation_in_the_way() {
    let reason = "superseded by the start of web, asked for by alice".into();
    queue().given(running(Stop)).when(ask(Verb::Start, "web", JobMode::Replace)).then_expect_events(vec![
        QueueEvent::Cancelled { operations: vec![(id("web"), OLD)], reason },
        queued(vec![anchor(Start, "web")]),
        QueueEvent::Unpinned { jobs: vec![id("web")] },
    ]);
}

#[test]
fn the_mode_append_parks_behind_the_operation_in_the_way() {
    let member = ParkedMember { job: id("web"), kind: Start, required_by: Vec::new(), wanted_by: Vec::new() };
    queue().given(running(Stop)).when(ask(Verb::Start, "web", JobMode::Append)).then_expect_events(vec![
        QueueEvent::Parked { id: NEW, origin: Origin::Actor("alice".into()), members: vec![member] },
    ]);
}

#[test]
fn a_restart_takes_over_a_running_reload() {
    queue()
        .given(running(Reload))
        .when(ask(Verb::Restart, "web", JobMode::Replace))
        .then_expect_events(vec![queued(vec![Member { again: true, ..anchor(Restart, "web") }])]);
}

#[test]
fn a_restart_becomes_a_start_once_the_job_is_down() {
    let state = ActiveState::Inactive;
    queue()
        .given(running(Restart))
        .when(QueueCommand::Notice { job: id("web"), state, end: Some(exited(0)), now: BEGINNING })
        .then_expect_events(vec![became("web", state), QueueEvent::Requeued { job: id("web"), kind: Start }]);
}

#[test]
fn a_failed_start_fails_the_starts_that_require_it() {
    let state = ActiveState::Failed;
    let detail = Some("exited with status 3".into());
    queue()
        .given(vec![
            defined("web", &[(Requires, "db"), (After, "db")]),
            defined("db", &[]),
            queued(vec![anchor(Start, "web"), pulled("db", "web")]),
            QueueEvent::Began { job: id("db"), starts: None },
        ])
        .when(QueueCommand::Notice { job: id("db"), state, end: Some(exited(3)), now: BEGINNING })
        .then_expect_events(vec![
            became("db", state),
            QueueEvent::Finished { job: id("db"), result: OperationResult::Failed, detail },
            QueueEvent::Abandoned { jobs: vec![(id("web"), id("db"))] },
        ]);
}

#[test]
fn only_a_start_can_isolate() {
    queue()
        .given(vec![defined("web", &[])])
        .when(ask(Verb::Stop, "web", JobMode::Isolate))
        .then_expect_error_message("the mode isolate is for a start, not a stop");
}

#[test]
fn cancelling_an_operation_that_has_ended_says_how_it_ended() {
    let done = QueueEvent::Finished { job: id("web"), result: OperationResult::Done, detail: None };
    queue()
        .given([running(Reload), vec![done]].concat())
        .when(QueueCommand::Cancel { job: id("web"), operation: Some(OLD), actor: "alice".into() })
        .then_expect_error_message("the reload of web has already ended: done");
}

fn queue() -> TestFramework<OperationQueue> {
    TestFramework::with(())
}

fn id(job: &str) -> IncarnationId {
    IncarnationId(job.bytes().fold(0, |bits, byte| bits << 8 | u64::from(byte)))
}

fn defined(job: &str, dependencies: &[(DependencyKind, &str)]) -> QueueEvent {
    let supervision = Some(Arc::new(target(job, dependencies).supervision));
    QueueEvent::Defined { job: id(job), name: job.into(), supervision }
}

fn became(job: &str, state: ActiveState) -> QueueEvent {
    QueueEvent::Noticed { job: id(job), state, restart_due: None }
}

/// The job `web` was active, and an operation that bob asked for has begun.
fn running(kind: OperationKind) -> Vec<QueueEvent> {
    let (origin, members) = (Origin::Actor("bob".into()), vec![anchor(kind, "web")]);
    vec![
        defined("web", &[]),
        became("web", ActiveState::Active),
        QueueEvent::Queued { id: OLD, origin, mode: JobMode::Replace, members },
        QueueEvent::Began { job: id("web"), starts: None },
    ]
}

fn ask(verb: Verb, job: &str, mode: JobMode) -> QueueCommand {
    QueueCommand::Enqueue(Ask { id: NEW, job: id(job), verb, mode, origin: Origin::Actor("alice".into()) })
}

fn queued(members: Vec<Member>) -> QueueEvent {
    QueueEvent::Queued { id: NEW, origin: Origin::Actor("alice".into()), mode: JobMode::Replace, members }
}

fn anchor(kind: OperationKind, job: &str) -> Member {
    Member { job: id(job), kind, by: None, again: false }
}

fn pulled(job: &str, by: &str) -> Member {
    Member { by: Some(id(by)), ..anchor(Start, job) }
}
