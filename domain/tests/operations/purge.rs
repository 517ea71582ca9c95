//! Dependencies name jobs, and operations bind incarnations.

use berth_domain::{
    Span,
    operation::Verb,
    spec::{
        DependencyKind::{After, BindsTo, Requires, WantedBy},
        JobMode,
    },
};

use crate::{
    queued, restarting,
    support::{Gate, Rig, exited, register, service, target, unit},
};

#[test]
fn a_purge_stops_dependents_in_a_way_that_nothing_replaces() {
    let mut rig = Rig::new();
    rig.load(unit("db", &[]));
    rig.run(unit("web", &[(Requires, "db")]));
    rig.shut("web", Gate::Stop);
    rig.purge("db");
    rig.run(unit("db", &[]));
    let refusal = rig.enqueue(Verb::Start, "web", JobMode::Replace).expect_err("the stop is irreversible");
    assert!(refusal.code == "destructive" && refusal.detail.contains("the purge of db"), "{refusal}");
    rig.open("web", Gate::Stop);
    rig.start("web");
    assert_eq!(rig.state("web"), "active");
}

#[test]
fn a_new_incarnation_inherits_no_operation_and_no_due_restart() {
    let mut rig = Rig::new();
    rig.run(restarting("crashed", &[]));
    rig.end("crashed", exited(1));
    rig.run(unit("busy", &[]));
    rig.shut("busy", Gate::Stop);
    rig.stop("busy");
    rig.enqueue(Verb::Start, "busy", JobMode::Append).expect("it is parked");
    for job in ["crashed", "busy"] {
        rig.purge(job);
        rig.load(restarting(job, &[]));
        rig.open(job, Gate::Stop);
        rig.advance(Span::minutes(1));
        assert_eq!((rig.state(job), queued(&rig, job).as_str(), rig.arrivals(job, Gate::Start)), ("inactive", "", 1));
    }
}

#[test]
fn a_unit_does_not_follow_a_new_incarnation_of_what_took_it_down() {
    let mut rig = Rig::new();
    rig.load(restarting("db", &[]));
    rig.run(unit("web", &[(BindsTo, "db")]));
    rig.end("db", exited(1));
    rig.purge("db");
    rig.run(restarting("db", &[]));
    rig.advance(Span::minutes(1));
    assert_eq!(rig.state("web"), "inactive");
}

#[test]
fn a_run_whose_start_is_refused_registers_nothing() {
    let mut rig = Rig::new();
    let refusal = rig.send(register(unit("web", &[(Requires, "db")]), true)).expect_err("db is not loaded");
    assert_eq!(refusal.code, "missing_dependency");
    assert!(rig.cell.jobs().named("web").is_none());
}

#[test]
fn a_new_version_that_drops_an_ordering_frees_the_start_that_waited() {
    let mut rig = Rig::new();
    rig.shut("db", Gate::Start);
    rig.run(unit("db", &[]));
    rig.run(unit("web", &[(After, "db")]));
    assert_eq!(queued(&rig, "web"), "start/waiting");
    rig.load(unit("web", &[]));
    assert_eq!(rig.state("web"), "active");
}

#[test]
fn a_target_starts_what_is_wanted_by_it() {
    let mut rig = Rig::new();
    rig.load(unit("web", &[(WantedBy, "app.target")]));
    rig.run(target("app.target", &[]));
    assert_eq!(["app.target", "web"].map(|job| rig.state(job)), ["active"; 2]);
}

#[test]
fn a_unit_waits_for_the_checks_of_a_nomad_job() {
    let mut rig = Rig::new();
    rig.shut("db", Gate::Ready);
    rig.load(service("db"));
    rig.run(unit("web", &[(Requires, "db"), (After, "db")]));
    assert_eq!((rig.state("db"), queued(&rig, "web").as_str()), ("activating", "start/waiting"));
    rig.open("db", Gate::Ready);
    assert_eq!(rig.state("web"), "active");
}
