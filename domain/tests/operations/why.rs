//! What `why` says of operations.

use berth_domain::{
    Span,
    spec::{
        DependencyKind::{After, BindsTo, Conflicts, OnFailure, Requires, Upholds},
        JobMode,
    },
};

use crate::{
    bound_trio,
    support::{Gate, Rig, exited, killed_by, unit},
};

#[track_caller]
fn assert_tells(why: &str, parts: &[&str]) {
    let rest = parts.iter().try_fold(why, |rest, part| Some(rest.split_once(part)?.1));
    assert!(rest.is_some(), "expected {parts:?}, in this order, in:\n{why}");
}

/// `web` needs `api`, which needs `db`, whose start is held.
fn starting_chain() -> Rig {
    let mut rig = Rig::new();
    rig.shut("db", Gate::Start);
    rig.load(unit("db", &[]));
    rig.load(unit("api", &[(BindsTo, "db"), (After, "db")]));
    rig.run(unit("web", &[(Requires, "api"), (After, "api")]));
    rig
}

#[test]
fn a_waiting_start_leads_to_the_one_that_runs() {
    let parts = ["the start of web, asked for by alice, waits for the start of api", "the start of db", "is running"];
    assert_tells(&starting_chain().why("web"), &parts);
}

#[test]
fn a_failed_start_leads_to_the_first_failure() {
    let mut rig = starting_chain();
    rig.end("db", exited(3));
    assert_tells(&rig.why("web"), &["it needs api", "it needs db", "exited with status 3"]);
    assert!(!rig.why("web").contains("has not been started"));
}

#[test]
fn a_stop_leads_to_the_crash_that_caused_it() {
    let mut rig = starting_chain();
    rig.open("db", Gate::Start);
    rig.end("db", killed_by("SIGKILL"));
    assert_tells(&rig.why("web"), &["web was stopped", "BindsTo= when db went down", "SIGKILL"]);
}

#[test]
fn a_parked_restart_names_the_stops_before_it() {
    let mut rig = bound_trio(JobMode::Append);
    rig.shut("second", Gate::Stop);
    rig.end("third", killed_by("SIGKILL"));
    rig.advance(Span::seconds(1));
    assert_eq!(rig.state("third"), "activating");
    assert_tells(&rig.why("third"), &["the restart of third", "automatic restart", "is parked", "the stop of second"]);
}

#[test]
fn a_refused_restart_is_the_first_cause_for_all_that_stay_down() {
    let mut rig = bound_trio(JobMode::Fail);
    rig.shut("second", Gate::Stop);
    rig.end("third", killed_by("SIGKILL"));
    rig.advance(Span::seconds(1));
    rig.open("second", Gate::Stop);
    for job in ["first", "second", "third"] {
        assert_tells(&rig.why(job), &["its automatic restart was refused", "destructive", "would cancel its stop"]);
    }
}

#[test]
fn a_stop_names_the_dependency_that_brought_it() {
    let mut rig = Rig::new();
    rig.run(unit("old", &[]));
    rig.run(unit("web", &[(Requires, "old")]));
    rig.run(unit("new", &[(Conflicts, "old")]));
    assert_tells(&rig.why("web"), &["through old, which it requires", "through new, which conflicts with it"]);
}

#[test]
fn a_dependency_that_is_not_loaded_is_named_where_it_matters() {
    let mut rig = Rig::new();
    rig.run(unit("web", &[(OnFailure, "alram"), (Upholds, "cahce"), (Requires, "network.target")]));
    assert_eq!(rig.why("web"), "web is active; it upholds what is not loaded: cahce");
    rig.end("web", exited(1));
    assert_tells(&rig.why("web"), &["web is failed", "its OnFailure= names what is not loaded: alram"]);

    rig.load(unit("db", &[]));
    rig.run(unit("api", &[(Requires, "db")]));
    rig.purge("db");
    let api = rig.cell.why("api").unwrap().steps.remove(0);
    assert_tells(&api.summary, &["api was stopped", "it needs what is not loaded: db"]);
    assert_eq!(api.remedy.unwrap(), "load db with `berth load`");
}

#[test]
fn a_unit_tells_of_a_version_that_is_only_loaded() {
    let mut rig = Rig::new();
    let mut spec = unit("db", &[]);
    rig.run(spec.clone());
    spec.description = "changed".into();

    rig.load(spec);

    assert_eq!(rig.why("db"), "db is active; it runs version 0, and version 1 waits for its next start");
}
