//! Declared waits, and when the detector must and must not fire.

use super::world::*;
use crate::{
    Living, Span,
    lease::{
        Acquire, EndReason, HolderState,
        LeaseState::{Held, Preparing, Queued, Revoking},
        PoolEvent,
    },
    spec::{OnDeadlock, Patience, PoolSpec},
};

fn retrying(holder: &str) -> Acquire {
    Acquire { retry: true, ..by(holder, one()) }
}

fn deadlocks(world: &World) -> usize {
    world.events().filter(|event| matches!(event, PoolEvent::Deadlocked { .. })).count()
}

#[test]
fn the_freed_slot_goes_to_the_awaited_holder_and_the_victim_is_held_back() {
    let mut world = World::with([semaphore(1)]);
    let later = world.acquire(retrying("later"));
    let head = world.acquire(Acquire { priority: 9, ..one() });
    let earlier = world.acquire(by("earlier", one()));

    world.wait("later", "earlier").unwrap();

    assert_eq!(world.states([later, head, earlier]), [Revoking, Queued, Queued]);
    world.release(later);
    let again = world.acquire(Acquire { priority: 99, ..retrying("later") });
    assert_eq!(world.states([again, head, earlier]), [Queued, Queued, Held]);
    world.assert_why("later", "is held back for earlier");
    assert_eq!(world.wait("third", "later").unwrap()["finished"], false);

    world.release(earlier);
    world.release(head);
    assert_eq!(world.state(again), Held);
    assert_eq!(world.wait("later", "earlier").unwrap()["finished"], true);
    assert_eq!(deadlocks(&world), 1);
}

#[test]
fn a_victim_that_is_safe_to_retry_goes_before_a_younger_one() {
    let mut world = World::with([semaphore(2)]);
    let leases = [retrying("old"), by("young", one()), by("first", one())].map(|request| world.acquire(request));
    world.wait("old", "first").unwrap();
    assert_eq!(deadlocks(&world), 0);
    world.wait("young", "first").unwrap();
    assert_eq!(world.states(leases), [Revoking, Held, Queued]);
}

#[test]
fn a_younger_bystander_is_spared() {
    let mut world = World::with([semaphore(1), named("q", semaphore(1))]);
    let outer = world.acquire(by("greedy", one()));
    let bystander = world.acquire(by("bystander", all_of([ask("q")])));
    world.wait("bystander", "greedy").unwrap();

    let inner = world.acquire(Acquire { nested: true, ..by("greedy", one()) });

    world.assert_ended(inner, EndReason::Deadlock, "greedy holds p and waits for pool p (held by greedy)");
    assert_eq!(world.states([outer, bystander]), [Revoking, Held]);
    world.release(outer);
    assert_eq!(world.wait("bystander", "greedy").unwrap()["failed"], true);
}

#[test]
fn nested_requests_wait_for_those_beside_them_and_not_for_those_above() {
    let mut world = World::with([semaphore(1), named("q", semaphore(1))]);
    let outer = world.acquire(by("make", all_of([ask("q")])));
    let under = |lease| Acquire { nested: true, under: Some(lease), ..by("make", one()) };
    let beside = [outer; 2].map(|outer| world.acquire(under(outer)));
    assert_eq!((world.states(beside), deadlocks(&world)), ([Held, Queued], 0));

    world.acquire(under(beside[0]));

    assert_eq!(world.state(outer), Revoking);
}

#[test]
fn a_reported_deadlock_is_told_once_and_is_over_when_a_holder_gives_up() {
    let mut world =
        World::with([PoolSpec { on_deadlock: OnDeadlock::Report, notify: Some("true".into()), ..semaphore(1) }]);
    let leases = ["later", "earlier"].map(|name| world.acquire(retrying(name)));
    world.wait("later", "earlier").unwrap();
    world.acquire(one());

    assert_eq!((world.states(leases), deadlocks(&world)), ([Held, Queued], 1));
    assert_eq!(world.order("notify").env["BERTH_EVENT"], "deadlock");
    world.assert_why("earlier", "later holds p and waits for earlier; earlier waits for pool p (held by later)");

    world.expire(Living::Holder("later".into()));
    assert_eq!(world.cell.pools.holder_status("earlier").unwrap().deadlock, None);
}

#[test]
fn neither_a_running_holder_nor_a_slow_hook_nor_an_unseen_name_is_a_deadlock() {
    let mut world = World::with([on_demand(2)]);
    let [a, c] = ["a", "c"].map(|name| world.acquire(by(name, one())));
    world.run_hooks();
    world.wait("a", "b").unwrap();
    world.assert_why("a", "b has not been seen yet");
    let b = world.acquire(by("b", one()));
    world.release(c);
    world.pass(Span::hours(1));
    assert_eq!((world.states([a, b]), deadlocks(&world)), ([Held, Preparing], 0));
}

#[test]
fn a_holder_that_is_stuck_only_through_queue_order_overtakes() {
    let mut world = World::with([semaphore(2)]);
    let a = world.acquire(by("a", one()));
    let large = world.acquire(units(2));
    (0..3).for_each(|_| drop(world.use_once(one())));
    let b = world.acquire(by("b", one()));
    assert_eq!(world.state(b), Queued);

    world.wait("a", "b").unwrap();

    assert_eq!((world.states([a, large, b]), deadlocks(&world)), ([Held, Queued, Held], 0));
}

#[test]
fn a_holder_finishes_with_its_outermost_lease_and_a_wait_binds_that_life() {
    let mut world = World::with([semaphore(2)]);
    let outer = world.acquire(by("build", one()));
    world.wait("next", "build").unwrap();
    world.use_once(Acquire { nested: true, ..by("build", one()) });
    assert_eq!(world.wait("next", "build").unwrap()["finished"], false);

    world.release(outer);
    world.acquire(by("build", one()));

    assert_eq!(world.wait("next", "build").unwrap()["finished"], true);
    assert_eq!(world.wait("next", "build").unwrap()["finished"], false);
}

#[test]
fn a_victim_that_never_comes_back_fails_those_who_wait_for_it() {
    let mut world = World::with([semaphore(1)]);
    let [later, _] = ["later", "earlier"].map(|name| world.acquire(retrying(name)));
    world.wait("later", "earlier").unwrap();
    world.expire(Living::Lease(later));
    assert_eq!(world.cell.pools.holder_status("later").unwrap().state, HolderState::HeldBack);

    world.expire(Living::Holder("later".into()));

    assert_eq!(world.wait("third", "later").unwrap()["failed"], true);
}

#[test]
fn a_victim_that_would_not_queue_still_runs_again() {
    let impatient = || Acquire { wait: Some(Patience::Never), ..retrying("later") };
    let mut world = World::with([semaphore(1)]);
    let later = world.acquire(impatient());
    let earlier = world.acquire(by("earlier", one()));
    world.wait("later", "earlier").unwrap();
    world.release(later);
    let again = world.acquire(impatient());

    world.release(earlier);

    assert_eq!(world.state(again), Held);
}

#[test]
fn a_victim_whose_outer_lease_has_ended_is_told_too() {
    let mut world = World::with([semaphore(1), named("q", semaphore(1))]);
    let outer = world.acquire(by("script", all_of([ask("q")])));
    let inner = world.acquire(Acquire { nested: true, ..by("script", one()) });
    world.release(outer);
    world.acquire(by("other", one()));

    world.wait("script", "other").unwrap();

    assert_eq!(world.state(inner), Revoking);
    assert_eq!(world.wait("script", "other").unwrap_err().code, "deadlock");
}
