//! Finding records.

use berth_domain::{Name, Position, Timestamp, log::Moment};

use crate::{
    ViewError, Viewpoint,
    memory::holds_text,
    render::{self, position_id},
    rows::{self, RecordRow, kind},
    store::Selection,
};

/// Rows that are read at once while a filter passes over many.
const STRIDE: usize = 500;

/// A record passes if it meets all that is set. Bounds are included.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordFilter {
    /// Any incarnation of the name.
    pub job: Option<String>,
    pub pool: Option<String>,
    pub actor: Option<String>,
    pub command: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub from: Option<Position>,
    pub to: Option<Position>,
    /// In a story, a name, the actor or the command, with ASCII letters in either case.
    pub text: Option<String>,
}

impl RecordFilter {
    pub fn matches(&self, record: &RecordRow) -> bool {
        let is_named = |name: &Name| self.job_names().any(|job| job == name.as_str());
        (self.job.is_none() || record.jobs.iter().any(is_named))
            && self.pool.as_ref().is_none_or(|pool| record.pools.iter().any(|name| name.as_str() == pool))
            && self.actor.as_ref().is_none_or(|actor| record.actor.as_str() == actor)
            && self.command.as_ref().is_none_or(|command| record.command == *command)
            && self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time <= until)
            && self.from.is_none_or(|from| record.position >= from)
            && self.to.is_none_or(|to| record.position <= to)
            && self.text.as_ref().is_none_or(|text| texts(record).any(|whole| holds_text(whole, text)))
    }

    /// Whether it says where to begin.
    pub fn has_start(&self) -> bool {
        self.from.is_some() || self.since.is_some()
    }

    /// The same, for the records after a position.
    pub fn after(&self, position: Position) -> Self {
        Self { from: self.from.max(Some(position.saturating_add(1))), ..self.clone() }
    }

    /// A moment before all records that pass.
    pub(crate) fn start(&self) -> Moment {
        match (self.from, self.since) {
            (None, Some(since)) => Moment::Time(Timestamp(since.0.saturating_sub(1))),
            (from, _) => Moment::Position(from.unwrap_or(0).saturating_sub(1)),
        }
    }

    /// A unit goes by its name with or without `.service`.
    fn job_names(&self) -> impl Iterator<Item = &str> {
        self.job.iter().flat_map(|job| [job.as_str()].into_iter().chain(job.strip_suffix(".service")))
    }

    /// What the store can do of the filtering. It may let more through.
    fn selection(&self) -> Selection {
        let mut owners: Vec<_> = self.job_names().map(render::job_owner).collect();
        owners.extend(self.pool.as_deref().map(render::pool_owner));
        let text = self.text.as_deref().or(self.actor.as_deref());
        Selection {
            kind: kind::RECORD,
            owners: (!owners.is_empty()).then(|| owners.into_iter().chain([render::SEVERAL.to_owned()]).collect()),
            states: self.command.clone().map(|command| vec![command]),
            contains: text.map(rows::as_in_json),
            ..Selection::default()
        }
    }
}

fn texts(record: &RecordRow) -> impl Iterator<Item = &str> {
    let names = record.jobs.iter().chain(&record.pools).chain([&record.actor]).map(Name::as_str);
    record.events.iter().map(|event| event.story.as_str()).chain(names).chain([record.command.as_str()])
}

/// Records that were found, in the order of the search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FoundRecords {
    pub records: Vec<RecordRow>,
    /// The position that the views were at when the search began. It looked no further.
    pub position: Position,
    /// The filter's end has come, so no record after `position` can pass.
    pub is_closed: bool,
}

impl Viewpoint {
    /// The first `limit` records that pass the filter, or with `newest_first` the last.
    pub fn records(&self, filter: &RecordFilter, newest_first: bool, limit: usize) -> Result<FoundRecords, ViewError> {
        let position = self.read(&[])?.position;
        let mut after = filter.from.unwrap_or(0).saturating_sub(1).min(position);
        let mut last = filter.to.unwrap_or(position).min(position);
        if let Some(since) = filter.since {
            after = self.last_record_while(after, last, |time| time < since)?;
        }
        if let Some(until) = filter.until {
            last = self.last_record_while(after, last, |time| time <= until)?;
        }
        let is_closed = last < position || filter.to == Some(position);
        let (mut records, mut stride) = (Vec::new(), limit);
        while after < last && records.len() < limit {
            let (bounds, descending) = ((Some(position_id(after)), Some(position_id(last + 1))), newest_first);
            let selection =
                Selection { after: bounds.0, before: bounds.1, descending, limit: Some(stride), ..filter.selection() };
            let read = self.select(selection)?.parse::<RecordRow>()?;
            match read.last() {
                Some(end) if read.len() == stride && newest_first => last = end.position - 1,
                Some(end) if read.len() == stride => after = end.position,
                _ => after = last,
            }
            records.extend(read.into_iter().filter(|record| filter.matches(record)));
            stride = STRIDE;
        }
        records.truncate(limit);
        Ok(FoundRecords { records, position, is_closed })
    }

    /// The last position up to `high` whose time passes the test, or `low`. Log time never goes back.
    fn last_record_while(
        &self,
        mut low: Position,
        mut high: Position,
        passes: impl Fn(Timestamp) -> bool,
    ) -> Result<Position, ViewError> {
        while low < high {
            let middle = high - (high - low) / 2;
            let selection =
                Selection { kind: kind::RECORD, ids: Some(vec![position_id(middle)]), ..Selection::default() };
            if self.select(selection)?.parse::<RecordRow>()?.first().is_some_and(|record| passes(record.time)) {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Ok(low)
    }
}
