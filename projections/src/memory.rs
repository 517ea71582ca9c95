//! A view store in memory.

use std::{
    collections::BTreeMap,
    mem,
    ops::Bound,
    sync::{Mutex, MutexGuard},
};

use crate::store::{Change, Checkpoint, Page, Row, Selected, Selection, StoreError, Table, ViewStore};

/// For simulations and tests.
#[derive(Default)]
pub struct MemoryViews(Mutex<[Contents; 2]>);

#[derive(Default)]
struct Contents {
    checkpoint: Option<Checkpoint>,
    kinds: BTreeMap<&'static str, Shelf>,
}

impl MemoryViews {
    /// The live rows, by kind and id.
    pub fn rows(&self) -> Vec<Row> {
        self.tables()[Table::Live as usize].kinds.values().flat_map(|shelf| shelf.0.values()).cloned().collect()
    }

    fn tables(&self) -> MutexGuard<'_, [Contents; 2]> {
        self.0.lock().expect("nothing panics with the tables in hand")
    }
}

impl ViewStore for MemoryViews {
    fn checkpoint(&self, table: Table) -> Result<Option<Checkpoint>, StoreError> {
        Ok(self.tables()[table as usize].checkpoint)
    }

    fn write(
        &self,
        table: Table,
        expected: Option<&Checkpoint>,
        next: &Checkpoint,
        changes: &[Change],
    ) -> Result<(), StoreError> {
        let contents = &mut self.tables()[table as usize];
        if contents.checkpoint.as_ref() != expected {
            return Err(StoreError::Moved);
        }
        for change in changes {
            match change {
                Change::Put(row) => contents.kinds.entry(row.kind).or_default().0.insert(row.id.clone(), row.clone()),
                Change::Delete { kind, id } => contents.kinds.get_mut(kind).and_then(|shelf| shelf.0.remove(id)),
            };
        }
        contents.checkpoint = Some(*next);
        Ok(())
    }

    fn begin_rebuild(&self) -> Result<(), StoreError> {
        self.tables()[Table::Rebuilding as usize] = Contents::default();
        Ok(())
    }

    fn finish_rebuild(&self, expected: &Checkpoint) -> Result<(), StoreError> {
        let mut tables = self.tables();
        if tables[Table::Rebuilding as usize].checkpoint.as_ref() != Some(expected) {
            return Err(StoreError::Moved);
        }
        tables[Table::Live as usize] = mem::take(&mut tables[Table::Rebuilding as usize]);
        Ok(())
    }

    fn read(&self, selections: &[Selection]) -> Result<Page, StoreError> {
        let (live, empty) = (&self.tables()[Table::Live as usize], Shelf::default());
        let select = |selection: &Selection| live.kinds.get(selection.kind).unwrap_or(&empty).select(selection);
        let position = live.checkpoint.map_or(0, |checkpoint| checkpoint.cursor.position);
        Ok(Page { position, results: selections.iter().map(select).collect() })
    }
}

/// The rows of one kind, by id.
#[derive(Default)]
pub(crate) struct Shelf(BTreeMap<String, Row>);

impl FromIterator<Row> for Shelf {
    fn from_iter<Rows: IntoIterator<Item = Row>>(rows: Rows) -> Self {
        Self(rows.into_iter().map(|row| (row.id.clone(), row)).collect())
    }
}

impl Shelf {
    pub(crate) fn select(&self, selection: &Selection) -> Selected {
        let Selection { after, before, .. } = selection;
        let lowest = selection.ids.iter().flatten().min().or(selection.id_prefix.as_ref());
        let highest = selection.ids.iter().flatten().max();
        let range =
            (lowest.map_or(Bound::Unbounded, Bound::Included), highest.map_or(Bound::Unbounded, Bound::Included));
        let passing = self.0.range::<String, _>(range).map(|(_, row)| row).filter(|row| passes(row, selection));
        let count = selection.count.then(|| passing.clone().count() as u64);
        let within = passing
            .filter(|row| after.as_ref().is_none_or(|after| row.id > *after))
            .filter(|row| before.as_ref().is_none_or(|before| row.id < *before))
            .map(|row| (row.id.clone(), row.json.clone()));
        let limit = selection.limit.unwrap_or(usize::MAX);
        let rows = if selection.descending { within.rev().take(limit).collect() } else { within.take(limit).collect() };
        Selected { rows, count }
    }
}

fn passes(row: &Row, selection: &Selection) -> bool {
    let among = |wanted: &Option<Vec<String>>, value: Option<&String>| {
        wanted.as_ref().is_none_or(|wanted| value.is_some_and(|value| wanted.contains(value)))
    };
    among(&selection.ids, Some(&row.id))
        && among(&selection.owners, row.owner.as_ref())
        && among(&selection.states, row.state.as_ref())
        && selection.id_prefix.as_ref().is_none_or(|prefix| row.id.starts_with(prefix))
        && (selection.place.is_none() || selection.place == row.place)
        && selection.contains.as_ref().is_none_or(|text| holds_text(&row.json, text))
}

/// Whether `text` is in `whole`, with ASCII letters in either case.
pub(crate) fn holds_text(whole: &str, text: &str) -> bool {
    whole.to_ascii_lowercase().contains(&text.to_ascii_lowercase())
}
