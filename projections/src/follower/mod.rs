//! The running views: one thread folds the log, and another writes the rows.
//!
//! They are two so that a view store that hangs holds up neither the cell, which `why` reads, nor the snapshots.

mod folding;
mod pace;
mod storing;

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
    thread,
    time::Duration,
};

use berth_domain::{
    Cell, Position,
    log::{EventLog, Moment, SnapshotStore},
};
use tokio::sync::watch;

use self::pace::Pace;
use crate::{
    History, ViewError, archive,
    fold::Fold,
    gauges,
    sink::{self, Sink},
    store::{Table, ViewStore},
    viewpoint::Pasts,
};

/// After a failure of the log or the store.
const RETRY: Duration = Duration::from_millis(500);

/// A handle to the views, cheap to clone.
#[derive(Clone)]
pub struct Views(pub(crate) Arc<Follower>);

pub(crate) struct Follower {
    pub(crate) history: History,
    pub(crate) store: Arc<dyn ViewStore>,
    pub(crate) pasts: Pasts,
    pub(crate) pace: Pace,
    fold: RwLock<Fold>,
    sink: Mutex<Sink>,
    /// Held for the length of a rebuild.
    rebuild: Mutex<()>,
    progress: watch::Sender<Progress>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    /// The position of the cell, and that of the rows.
    pub(crate) folded: Position,
    pub(crate) stored: Position,
    /// The cell has been at the end of the log.
    caught_up: bool,
    /// Why no rows can be written just now.
    pub(crate) trouble: Option<ViewError>,
    /// Why the follower has stopped for good.
    fault: Option<String>,
}

impl Progress {
    /// Where a store is shared, the rows may be ahead of the cell.
    fn both(&self) -> Position {
        self.stored.min(self.folded)
    }
}

impl Views {
    /// Starts to follow the log. It fails only if the views are not this log's.
    pub fn start(
        log: Arc<dyn EventLog>,
        snapshots: Arc<dyn SnapshotStore>,
        store: Arc<dyn ViewStore>,
    ) -> Result<Self, ViewError> {
        let stored = match sink::checked_position(&*log, &*store) {
            Err(error) if error.is_fatal() => return Err(error),
            checked => checked.ok(),
        };
        let follower = Arc::new(Follower {
            history: History::new(log, snapshots),
            sink: Mutex::new(Sink::new(store.clone(), Table::Live)),
            store,
            pasts: Pasts::default(),
            pace: Pace::default(),
            fold: RwLock::new(Fold::new(Default::default(), 0)),
            rebuild: Mutex::default(),
            progress: watch::Sender::default(),
        });
        follower.spawn("follower", move |follower| {
            let fold = Fold::new(follower.history.snapshot(Moment::Latest), stored.unwrap_or(0));
            *follower.fold_mut() = fold;
            follower.keep_folding()
        });
        follower.spawn("views", move |follower| follower.keep_storing(stored.is_some()));
        Ok(Self(follower))
    }

    /// Has the threads end soon. Nothing is lost if the process ends first.
    pub fn stop(&self) {
        self.0.pace.stop();
    }

    /// Resolves, with the cause, if the follower cannot go on.
    pub async fn fault(&self) -> String {
        self.progress_when(|progress| progress.fault.is_some()).await.fault.unwrap_or_default()
    }

    /// Whether the cell has caught up with the log since the start.
    pub fn is_ready(&self) -> bool {
        let progress = self.0.progress.borrow();
        progress.caught_up && progress.fault.is_none()
    }

    /// Reads the follower's cell, which waits meanwhile.
    pub fn with_cell<T>(&self, read: impl FnOnce(&Cell) -> T) -> T {
        read(&self.0.fold().cell)
    }

    /// The position that the rows have reached.
    pub fn position(&self) -> Position {
        self.0.progress.borrow().stored
    }

    /// The last position that is committed. It blocks.
    pub fn head(&self) -> Result<Position, ViewError> {
        Ok(self.0.history.log.head()?)
    }

    /// All that the log holds now. It blocks.
    pub fn export(&self) -> Result<archive::Records, ViewError> {
        Ok(archive::of_log(&*self.0.history.log)?)
    }

    /// Waits for the views to reach a position. While the store is down it waits only for the cell.
    pub async fn reach(&self, wanted: Position, patience: Duration) -> Result<(), ViewError> {
        let reached = |progress: &Progress| if progress.trouble.is_some() { progress.folded } else { progress.both() };
        self.hurry(wanted, patience, reached).await
    }

    /// Waits for the cell alone to reach a position.
    pub async fn reach_with_cell(&self, wanted: Position, patience: Duration) -> Result<(), ViewError> {
        self.hurry(wanted, patience, |progress| progress.folded).await
    }

    /// Waits, without hurrying the follower, until the rows are past a position, and gives theirs.
    pub async fn pass(&self, position: Position) -> Position {
        self.progress_when(|progress| progress.both() > position).await.both()
    }

    /// As [`Self::pass`], for the cell alone.
    pub async fn pass_with_cell(&self, position: Position) -> Position {
        self.progress_when(|progress| progress.folded > position).await.folded
    }

    /// The gauges of the cell and the views, in Prometheus's text format. It blocks.
    pub fn gauges(&self) -> String {
        let stored = self.position();
        self.with_cell(|cell| gauges::text(cell, stored))
    }

    pub(crate) fn progress(&self) -> Progress {
        self.0.progress.borrow().clone()
    }

    async fn hurry(
        &self,
        wanted: Position,
        patience: Duration,
        at: fn(&Progress) -> Position,
    ) -> Result<(), ViewError> {
        if at(&self.progress()) >= wanted {
            return Ok(());
        }
        let _hurry = self.0.pace.hurry_to(wanted);
        let waited = tokio::time::timeout(patience, self.progress_when(|progress| at(progress) >= wanted)).await;
        if waited.is_ok() {
            return Ok(());
        }
        let views = self.clone();
        Err(match tokio::task::spawn_blocking(move || views.head()).await {
            Ok(Ok(head)) if head < wanted => ViewError::NotReached { at: head, wanted },
            _ => ViewError::Behind { at: at(&self.progress()), wanted },
        })
    }

    async fn progress_when(&self, holds: impl FnMut(&Progress) -> bool) -> Progress {
        self.0.progress.subscribe().wait_for(holds).await.expect("the follower outlives its handles").clone()
    }
}

impl Follower {
    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) -> Result<(), ViewError> + Send + 'static) {
        let follower = self.clone();
        let run = move || {
            let fault = match panic::catch_unwind(AssertUnwindSafe(|| work(&follower))) {
                Ok(Ok(())) => return,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the follower met a record that it cannot apply".to_owned(),
            };
            follower.pace.stop();
            follower.report(|progress| progress.fault = Some(fault));
        };
        thread::Builder::new().name(name.to_owned()).spawn(run).expect("a thread can be started");
    }

    fn report(&self, change: impl FnOnce(&mut Progress)) {
        self.progress.send_if_modified(|progress| {
            let before = progress.clone();
            change(progress);
            *progress != before
        });
    }

    // A panic under these locks is reported as the fault, which ends the server.

    fn fold(&self) -> RwLockReadGuard<'_, Fold> {
        self.fold.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn fold_mut(&self) -> RwLockWriteGuard<'_, Fold> {
        self.fold.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn sink(&self) -> MutexGuard<'_, Sink> {
        self.sink.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
