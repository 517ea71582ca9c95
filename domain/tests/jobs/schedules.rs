//! Periodic and parameterized jobs.

use berth_domain::{
    Name, Span,
    job::DispatchJob,
    spec::{Dependency, DependencyKind, Parameterized, PayloadRule, Periodic, RestartWhen},
};

use super::*;

fn periodic(cron: &str, change: impl FnOnce(&mut Periodic)) -> JobSpec {
    let mut schedule = Periodic { crons: vec![cron.into()], ..Periodic::default() };
    change(&mut schedule);
    with(batch("cron"), |spec| spec.periodic = Some(schedule))
}

fn children(rig: &Rig) -> Vec<String> {
    rig.cell.jobs().iter().filter(|job| job.parent.is_some()).map(|job| job.name.to_string()).collect()
}

/// The next launches from this day of 2026 on.
fn launches(cron: &str, zone: &str, day: u64, count: usize) -> Vec<String> {
    let mut rig = Rig::without_nodes();
    rig.advance(Span::hours(24 * (day - 1)));
    rig.run(periodic(cron, |schedule| schedule.time_zone = Some(zone.into())));
    let next = |_| {
        let time = rig.job("cron").next_launch.unwrap();
        rig.advance(time.since(rig.now));
        time.to_string()[5..19].to_owned()
    };
    (0..count).map(next).collect()
}

#[test]
fn nomad_7289_a_schedule_goes_on_through_changes_of_the_clock() {
    assert_eq!(launches("30 2 * * *", "Europe/Paris", 87, 3), ["03-28T01:30:00", "03-29T01:30:00", "03-30T00:30:00"]);
    assert_eq!(launches("30 2 * * *", "Europe/Paris", 297, 3), ["10-24T00:30:00", "10-25T00:30:00", "10-26T01:30:00"]);
}

#[test]
fn the_fields_of_a_cron_are_nomads() {
    assert_eq!(launches("@daily", "UTC", 1, 1), ["01-02T00:00:00"]);
    assert_eq!(launches("5 4 * * MON 2026", "UTC", 1, 1), ["01-05T04:05:00"]);
    assert_eq!(launches("*/20 * * * * * *", "UTC", 1, 2), ["01-01T00:00:20", "01-01T00:00:40"]);
    for spec in [
        periodic("61 * * * *", |_| {}),
        periodic("0 0 30 2 *", |_| {}),
        periodic("@daily", |it| it.time_zone = Some("Mars".into())),
    ] {
        assert!(spec.check().is_err(), "{:?}", spec.periodic);
    }
}

#[test]
fn nomad_11052_a_new_writer_skips_a_launch_while_a_child_lives() {
    let mut rig = Rig::new();
    rig.run(periodic("0 * * * *", |schedule| schedule.prohibit_overlap = true));
    rig.advance(Span::hours(1));
    rig.now = rig.now + Span::hours(3);
    rig.restart_server();
    assert_eq!(children(&rig), ["cron/periodic-1767229200"]);
    assert_eq!(ask(&mut rig, JobRequest::Launch, "cron").unwrap_err().code, "overlap");
    assert!(rig.why("cron").contains("skipped unless cron/periodic-1767229200 has ended"), "{}", rig.why("cron"));
    rig.end("cron/periodic-1767229200", exited(0));
    rig.advance(Span::hours(1));
    assert_eq!(children(&rig).len(), 2);
}

#[test]
fn one_missed_launch_is_made_up_and_a_stopped_job_launches_none() {
    let mut rig = Rig::new();
    rig.run(periodic("0 * * * *", |_| {}));
    rig.now = rig.now + Span::hours(5);
    rig.restart_server();
    rig.stop("cron");
    rig.advance(Span::hours(5));
    assert_eq!(children(&rig).len(), 1);
}

#[test]
fn a_failed_launch_starts_the_handler() {
    let mut rig = Rig::new();
    let handler = Dependency { kind: DependencyKind::OnFailure, job: "alarm".into() };
    rig.load(unit("alarm", &[]));
    rig.run(with(periodic("@yearly", |_| {}), |spec| spec.supervision.dependencies.push(handler)));
    let child = ask(&mut rig, JobRequest::Launch, "cron").unwrap();
    rig.end(child["job"].as_str().unwrap(), exited(1));
    assert_eq!((rig.state("alarm"), rig.state("cron")), ("active", "active"));
}

#[test]
fn a_parent_tells_of_a_failed_child_until_either_is_dismissed() {
    let mut rig = Rig::new();
    rig.run(periodic("@yearly", |schedule| schedule.disabled = true));
    assert!(rig.why("cron").contains("its schedule is off"), "{}", rig.why("cron"));
    let child = ask(&mut rig, JobRequest::Launch, "cron").unwrap()["job"].as_str().unwrap().to_owned();
    rig.end(&child, exited(1));
    assert!(rig.why("cron").contains(&format!("{child} is failed")), "{}", rig.why("cron"));

    rig.send(Command::Dismiss("cron".into())).unwrap();

    assert_eq!(rig.job(&child).failure, None);
    assert!(!rig.why("cron").contains(&child), "{}", rig.why("cron"));
}

#[test]
fn nomad_13519_counts_follow_from_state_and_a_purge_takes_the_children() {
    let mut rig = Rig::new();
    rig.run(periodic("* * * * *", |_| {}));
    rig.advance(Span::minutes(5));
    rig.purge(&children(&rig)[0]);
    rig.restart_server();
    assert_eq!(rig.cell.jobs().iter().map(|job| job.summary()[0].counts.running).sum::<u32>(), 4);
    rig.purge("cron");
    assert_eq!((rig.cell.jobs().all().count(), rig.nodes["n1"].runs.len()), (0, 0));
}

#[test]
fn a_dispatch_keeps_to_what_is_declared() {
    let rules =
        Parameterized { payload: PayloadRule::Required, meta_required: vec!["size".into()], meta_optional: vec![] };
    let mut rig = Rig::new();
    rig.run(with(batch("resize"), |spec| spec.parameterized = Some(rules)));
    let mut dispatch = |key: &str, payload: &str| {
        let request =
            DispatchJob { job: "resize".into(), meta: [(key.into(), "9".into())].into(), payload: payload.into() };
        rig.send(Command::Job(JobRequest::Dispatch(request))).map_err(|refusal| refusal.detail)
    };
    assert_eq!(dispatch("colour", "aGk=").unwrap_err(), "resize: the meta key colour is not declared; it takes size");
    assert_eq!(dispatch("size", "").unwrap_err(), "resize: a payload is required");
    assert!(dispatch("size", &"AAAA".repeat(5462)).unwrap_err().contains("16 KiB"));
    let child = dispatch("size", "aGk=").unwrap()["job"].as_str().unwrap().to_owned();
    let spec = &rig.runs(&child)[0].assignment.spec;
    assert_eq!((spec.payload.as_str(), spec.meta["size"].as_str()), ("aGk=", "9"));
    assert!(child.starts_with("resize/dispatch-1767225600-") && rig.runs("resize").is_empty());
}

#[test]
fn a_launch_that_is_refused_leaves_a_failed_child_and_the_schedule_goes_on() {
    let child = "cron/periodic-1767229200";
    let mut rig = Rig::new();
    rig.load(unit("helper", &[(DependencyKind::RequiredBy, child), (DependencyKind::Requires, "absent")]));
    rig.run(periodic("0 * * * *", |_| {}));

    rig.advance(Span::hours(2));

    assert_eq!((rig.state(child), rig.state("cron/periodic-1767232800")), ("failed", "activating"));
    assert!(rig.why(child).contains("helper needs absent"), "{}", rig.why(child));
}

#[test]
fn a_periodic_job_cannot_become_parameterized_while_it_is_active() {
    let mut rig = Rig::new();
    rig.run(periodic("@daily", |_| {}));
    let both = with(periodic("@daily", |_| {}), |spec| spec.parameterized = Some(Parameterized::default()));
    assert_eq!(rig.send(register(both, true)).unwrap_err().code, "type_changed");
}

#[test]
fn a_missed_launch_is_made_up_if_the_child_ended_while_no_server_ran() {
    let mut rig = Rig::new();
    rig.run(periodic("0 * * * *", |schedule| schedule.prohibit_overlap = true));
    rig.advance(Span::hours(1));
    rig.now = rig.now + Span::minutes(70);
    rig.restart_server();
    rig.end(&children(&rig)[0], exited(0));
    rig.advance(Span::minutes(1));
    assert_eq!(children(&rig).len(), 2);
}

#[test]
fn a_restart_setting_that_no_child_would_follow_is_refused() {
    let spec = with(periodic("@daily", |_| {}), |spec| spec.supervision.restart = RestartWhen::OnFailure);
    assert!(spec.check().is_err_and(|fault| fault.to_string().contains("reschedule")));
}

#[test]
fn a_parents_name_leaves_room_for_those_of_its_children() {
    let named = |bytes| with(periodic("@daily", |_| {}), |spec| spec.name = "x".repeat(bytes).into());
    assert!(named(201).check().unwrap_err().to_string().contains("the limit is 200"));
    let mut rig = Rig::without_nodes();
    rig.run(named(200));
    rig.advance(Span::hours(24));
    assert_eq!(Name::from(children(&rig).remove(0)).check("child's name"), Ok(()));
}
