//! Nodes that come, drain and go.

use berth_domain::{
    Span,
    node::{DrainNode, NodeRequest, SetNodeEligibility},
    spec::DependencyKind,
    spec::JobKind,
};

use super::*;

fn system(name: &str) -> JobSpec {
    with(service(name), |spec| spec.kind = JobKind::System)
}

fn drain(rig: &mut Rig, node: &str) {
    rig.send(Command::Node(NodeRequest::Drain(DrainNode { node: node.into(), enable: true, deadline: None }))).unwrap();
}

#[test]
fn a_lost_nodes_work_is_replaced_and_its_copies_stop_when_it_returns() {
    let mut rig = with_nodes(2);
    rig.run(web(2));
    rig.lose_node("n1");
    assert_eq!((nodes(&rig, "web"), rig.runs("web").len()), (vec!["n2".to_owned(); 2], 3));
    assert_eq!((rig.job("web").summary()[0].counts.lost, &rig.job("web").failure), (1, &None));
    rig.rejoin("n1");
    assert_eq!(rig.runs("web").len(), 2);
}

#[test]
fn services_and_units_come_back_after_a_reboot() {
    let mut rig = Rig::new();
    for spec in [counted("web", 2), unit("daemon", &[]), system("probe")] {
        rig.run(spec);
    }
    rig.node("n1").reboot();
    rig.advance(Span::seconds(1));
    assert_eq!(
        ["web", "daemon", "probe"].map(|job| (rig.state(job), rig.runs(job).len())),
        [("active", 2), ("active", 1), ("active", 1)]
    );
}

#[test]
fn a_unit_waits_for_its_own_node_until_that_is_given_up() {
    let mut rig = Rig::new();
    rig.run(unit("daemon", &[]));
    rig.add_node(FakeNode::new("n2"));
    rig.lose_node("n1");
    rig.advance(Span::minutes(1));
    assert!(rig.why("daemon").contains("node n1 has been down since"), "{}", rig.why("daemon"));
    rig.advance(Span::hours(24));
    assert_eq!((rig.cell.nodes().get("n1"), nodes(&rig, "daemon")), (None, vec!["n2".to_owned()]));
}

#[test]
fn a_system_job_follows_the_nodes() {
    let mut rig = with_nodes(2);
    rig.run(sized("hog", 1, 99_900));
    rig.run(system("probe"));
    assert_eq!((nodes(&rig, "probe").len(), blocked(&rig, "probe").contains("memory")), (1, true));
    rig.stop("hog");
    rig.add_node(FakeNode::new("n3"));
    rig.lose_node("n1");
    assert_eq!((nodes(&rig, "probe"), blocked(&rig, "probe")), (vec!["n2".to_owned(), "n3".to_owned()], String::new()));
    rig.rejoin("n1");
    assert_eq!(nodes(&rig, "probe"), ["n1", "n2", "n3"]);
}

#[test]
fn a_system_job_is_updated_node_by_node() {
    let spec = with(system("probe"), |spec| spec.groups[0].update = Some(UpdatePolicy::default()));
    let mut rig = with_nodes(3);
    rig.run(spec.clone());
    rig.run(rebuilt(spec, "2"));
    for new in 1..=3 {
        assert_eq!((versions(&rig, "probe").iter().sum::<u32>(), live(&rig, "probe").len()), (new, 3));
        rig.advance(Span::seconds(10));
    }
    assert_eq!(deployment(&rig, "probe"), "successful");
}

#[test]
fn a_system_deployment_does_not_succeed_before_its_last_node_has() {
    let spec = with(system("probe"), |spec| spec.groups[0].update = Some(UpdatePolicy::default()));
    let mut rig = with_nodes(2);
    rig.run(spec.clone());
    rig.run(rebuilt(spec, "2"));
    rig.shut("probe", Gate::Stop);
    rig.advance(Span::minutes(1));
    assert_eq!(deployment(&rig, "probe"), "running");
    rig.shut("probe", Gate::Start);
    rig.open("probe", Gate::Stop);
    rig.advance(Span::minutes(11));
    assert_eq!(deployment(&rig, "probe"), "failed");
}

#[test]
fn a_system_job_stays_as_it_is_where_its_successor_cannot_be_placed() {
    let spec = with(system("probe"), |spec| spec.groups[0].update = Some(UpdatePolicy::default()));
    let mut rig = with_nodes(3);
    rig.run(spec.clone());
    let set_eligible = |rig: &mut Rig, eligible| {
        let request = SetNodeEligibility { node: "n1".into(), eligible };
        rig.send(Command::Node(NodeRequest::SetEligibility(request))).unwrap();
    };
    set_eligible(&mut rig, false);
    rig.run(rebuilt(spec.clone(), "2"));
    rig.advance(Span::minutes(1));
    assert_eq!((versions(&rig, "probe"), deployment(&rig, "probe")), (vec![0, 1, 1], "successful"));
    set_eligible(&mut rig, true);
    assert_eq!(versions(&rig, "probe"), [1, 1, 1]);

    rig.run(with(spec, |spec| spec.groups[0].tasks[0].memory = 200_000));
    rig.advance(Span::minutes(11));
    assert_eq!(versions(&rig, "probe"), [1, 1, 1]);
    assert!(rig.why("probe").contains("deadline, while memory (200000 MB) is short"), "{}", rig.why("probe"));
}

#[test]
fn a_system_job_is_updated_in_the_step_that_makes_room_for_it() {
    let mut rig = Rig::new();
    rig.run(system("probe"));
    rig.run(sized("hog", 1, 60_000));
    rig.run(with(system("probe"), |spec| spec.groups[0].tasks[0].memory = 60_000));
    assert_eq!((versions(&rig, "probe"), blocked(&rig, "probe").contains("memory")), (vec![0], true));
    rig.stop("hog");
    assert_eq!(versions(&rig, "probe"), [1]);
}

#[test]
fn a_sysbatch_job_runs_once_on_each_node() {
    let mut rig = with_nodes(3);
    rig.run(with(service("sweep"), |spec| spec.kind = JobKind::Sysbatch));
    rig.end("sweep", exited(0));
    assert_eq!((rig.state("sweep"), rig.job("sweep").summary()[0].counts.complete), ("inactive", 3));
}

#[test]
fn a_drain_moves_services_one_by_one_lets_batches_finish_and_takes_system_jobs_last() {
    let mut rig = Rig::new();
    for spec in [web(3), batch("report"), system("probe"), unit("daemon", &[])] {
        rig.run(spec);
    }
    rig.advance(Span::minutes(1));
    rig.add_node(FakeNode::new("n2"));
    drain(&mut rig, "n1");
    assert_eq!(nodes(&rig, "daemon"), ["n2"]);
    for left in [2, 1, 0] {
        assert_eq!(nodes(&rig, "web").iter().filter(|node| *node == "n1").count(), left);
        rig.advance(Span::seconds(10));
    }
    assert_eq!((nodes(&rig, "report"), nodes(&rig, "probe").len()), (vec!["n1".to_owned()], 2));
    rig.advance(Span::hours(1));
    assert_eq!([nodes(&rig, "report"), nodes(&rig, "probe")], [["n2"], ["n2"]]);
    let node = rig.cell.nodes().get("n1").unwrap();
    assert_eq!((node.drain, node.eligible), (None, false));
}

#[test]
fn a_unit_whose_restart_is_refused_is_stopped_at_the_deadline_of_a_drain() {
    let mut rig = Rig::new();
    rig.run(unit("app", &[]));
    rig.load(unit("app", &[(DependencyKind::Requires, "absent")]));
    let request = DrainNode { node: "n1".into(), enable: true, deadline: Some(Span::minutes(1)) };
    rig.send(Command::Node(NodeRequest::Drain(request))).unwrap();
    assert_eq!(rig.state("app"), "active");

    rig.advance(Span::minutes(1));

    assert_eq!((rig.state("app"), rig.cell.nodes().get("n1").unwrap().drain), ("inactive", None));
}
