//! The follower, over a recorded log.

use std::{sync::Arc, time::Duration};

use berth_domain::{CellId, Hash, Position, log::Moment};
use berth_projections::{
    History, Projector, RecordFilter, SCHEMA, ViewError, Views, rebuild, render_all,
    rows::kind,
    store::{Change, Row},
};
use berth_tests::{PATIENCE, eventually, until};

use crate::tape::{Snapshot, Store, Tape};

#[test]
fn after_every_record_the_rows_are_those_of_the_state() {
    let store = Store::empty();
    let mut projector = Projector::open(Tape::at(Tape::length()), Snapshot::none(), store.clone()).unwrap();
    let mut unseen = [kind::OF_STATE.as_slice(), &kind::OF_HISTORY].concat();
    while projector.read(1, Duration::ZERO).unwrap() == 1 {
        let position = projector.flush().unwrap();
        let (mut stored, rendered) = (store.rows(), render_all(projector.cell()));
        unseen.retain(|kind| stored.iter().all(|row| row.kind != *kind));
        stored.retain(|row| kind::OF_STATE.contains(&row.kind));
        for (stored, rendered) in stored.iter().zip(&rendered) {
            assert_eq!(stored, rendered, "after record {position}");
        }
        assert_eq!(stored.len(), rendered.len(), "after record {position}");
    }
    assert!(unseen.is_empty(), "the recording has no {unseen:?}");
}

#[test]
fn projectors_that_share_a_store_crash_and_batch_as_they_like_give_the_rows_of_a_rebuild() {
    let expected = rebuilt();
    for seed in 0..8 {
        let (mut random, store, tape) = (fastrand::Rng::with_seed(seed), Store::empty(), Tape::at(Tape::length()));
        let open = || Projector::open(tape.clone(), Snapshot::none(), store.clone()).unwrap();
        let (mut projectors, mut position) = ([open(), open()], 0);
        while position < Tape::length() {
            let projector = &mut projectors[random.usize(..2)];
            projector.read(random.usize(1..20), Duration::ZERO).unwrap();
            store.set_down(random.u8(..4) == 0);
            position = projector.flush().unwrap_or(position);
            store.set_down(false);
            if random.u8(..10) == 0 {
                *projector = open();
            }
        }
        assert_eq!(store.rows(), expected, "seed {seed}");
    }
}

#[test]
fn the_cell_goes_on_while_the_store_is_down_and_the_rows_follow_without_another_record() {
    let (tape, store) = (Tape::at(10), Store::empty());
    let views = start(&tape, &store);
    store.set_down(true);
    tape.play_to(Tape::length());
    reach(&views, Tape::length());
    assert!(views.with_cell(|cell| cell.why("trainer").is_ok()));
    assert!(matches!(views.present(Tape::length()).status(), Err(ViewError::Store(_))));
    store.set_down(false);
    until("the rows to follow", || views.position() == Tape::length());
    assert_eq!(store.rows(), rebuilt());
    views.stop();
}

#[test]
fn views_that_are_behind_the_snapshot_get_the_records_between() {
    let (tape, store) = (Tape::at(10), Store::empty());
    rebuild(tape.clone(), store.clone(), &mut |_, _| {}).unwrap();
    tape.play_to(Tape::length());
    let cell = History::new(tape.clone(), Snapshot::none()).cell_at(Moment::Position(Tape::length() - 5)).unwrap();
    let views = Views::start(tape, Snapshot::of(&cell), store.clone()).unwrap();
    reach(&views, Tape::length());
    assert_eq!(store.rows(), rebuilt());
    views.stop();
}

#[test]
fn a_store_that_was_emptied_is_filled_again() {
    let store = Store::empty();
    let views = start(&Tape::at(Tape::length()), &store);
    store.wipe();
    eventually("an answer", || views.present(Tape::length()).status().ok());
    assert_eq!(store.rows(), rebuilt());
    views.stop();
}

#[test]
fn views_of_an_older_schema_are_rebuilt_at_start() {
    let (tape, store) = (Tape::at(Tape::length()), Store::empty());
    rebuild(tape.clone(), store.clone(), &mut |_, _| {}).unwrap();
    let stale = Row { id: "stale".to_owned(), ..store.rows().remove(0) };
    store.alter_checkpoint(|checkpoint| checkpoint.schema = SCHEMA - 1, &[Change::Put(stale)]);
    let views = Views::start(tape, Snapshot::none(), store.clone()).unwrap();
    until("the rebuild", || views.position() == Tape::length());
    assert_eq!(store.rows(), rebuilt());
    views.stop();
}

#[test]
fn a_rebuild_takes_in_what_is_written_meanwhile() {
    let (tape, store) = (Tape::at(10), Store::empty());
    let views = start(&tape, &store);
    let position = views.rebuild(&mut |done, total| {
        assert!(done <= total);
        if done == 10 {
            tape.play_to(Tape::length());
            reach(&views, Tape::length());
        }
    });
    assert_eq!(position, Ok(Tape::length()));
    assert_eq!(store.rows(), rebuilt());
    views.stop();
}

#[test]
fn views_of_another_history_are_refused() {
    let (tape, store) = (Tape::at(10), Store::empty());
    rebuild(tape.clone(), store.clone(), &mut |_, _| {}).unwrap();
    let refusal = |tape| Views::start(tape, Snapshot::none(), store.clone()).err();
    assert!(matches!(refusal(Tape::at(9)), Some(ViewError::Foreign(_))), "the log has lost its end");

    store.alter_checkpoint(|checkpoint| checkpoint.cell = CellId(7), &[]);
    let views = Views::start(tape.clone(), Snapshot::none(), store.clone()).unwrap();
    assert!(wait_for(views.fault()).contains("cell 0000000000000007"));

    store.alter_checkpoint(|checkpoint| checkpoint.cursor.hash = Hash::of(b"other"), &[]);
    assert!(matches!(refusal(tape), Some(ViewError::Foreign(_))), "the hash differs");
}

#[test]
fn the_views_and_the_log_find_the_same_records() {
    let tape = Tape::at(Tape::length());
    let (views, history) = (start(&tape, &Store::empty()), History::new(tape, Snapshot::none()));
    let time = Some(history.cell_at(Moment::Position(Tape::length() / 2)).unwrap().time());
    let (any, some) = (RecordFilter::default, |text: &str| Some(text.to_owned()));
    let filters = [
        RecordFilter { job: some("web"), ..any() },
        RecordFilter { job: some("database.service"), command: some("RunJob"), ..any() },
        RecordFilter { pool: some("builders"), text: some("BUILD-1"), ..any() },
        RecordFilter { actor: some("admin"), from: Some(5), to: Some(30), ..any() },
        RecordFilter { since: time, ..any() },
        RecordFilter { until: time, ..any() },
    ];
    for filter in filters {
        let mut expected = Vec::new();
        let mut keep = |record| {
            expected.push(record);
            true
        };
        history.records(&filter, &mut keep).unwrap();
        assert!((1..Tape::length() as usize).contains(&expected.len()), "{filter:?} finds {}", expected.len());
        assert_eq!(views.present(0).records(&filter, false, 1000).unwrap().records, expected, "{filter:?}");
        assert_eq!(views.present(0).records(&filter, true, 1).unwrap().records.first(), expected.last(), "{filter:?}");
    }
    views.stop();
}

fn rebuilt() -> Vec<Row> {
    let store = Store::empty();
    assert_eq!(rebuild(Tape::at(Tape::length()), store.clone(), &mut |_, _| {}), Ok(Tape::length()));
    store.rows()
}

/// Returns once the views have all that the tape holds.
fn start(tape: &Arc<Tape>, store: &Arc<Store>) -> Views {
    let views = Views::start(tape.clone(), Snapshot::none(), store.clone()).unwrap();
    reach(&views, views.head().unwrap());
    views
}

fn reach(views: &Views, position: Position) {
    wait_for(views.reach(position, PATIENCE)).unwrap();
}

fn wait_for<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await }).expect("it ends in time")
}
