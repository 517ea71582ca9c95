//! Who is served, and with what.

use super::world::*;
use crate::{
    Living, Span,
    lease::{
        Acquire, EndReason, Hook, LeaseRequest,
        LeaseState::{Held, Preparing, Queued, Revoking},
        Override, PoolEvent, ResourceState,
    },
    spec::{LeaseAsk, Patience, PoolSpec},
};

fn hooks_run(world: &World, wanted: Hook) -> usize {
    world.events().filter(|event| matches!(event, PoolEvent::HookStarted { hook, .. } if *hook == wanted)).count()
}

#[test]
fn a_freed_slot_is_granted_in_the_same_record_by_priority_and_then_arrival() {
    let mut world = World::with([semaphore(1)]);
    let [first, early, late, urgent] = [0, 0, 0, 5].map(|priority| world.acquire(Acquire { priority, ..one() }));
    assert_eq!([urgent, early, late].map(|id| world.cell.pools.place_in_line(id)), [1, 2, 3].map(Some));

    for (holder, next) in [(first, urgent), (urgent, early), (early, late)] {
        let records = world.records.len();
        world.release(holder);
        assert_eq!((world.state(next), world.records.len()), (Held, records + 1));
        assert!(world.lease(next).fence > world.lease(holder).fence);
    }
}

#[test]
fn a_request_that_only_its_own_key_blocks_is_passed_over() {
    let mut world = World::with([PoolSpec { limit_per_key: Some(1), ..semaphore(9) }]);
    let [first, blocked] = ["first", "blocked"].map(|name| world.acquire(by(name, key("a"))));
    let others = ["b", "c", "d", "e", "f"].map(|name| world.acquire(key(name)));

    assert_eq!((world.state(blocked), world.states(others)), (Queued, [Held; 5]));
    world.assert_why("blocked", "key \"a\" of pool p is at its limit (1 of 1 held");
    world.release(first);
    assert_eq!(world.state(blocked), Held);
}

#[test]
fn a_request_for_several_pools_gets_all_or_none() {
    let mut world = World::with([semaphore(1), named("q", semaphore(1))]);
    let blocker = world.acquire(all_of([ask("q")]));
    let both = world.acquire(all_of([ask("p"), ask("q")]));
    assert_eq!((world.state(both), world.pool().used), (Queued, 0));

    world.release(blocker);

    assert_eq!((world.state(both), world.lease(both).resources.len()), (Held, 2));
}

#[test]
fn a_large_request_is_overtaken_three_times_and_then_slots_are_kept_for_it() {
    let mut world = World::with([semaphore(2)]);
    let long = world.acquire(one());
    let large = world.acquire(by("large", units(2)));
    (0..3).for_each(|_| drop(world.use_once(one())));

    let small = world.acquire(by("small", one()));

    world.assert_why("small", "kept for large");
    assert_eq!(world.try_acquire(Acquire { wait: Some(Patience::Never), ..one() }).unwrap_err().code, "busy");
    world.release(long);
    assert_eq!(world.states([large, small]), [Held, Queued]);
}

#[test]
fn nothing_is_kept_for_a_request_that_needs_a_disabled_resource() {
    let mut world = World::with([inventory(&[("a", &[]), ("b", &[])])]);
    let overrule = |action| LeaseRequest::Override { resource: "b".into(), action };
    world.request(overrule(Override::Disable)).unwrap();
    let large = world.acquire(units(2));
    (0..5).for_each(|_| drop(world.use_once(one())));
    world.request(overrule(Override::Enable)).unwrap();
    assert_eq!(world.state(large), Held);
}

#[test]
fn the_most_recently_used_idle_resource_is_taken() {
    let mut world = World::with([on_demand(3)]);
    let leases = [0; 3].map(|_| world.acquire(one()));
    for lease in [leases[0], leases[2], leases[1]] {
        world.run_hooks();
        world.release(lease);
    }
    world.run_hooks();
    assert_eq!(*world.use_once(one()), *world.lease(leases[1]).resources[0]);
}

#[test]
fn a_resource_that_is_being_cleaned_is_claimed_so_steady_demand_makes_nothing() {
    let mut world = World::with([on_demand(5)]);
    for _ in 0..10 {
        let lease = world.acquire(key("a"));
        world.run_hooks();
        world.release(lease);
    }
    assert_eq!([Hook::Create, Hook::Prepare, Hook::Destroy].map(|hook| hooks_run(&world, hook)), [1, 10, 0]);
}

#[test]
fn the_longest_idle_resource_of_another_key_makes_way_and_its_slot_is_kept() {
    let mut world = World::with([on_demand(2)]);
    let [oldest, _] = ["a", "b"].map(|name| world.use_once(key(name)));

    let lease = world.acquire(key("c"));
    assert_eq!(world.order("destroy").resource.as_deref(), Some(&*oldest));
    let [reuser, urgent] = [key("b"), Acquire { priority: 9, ..key("d") }].map(|request| world.acquire(request));

    world.run_hooks();
    assert_eq!(world.states([lease, reuser, urgent]), [Held, Held, Queued]);
    assert_eq!(hooks_run(&world, Hook::Destroy), 1);
}

#[test]
fn creates_run_in_parallel_up_to_a_cap() {
    let mut world = World::with([on_demand(20)]);
    let lease = world.acquire(units(11));
    assert_eq!(world.orders().len(), 8);
    world.run_hooks();
    assert_eq!((world.state(lease), hooks_run(&world, Hook::Create)), (Held, 11));
}

#[test]
fn a_rare_device_is_spared_and_labels_are_matched_as_a_whole() {
    let mut world = World::with([inventory(&[("a", &["arm", "gpu"]), ("b", &["arm"])])]);
    let with = |label| LeaseAsk { labels: labels(&[label]), ..ask("p") };
    assert_eq!(world.use_once(all_of([with("gpu")])), "a");
    assert_eq!(world.use_once(all_of([with("arm")])), "b");

    let mut world = World::with([inventory(&[("a", &["arm", "gpu"]), ("b", &["arm", "usb", "hdmi"])])]);
    let both = world.acquire(all_of([with("arm"), with("gpu")]));
    assert_eq!(world.lease(both).resources, ["b".into(), "a".into()]);
}

#[test]
fn never_does_not_queue_and_still_waits_for_its_own_hooks() {
    let mut world = World::with([PoolSpec { wait: Patience::Never, ..on_demand(1) }]);
    let first = world.acquire(by("nightly", one()));
    world.pass(Span::minutes(1));
    assert_eq!(world.state(first), Preparing);

    let records = world.records.len();
    let refusal = world.try_acquire(one()).unwrap_err();

    assert_eq!(refusal.detail, "pool p is full (1 of 1 held, by nightly); use --wait to queue");
    assert_eq!(world.records.len(), records);
}

#[test]
fn a_wait_times_out_a_long_one_is_flagged_and_max_hold_revokes() {
    let mut world = World::with([PoolSpec { max_hold: Some(Span::hours(1)), ..semaphore(1) }]);
    let holder = world.acquire(by("endless", one()));
    let hasty = world.acquire(Acquire { wait: Some(Patience::For(Span::seconds(5))), ..one() });
    let patient = world.acquire(one());

    world.pass(Span::minutes(6));
    world.assert_ended(hasty, EndReason::WaitTimedOut, "by endless");
    assert!(world.pool().failures[0].message.contains("has waited for more than 5m"));

    world.pass(Span::hours(1));
    assert_eq!(world.states([holder, patient]), [Revoking, Queued]);
    world.expire(Living::Lease(holder));
    world.assert_ended(holder, EndReason::Revoked, "max_hold");
    assert_eq!((world.state(patient), world.pool().stalled), (Held, 0));
}

#[test]
fn a_lower_limit_drains_and_ends_only_what_can_never_fit() {
    let mut world = World::with([on_demand(3)]);
    let held = [0; 3].map(|_| world.acquire(one()));
    let [large, small] = [2, 1].map(|count| world.acquire(units(count)));
    world.run_hooks();

    world.apply(on_demand(1));

    assert_eq!(world.states(held), [Held; 3]);
    world.assert_ended(large, EndReason::Unsatisfiable, "can never give 2 slots");
    for lease in held {
        assert_eq!(world.state(small), Queued);
        world.release(lease);
        world.run_hooks();
    }
    assert_eq!((world.state(small), world.pool().used), (Held, 1));
}

#[test]
fn idle_expiry_stops_at_min_idle_which_uses_only_spare_slots() {
    let mut world = World::with([PoolSpec { min_idle: 1, ..on_demand(3) }]);
    let lease = world.acquire(units(3));
    world.run_hooks();
    assert_eq!(hooks_run(&world, Hook::Create), 3);

    world.release(lease);
    world.run_hooks();
    world.pass(Span::hours(1));
    world.run_hooks();

    assert_eq!((world.resources(), hooks_run(&world, Hook::Create)), (vec![ResourceState::Idle], 3));
}

#[test]
fn resources_spread_over_nodes_and_none_is_granted_while_its_node_is_down() {
    let mut world = World::with([PoolSpec { limit_per_node: Some(1), ..on_demand(5) }]);
    let [first, second] = ["first", "second"].map(|name| world.acquire(by(name, one())));
    world.run_hooks();
    world.assert_why("second", "limit_per_node");

    world.expire(Living::Node(NODE.into()));
    world.release(first);
    assert_eq!(world.state(second), Queued);

    world.join("other");
    assert_eq!((world.state(second), world.cell.hook_orders("other").len()), (Preparing, 1));
}

#[test]
fn what_has_ended_leaves_memory_after_a_day() {
    let mut world = World::with([semaphore(1)]);
    world.use_once(by("build", one()));
    world.pass(Span::hours(23));
    assert_eq!(world.wait("later", "build").unwrap()["finished"], true);
    world.pass(Span::hours(2));
    assert_eq!((world.cell.pools.subjects().len(), world.cell.next_due()), (1, None));
}

#[test]
fn what_is_held_from_before_counts_against_a_new_inventory() {
    for before in [semaphore(1), inventory(&[("old", &[])])] {
        let mut world = World::with([before]);
        let first = world.acquire(one());
        world.apply(inventory(&[("new", &[])]));
        let second = world.acquire(one());
        assert_eq!(world.state(second), Queued);
        world.release(first);
        assert_eq!(world.state(second), Held);
    }
}

#[test]
fn a_request_for_more_than_an_inventorys_nodes_allow_is_refused() {
    let pair = inventory(&[("one", &[]), ("two", &[])]);
    let mut world = World::with([PoolSpec { node: Some(NODE.into()), limit_per_node: Some(1), ..pair }]);
    assert_eq!(world.try_acquire(units(2)).unwrap_err().code, "unsatisfiable");
}
