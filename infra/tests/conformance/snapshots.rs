use std::fs;

use berth_domain::{
    Cell, Timestamp,
    log::{Cursor, Moment, SnapshotStore},
};
use berth_infra::SnapshotFolder;
use serde_json::json;
use tempfile::TempDir;

/// Saves an empty cell whose time is ten times its position.
fn save(store: &SnapshotFolder, position: u64) -> (Cursor, Cell) {
    let mut state = json!(Cell::default());
    (state["position"], state["time"]) = (json!(position), json!(position * 10));
    let saved = (Cursor { position, ..Cursor::default() }, serde_json::from_value(state).unwrap());
    store.save(&saved.0, &saved.1).unwrap();
    saved
}

fn found(store: &SnapshotFolder, limit: Moment) -> u64 {
    store.load(limit, &|_| true).map_or(0, |(cursor, _)| cursor.position)
}

#[test]
fn the_newest_that_fits_and_belongs_is_loaded() {
    let folder = TempDir::new().unwrap();
    let store = SnapshotFolder::new(&folder.path().join("new"));
    assert_eq!(found(&store, Moment::Latest), 0);
    let saved = [100_000, 200_000, 300_000].map(|position| save(&store, position));
    assert_eq!(store.load(Moment::Latest, &|cursor| cursor.position < 300_000).as_ref(), Some(&saved[1]));
    assert_eq!(found(&store, Moment::Position(200_000)), 200_000);
    assert_eq!(found(&store, Moment::Time(Timestamp(1_999_999))), 100_000);
}

#[test]
fn a_damaged_or_outdated_one_is_passed_over() {
    let harms: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() - 40),
        |bytes| *bytes.iter_mut().rev().skip(32).find(|byte| **byte == b'0').unwrap() = b'1',
        |bytes| {
            bytes.splice(11..11, *b"99");
            let end = bytes.len() - 32;
            let hash = blake3::hash(&bytes[..end]);
            bytes[end..].copy_from_slice(hash.as_bytes());
        },
    ];
    for harm in harms {
        let folder = TempDir::new().unwrap();
        let store = SnapshotFolder::new(folder.path());
        save(&store, 1);
        save(&store, 2);
        let newest = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).max().unwrap();
        let mut bytes = fs::read(&newest).unwrap();
        harm(&mut bytes);
        fs::write(newest, bytes).unwrap();
        assert_eq!(found(&store, Moment::Latest), 1);
    }
}

#[test]
fn few_are_kept_yet_one_is_near_every_position() {
    let folder = TempDir::new().unwrap();
    let store = SnapshotFolder::new(folder.path());
    (1..=200).for_each(|step| drop(save(&store, step * 5000)));
    assert!(fs::read_dir(&folder).unwrap().count() <= 50);
    for position in (0..1_000_000).step_by(4999) {
        assert!(position - found(&store, Moment::Position(position)) <= 1_000_000 / 24);
    }
}
