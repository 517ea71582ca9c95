use berth_domain::{
    Span,
    job::ScaleJob,
    spec::{GroupSpec, JobKind, ServiceSpec},
};

use super::*;

const HEALTHY_AFTER: Span = Span::seconds(10);

fn updated(count: u32, change: impl FnOnce(&mut UpdatePolicy)) -> JobSpec {
    with(web(count), |spec| change(spec.groups[0].update.as_mut().unwrap()))
}

fn deployed(mut rig: Rig, spec: &JobSpec) -> Rig {
    rig.run(spec.clone());
    rig.advance(HEALTHY_AFTER);
    assert_eq!(deployment(&rig, "web"), "successful");
    rig
}

#[test]
fn a_rolling_update_waits_for_each_wave_to_be_healthy() {
    let spec = updated(5, |policy| policy.max_parallel = 2);
    let mut rig = deployed(Rig::new(), &spec);
    rig.run(rebuilt(spec, "2"));
    for new in [2, 4, 5] {
        assert_eq!((versions(&rig, "web").iter().sum::<u32>(), live(&rig, "web").len()), (new, 5));
        assert_eq!(deployment(&rig, "web"), "running");
        rig.restart_server();
        rig.advance(HEALTHY_AFTER);
    }
    assert_eq!((deployment(&rig, "web"), rig.job("web").current().stable), ("successful", true));
}

#[test]
fn a_version_that_follows_a_stuck_one_spares_what_still_serves() {
    let broken = rebuilt(web(3), "bad");
    for next in [rebuilt(web(3), "worse"), with(broken.clone(), |spec| spec.priority = 70)] {
        let mut rig = deployed(Rig::new(), &web(3));
        rig.shut("web", Gate::Ready);
        rig.run(broken.clone());
        rig.run(next);
        rig.advance(Span::minutes(1));
        let mut versions = versions(&rig, "web");
        versions.sort_unstable();
        assert_eq!(versions, [0, 0, 2]);
    }
}

#[test]
fn beside_a_canary_nothing_more_is_placed_of_a_version_that_broke() {
    let mut rig = deployed(Rig::new(), &web(2));
    rig.run(rebuilt(web(2), "bad"));
    let broken = live(&rig, "web").iter().find(|it| it.placement.version == 1).unwrap().id();
    rig.node("n1").end(broken, exited(3));
    rig.settle();

    rig.run(rebuilt(updated(4, |policy| policy.canary = 1), "mended"));
    rig.advance(Span::minutes(5));

    let mut versions = versions(&rig, "web");
    versions.sort_unstable();
    assert_eq!(versions, [0, 0, 0, 0, 2]);
}

#[test]
fn on_a_full_node_the_room_goes_to_the_successor_and_not_to_a_waiting_job() {
    let spec = with(web(2), |spec| spec.groups[0].tasks[0].memory = 50_000);
    let mut rig = deployed(Rig::new(), &spec);
    rig.run(with(sized("rival", 1, 50_000), |spec| spec.priority = 90));
    rig.run(rebuilt(spec, "2"));
    rig.advance(Span::minutes(1));
    assert_eq!((versions(&rig, "web"), rig.state("rival")), (vec![1, 1], "activating"));
}

#[test]
fn nothing_is_stopped_for_a_version_that_fits_nowhere() {
    let mut rig = deployed(Rig::new(), &web(2));
    rig.run(with(web(2), |spec| spec.groups[0].tasks[0].memory = 200_000));
    assert_eq!(versions(&rig, "web"), [0, 0]);
    assert!(blocked(&rig, "web").contains("memory"));
    rig.advance(Span::minutes(10));
    assert_eq!((deployment(&rig, "web"), versions(&rig, "web")), ("failed", vec![0, 0]));
}

#[test]
fn what_nomad_updates_in_place_keeps_its_allocations() {
    let mut rig = deployed(Rig::new(), &web(2));
    let ids = |rig: &Rig| live(rig, "web").iter().map(|it| it.id()).collect::<Vec<_>>();
    let before = ids(&rig);
    rig.run(with(web(2), |spec| {
        (spec.priority, spec.groups[0].tasks[0].kill_timeout) = (70, Span::seconds(20));
        spec.groups[0].services.push(ServiceSpec { name: "web".into(), ..ServiceSpec::default() });
    }));
    rig.advance(HEALTHY_AFTER);
    assert_eq!((ids(&rig), versions(&rig, "web"), deployment(&rig, "web")), (before, vec![1, 1], "successful"));
}

#[test]
fn a_constraint_that_its_node_fails_moves_it() {
    let mut rig = deployed(with_nodes(2), &web(1));
    let first = nodes(&rig, "web").remove(0);
    rig.run(with(web(1), |spec| spec.constraints.push(rule("${node.unique.name}", Operator::NotEqual, &first))));
    assert_ne!(nodes(&rig, "web"), [first]);
}

#[test]
fn a_move_to_other_nodes_has_its_canary() {
    let on = |node| {
        let spec = updated(2, |policy| policy.canary = 1);
        with(spec, |spec| spec.constraints.push(rule("${node.unique.name}", Operator::Equal, node)))
    };
    let mut rig = deployed(with_nodes(2), &on("n1"));
    rig.run(on("n2"));
    rig.advance(Span::minutes(1));
    assert_eq!(nodes(&rig, "web"), ["n1", "n1", "n2"]);
    ask(&mut rig, JobRequest::Promote, "web").unwrap();
    rig.advance(Span::minutes(1));
    assert_eq!(nodes(&rig, "web"), ["n2", "n2"]);
}

#[test]
fn canaries_run_beside_the_old_until_they_are_promoted() {
    let spec = updated(3, |policy| policy.canary = 1);
    let mut rig = deployed(Rig::new(), &spec);
    rig.run(rebuilt(spec, "2"));
    assert_eq!(ask(&mut rig, JobRequest::Promote, "web").unwrap_err().code, "canaries_unhealthy");
    rig.advance(Span::hours(1));
    assert_eq!((versions(&rig, "web"), deployment(&rig, "web")), (vec![0, 1, 0, 0], "running"));
    ask(&mut rig, JobRequest::Promote, "web").unwrap();
    rig.advance(Span::minutes(1));
    assert_eq!((versions(&rig, "web"), deployment(&rig, "web")), (vec![1, 1, 1], "successful"));
    assert!(live(&rig, "web").iter().all(|allocation| !allocation.placement.canary));
}

#[test]
fn nomad_10465_a_canary_that_cannot_start_fails_at_the_deadline_and_reverts() {
    let spec = updated(2, |policy| (policy.canary, policy.auto_revert) = (1, true));
    let mut rig = deployed(Rig::new(), &spec);
    rig.shut("web", Gate::Start);
    rig.run(rebuilt(spec.clone(), "bad"));
    rig.advance(Span::minutes(9));
    assert_eq!(deployment(&rig, "web"), "running");
    rig.advance(Span::minutes(2));
    assert_eq!((versions(&rig, "web"), &**rig.job("web").spec()), (vec![2, 2], &spec));
    assert!(rig.job("web").failure.as_ref().unwrap().ends_with("progress deadline; reverting to version 0"));
    assert!(rig.why("web").contains("earlier, the deployment of version 1 failed"), "{}", rig.why("web"));
}

#[test]
fn nomad_20308_a_canary_that_waited_for_room_is_promoted() {
    let spec = with(updated(1, |policy| (policy.canary, policy.auto_promote) = (1, true)), |spec| {
        spec.groups[0].tasks[0].memory = 40_000
    });
    let mut rig = deployed(Rig::new(), &spec);
    rig.run(sized("rival", 1, 40_000));
    rig.run(rebuilt(spec, "2"));
    rig.advance(Span::minutes(6));
    rig.stop("rival");
    rig.advance(HEALTHY_AFTER);
    assert_eq!((versions(&rig, "web"), deployment(&rig, "web")), (vec![1], "successful"));
}

#[test]
fn nomad_2958_a_dead_nodes_allocations_are_replaced_after_a_failed_deployment() {
    let mut rig = deployed(with_nodes(3), &web(3));
    rig.run(rebuilt(web(3), "2"));
    ask(&mut rig, JobRequest::FailDeployment, "web").unwrap();
    let old = live(&rig, "web").iter().find(|it| it.placement.version == 0).unwrap().node().to_string();
    rig.lose_node(&old);
    assert_eq!((live(&rig, "web").len(), versions(&rig, "web").iter().sum::<u32>()), (3, 1));
    assert!(!nodes(&rig, "web").contains(&old));
}

#[test]
fn a_version_that_takes_everything_down_reverts_before_the_job_fails() {
    let spec = with(updated(1, |policy| policy.auto_revert = true), |spec| spec.groups[0].reschedule = None);
    let mut rig = deployed(Rig::new(), &spec);
    rig.run(rebuilt(spec, "bad"));
    rig.end("web", exited(1));
    assert_eq!((versions(&rig, "web"), rig.state("web")), (vec![2], "active"));
}

#[test]
fn a_newer_version_cancels_the_deployment_and_its_canaries() {
    let spec = updated(1, |policy| policy.canary = 1);
    let mut rig = deployed(Rig::new(), &spec);
    rig.run(rebuilt(spec.clone(), "2"));
    rig.run(rebuilt(spec, "3"));
    assert_eq!((rig.job("web").deployments()[1].status.as_str(), versions(&rig, "web")), ("cancelled", vec![0, 2]));
}

#[test]
fn the_catalogue_lists_only_what_is_healthy_and_wanted() {
    let mut rig = Rig::new();
    rig.shut("web", Gate::Ready);
    rig.run(with(web(2), |spec| {
        spec.groups[0].services.push(ServiceSpec { name: "http".into(), ..ServiceSpec::default() })
    }));
    assert_eq!(rig.cell.service_names().count(), 0);
    rig.open("web", Gate::Ready);
    assert_eq!(rig.cell.catalogue("http").len(), 2);
    rig.shut("web", Gate::Stop);
    rig.stop("web");
    assert_eq!((rig.cell.catalogue("http").len(), live(&rig, "web").len()), (0, 2));
}

#[test]
fn a_canary_that_is_lost_after_a_long_wait_gets_a_new_deadline() {
    let spec = updated(1, |policy| (policy.canary, policy.auto_revert) = (1, true));
    for (is_mended, outcome) in [(true, "running"), (false, "failed")] {
        let mut rig = deployed(with_nodes(2), &spec);
        rig.run(rebuilt(spec.clone(), "2"));
        rig.advance(Span::hours(1));
        assert_eq!(rig.job("web").deployments()[1].groups[0].deadline, None);
        if !is_mended {
            rig.shut("web", Gate::Ready);
        }
        let node = live(&rig, "web")[1].node().to_string();
        rig.lose_node(&node);
        rig.advance(Span::minutes(9));
        assert_eq!(rig.job("web").deployments()[1].status.as_str(), "running");
        rig.advance(Span::minutes(2));
        assert_eq!(rig.job("web").deployments()[1].status.as_str(), outcome);
    }
}

#[test]
fn a_group_that_is_done_may_lose_a_copy_while_another_waits_for_promotion() {
    let spec = with(updated(1, |policy| policy.canary = 1), |spec| {
        spec.groups.push(GroupSpec { name: "other".into(), ..web(1).groups.remove(0) })
    });
    let mut rig = deployed(with_nodes(3), &spec);
    rig.run(rebuilt(spec, "2"));
    rig.advance(Span::hours(1));
    let node = live(&rig, "web").iter().find(|it| it.placement.group.as_str() == "other").unwrap().node().to_string();
    rig.lose_node(&node);
    rig.advance(Span::hours(1));
    ask(&mut rig, JobRequest::Promote, "web").unwrap();
    rig.advance(Span::minutes(1));
    assert_eq!(deployment(&rig, "web"), "successful");
}

#[test]
fn scaling_does_not_roll_out_a_failed_version_again() {
    let scale = |rig: &mut Rig| {
        rig.send(Command::Job(JobRequest::Scale(ScaleJob { job: "web".into(), group: None, count: 1 })))
    };
    let mut rig = deployed(Rig::new(), &web(3));
    rig.run(rebuilt(web(3), "bad"));
    ask(&mut rig, JobRequest::FailDeployment, "web").unwrap();
    assert_eq!(scale(&mut rig).unwrap_err().code, "deployment_failed");

    rig.run(web(3));
    rig.advance(Span::minutes(1));
    rig.run(with(web(3), |spec| spec.datacenters = vec!["nowhere".into()]));
    rig.advance(Span::hours(1));
    assert_eq!(scale(&mut rig).unwrap_err().code, "deployment_failed");

    // A count that was too high is what scaling mends.
    rig.run(web(3));
    rig.advance(Span::minutes(1));
    rig.run(web(1000));
    rig.advance(Span::hours(1));
    assert_eq!(deployment(&rig, "web"), "failed");
    scale(&mut rig).unwrap();
}

#[test]
fn a_system_jobs_deployment_wants_all_its_nodes_from_the_start() {
    let spec = with(web(1), |spec| {
        spec.kind = JobKind::System;
        (spec.groups[0].migrate, spec.groups[0].reschedule) = (None, None);
    });
    let mut rig = deployed(with_nodes(3), &spec);
    rig.run(rebuilt(spec, "2"));
    let newest = &rig.job("web").deployments()[1];
    assert_eq!((newest.desired(&newest.groups[0]), newest.groups[0].placed), (3, 1));
}
