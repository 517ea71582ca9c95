use super::*;

#[test]
fn a_plan_marks_what_replaces_and_changes_nothing() {
    let mut rig = with_nodes(2);
    rig.run(web(2));
    let before = rig.cell.clone();
    let plan = rig.cell.plan(rebuilt(web(3), "2").into()).unwrap();
    let changes: Vec<_> = plan.changes.iter().map(|change| (change.path.as_str(), change.replaces)).collect();
    assert_eq!(changes, [("groups[main].count", false), ("groups[main].tasks[task].env.BUILD", true)]);
    let group = &plan.groups[0];
    assert_eq!((plan.version, group.create, group.replace, group.nodes.values().sum::<u32>()), (Some(0), 1, 2, 3));
    assert!(rig.cell == before);
}

#[test]
fn a_plan_counts_what_stays_and_what_cannot_be_placed() {
    let mut rig = Rig::new();
    rig.run(sized("web", 2, 40_000));
    let group = |count| rig.cell.plan(sized("web", count, 40_000).into()).unwrap().groups.remove(0);
    assert_eq!((group(2).keep, group(1).in_place, group(1).stop, group(4).unplaced), (2, 1, 1, 2));
    assert_eq!(group(4).blocked.unwrap(), "memory (40000 MB) is short on node n1");
}
