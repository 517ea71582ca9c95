//! Where a query looks from: the live views, or a moment of the past.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use berth_domain::{Cell, Position, log::Moment};

use crate::{
    ViewError, Views,
    memory::Shelf,
    render,
    rows::kind,
    store::{Page, Selected, Selection},
};

/// Its calls block. It is cheap to clone.
#[derive(Clone)]
pub struct Viewpoint {
    views: Views,
    time: Time,
}

#[derive(Clone)]
enum Time {
    /// Rows that are behind this position are not given out.
    Present(Position),
    Past(Arc<Past>),
}

struct Past {
    cell: Cell,
    /// What was asked for, if it can never come to mean a later record.
    settled: Option<Moment>,
    /// Each kind is rendered when it is first asked for.
    shelves: Mutex<HashMap<&'static str, Shelf>>,
}

/// Has one moment folded at a time, and keeps the last for the queries that follow it.
#[derive(Default)]
pub(crate) struct Pasts(Mutex<Option<Arc<Past>>>);

impl Views {
    /// The live views, which must have reached `least`.
    pub fn present(&self, least: Position) -> Viewpoint {
        Viewpoint { views: self.clone(), time: Time::Present(least) }
    }

    /// The views as they were. It blocks while the log is folded.
    pub fn at(&self, moment: Moment) -> Result<Viewpoint, ViewError> {
        let mut last = self.0.pasts.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same =
            |past: &Arc<Past>| moment == Moment::Position(past.cell.position()) || past.settled == Some(moment);
        let past = match last.take().filter(is_same) {
            Some(past) => past,
            None => {
                let (known, cell) = (self.progress().folded, self.0.history.cell_at(moment)?);
                let settled = (cell.position() < known).then_some(moment);
                Arc::new(Past { cell, settled, shelves: Mutex::default() })
            }
        };
        *last = Some(past.clone());
        Ok(Viewpoint { views: self.clone(), time: Time::Past(past) })
    }

    /// Frees the moment that [`Self::at`] keeps, if it is at this position and no other is being folded.
    pub fn forget_past(&self, position: Position) {
        if let Ok(mut last) = self.0.pasts.0.try_lock() {
            last.take_if(|past| past.cell.position() == position);
        }
    }
}

impl Viewpoint {
    pub fn with_cell<T>(&self, read: impl FnOnce(&Cell) -> T) -> T {
        match &self.time {
            Time::Present(_) => self.views.with_cell(read),
            Time::Past(past) => read(&past.cell),
        }
    }

    /// Answers all of the selections from one position.
    pub fn read(&self, selections: &[Selection]) -> Result<Page, ViewError> {
        match &self.time {
            Time::Present(least) => self.read_store(selections, *least),
            Time::Past(past) => {
                let results = selections.iter().map(|selection| self.select_past(past, selection));
                Ok(Page { position: past.cell.position(), results: results.collect::<Result<_, _>>()? })
            }
        }
    }

    pub fn select(&self, selection: Selection) -> Result<Selected, ViewError> {
        Ok(self.read(&[selection])?.results.pop().unwrap_or_default())
    }

    fn read_store(&self, selections: &[Selection], least: Position) -> Result<Page, ViewError> {
        let progress = self.views.progress();
        if progress.trouble == Some(ViewError::Rebuilding) {
            return Err(ViewError::Rebuilding);
        }
        let page = self.views.0.store.read(selections)?;
        if page.position < progress.stored {
            self.views.0.pace.doubt_store();
        }
        if page.position < least {
            return Err(progress.trouble.unwrap_or(ViewError::Behind { at: page.position, wanted: least }));
        }
        Ok(page)
    }

    fn select_past(&self, past: &Past, selection: &Selection) -> Result<Selected, ViewError> {
        if !kind::OF_HISTORY.contains(&selection.kind) {
            let mut shelves = past.shelves.lock().unwrap_or_else(PoisonError::into_inner);
            let render = || render::of_kind(&past.cell, selection.kind).into_iter().collect();
            return Ok(shelves.entry(selection.kind).or_insert_with(render).select(selection));
        }
        // These rows never change, and their ids begin with their positions.
        let end = render::position_id(past.cell.position() + 1);
        let select =
            |selection| self.read_store(&[selection], 0).map(|mut page| page.results.pop().unwrap_or_default());
        let so_far = Selection { before: Some(end), count: false, ..selection.clone() };
        let before = selection.before.iter().chain(&so_far.before).min().cloned();
        let mut selected = select(Selection { before, ..so_far.clone() })?;
        // The store's own count ignores the bounds.
        if selection.count {
            selected.count = Some(select(Selection { after: None, limit: None, ..so_far })?.rows.len() as u64);
        }
        Ok(selected)
    }
}
