//! Automatic restarts and `BindsTo=`, with the failures that systemd's users have reported.

use berth_domain::{
    Command, Span,
    operation::Verb,
    protocol::{End, EndKind},
    spec::{
        DependencyKind::{After, BindsTo, OnFailure, PartOf, Requires, Upholds},
        JobMode, JobSpec, RestartWhen, StartLimit,
    },
};

use crate::{
    TRIO, bound_trio, last_result, queued, restarting,
    support::{Gate, Rig, exited, killed_by, oneshot, unit},
};

const LONG: Span = Span::minutes(5);

fn after(delay: Span, mut spec: JobSpec) -> JobSpec {
    spec.supervision.restart_delay = delay;
    spec
}

#[test]
fn bound_units_stop_in_order_and_come_back_once_however_one_ends() {
    for (victim, ends_cleanly) in TRIO.into_iter().flat_map(|victim| [(victim, false), (victim, true)]) {
        let mut rig = bound_trio(JobMode::Append);
        TRIO.into_iter().for_each(|job| rig.shut(job, Gate::Stop));
        rig.node("n1").arrivals.clear();
        rig.with_runs(victim, |node, id| match ends_cleanly {
            true => node.wind_down(id, exited(0)),
            false => node.end(id, killed_by("SIGKILL")),
        });
        for job in TRIO.into_iter().rev() {
            rig.advance(LONG);
            rig.restart_server();
            let stopping = TRIO.into_iter().filter(|each| *each != victim && rig.state(each) == "deactivating");
            assert!(stopping.count() <= 1, "stops overlap after the end of {victim}");
            assert!(rig.node("n1").arrivals.iter().all(|(_, gate)| *gate == Gate::Stop) || job == victim);
            rig.open(job, Gate::Stop);
        }
        rig.advance(LONG);
        let at = |wanted| -> Vec<_> {
            rig.nodes["n1"].arrivals.iter().filter(|(_, gate)| *gate == wanted).map(|(job, _)| job.as_str()).collect()
        };
        let others = TRIO.into_iter().rev().filter(|job| *job != victim);
        assert_eq!(at(Gate::Stop), ends_cleanly.then_some(victim).into_iter().chain(others).collect::<Vec<_>>());
        assert_eq!(at(Gate::Start), TRIO, "after the end of {victim}");
        assert_eq!(TRIO.map(|job| rig.state(job)), ["active"; 3]);
    }
}

#[test]
fn with_the_restart_mode_fail_bound_units_stay_down() {
    let mut rig = bound_trio(JobMode::Fail);
    rig.shut("second", Gate::Stop);
    rig.end("third", killed_by("SIGKILL"));
    rig.advance(LONG);
    rig.open("second", Gate::Stop);
    rig.advance(LONG);
    assert_eq!(TRIO.map(|job| rig.state(job)), ["inactive", "inactive", "failed"]);
}

#[test]
fn with_the_restart_mode_replace_bound_units_come_back() {
    let mut rig = bound_trio(JobMode::Replace);
    rig.shut("second", Gate::Stop);
    rig.end("third", killed_by("SIGKILL"));
    rig.advance(LONG);
    rig.open("second", Gate::Stop);
    rig.advance(LONG);
    assert_eq!(TRIO.map(|job| rig.state(job)), ["active"; 3]);
}

#[test]
fn an_operators_stop_ends_the_recovery_of_bound_units() {
    for (stopped, delay) in TRIO.into_iter().flat_map(|job| [(job, Span::ZERO), (job, LONG)]) {
        let mut rig = bound_trio(JobMode::Append);
        rig.shut("second", Gate::Stop);
        rig.end("third", killed_by("SIGKILL"));
        rig.advance(delay);
        rig.stop(stopped);
        rig.open("second", Gate::Stop);
        rig.advance(LONG);
        assert_eq!(TRIO.map(|job| rig.arrivals(job, Gate::Start)), [1; 3], "after the stop of {stopped}");
    }
}

#[test]
fn units_tied_by_part_of_and_binds_to_come_back_with_no_delay() {
    for victim in ["main", "helper"] {
        let mut rig = Rig::new();
        rig.load(after(Span::ZERO, restarting("main", &[(BindsTo, "helper")])));
        rig.load(after(Span::ZERO, restarting("helper", &[(PartOf, "main"), (BindsTo, "main"), (After, "main")])));
        rig.start("main");
        rig.end(victim, killed_by("SIGKILL"));
        rig.advance(LONG);
        assert_eq!(["main", "helper"].map(|job| (rig.state(job), rig.arrivals(job, Gate::Start))), [("active", 2); 2]);
    }
}

#[test]
fn a_crash_with_lingering_children_restarts_although_a_partners_stop_reaches_it() {
    let mut rig = Rig::new();
    rig.load(restarting("server", &[(BindsTo, "partner")]));
    rig.run(unit("partner", &[(BindsTo, "server"), (After, "server")]));
    rig.shut("server", Gate::Stop);
    rig.with_runs("server", |node, id| node.wind_down(id, killed_by("SIGSEGV")));
    rig.advance(LONG);
    assert_eq!(queued(&rig, "server"), "stop/running");
    rig.open("server", Gate::Stop);
    rig.advance(LONG);
    assert_eq!(["server", "partner"].map(|job| rig.state(job)), ["active"; 2]);
}

#[test]
fn a_bound_unit_comes_back_whatever_the_restart_delay() {
    for delay in [Span::ZERO, Span(100), Span::seconds(1), Span::minutes(1)] {
        let mut rig = Rig::new();
        rig.load(after(delay, restarting("db", &[])));
        rig.run(unit("web", &[(BindsTo, "db"), (After, "db")]));
        rig.shut("web", Gate::Stop);
        rig.end("db", exited(1));
        rig.advance(Span::seconds(1));
        rig.open("web", Gate::Stop);
        rig.advance(LONG);
        assert_eq!((rig.state("web"), rig.arrivals("web", Gate::Start)), ("active", 2), "with a delay of {delay}");
    }
}

#[test]
fn a_bound_unit_stays_down_if_its_cause_comes_back_only_by_hand() {
    let mut rig = Rig::new();
    rig.load(unit("db", &[]));
    rig.run(restarting("web", &[(BindsTo, "db")]));
    rig.end("db", exited(1));
    rig.start("db");
    rig.advance(LONG);
    assert_eq!(rig.state("web"), "inactive");
}

#[test]
fn a_reload_during_a_reload_runs_once_more() {
    let mut rig = Rig::new();
    rig.run(unit("web", &[]));
    rig.shut("web", Gate::Reload);
    for _ in 0..3 {
        rig.enqueue(Verb::Reload, "web", JobMode::Replace).expect("it is accepted");
    }
    rig.open("web", Gate::Reload);
    assert_eq!((rig.arrivals("web", Gate::Reload), last_result(&rig, "web")), (2, "done"));
}

#[test]
fn a_restart_reaches_a_part_that_is_still_activating() {
    let mut rig = Rig::new();
    rig.run(unit("whole", &[]));
    rig.shut("part", Gate::Start);
    rig.run(unit("part", &[(PartOf, "whole")]));
    rig.enqueue(Verb::Restart, "whole", JobMode::Replace).expect("it is accepted");
    assert_eq!(rig.arrivals("part", Gate::Start), 2);
}

#[test]
fn on_failure_fires_only_when_restarts_are_given_up() {
    let mut rig = Rig::new();
    rig.load(oneshot("alert", false, &[]));
    let mut spec = restarting("web", &[(OnFailure, "alert")]);
    spec.supervision.start_limit = Some(StartLimit::default());
    rig.run(spec);
    for _ in 0..5 {
        rig.end("web", exited(1));
        assert_eq!((rig.state("web"), rig.arrivals("alert", Gate::Start)), ("activating", 0));
        rig.advance(Span(100));
    }
    rig.advance(LONG);
    assert_eq!((rig.state("web"), rig.arrivals("web", Gate::Start)), ("failed", 5));
    assert_eq!(rig.arrivals("alert", Gate::Start), 1);
    rig.start("web");
    assert_eq!(rig.state("web"), "active");
}

#[test]
fn a_dismissal_or_a_changed_file_lifts_the_start_limit() {
    for is_changed in [false, true] {
        let (mut rig, mut spec) = (Rig::new(), restarting("web", &[]));
        spec.supervision.start_limit = Some(StartLimit { burst: 1, interval: Span::hours(1) });
        rig.run(spec.clone());
        rig.end("web", exited(1));
        rig.advance(LONG);
        rig.run(spec.clone());
        assert_eq!(rig.state("web"), "failed");
        assert!(rig.why("web").contains("start limit"));
        if is_changed {
            spec.priority += 1;
        } else {
            rig.send(Command::Dismiss("web".into())).expect("web is there");
        }
        rig.run(spec);
        assert_eq!((rig.state("web"), rig.arrivals("web", Gate::Start)), ("active", 2));
    }
}

#[test]
fn each_restart_setting_answers_its_own_ends() {
    let ends = [EndKind::Clean, EndKind::ExitCode, EndKind::Signal, EndKind::Timeout, EndKind::Watchdog];
    for (when, expected) in [
        (RestartWhen::No, "....."),
        (RestartWhen::Always, "xxxxx"),
        (RestartWhen::OnSuccess, "x...."),
        (RestartWhen::OnFailure, ".xxxx"),
        (RestartWhen::OnAbnormal, "..xxx"),
        (RestartWhen::OnAbort, "..x.."),
        (RestartWhen::OnWatchdog, "....x"),
    ] {
        let comes_back = |kind| {
            let (mut rig, mut spec) = (Rig::new(), unit("web", &[]));
            spec.supervision.restart = when;
            rig.run(spec);
            rig.end("web", End::new(kind, "it ended"));
            rig.advance(LONG);
            if rig.state("web") == "active" { 'x' } else { '.' }
        };
        assert_eq!(String::from_iter(ends.map(comes_back)), expected, "with Restart={when}");
    }
}

#[test]
fn lists_of_exit_statuses_overrule_the_restart_setting() {
    let (mut rig, mut prevented, mut forced) = (Rig::new(), restarting("prevented", &[]), unit("forced", &[]));
    (prevented.supervision.restart_prevent.codes, forced.supervision.restart_force.codes) = (vec![7], vec![7]);
    for spec in [prevented, forced] {
        let name = spec.name.clone();
        rig.run(spec);
        rig.end(&name, exited(7));
    }
    rig.advance(LONG);
    assert_eq!(["prevented", "forced"].map(|job| rig.state(job)), ["failed", "active"]);
}

#[test]
fn a_start_by_hand_takes_the_place_of_a_due_restart() {
    let mut rig = Rig::new();
    rig.run(after(Span::minutes(1), restarting("web", &[])));
    rig.end("web", exited(1));
    rig.start("web");
    rig.advance(LONG);
    assert_eq!((rig.state("web"), rig.arrivals("web", Gate::Start)), ("active", 2));
}

#[test]
fn a_restart_gives_up_if_it_requires_a_job_that_was_stopped_on_purpose() {
    let mut rig = Rig::new();
    rig.load(unit("db", &[]));
    rig.run(restarting("web", &[(Requires, "db")]));
    rig.enqueue(Verb::Stop, "db", JobMode::IgnoreRequirements).expect("it is accepted");
    rig.end("web", exited(1));
    rig.advance(LONG);
    assert_eq!(["web", "db"].map(|job| rig.state(job)), ["failed", "inactive"]);
}

#[test]
fn units_come_back_after_a_reboot_whatever_their_restart_setting() {
    let mut rig = Rig::new();
    rig.load(unit("db", &[]));
    rig.run(unit("web", &[(BindsTo, "db"), (After, "db")]));
    rig.node("n1").reboot();
    rig.advance(LONG);
    assert_eq!(["db", "web"].map(|job| (rig.state(job), rig.arrivals(job, Gate::Start))), [("active", 2); 2]);
}

#[test]
fn a_reboot_leaves_no_failure_to_dismiss_and_hides_none() {
    let mut rig = Rig::new();
    rig.run(unit("sound", &[]));
    rig.run(restarting("shaky", &[]));
    rig.end("shaky", exited(1));
    rig.advance(LONG);
    rig.node("n1").reboot();
    rig.advance(LONG);
    let standing = ["sound", "shaky"].map(|job| (rig.state(job), rig.job(job).failure.clone()));
    assert_eq!(standing, [("active", None), ("active", Some(exited(1).message))]);
}

#[test]
fn a_job_that_is_upheld_and_keeps_ending_is_slowed_but_never_dropped() {
    let mut rig = Rig::new();
    rig.load(oneshot("flaky", false, &[]));
    rig.run(unit("keeper", &[(Upholds, "flaky")]));
    assert_eq!(rig.arrivals("flaky", Gate::Start), 1 + 16);
    rig.advance(Span::seconds(10));
    assert_eq!(rig.arrivals("flaky", Gate::Start), 1 + 32);
}

#[test]
fn a_binding_that_is_only_loaded_stops_nothing_that_runs() {
    let mut rig = Rig::new();
    rig.run(unit("web", &[]));
    rig.load(unit("web", &[(BindsTo, "db")]));
    rig.load(unit("db", &[]));
    rig.restart_server();
    assert_eq!(rig.state("web"), "active");

    rig.start("db");
    rig.end("db", exited(1));
    assert_eq!(rig.state("web"), "inactive");
}

#[test]
fn why_tells_of_a_refused_uphold() {
    let mut rig = Rig::new();
    rig.load(unit("web", &[(Requires, "absent")]));
    rig.run(unit("keeper", &[(Upholds, "web")]));
    assert!(rig.why("web").contains("Upholds= of keeper asks for is refused: web needs absent"), "{}", rig.why("web"));
}

#[test]
fn starts_that_a_condition_skips_never_hit_the_start_limit() {
    let (mut rig, mut spec) = (Rig::new(), restarting("check", &[]));
    spec.supervision.start_limit = Some(StartLimit { burst: 1, interval: Span::hours(1) });
    rig.load(spec);
    rig.shut("check", Gate::Start);
    for _ in 0..3 {
        rig.start("check");
        rig.end("check", End::new(EndKind::Skipped, "a condition is not met"));
        assert_eq!(rig.state("check"), "inactive");
    }
}
