//! When a periodic job launches.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::tz::TimeZone;

use crate::{Timestamp, spec::Periodic};

/// More than the seconds of a repeated hour, each of which a schedule may name.
const MOST_TRIES: usize = 10_000;

pub(crate) fn check_schedule(periodic: &Periodic) -> Result<(), String> {
    zone(periodic)?;
    periodic.crons.iter().try_for_each(|text| {
        let start = jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0);
        let first = parse(text)?.find_next_occurrence(&start, true);
        first.map(drop).map_err(|_| format!("the cron \"{text:.80}\" names no day that exists"))
    })
}

/// It goes by the wall clock: an hour that is repeated launches once, and one that is skipped launches after the gap.
pub(super) fn next_launch(periodic: &Periodic, after: Timestamp) -> Option<Timestamp> {
    let zone = zone(periodic).ok().filter(|_| !periodic.disabled)?;
    let second = Timestamp(after.0 - after.0 % 1000).to_jiff();
    let next = |cron: Cron| {
        let times =
            std::iter::successors(Some(zone.to_datetime(second)), |time| cron.find_next_occurrence(time, false).ok());
        times.skip(1).take(MOST_TRIES).filter_map(|time| zone.to_timestamp(time).ok()).find(|time| *time > second)
    };
    let earliest = periodic.crons.iter().filter_map(|text| parse(text).ok()).filter_map(next).min()?;
    earliest.as_millisecond().try_into().ok().map(Timestamp)
}

/// As in Nomad, a sixth field is the year, and only a seventh puts seconds first.
fn parse(text: &str) -> Result<Cron, String> {
    let pattern = match text.split_whitespace().count() {
        5 => format!("0 {text} *"),
        6 => format!("0 {text}"),
        _ => text.trim().to_owned(),
    };
    let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Optional).sloppy_ranges(true).build();
    parser.parse(&pattern).map_err(|error| format!("the cron \"{text:.80}\" cannot be read: {error}"))
}

fn zone(periodic: &Periodic) -> Result<TimeZone, String> {
    let Some(name) = periodic.time_zone.as_deref().filter(|name| !name.is_empty()) else { return Ok(TimeZone::UTC) };
    static ZONES: std::sync::LazyLock<jiff::tz::TimeZoneDatabase> =
        std::sync::LazyLock::new(jiff::tz::TimeZoneDatabase::bundled);
    ZONES.get(name).map_err(|_| format!("the time zone \"{name:.80}\" is unknown; write one like Europe/Paris"))
}
