use berth_domain::spec::GroupSpec;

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

#[test]
fn a_plan_marks_as_replacing_just_what_replaces() {
    let edits: [fn(&mut JobSpec); 6] = [
        |spec| spec.priority = 70,
        |spec| drop(spec.meta.insert("team".into(), "a".into())),
        |spec| spec.groups[0].migrate = None,
        |spec| spec.groups[0].disk = 1,
        |spec| spec.groups[0].tasks[0].logs.max_files = 2,
        |spec| spec.groups[0].tasks[0].logs.disabled = true,
    ];
    let mut rig = Rig::new();
    rig.run(web(1));
    for edit in edits {
        let plan = rig.cell.plan(with(web(1), edit).into()).unwrap();
        assert_eq!(plan.changes.iter().any(|change| change.replaces), plan.groups[0].replace == 1, "{plan:?}");
    }
}

#[test]
fn a_plan_keeps_what_a_batch_has_completed() {
    let sums = |count| with(batch("sums"), |spec| spec.groups[0].count = count);
    let mut rig = Rig::new();
    rig.run(sums(2));
    let first = live(&rig, "sums")[0].id();
    rig.node("n1").end(first, exited(0));
    rig.settle();

    let group = rig.cell.plan(sums(3).into()).unwrap().groups.remove(0);
    rig.run(sums(3));

    assert_eq!(live(&rig, "sums").len(), 2);
    assert_eq!((group.keep, group.in_place, group.replace, group.create), (1, 1, 0, 1));
}

#[test]
fn a_plan_finds_room_for_a_canary_beside_the_old_allocations() {
    let spec = |count| {
        with(sized("web", count, 40_000), |spec| {
            spec.groups[0].update = Some(UpdatePolicy { canary: 1, ..UpdatePolicy::default() })
        })
    };
    let mut rig = Rig::new();
    rig.run(spec(2));
    let plan = |count| rig.cell.plan(rebuilt(spec(count), "2").into()).unwrap().groups.remove(0);

    let (full, roomy) = (plan(2), plan(1));

    assert_eq!((full.replace, full.canaries, full.unplaced, full.nodes.len()), (2, 1, 1, 0));
    assert!(full.blocked.unwrap().ends_with("the old allocations, and memory (40000 MB) is short on node n1"));
    assert_eq!((roomy.create, roomy.replace, roomy.stop, roomy.nodes["n1"], roomy.blocked), (0, 1, 1, 1, None));
}

#[test]
fn a_plan_places_all_canaries_and_vacancies_before_anything_leaves() {
    let group = |name: &str, count, memory, canary| {
        let update = Some(UpdatePolicy { canary, ..UpdatePolicy::default() });
        GroupSpec { name: name.into(), update, ..sized("web", count, memory).groups.remove(0) }
    };
    let job = |groups: &[GroupSpec], build: &str| {
        with(web(1), |spec| {
            spec.groups = groups.to_vec();
            spec.groups.iter_mut().for_each(|it| drop(it.tasks[0].env.insert("BUILD".into(), build.into())));
        })
    };
    let both = [group("a", 1, 30_000, 1), group("b", 1, 30_000, 1)];
    for (before, after, waiting) in [
        (&both[..], &both[..], &[0, 1][..]),
        (&[group("a", 1, 40_000, 1)], &[group("a", 2, 40_000, 1)], &[1]),
        (&[group("b", 1, 80_000, 1)], &[group("a", 1, 40_000, 0), group("b", 1, 1000, 1)], &[0, 0]),
    ] {
        let mut rig = Rig::new();
        rig.run(job(before, "1"));
        let plan = rig.cell.plan(job(after, "2").into()).unwrap();
        assert_eq!(plan.groups.iter().map(|group| group.unplaced).collect::<Vec<_>>(), waiting, "{plan:?}");
    }
}

#[test]
fn the_same_file_after_a_failed_deployment_replaces_nothing() {
    let mut rig = Rig::new();
    rig.run(web(2));
    rig.run(rebuilt(web(2), "2"));
    ask(&mut rig, JobRequest::FailDeployment, "web").unwrap();
    let group = rig.cell.plan(rebuilt(web(2), "2").into()).unwrap().groups.remove(0);
    assert_eq!((group.keep, group.replace), (2, 0));
}
