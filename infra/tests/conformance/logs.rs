//! What every log must do.

use std::{thread, time::Duration};

use berth_domain::{
    Hash,
    log::{Cursor, EventLog, Leadership, LogError},
};
use berth_infra::Import;

use crate::{PATIENCE, after, chain, damage, read_all, read_exactly};

/// A place for one log, which can be opened again and again.
pub trait Place: Default {
    type Log: EventLog + Import;

    fn open(&self) -> Self::Log;
}

macro_rules! suite {
    ($place:ty) => {
        crate::logs::suite!(@each $place:
            a_new_log_is_empty_and_vacant
            records_outlive_their_writer_and_come_back_in_order
            a_waiting_reader_is_woken_by_an_append
            a_new_claim_deposes_the_writer
            reading_goes_on_from_any_position
            a_cursor_of_another_history_is_refused
            the_largest_record_fits
            an_import_fills_only_an_empty_log
            an_import_that_fails_leaves_nothing_to_serve
        );
    };
    (@each $place:ty: $($test:ident)*) => {$(
        #[test]
        fn $test() {
            crate::logs::$test(&<$place>::default());
        }
    )*};
}
pub(crate) use suite;

pub fn a_new_log_is_empty_and_vacant(place: &impl Place) {
    let log = place.open();
    assert_eq!(log.head(), Ok(0));
    assert_eq!(log.leadership(Duration::ZERO), Ok(Leadership::Vacant));
    assert_eq!(log.cursor_before(5), Ok(Cursor::default()));
    assert_eq!(log.read_after(&Cursor::default()).unwrap().read(10, Duration::ZERO), Ok(Vec::new()));
}

pub fn records_outlive_their_writer_and_come_back_in_order(place: &impl Place) {
    let records = chain(30, "é\\u0000");
    for (round, group) in records.chunks(10).enumerate() {
        let log = place.open();
        let mut claim = log.claim("here").unwrap();
        assert_eq!(claim.head, round as u64 * 10);
        claim.writer.append(&group[..1]).unwrap();
        claim.writer.append(&group[1..]).unwrap();
        assert_eq!(log.head(), Ok(claim.head + 10));
    }
    assert_eq!(read_all(&place.open()), records);
}

pub fn a_waiting_reader_is_woken_by_an_append(place: &impl Place) {
    let (log, records) = (place.open(), chain(200, ""));
    let mut reader = log.read_after(&Cursor::default()).unwrap();
    let reading = thread::spawn(move || read_exactly(&mut *reader, 200));
    let mut writer = log.claim("here").unwrap().writer;
    records.chunks(7).for_each(|group| writer.append(group).unwrap());
    assert_eq!(reading.join().unwrap(), records);
}

pub fn a_new_claim_deposes_the_writer(place: &impl Place) {
    let (log, records) = (place.open(), chain(2, ""));
    let mut old = log.claim("old").unwrap().writer;
    old.append(&records[..1]).unwrap();
    assert_eq!(old.confirm(), Ok(()));

    let mut new = log.claim("new").unwrap().writer;
    assert_eq!(old.append(&records[1..]), Err(LogError::Deposed));
    assert_eq!(old.confirm(), Err(LogError::Deposed));
    drop(old);
    assert_eq!(log.leadership(Duration::ZERO), Ok(Leadership::Held { address: "new".into() }));
    assert_eq!(log.head(), Ok(1));
    new.append(&records[1..]).unwrap();

    drop(new);
    assert_eq!(log.leadership(PATIENCE), Ok(Leadership::Vacant));
    assert_eq!(read_all(&log), records);
}

pub fn reading_goes_on_from_any_position(place: &impl Place) {
    let records = chain(6000, &"x".repeat(1000));
    let log = place.open();
    for group in records.chunks(2000) {
        let mut writer = log.claim("here").unwrap().writer;
        group.chunks(200).for_each(|group| writer.append(group).unwrap());
    }
    drop(log);

    let log = place.open();
    for position in [1, 2, 700, 2001, 4321, 6000] {
        let near = log.cursor_before(position).unwrap();
        assert!(near.position < position && position - near.position < 1000, "{near:?} is not near {position}");
        let mut reader = log.read_after(&near).unwrap();
        let read = read_exactly(&mut *reader, (position - near.position) as usize);
        assert!(read == records[near.position as usize..position as usize]);
        // The same place, as another kind of log would have written it.
        let foreign = log.read_after(&after(&records[position as usize - 1])).unwrap();
        assert_eq!(foreign.cursor(), reader.cursor());
    }
    assert!(read_all(&log) == records);
}

pub fn a_cursor_of_another_history_is_refused(place: &impl Place) {
    let (log, records) = (place.open(), chain(3, ""));
    log.claim("here").unwrap().writer.append(&records[..2]).unwrap();
    assert!(damage(log.read_after(&after(&records[2]))).contains("shortened or replaced"));
    assert!(
        damage(log.read_after(&Cursor { hash: Hash::of(b"?"), ..after(&records[1]) })).contains("changed or replaced")
    );
}

pub fn the_largest_record_fits(place: &impl Place) {
    let records = chain(2, &"x".repeat(berth_domain::limits::RECORD_BYTES - 32));
    place.open().claim("here").unwrap().writer.append(&records).unwrap();
    assert!(read_all(&place.open()) == records);
}

pub fn an_import_fills_only_an_empty_log(place: &impl Place) {
    let records = chain(500, "");
    place.open().import(&mut records.iter().cloned().map(Ok)).unwrap();
    let log = place.open();
    assert!(damage(log.import(&mut records.iter().cloned().map(Ok))).contains("not empty"));
    assert_eq!(read_all(&log), records);
    assert_eq!(log.claim("here").unwrap().head, 500);
}

pub fn an_import_that_fails_leaves_nothing_to_serve(place: &impl Place) {
    let records = chain(300, &"x".repeat(10_000));
    let cut = LogError::Damaged("cut".into());
    let mut broken = records[..250].iter().cloned().map(Ok).chain([Err(cut.clone())]);
    assert_eq!(place.open().import(&mut broken), Err(cut));

    let log = place.open();
    match log.claim("here") {
        Ok(claim) => assert_eq!(claim.head, 0),
        refused => assert!(damage(refused).contains("has not finished")),
    }
    log.import(&mut records.iter().cloned().map(Ok)).unwrap();
    assert_eq!(log.claim("here").unwrap().head, 300);
    assert!(read_all(&log) == records);
}
