//! One suite for both logs, and one for the view stores. Kafka and Postgres are the real ones of `tests/services`.

mod kafka;
mod logs;
mod postgres;
mod relay;
mod snapshots;
mod sqlite;
mod views;

use std::{env, time::Duration};

use berth_domain::{
    Hash, SealedRecord,
    log::{Cursor, EventLog, LogReader},
};

const PATIENCE: Duration = Duration::from_secs(60);

fn service(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run eval \"$(tests/services up)\""))
}

fn fresh_cell() -> String {
    format!("test-{:x}", getrandom::u64().unwrap())
}

/// A chain from position 1, whose bodies hold `text`.
fn chain(count: u64, text: &str) -> Vec<SealedRecord> {
    let mut hash = Hash::default();
    let seal = |position| {
        let body = format!(r#"{{"n":{position},"text":"{text}"}}"#).into_bytes();
        hash = hash.chain(&body);
        SealedRecord { position, hash, body: body.into() }
    };
    (1..=count).map(seal).collect()
}

fn after(record: &SealedRecord) -> Cursor {
    Cursor { position: record.position, hash: record.hash, ..Cursor::default() }
}

fn read_exactly(reader: &mut dyn LogReader, count: usize) -> Vec<SealedRecord> {
    let mut records = Vec::new();
    while records.len() < count {
        let more = reader.read(count - records.len(), PATIENCE).unwrap();
        assert!(!more.is_empty(), "only {} of {count} records came", records.len());
        records.extend(more);
    }
    records
}

fn read_all(log: &dyn EventLog) -> Vec<SealedRecord> {
    read_exactly(&mut *log.read_after(&Cursor::default()).unwrap(), log.head().unwrap() as usize)
}

#[track_caller]
fn damage<T>(result: Result<T, berth_domain::log::LogError>) -> String {
    match result.map(drop) {
        Err(berth_domain::log::LogError::Damaged(cause)) => cause,
        other => panic!("expected damage, got {other:?}"),
    }
}
