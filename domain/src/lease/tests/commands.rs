//! What the aggregate accepts and refuses.

use cqrs_es::test::TestFramework;

use super::world::*;
use crate::{
    Actor, LeaseId, Role, Span, Timestamp,
    lease::{
        Acquire, EndReason, LeaseRequest, LeaseState, PoolCommand, PoolEvent, Pools, Release,
        event::{Ending, LeaseRef, Terms},
    },
    spec::{LeaseAsk, PoolSpec},
};

const AT: Timestamp = Timestamp(1_800_000_000_000);
const LEASE: LeaseId = LeaseId(1);

fn applied(spec: PoolSpec) -> PoolEvent {
    PoolEvent::Applied { spec: spec.into(), inventory: Vec::new(), dropped: Vec::new(), at: AT }
}

fn terms(count: u32) -> Box<Terms> {
    let asks = vec![LeaseAsk { count, ..ask("p") }];
    Terms { id: LEASE, holder: "nightly".into(), owner: "ci".into(), asks, arrival: 1, at: AT, ..Terms::default() }
        .into()
}

fn token(name: &str) -> Actor {
    Actor { name: name.into(), role: Role::Lease, node: None }
}

fn release_by(name: &str) -> PoolCommand {
    PoolCommand::Release { release: Release { lease: LEASE, failed: false }, actor: token(name), at: AT }
}

fn cancelled() -> PoolEvent {
    let lease = LeaseRef { id: LEASE, holder: Some("nightly".into()), pools: vec!["p".into()], resources: Vec::new() };
    PoolEvent::Ended { lease, ending: Ending { by: Some("ci".into()), ..Ending::new(EndReason::Cancelled, "", AT) } }
}

#[test]
fn applying_an_unchanged_pool_changes_nothing() {
    TestFramework::<Pools>::with(())
        .given(vec![applied(semaphore(1))])
        .when(PoolCommand::Apply { specs: vec![semaphore(1)], at: AT })
        .then_expect_events(vec![]);
}

#[test]
fn what_can_never_fit_is_refused() {
    TestFramework::<Pools>::with(())
        .given(vec![applied(semaphore(2))])
        .when(PoolCommand::Request { terms: terms(3), actor: token("ci") })
        .then_expect_error_message("pool p can never give 3 slots: it has 2");
}

#[test]
fn releasing_a_request_cancels_it() {
    TestFramework::<Pools>::with(())
        .given(vec![applied(semaphore(1)), PoolEvent::Requested(terms(1))])
        .when(release_by("ci"))
        .then_expect_events(vec![cancelled()]);
}

#[test]
fn only_its_owner_or_an_operator_releases_a_lease() {
    TestFramework::<Pools>::with(())
        .given(vec![applied(semaphore(1)), PoolEvent::Requested(terms(1))])
        .when(release_by("other"))
        .then_expect_error_message(
            "lease 0000000000000001 belongs to the token ci; only it or an operator may do that",
        );
}

#[test]
fn a_lease_that_has_ended_says_when_and_by_whom() {
    TestFramework::<Pools>::with(())
        .given(vec![applied(semaphore(1)), PoolEvent::Requested(terms(1)), cancelled()])
        .when(release_by("ci"))
        .then_expect_error_message(
            "lease 0000000000000001 of nightly on p was cancelled by ci at 2027-01-15T08:00:00.000Z",
        );
}

#[test]
fn a_bad_request_is_refused_with_its_cause() {
    let mut world = World::with([semaphore(1)]);
    let params =
        |name: &str, value: &str| all_of([LeaseAsk { params: [(name.into(), value.into())].into(), ..ask("p") }]);
    for (request, cause) in [
        (Acquire::default(), "name a `pool`"),
        (Acquire { pool: Some("p".into()), ..one() }, "either `requests`"),
        (all_of([ask("q")]), "the pools are p"),
        (units(0), "at least 1"),
        (units(u32::MAX), "the limit for one lease is 1000"),
        (key("-x"), "starts with \"-\""),
        (key("a\nb"), "control character"),
        (key(&"k".repeat(2000)), "the limit is 1024"),
        (params("a=b", ""), "may hold only"),
        (params("a", "\0"), "NUL"),
        (by("", one()), "is empty"),
        (Acquire { ttl: Some(Span::ZERO), ..one() }, "too short"),
    ] {
        let refusal = world.try_acquire(request).unwrap_err();
        assert!(refusal.detail.contains(cause), "{refusal}");
    }
}

#[test]
fn a_token_cannot_act_as_the_holder_of_another() {
    let mut world = World::with([semaphore(2)]);
    world.actor = token("ci");
    let lease = world.acquire(by("nightly", one()));
    world.actor = token("other");
    assert_eq!(world.try_acquire(by("nightly", one())).unwrap_err().code, "forbidden");
    assert_eq!(world.wait("nightly", "anything").unwrap_err().code, "forbidden");
    assert_eq!(world.cell.renewal(&world.actor, lease).unwrap_err().code, "forbidden");
}

#[test]
fn removing_a_pool_ends_its_waiters_and_destroys_its_resources() {
    let mut world = World::with([on_demand(1), named("q", semaphore(1))]);
    world.use_once(one());
    world.acquire(all_of([ask("q")]));
    let waiter = world.acquire(all_of([ask("p"), ask("q")]));
    assert_eq!(world.state(waiter), LeaseState::Queued);

    world.request(LeaseRequest::RemovePool { pool: "p".into() }).unwrap();

    world.assert_ended(waiter, EndReason::Unsatisfiable, "being removed");
    world.end_hook("destroy", 0);
    assert_eq!(world.cell.pools.pool_status("p"), None);
    world.assert_why(&waiter.to_string(), "being removed");
}

#[test]
fn why_takes_any_unique_prefix() {
    let mut world = World::with([semaphore(2)]);
    let [lease, _] = ["nightly", "nimble"].map(|name| world.acquire(by(name, one())));
    world.assert_why("nig", "nightly holds p");
    world.assert_why(&lease.short(), "of nightly on p is held");
    assert!(["ni", "nothing", "é"].iter().all(|name| world.cell.why(name).is_err()));
}

#[test]
fn no_two_things_share_a_variable() {
    let mut world = World::with(["gpu-a", "gpu_a"].map(|name| named(name, semaphore(1))));
    let both = world.acquire(all_of([ask("gpu-a"), ask("gpu_a")]));
    let env = world.cell.renewal(&world.actor, both).unwrap()["env"].take();
    assert_eq!([&env["GPU_A_0_BERTH_POOL"], &env["GPU_A_1_BERTH_POOL"]], ["gpu-a", "gpu_a"]);

    let alike = crate::spec::LeaseAsk { params: labels(&["a-b", "a_b"]), ..ask("gpu-a") };
    assert!(world.try_acquire(all_of([alike])).unwrap_err().detail.contains("the same variable"));
}
