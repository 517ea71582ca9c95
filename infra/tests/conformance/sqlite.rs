use std::{fs, path::PathBuf};

use berth_domain::log::{Cursor, EventLog};
use berth_infra::{IfMissing, SqliteLog, SqliteViews};
use berth_projections::store::{Table, ViewStore};
use tempfile::TempDir;

use crate::{
    PATIENCE, chain, damage, logs,
    logs::Place,
    read_exactly,
    views::{self, at, contents, put},
};

struct File(TempDir);

impl File {
    fn path(&self) -> PathBuf {
        self.0.path().join("file.db")
    }
}

impl Default for File {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Place for File {
    type Log = SqliteLog;

    fn open(&self) -> SqliteLog {
        SqliteLog::open(&self.path(), IfMissing::Create).unwrap()
    }
}

logs::suite!(File);
views::suite!(|test: fn(&dyn ViewStore)| test(&SqliteViews::open(&File::default().path()).unwrap()));

#[test]
fn an_outside_reader_follows_a_live_log() {
    let (file, records) = (File::default(), chain(2, ""));
    let mut writer = file.open().claim("here").unwrap().writer;
    let mut reader = SqliteLog::inspect(&file.path()).unwrap().read_after(&Cursor::default()).unwrap();
    writer.append(&records).unwrap();
    assert_eq!(read_exactly(&mut *reader, 2), records);
}

#[test]
fn a_changed_or_missing_record_is_never_given_out() {
    for change in ["UPDATE records SET body = '{}'", "UPDATE records SET hash = 7", "DELETE FROM records"] {
        let (file, records) = (File::default(), chain(5, ""));
        file.open().claim("here").unwrap().writer.append(&records).unwrap();
        rusqlite::Connection::open(file.path()).unwrap().execute(&format!("{change} WHERE position = 3"), []).unwrap();

        let mut reader = file.open().read_after(&Cursor::default()).unwrap();
        assert_eq!(reader.read(10, PATIENCE).unwrap(), records[..2]);
        assert!(damage(reader.read(10, PATIENCE)).starts_with("record 3 "), "{change}");
    }
}

#[test]
fn damaged_views_are_replaced_by_empty_ones() {
    for spared in [0, 16_384] {
        let file = File::default();
        SqliteViews::open(&file.path()).unwrap().write(Table::Live, None, &at(1), &[put("a", "1")]).unwrap();
        rusqlite::Connection::open(file.path()).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        let mut bytes = fs::read(file.path()).unwrap();
        bytes[spared..].fill(0xaa);
        fs::write(file.path(), bytes).unwrap();

        let store = SqliteViews::open(&file.path()).unwrap();
        assert_eq!(contents(&store), (0, vec![]));
        store.write(Table::Live, None, &at(1), &[put("a", "1")]).unwrap();
    }
}

#[test]
fn nothing_is_acknowledged_into_a_file_that_was_deleted() {
    for name in ["file.db", "file.db-wal"] {
        let (file, records) = (File::default(), chain(2, ""));
        let mut writer = file.open().claim("here").unwrap().writer;
        writer.append(&records[..1]).unwrap();
        fs::remove_file(file.0.path().join(name)).unwrap();
        assert!(damage(writer.append(&records[1..])).ends_with(&format!("{name} was moved or deleted while in use")));
    }
}
