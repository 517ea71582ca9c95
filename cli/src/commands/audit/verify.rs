//! `berth audit verify`: the chain of hashes, and the invariants.

use std::{
    collections::HashMap,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    time::{Duration, Instant},
};

use berth_domain::{Cell, Event, Hash, Name, Position, Record, SealedRecord, Subject, log::LogError};
use berth_projections::archive::Records;
use serde::Serialize;

use super::transfer::ExportFile;
use crate::{
    backend::LogArgs,
    commands::replay::progress_bar,
    context::Context,
    error::{Error, Result},
};

/// A check of the invariants costs as much as the cell is large. After this long, checks get half of the time.
const FREE_CHECKING: Duration = Duration::from_secs(3);

/// Check the chain of hashes and the invariants, and print the head hash
///
/// Whoever can write to the log can also rewrite or shorten it so that its chain holds. Only a hash that was kept
/// elsewhere exposes that: keep the head hash, and give it to --head next time.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A head hash from earlier, which the log must still hold
    #[arg(long, value_name = "HASH", visible_alias = "expect")]
    head: Option<Hash>,
    /// Check this export, and not a log
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Check the invariants after every record, however large the cell
    #[arg(long)]
    thorough: bool,
}

#[derive(Default, Serialize)]
struct Report {
    /// Of the last record, and so their number.
    position: Position,
    head: Hash,
    /// After how many of the records.
    invariants_checked: u64,
    /// Of the record whose hash was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_position: Option<Position>,
}

#[derive(Default)]
struct Verifier {
    earlier_head: Option<Hash>,
    /// The invariants are checked after every record past this one.
    thorough_after: Option<Position>,
    cell: Cell,
    /// How many units of each pool were leased after the last record that touched it.
    leased: HashMap<Name, u32>,
    report: Report,
    /// The last position at which the invariants were seen to hold.
    last_sound: Position,
    checking: Duration,
}

enum Fault {
    Record(LogError),
    Invariant(String),
}

pub(super) fn run(args: &Args, log: &LogArgs, context: &Context) -> Result {
    if args.file.is_some() && log.is_given()? {
        return Err(Error::usage("give either --file or a log"));
    }
    let file = args.file.as_deref().map(ExportFile::open).transpose()?;
    // A panic in a record's events is a finding, which is told as such.
    panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    let mut thorough_after = args.thorough.then_some(0);
    let report = loop {
        let records = file.as_ref().map_or_else(|| super::stored_records(log, context), ExportFile::records)?;
        let bar = progress_bar("verifying", 0, context);
        let mut verifier = Verifier { earlier_head: args.head, thorough_after, ..Verifier::default() };
        let outcome = verifier.run(Box::new(bar.wrap_iter(records)));
        let Verifier { report, last_sound, .. } = verifier;
        let (bad, cause) = match outcome {
            Ok(()) => break report,
            Err(Fault::Record(LogError::Damaged(cause))) => (report.position + 1, cause),
            Err(Fault::Record(error)) => return Err(error.into()),
            // It may have broken at any record since the last check, so look again more closely.
            Err(Fault::Invariant(_)) if report.position > last_sound + 1 => {
                thorough_after = Some(last_sound);
                continue;
            }
            Err(Fault::Invariant(cause)) => (report.position, format!("it breaks an invariant: {cause}")),
        };
        return Err(
            Error::failed("log_damaged", format!("the first bad record is {bad}: {cause}")).with("position", bad)
        );
    };

    let Report { position, head, invariants_checked, earlier_position } = report;
    let mut lines = format!("{position} records are sound; the head is {head}");
    if invariants_checked < position {
        lines +=
            &format!("\nthe invariants were checked after {invariants_checked} of them; --thorough checks after each");
    }
    match (args.head, earlier_position) {
        (Some(earlier), None) if earlier != Hash::default() => {
            let detail = format!(
                "none of the {position} records has the hash {earlier}: the log was rewritten or shortened, or is another"
            );
            return Err(Error::failed("log_rewritten", detail));
        }
        (_, Some(earlier)) => {
            lines += &format!("\nthe earlier head is that of record {earlier}: nothing up to there was changed")
        }
        _ => {}
    }
    context.answer(&report, lines);
    Ok(())
}

impl Verifier {
    fn run(&mut self, records: Records) -> Result<(), Fault> {
        let began = Instant::now();
        for record in records {
            record.and_then(|record| self.apply(&record)).map_err(Fault::Record)?;
            let is_due = self.thorough_after.is_some_and(|after| self.report.position > after);
            if is_due || self.checking < FREE_CHECKING + began.elapsed() / 2 {
                self.check_invariants()?;
            }
        }
        if self.last_sound < self.report.position { self.check_invariants() } else { Ok(()) }
    }

    fn apply(&mut self, sealed: &SealedRecord) -> Result<(), LogError> {
        let record = sealed.open()?;
        check_founding(&record)?;
        if record.time < self.cell.time() {
            return Err(LogError::Damaged(format!(
                "its time, {}, is before that of the record before it",
                record.time
            )));
        }
        // Replay trusts its events, so one that names what does not exist is a broken invariant.
        panic::catch_unwind(AssertUnwindSafe(|| self.cell.apply(&record)))
            .map_err(|_| LogError::Damaged("its events do not fit the state before it".to_owned()))?;
        self.check_limits(&record)?;
        (self.report.position, self.report.head) = (sealed.position, sealed.hash);
        if self.earlier_head == Some(sealed.hash) {
            self.report.earlier_position = Some(sealed.position);
        }
        Ok(())
    }

    /// A pool may be above a limit that was lowered, so the state alone does not show that one was passed.
    fn check_limits(&mut self, record: &Record) -> Result<(), LogError> {
        let mut subjects = Vec::new();
        record.events.iter().for_each(|event| event.subjects(&mut subjects));
        subjects.sort_unstable();
        subjects.dedup();
        for subject in subjects {
            let Subject::Pool(name) = subject else { continue };
            let before = self.leased.remove(&name).unwrap_or(0);
            let Some(pool) = self.cell.pools().pool_status(&name) else { continue };
            if let Some(limit) = pool.limit.filter(|limit| pool.leased > before.max(*limit)) {
                return Err(LogError::Damaged(format!(
                    "it leases {} of pool {name}, whose limit is {limit}",
                    pool.leased
                )));
            }
            self.leased.insert(name, pool.leased);
        }
        Ok(())
    }

    fn check_invariants(&mut self) -> Result<(), Fault> {
        let began = Instant::now();
        self.cell.check_invariants().map_err(Fault::Invariant)?;
        self.checking += began.elapsed();
        self.last_sound = self.report.position;
        self.report.invariants_checked += 1;
        Ok(())
    }
}

/// The first record founds the cell, and no other does.
pub(super) fn check_founding(record: &Record) -> Result<(), LogError> {
    match (record.position, record.events.iter().any(|event| matches!(event, Event::Founded(_)))) {
        (1, false) => Err(LogError::Damaged("record 1 does not found a cell".to_owned())),
        (position @ 2.., true) => Err(LogError::Damaged(format!("record {position} founds a second cell"))),
        _ => Ok(()),
    }
}
