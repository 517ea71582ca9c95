//! From registration to purge.

use berth_domain::{
    Event, Span,
    job::{JobEvent, RevertJob, ScaleJob},
    spec::{DelayFunction, DependencyKind, Port},
};

use super::*;

#[test]
fn the_same_spec_again_changes_nothing() {
    let mut rig = Rig::new();
    rig.run(web(2));
    rig.run(batch("once"));
    rig.end("once", exited(0));
    let records = rig.records.len();
    assert_eq!(rig.run(web(2))["changed"], false);
    rig.run(batch("once"));
    assert_eq!((rig.records.len(), rig.state("once")), (records, "inactive"));
}

#[test]
fn a_job_that_is_run_again_after_a_purge_inherits_nothing() {
    let mut rig = Rig::new();
    let mut lives = std::collections::BTreeSet::new();
    for _ in 0..20 {
        rig.step(register(web(1), true)).unwrap();
        let is_placed = |event: &Event| matches!(event, Event::Job(_, JobEvent::Placed(_)));
        assert!(rig.records.last().unwrap().events.iter().any(is_placed));
        let job = rig.job("web");
        assert!(lives.insert(job.incarnation));
        assert_eq!((job.current().number, job.allocations().count(), job.deployments().len()), (0, 1, 1));
        assert_eq!((&job.failure, &live(&rig, "web")[0].placement.history), (&None, &Default::default()));
        rig.settle();
        rig.end("web", exited(1));
        assert!(rig.job("web").summary()[0].next_attempt_at.is_some());
        rig.purge("web");
    }
    assert_eq!((rig.cell.jobs().all().count(), rig.cell.next_due()), (0, None));
}

#[test]
fn the_new_life_waits_for_the_old_ones_port_and_names_it() {
    let port = Port { label: "http".into(), fixed: Some(8080), ..Port::default() };
    let spec = with(web(1), |spec| spec.groups[0].network.ports.push(port));
    let mut rig = Rig::new();
    rig.run(spec.clone());
    let old = live(&rig, "web")[0].id();
    rig.shut("web", Gate::Stop);
    rig.purge("web");
    rig.run(spec);
    assert_eq!(
        blocked(&rig, "web"),
        format!("port 8080 is taken on node n1; allocation {old} of the purged job web is still stopping on n1")
    );
    assert!(rig.why("web").contains("because its job was purged"), "{}", rig.why("web"));
    rig.open("web", Gate::Stop);
    assert_eq!((rig.state("web"), rig.job("web").allocations().count()), ("active", 1));
}

#[test]
fn nomad_12070_every_group_is_placed_after_a_purge_and_must_be_healthy() {
    let spec = with(web(1), |spec| {
        spec.groups.push(berth_domain::spec::GroupSpec { name: "other".into(), ..spec.groups[0].clone() })
    });
    let mut rig = Rig::new();
    rig.run(spec.clone());
    rig.purge("web");
    rig.shut("web", Gate::Ready);
    rig.run(spec);
    let first = live(&rig, "web")[0].id();
    rig.node("n1").pass(first);
    rig.advance(Span::minutes(1));
    assert_eq!((live(&rig, "web").len(), deployment(&rig, "web"), rig.state("web")), (2, "running", "activating"));
    rig.open("web", Gate::Ready);
    rig.advance(Span::minutes(1));
    assert_eq!(deployment(&rig, "web"), "successful");
}

#[test]
fn the_delay_of_a_replacement_grows_up_to_its_limit() {
    for (function, delays) in
        [(DelayFunction::Exponential, [30, 60, 120, 200, 200]), (DelayFunction::Fibonacci, [30, 30, 60, 90, 150])]
    {
        let policy = ReschedulePolicy { delay_function: function, max_delay: Span::seconds(200), ..Default::default() };
        let mut rig = Rig::new();
        rig.run(with(counted("web", 1), |spec| spec.groups[0].reschedule = Some(policy)));
        for delay in delays.map(Span::seconds) {
            rig.end("web", exited(1));
            assert_eq!(
                (rig.job("web").summary()[0].next_attempt_at, rig.state("web")),
                (Some(rig.now + delay), "active")
            );
            rig.advance(delay);
            assert_eq!(live(&rig, "web").len(), 1);
        }
    }
}

#[test]
fn nomad_12147_a_wait_for_room_does_not_renew_the_attempts() {
    let policy = ReschedulePolicy { unlimited: false, attempts: 1, interval: Span::hours(24), ..Default::default() };
    let mut rig = Rig::new();
    rig.run(with(sized("web", 1, 60_000), |spec| spec.groups[0].reschedule = Some(policy)));
    rig.run(sized("rival", 1, 60_000));
    rig.end("web", exited(1));
    rig.advance(Span::hours(2));
    assert!(blocked(&rig, "web").contains("memory"));
    rig.restart_server();
    rig.stop("rival");
    rig.end("web", exited(3));
    assert_eq!(rig.state("web"), "failed");
    assert!(rig.why("web").contains("exited with status 3"));
}

#[test]
fn a_failure_stays_until_it_is_dismissed() {
    let mut rig = Rig::new();
    rig.run(web(1));
    rig.end("web", exited(1));
    rig.advance(Span::hours(2));
    assert!(rig.job("web").failure.as_ref().unwrap().contains("status 1"));
    rig.send(Command::Dismiss("web".into())).unwrap();
    assert_eq!(rig.job("web").failure, None);
}

#[test]
fn scaling_keeps_what_runs_and_a_revert_is_a_new_version() {
    let mut rig = Rig::new();
    rig.run(web(3));
    let first = live(&rig, "web")[0].id();
    rig.send(Command::Job(JobRequest::Scale(ScaleJob { job: "web".into(), group: None, count: 1 }))).unwrap();
    assert_eq!((versions(&rig, "web"), live(&rig, "web")[0].id()), (vec![1], first));
    rig.send(Command::Job(JobRequest::Revert(RevertJob { job: "web".into(), version: 0 }))).unwrap();
    assert_eq!(versions(&rig, "web"), [2, 2, 2]);
    let refusal = rig.send(Command::Job(JobRequest::Revert(RevertJob { job: "web".into(), version: 9 }))).unwrap_err();
    assert_eq!(refusal.detail, "web has no version 9; it keeps 0, 1, 2");
}

#[test]
fn a_running_job_keeps_its_type() {
    let mut rig = Rig::new();
    rig.run(service("web"));
    assert_eq!(rig.send(register(batch("web"), true)).unwrap_err().code, "type_changed");
    rig.stop("web");
    assert_eq!(rig.run(batch("web"))["version"], 1);
}

#[test]
fn what_has_ended_is_dropped_after_its_retention() {
    let mut rig = Rig::new();
    for name in ["good", "bad", "needed"] {
        rig.run(batch(name));
        rig.end(name, exited((name == "bad").into()));
    }
    rig.load(unit("user", &[(DependencyKind::After, "needed")]));
    let names = |rig: &Rig| rig.cell.jobs().all().map(|job| job.name.to_string()).collect::<Vec<_>>();
    rig.advance(Span::hours(25));
    assert_eq!(names(&rig), ["bad", "needed", "user"]);
    assert_eq!(rig.job("needed").allocations().count(), 0);
    rig.send(Command::Job(JobRequest::CollectGarbage)).unwrap();
    assert_eq!(names(&rig), ["needed", "user"]);
}

#[test]
fn a_job_too_large_for_one_record_goes_on_in_the_next() {
    let mut rig = with_nodes(5);
    rig.replayed = None;
    rig.run(with(sized("wide", 4500, 1), |spec| spec.groups[0].tasks[0].cpu = 1));
    assert_eq!((rig.job("wide").summary()[0].counts.running, rig.state("wide")), (4500, "active"));
    rig.purge("wide");
    assert_eq!(rig.cell.jobs().all().count(), 0);
    assert!(rig.records.iter().all(|record| record.events.len() < 2100));
    rig.cell.check_invariants().unwrap();
}

#[test]
fn a_batch_that_was_stopped_before_it_ran_is_not_complete() {
    let mut rig = Rig::without_nodes();
    rig.run(batch("report"));
    rig.stop("report");
    rig.add_node(FakeNode::new("n1"));

    rig.run(batch("report"));

    assert_eq!(rig.runs("report").len(), 1);
}
