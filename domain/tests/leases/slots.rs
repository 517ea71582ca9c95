//! Which slots a job gets, and how it keeps them through updates and drains.

use super::*;

fn versions(rig: &Rig, job: &str) -> Vec<u32> {
    rig.job(job).allocations().filter(|it| it.is_live()).map(|it| it.placement.version).collect()
}

#[test]
fn a_job_gets_a_resource_where_it_has_room() {
    for pool in [boards(&["n1", "n2"]), PoolSpec { create: Some("true".into()), ..semaphore("p") }] {
        let mut rig = with_pools([pool]);
        let lease = acquire(&mut rig, "script", "p", false);
        request(&mut rig, LeaseRequest::Release(Release { lease, failed: false }));
        rig.run(large(service("other")));
        rig.add_node(FakeNode::new("n2"));

        rig.run(leasing("p", large(service("web"))));

        assert_eq!(rig.node("n2").runs.len(), 1, "{}", rig.why("web"));
    }
}

#[test]
fn a_job_without_room_beside_its_resource_moves_to_one_that_comes_free() {
    let mut rig = with_pools([boards(&["n1", "n2"])]);
    rig.run(large(service("other")));
    rig.add_node(FakeNode::new("n2"));
    rig.run(only_on("n2", leasing("p", service("first"))));
    rig.run(leasing("p", large(service("web"))));
    assert!(rig.why("web").contains("memory") && !rig.why("web").contains("waits for a lease"), "{}", rig.why("web"));

    rig.stop("first");

    assert_eq!(rig.runs("web").len(), 1, "{}", rig.why("web"));
}

#[test]
fn copies_that_do_not_fit_on_one_node_take_resources_on_two() {
    let mut pool = boards(&["n1", "n2"]);
    pool.resources.insert(0, FixedResource { name: "a-spare".into(), ..pool.resources[0].clone() });
    let mut rig = with_pools([pool]);
    rig.add_node(FakeNode::new("n2"));
    let mut web = leasing("p", large(service("web")));
    web.groups[0].count = 2;

    rig.run(web);

    assert_eq!(rig.runs("web").len(), 2, "{}", rig.why("web"));
}

#[test]
fn an_update_or_a_drain_keeps_a_services_slot_from_those_that_wait() {
    let mut rig = with_pools([semaphore("p")]);
    rig.run(leasing("p", service("one")));
    rig.run(leasing("p", service("two")));
    assert_eq!(blocked(&rig, "two"), "it waits for a lease of pool p");

    rig.run(rebuilt(leasing("p", service("one")), "2"));
    assert_eq!((versions(&rig, "one"), rig.runs("two").len()), (vec![1], 0));

    rig.add_node(FakeNode::new("n2"));
    drain(&mut rig, "n1", true);
    assert_eq!((rig.runs("one").len(), rig.runs("two").len()), (1, 0));

    rig.stop("one");
    assert_eq!((rig.runs("two").len(), blocked(&rig, "two")), (1, String::new()));
}

#[test]
fn an_update_keeps_its_slots_from_a_waiter_of_a_higher_priority() {
    for (limit, count) in [(1, 1), (2, 2)] {
        let mut rig = with_pools([PoolSpec { limit: Some(limit), ..semaphore("p") }]);
        let mut web = leasing("p", service("web"));
        rig.run(web.clone());
        let urgent = Acquire { pool: Some("p".into()), count: Some(limit), priority: 90, ..Acquire::default() };
        request(&mut rig, LeaseRequest::Acquire(urgent.into()));

        web.groups[0].leases[0].count = count;
        rig.run(rebuilt(web, "2"));

        assert_eq!(versions(&rig, "web"), [1], "{}", rig.why("web"));
    }
}

#[test]
fn a_canary_that_waits_for_its_own_jobs_slot_is_told_so() {
    let mut rig = with_pools([semaphore("p")]);
    let mut web = leasing("p", service("web"));
    web.groups[0].update = Some(UpdatePolicy { canary: 1, ..UpdatePolicy::default() });
    rig.run(web.clone());
    rig.advance(Span::seconds(60));

    rig.run(rebuilt(web, "2"));

    assert!(rig.why("web").contains("a canary needs a slot of its own"), "{}", rig.why("web"));
}

#[test]
fn a_job_leaves_the_line_while_its_only_node_drains() {
    let mut rig = with_pools([semaphore("p")]);
    acquire(&mut rig, "script", "p", false);
    rig.run(only_on("n1", leasing("p", batch("flash"))));
    assert!(rig.why("p").contains("1 request in line"), "{}", rig.why("p"));

    drain(&mut rig, "n1", true);
    assert!(rig.why("p").contains("0 requests in line"), "{}", rig.why("p"));

    drain(&mut rig, "n1", false);
    assert!(rig.why("p").contains("1 request in line"), "{}", rig.why("p"));
}

#[test]
fn jobs_wait_for_a_lease_by_their_priority() {
    let mut rig = with_pools([semaphore("p")]);
    let lease = acquire(&mut rig, "script", "p", false);
    rig.run(leasing("p", JobSpec { priority: 10, ..service("low") }));
    let usual = acquire(&mut rig, "usual", "p", false);
    rig.run(leasing("p", JobSpec { priority: 90, ..service("high") }));

    request(&mut rig, LeaseRequest::Release(Release { lease, failed: false }));
    assert_eq!((rig.runs("high").len(), rig.runs("low").len()), (1, 0));
    rig.stop("high");
    assert_eq!(rig.runs("low").len(), 0);
    request(&mut rig, LeaseRequest::Release(Release { lease: usual, failed: false }));
    assert_eq!(rig.runs("low").len(), 1);
}

#[test]
fn a_waiting_job_moves_up_when_its_priority_is_raised() {
    let mut rig = with_pools([semaphore("p")]);
    let lease = acquire(&mut rig, "script", "p", false);
    rig.run(leasing("p", service("first")));
    rig.run(leasing("p", service("second")));

    rig.run(leasing("p", JobSpec { priority: 90, ..service("second") }));
    request(&mut rig, LeaseRequest::Release(Release { lease, failed: false }));

    assert_eq!((rig.runs("first").len(), rig.runs("second").len()), (0, 1));
}

#[test]
fn of_services_that_ask_at_once_those_that_lose_are_blocked() {
    let mut rig = with_pools([semaphore("p")]);
    drain(&mut rig, "n1", true);
    for (name, priority) in [("low", 20), ("usual", 50), ("high", 90)] {
        rig.run(leasing("p", JobSpec { priority, ..service(name) }));
    }

    drain(&mut rig, "n1", false);

    let waits = "it waits for a lease of pool p";
    assert_eq!(["low", "usual", "high"].map(|job| blocked(&rig, job)), [waits, waits, ""]);
}

#[test]
fn an_update_that_waits_for_an_empty_place_says_so() {
    let mut rig = with_pools([semaphore("p")]);
    let mut web = leasing("p", service("web"));
    (web.groups[0].count, web.groups[0].update) = (2, Some(UpdatePolicy::default()));
    rig.run(web.clone());

    rig.run(rebuilt(web, "2"));

    assert_eq!(versions(&rig, "web"), [0]);
    assert!(rig.why("web").contains("the old ones stay while it is 1 short"), "{}", rig.why("web"));
}

#[test]
fn nobody_is_told_to_revoke_what_is_being_given_back() {
    let mut rig = with_pools([semaphore("p")]);
    rig.run(leasing("p", service("web")));
    rig.run(leasing("p", service("next")));
    let advises_it = |rig: &Rig| format!("{:?}", rig.cell.why("next")).contains("berth lease revoke");
    assert!(advises_it(&rig));

    rig.shut("web", Gate::Stop);
    rig.stop("web");

    assert!(!advises_it(&rig));
}

#[test]
fn nothing_is_stopped_for_a_version_that_would_get_no_lease() {
    let web = || leasing("p", service("web"));
    for (next, cause) in [
        (leasing("typo", web()), "no pool is named typo"),
        (leasing("q", web()), "too little is free in pool p and q"),
        (only_on("n2", web()), "on no node where it can be placed"),
    ] {
        let mut rig = with_pools([boards(&["n1"]), semaphore("q")]);
        rig.add_node(FakeNode::new("n2"));
        let lease = acquire(&mut rig, "script", "q", false);
        rig.run(web());

        rig.run(rebuilt(next, "2"));
        assert_eq!(versions(&rig, "web"), [0]);
        assert!(blocked(&rig, "web").contains(cause) && rig.why("web").contains(cause), "{}", rig.why("web"));
        assert!(rig.why("web").contains("pool p has 1 of 1 leased"), "{}", rig.why("web"));

        request(&mut rig, LeaseRequest::ApplyPool(vec![boards(&["n1", "n2"]), semaphore("typo")]));
        request(&mut rig, LeaseRequest::Release(Release { lease, failed: false }));
        assert_eq!((versions(&rig, "web"), blocked(&rig, "web")), (vec![1], String::new()), "{cause}");
    }
}

#[test]
fn a_batch_is_blocked_only_while_its_resources_are_out_of_reach() {
    let mut rig = with_pools([boards(&["n2"])]);
    acquire(&mut rig, "script", "p", false);
    rig.run(leasing("p", batch("flash")));
    assert!(blocked(&rig, "flash").contains("out of its reach"));

    rig.add_node(FakeNode::new("n2"));

    assert_eq!((blocked(&rig, "flash"), rig.runs("flash").len()), (String::new(), 0));
}

#[test]
fn an_update_counts_what_the_old_allocation_gives_back() {
    let asking = |name, key: &str, count| {
        let mut spec = leasing("p", service(name));
        spec.groups[0].leases[0] = LeaseAsk { pool: "p".into(), key: key.into(), count, ..LeaseAsk::default() };
        spec
    };
    let mut rig = with_pools([PoolSpec { limit: Some(3), limit_per_key: Some(2), ..semaphore("p") }]);
    rig.run(asking("web", "x", 1));
    rig.run(asking("other", "y", 1));

    rig.run(asking("web", "x", 2));
    assert_eq!(versions(&rig, "web"), [1]);
    rig.run(asking("web", "y", 2));
    assert_eq!(versions(&rig, "web"), [1], "its key's limit would keep the successor waiting");
}

#[test]
fn two_successors_do_not_count_on_one_free_slot() {
    let mut rig = with_pools([PoolSpec { limit: Some(2), ..semaphore("p") }, semaphore("q")]);
    let mut web = leasing("p", service("web"));
    web.groups[0].count = 2;
    rig.run(web.clone());

    rig.run(leasing("q", web));

    assert_eq!(rig.runs("web").len(), 2, "{}", rig.why("web"));
}

#[test]
fn a_job_takes_its_only_slot_along_to_a_node_with_room() {
    let mut rig = with_pools([boards(&["n1", "n2"]), semaphore("licence")]);
    rig.run(large(service("other")));
    rig.run(leasing("licence", leasing("p", large(service("web")))));

    rig.add_node(FakeNode::new("n2"));

    assert_eq!(rig.runs("web").len(), 1, "{}", rig.why("web"));
}

#[test]
fn a_waiting_job_follows_the_operators_overrides() {
    let mut rig = with_pools([boards(&["n1"])]);
    acquire(&mut rig, "script", "p", false);
    rig.run(leasing("p", service("web")));
    for (action, reason) in [(Override::Disable, "out of its reach"), (Override::Enable, "waits for a lease")] {
        request(&mut rig, LeaseRequest::Override { resource: "board-n1".into(), action });
        assert!(blocked(&rig, "web").contains(reason), "{}", blocked(&rig, "web"));
    }
}
