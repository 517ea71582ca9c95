//! What every view store must do.

use std::thread;

use berth_domain::{CellId, log::Cursor};
use berth_projections::store::{Change, Checkpoint, Row, Selection, StoreError, Table, ViewStore};

macro_rules! suite {
    ($with_store:expr) => {
        crate::views::suite!(@each $with_store;
            rows_and_their_checkpoint_move_together
            a_write_from_another_checkpoint_changes_nothing
            of_racing_writers_only_one_moves_the_checkpoint
            ids_are_ordered_by_their_bytes
            filters_bounds_and_counts_combine
            text_stays_text
            a_rebuild_is_unseen_until_it_is_swapped_in
            a_reader_never_sees_a_rebuild_half_swapped
        );
    };
    (@each $with_store:expr; $($test:ident)*) => {$(
        #[test]
        fn $test() {
            $with_store(crate::views::$test);
        }
    )*};
}
pub(crate) use suite;

/// The store of `--at` queries, which must answer as the others do.
mod memory {
    use berth_projections::{MemoryViews, store::ViewStore};

    suite!(|test: fn(&dyn ViewStore)| test(&MemoryViews::default()));
}

pub fn at(position: u64) -> Checkpoint {
    Checkpoint { cell: CellId(u64::MAX), schema: 1, cursor: Cursor { position, writer: u64::MAX, ..Cursor::default() } }
}

fn row(id: &str, json: &str) -> Row {
    Row { kind: "job", id: id.into(), owner: None, place: None, state: None, json: json.into() }
}

pub fn put(id: &str, json: &str) -> Change {
    Change::Put(row(id, json))
}

pub fn jobs() -> Selection {
    Selection { kind: "job", ..Selection::default() }
}

/// The position, and every job as `id=json`.
pub fn contents(store: &dyn ViewStore) -> (u64, Vec<String>) {
    let page = store.read(&[jobs()]).unwrap();
    (page.position, page.results[0].rows.iter().map(|(id, json)| format!("{id}={json}")).collect())
}

fn ids(store: &dyn ViewStore, selection: Selection) -> Vec<String> {
    store.read(&[selection]).unwrap().results.remove(0).rows.into_iter().map(|(id, _)| id).collect()
}

fn some(texts: &[&str]) -> Option<Vec<String>> {
    Some(texts.iter().map(|text| text.to_string()).collect())
}

pub fn rows_and_their_checkpoint_move_together(store: &dyn ViewStore) {
    assert_eq!((store.checkpoint(Table::Live), contents(store)), (Ok(None), (0, vec![])));
    store.write(Table::Live, None, &at(1), &[put("a", "1"), put("b", "1")]).unwrap();
    let deletions = ["a", "never"].map(|id| Change::Delete { kind: "job", id: id.into() });
    store
        .write(Table::Live, Some(&at(1)), &at(2), &[&deletions[..], &[put("b", "2"), put("c", "2")]].concat())
        .unwrap();
    store.write(Table::Live, Some(&at(2)), &at(9), &[]).unwrap();
    assert_eq!(store.checkpoint(Table::Live), Ok(Some(at(9))));
    assert_eq!(contents(store), (9, vec!["b=2".into(), "c=2".into()]));
}

pub fn a_write_from_another_checkpoint_changes_nothing(store: &dyn ViewStore) {
    assert_eq!(store.write(Table::Live, Some(&at(1)), &at(2), &[put("a", "0")]), Err(StoreError::Moved));
    store.write(Table::Live, None, &at(2), &[put("a", "1")]).unwrap();
    for stale in [None, Some(at(1)), Some(Checkpoint { cell: CellId(7), ..at(2) })] {
        assert_eq!(store.write(Table::Live, stale.as_ref(), &at(3), &[put("a", "2")]), Err(StoreError::Moved));
    }
    assert_eq!(contents(store), (2, vec!["a=1".into()]));
}

pub fn of_racing_writers_only_one_moves_the_checkpoint(store: &dyn ViewStore) {
    for position in 1..10 {
        let expected = (position > 1).then(|| at(position - 1));
        let race =
            |id| store.write(Table::Live, expected.as_ref(), &at(position), &[put(&format!("{position}{id}"), "")]);
        let results = thread::scope(|scope| {
            ["a", "b", "c"].map(|id| scope.spawn(move || race(id))).map(|racer| racer.join().unwrap())
        });
        assert_eq!(results.iter().filter(|result| **result == Err(StoreError::Moved)).count(), 2, "{results:?}");
        assert_eq!(contents(store).1.len() as u64, position);
    }
}

pub fn ids_are_ordered_by_their_bytes(store: &dyn ViewStore) {
    let sorted = ["B", "Z", "_", "a", "a b", "a-b", "ab", "a\u{d7ff}x", "a\u{10ffff}", "a\u{10ffff}x", "b", "é", "𝄞"];
    store.write(Table::Live, None, &at(1), &sorted.iter().rev().map(|id| put(id, "")).collect::<Vec<_>>()).unwrap();
    assert_eq!(ids(store, jobs()), sorted);
    for prefix in ["", "a", "_", "%", "a\u{d7ff}", "a\u{10ffff}", "\u{10ffff}"] {
        let expected: Vec<_> = sorted.into_iter().filter(|id| id.starts_with(prefix)).collect();
        assert_eq!(ids(store, Selection { id_prefix: Some(prefix.into()), ..jobs() }), expected);
    }
}

pub fn filters_bounds_and_counts_combine(store: &dyn ViewStore) {
    let numbered = |n: u32| Row {
        owner: Some(format!("o{}", n % 3)),
        place: n.is_multiple_of(2).then(|| "even".into()),
        state: Some(if n < 5 { "low" } else { "high" }.into()),
        ..row(&n.to_string(), "{}")
    };
    let rows = (0..10).map(numbered).chain([Row { kind: "node", ..numbered(3) }]);
    store.write(Table::Live, None, &at(1), &rows.map(Change::Put).collect::<Vec<_>>()).unwrap();

    let found = |selection| ids(store, selection).concat();
    assert_eq!(found(Selection { ids: some(&["7", "2", "x", "7"]), ..jobs() }), "27");
    assert_eq!(found(Selection { ids: some(&[]), ..jobs() }), "");
    assert_eq!(found(Selection { owners: some(&["o0"]), ..jobs() }), "0369");
    assert_eq!(found(Selection { owners: some(&["o1", "o0"]), descending: true, limit: Some(4), ..jobs() }), "9764");
    assert_eq!(found(Selection { place: Some("even".into()), states: some(&["high", "x"]), ..jobs() }), "68");
    assert_eq!(found(Selection { after: Some("2".into()), before: Some("5".into()), ..jobs() }), "34");
    assert_eq!(found(Selection { limit: Some(usize::MAX), ..jobs() }).len(), 10);

    let counted = Selection { states: some(&["low"]), after: Some("3".into()), limit: Some(0), count: true, ..jobs() };
    let page = store.read(&[counted, Selection { kind: "node", ..jobs() }]).unwrap();
    let sizes: Vec<_> = page.results.iter().map(|selected| (selected.rows.len(), selected.count)).collect();
    assert_eq!(sizes, [(0, Some(5)), (1, None)]);
}

pub fn text_stays_text(store: &dyn ViewStore) {
    let (id, json) = ("'; DROP TABLE live; -- \\N\t\"", r#"{"b": 1.10,  "a":"\u0000 É 100% Up\n"}"#);
    store.write(Table::Live, None, &at(1), &[put(id, json), put("plain", "{}")]).unwrap();
    let page = store.read(&[Selection { ids: some(&[id, "\0"]), ..jobs() }]).unwrap();
    assert_eq!(page.results[0].rows, [(id.to_owned(), json.to_owned())]);
    for (text, matches) in [("% uP", 1), ("É", 1), ("é", 0), ("1_0", 0), ("\\u0000", 1), ("\0", 0), ("", 2)] {
        assert_eq!(ids(store, Selection { contains: Some(text.into()), ..jobs() }).len(), matches, "{text:?}");
    }
}

pub fn a_rebuild_is_unseen_until_it_is_swapped_in(store: &dyn ViewStore) {
    store.write(Table::Live, None, &at(5), &[put("old", "")]).unwrap();
    store.begin_rebuild().unwrap();
    store.write(Table::Rebuilding, None, &at(1), &[put("abandoned", "")]).unwrap();
    store.begin_rebuild().unwrap();
    assert_eq!(store.finish_rebuild(&at(1)), Err(StoreError::Moved));
    store.write(Table::Rebuilding, None, &at(6), &[put("new", "")]).unwrap();
    assert_eq!(contents(store), (5, vec!["old=".into()]));

    store.finish_rebuild(&at(6)).unwrap();
    assert_eq!(store.checkpoint(Table::Rebuilding), Ok(None));
    assert_eq!(store.write(Table::Rebuilding, Some(&at(6)), &at(7), &[]), Err(StoreError::Moved));
    store.write(Table::Live, Some(&at(6)), &at(7), &[put("new", "2")]).unwrap();
    assert_eq!(contents(store), (7, vec!["new=2".into()]));
}

pub fn a_reader_never_sees_a_rebuild_half_swapped(store: &dyn ViewStore) {
    store.write(Table::Live, None, &at(1), &[put("a", "1")]).unwrap();
    thread::scope(|scope| {
        let rebuilding = scope.spawn(|| {
            for position in 2..12 {
                store.begin_rebuild().unwrap();
                store.write(Table::Rebuilding, None, &at(position), &[put("a", &position.to_string())]).unwrap();
                store.finish_rebuild(&at(position)).unwrap();
            }
        });
        while !rebuilding.is_finished() {
            let (position, rows) = contents(store);
            assert_eq!(rows, [format!("a={position}")]);
        }
    });
}
