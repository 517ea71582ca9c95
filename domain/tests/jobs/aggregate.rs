use std::sync::Arc;

use berth_domain::{
    AgentId, AllocationId, IncarnationId, Refusal,
    job::{ActiveState, Job, JobCommand, JobEvent, Placement},
    node::{Node, NodeCommand, NodeEvent},
    protocol::AllocationReport,
};
use cqrs_es::test::TestFramework;

use super::*;

const ALLOCATION: AllocationId = AllocationId(7);

fn registered() -> JobEvent {
    JobEvent::Registered { incarnation: IncarnationId(1), spec: Arc::new(service("web")), parent: None, at: BEGINNING }
}

fn started() -> JobEvent {
    JobEvent::StateChanged { state: ActiveState::Activating, end: None, at: BEGINNING }
}

fn placement(id: AllocationId) -> Box<Placement> {
    Box::new(Placement { id, group: "main".into(), node: "n1".into(), ..Placement::default() })
}

fn joined(agent: u64) -> NodeEvent {
    NodeEvent::Joined { name: "n1".into(), agent: AgentId(agent), info: Arc::new(FakeNode::new("n1").info) }
}

fn join(agent: u64) -> NodeCommand {
    NodeCommand::Join { name: "n1".into(), agent: AgentId(agent), info: Arc::new(FakeNode::new("n1").info) }
}

#[test]
fn only_a_changed_spec_is_a_new_version() {
    let revise = |spec| {
        TestFramework::<Job>::with(()).given(vec![registered()]).when(JobCommand::Revise { spec, now: BEGINNING })
    };
    revise(Arc::new(service("web"))).then_expect_events(vec![]);
    let spec = Arc::new(counted("web", 2));
    revise(spec.clone()).then_expect_events(vec![JobEvent::Revised {
        version: 1,
        spec,
        dropped: vec![],
        at: BEGINNING,
    }]);
}

#[test]
fn a_place_takes_one_allocation() {
    let detail = "web is activating, and has no place for main[0] of version 0";
    TestFramework::<Job>::with(())
        .given(vec![registered(), started(), JobEvent::Placed(placement(ALLOCATION))])
        .when(JobCommand::Place(placement(AllocationId(8))))
        .then_expect_error(Refusal::conflict("no_place", detail));
}

#[test]
fn a_report_counts_once_and_only_from_its_own_node() {
    let report = Box::new(AllocationReport { allocation: ALLOCATION, sequence: 1, ..AllocationReport::default() });
    let reported = JobEvent::Reported { report: report.clone(), at: BEGINNING };
    let from = |node: &str, earlier: Option<JobEvent>| {
        let history = [registered(), started(), JobEvent::Placed(placement(ALLOCATION))].into_iter().chain(earlier);
        let command = JobCommand::Report { node: node.into(), report: report.clone(), now: BEGINNING };
        TestFramework::<Job>::with(()).given(history.collect()).when(command)
    };
    from("n1", None).then_expect_events(vec![reported.clone()]);
    from("n1", Some(reported)).then_expect_events(vec![]);
    from("n2", None).then_expect_events(vec![]);
}

#[test]
fn a_node_has_one_agent_until_it_is_down() {
    let given = |events| TestFramework::<Node>::with(()).given(events);
    given(vec![joined(1)]).when(join(1)).then_expect_events(vec![]);
    assert_eq!(given(vec![joined(1)]).when(join(2)).inspect_result().unwrap_err().code, "name_taken");
    given(vec![joined(1), NodeEvent::WentDown { at: BEGINNING }]).when(join(2)).then_expect_events(vec![joined(2)]);
}

#[test]
fn a_node_that_is_up_cannot_be_removed() {
    let refusal = TestFramework::<Node>::with(()).given(vec![joined(1)]).when(NodeCommand::Remove).inspect_result();
    assert_eq!(refusal.unwrap_err().code, "node_up");
}
