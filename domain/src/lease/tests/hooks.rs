//! What follows from a hook's result.

use super::world::*;
use crate::{
    Command, Span,
    lease::{
        EndReason, LeaseRequest,
        LeaseState::{Held, Preparing, Queued},
        Override,
        ResourceState::{Idle, Quarantined},
    },
    spec::PoolSpec,
};

#[test]
fn a_failed_create_destroys_its_leftovers_and_an_idle_resource_and_in_the_end_fails_the_waiter() {
    let mut world = World::with([on_demand(3)]);
    world.use_once(key("other"));
    let lease = world.acquire(key("huge"));

    world.end_hook("create", 1);
    assert_eq!(world.orders().iter().filter(|order| order.remove_folder).count(), 2);
    for attempt in ["2", "3"] {
        world.run_hooks();
        world.pass(Span::seconds(5));
        assert_eq!(world.order("create").env["BERTH_ATTEMPT"], attempt);
        world.end_hook("create", 1);
    }
    world.run_hooks();

    world.assert_ended(lease, EndReason::SetupFailed, "output of create");
    assert_eq!((world.pool().used, world.pool().failures.len(), world.pool().degraded), (0, 1, None));
}

#[test]
fn min_idle_does_not_go_on_with_a_key_that_cannot_be_made() {
    let mut world = World::with([on_demand(3)]);
    world.use_once(key("right"));
    world.apply(PoolSpec { min_idle: 1, ..on_demand(3) });
    let lease = world.acquire(key("wrong"));
    world.end_hook("create", 1);
    world.release(lease);

    world.run_hooks();
    world.pass(Span::seconds(5));

    assert_eq!(world.order("create").env["BERTH_KEY"], "right");
}

#[test]
fn a_failed_prepare_ends_the_lease_and_stays_on_show_until_it_is_dismissed() {
    let mut world = World::with([on_demand(1)]);
    let [failing, next] = ["merge", "next"].map(|name| world.acquire(by(name, one())));
    world.end_hook("create", 0);

    world.end_hook("prepare", 1);

    world.assert_ended(failing, EndReason::SetupFailed, "output of prepare");
    world.end_hook("clean", 0);
    world.end_hook("prepare", 0);
    assert_eq!((world.state(next), world.pool().failures.len(), world.pool().degraded), (Held, 1, None));
    world.step(Command::Dismiss("merge".into())).unwrap();
    assert_eq!(world.pool().failures, []);
}

#[test]
fn a_prepare_that_blames_the_resource_gets_it_replaced_a_bounded_number_of_times() {
    let mut world = World::with([on_demand(1)]);
    let lease = world.acquire(one());
    for _ in 0..3 {
        assert_eq!(world.state(lease), Preparing);
        world.pass(Span::seconds(5));
        world.end_hook("create", 0);
        world.end_hook("prepare", 75);
        world.end_hook("destroy", 0);
    }
    world.assert_ended(lease, EndReason::SetupFailed, "status 75");
}

#[test]
fn a_resource_that_cannot_be_cleaned_is_replaced_for_the_request_that_claimed_it() {
    let mut world = World::with([on_demand(1)]);
    let [first, second] = [0; 2].map(|_| world.acquire(one()));
    world.run_hooks();
    world.release(first);

    world.end_hook("clean", 1);

    world.run_hooks();
    assert_eq!(world.state(second), Held);
    assert_ne!(world.lease(first).resources, world.lease(second).resources);
}

#[test]
fn a_broken_cleaner_degrades_its_pool_until_it_is_changed_or_dismissed() {
    let mut world = World::with([on_demand(1)]);
    let fail_to_clean = |world: &mut World| {
        let lease = world.acquire(one());
        world.run_hooks();
        world.release(lease);
        world.end_hook("clean", 1);
        assert_eq!((world.pool().degraded.is_some(), world.pool().failures.len()), (true, 1));
    };
    fail_to_clean(&mut world);
    world.apply(PoolSpec { clean: Some("mended".into()), ..on_demand(1) });
    assert_eq!((world.pool().degraded, world.pool().failures.len()), (None, 1));

    fail_to_clean(&mut world);
    world.step(Command::Dismiss("p".into())).unwrap();
    assert_eq!((world.pool().degraded, world.pool().failures.len()), (None, 0));
}

#[test]
fn a_fixed_resource_in_quarantine_is_tried_again_on_a_timer_on_apply_and_on_command() {
    let pool = PoolSpec { clean: Some("false".into()), ..inventory(&[("board", &[])]) };
    let mut world = World::with([pool.clone()]);
    let lease = world.acquire(one());
    world.run_hooks();
    world.release(lease);
    world.end_hook("clean", 1);
    assert_eq!((world.resources(), world.orders()), (vec![Quarantined], vec![]));

    world.pass(Span::seconds(6));
    world.end_hook("clean", 1);
    world.apply(pool);
    world.end_hook("clean", 1);
    assert!(world.pool().degraded.unwrap().contains("output of clean"));
    world.request(LeaseRequest::Override { resource: "board".into(), action: Override::Enable }).unwrap();
    world.end_hook("clean", 0);

    assert_eq!((world.resources(), world.pool().degraded), (vec![Idle], None));
}

#[test]
fn a_resource_that_cannot_be_destroyed_keeps_its_slot() {
    let mut world = World::with([on_demand(1)]);
    let stuck = world.use_once(key("a"));
    let lease = world.acquire(by("next", key("b")));
    for _ in 0..3 {
        world.end_hook("destroy", 1);
        world.pass(Span::seconds(2));
    }
    assert_eq!((world.state(lease), world.resources(), world.pool().used), (Queued, vec![Quarantined], 1));
    world.assert_why("next", "output of destroy");

    world.request(LeaseRequest::Override { resource: stuck.into(), action: Override::Forget }).unwrap();

    world.run_hooks();
    assert_eq!(world.state(lease), Held);
}

#[test]
fn a_result_that_is_repeated_late_or_from_another_node_changes_nothing() {
    let mut world = World::with([on_demand(1)]);
    world.join("other");
    let lease = world.acquire(one());
    let create = world.order("create");
    world.end_hook("create", 0);
    let prepare = world.order("prepare");
    world.release(lease);
    let (clean, records) = (world.order("clean"), world.records.len());

    world.finish(NODE, &create, 1);
    world.finish(NODE, &prepare, 0);
    world.finish("other", &clean, 0);

    assert_eq!((world.order("clean"), world.records.len()), (clean, records));
}

#[test]
fn a_pool_that_becomes_an_inventory_destroys_what_it_made_with_its_earlier_hook() {
    let mut world = World::with([on_demand(1)]);
    world.use_once(one());

    world.apply(inventory(&[("box", &[])]));

    assert_eq!(world.order("destroy").script, on_demand(1).destroy);
    assert!(on_demand(1).destroy.is_some());
}

#[test]
fn a_hook_that_the_pool_no_longer_has_does_not_degrade_it() {
    let mut world = World::with([PoolSpec { clean: Some("clean".into()), ..on_demand(1) }]);
    let lease = world.acquire(one());
    world.run_hooks();
    world.apply(semaphore(1));

    world.release(lease);
    world.end_hook("clean", 1);

    assert_eq!((world.pool().degraded, world.pool().failures.len()), (None, 1));
}
