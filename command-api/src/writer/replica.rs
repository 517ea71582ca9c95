//! A cell that follows the log, ready to become its writer.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use berth_domain::{
    Actor, Cell, Command, Hash, Position, Span,
    log::{EventLog, LogError, LogReader, Moment, SnapshotStore},
};

use super::{Batch, Clock, Faults, Feeds, News, Parking, Surroundings, Timers, Writer};

const RECORDS_IN_A_READ: usize = 1024;
/// How long a record that is known to be committed may take to arrive.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(10);

pub struct Replica {
    cell: Cell,
    reader: Box<dyn LogReader>,
    source: Source,
}

#[derive(Clone)]
pub(super) struct Source {
    log: Arc<dyn EventLog>,
    snapshots: Arc<dyn SnapshotStore>,
}

impl Replica {
    /// Folds the newest snapshot and all that is committed after it.
    pub fn load(log: Arc<dyn EventLog>, snapshots: Arc<dyn SnapshotStore>) -> Result<Self, LogError> {
        Self::from_source(Source { log, snapshots })
    }

    pub(super) fn from_source(source: Source) -> Result<Self, LogError> {
        let head = source.log.head()?;
        let snapshot = source.snapshots.load(Moment::Latest, &|cursor| source.log.read_after(cursor).is_ok());
        let (cursor, cell) = snapshot.unwrap_or_default();
        let mut replica = Self { cell, reader: source.log.read_after(&cursor)?, source };
        replica.catch_up(head)?;
        Ok(replica)
    }

    /// Applies the next records, and waits for `patience` if there are none.
    pub fn follow(&mut self, patience: Duration) -> Result<News, LogError> {
        let mut news = News::default();
        for sealed in self.reader.read(RECORDS_IN_A_READ, patience)? {
            let record = sealed.open()?;
            self.cell.apply(&record);
            news.add(&record);
        }
        Ok(news)
    }

    /// Claims the log, and founds the cell if the log is empty.
    pub fn lead(
        mut self,
        address: &str,
        surroundings: Box<dyn Surroundings>,
        node_ttl: Span,
    ) -> Result<Writer, LogError> {
        let claim = self.source.log.claim(address)?;
        self.catch_up(claim.head)?;
        if self.cell.position() > claim.head {
            return Err(LogError::Deposed);
        }
        let mut writer = Writer {
            hash: self.hash(),
            clock: Clock::new(surroundings, self.cell.time()),
            cell: self.cell,
            log: claim.writer,
            source: self.source,
            node_ttl,
            timers: Timers::default(),
            feeds: Feeds::new(0),
            parking: Parking::default(),
            faults: Faults::default(),
            batch: Batch::default(),
            again: VecDeque::new(),
        };
        writer.resume();
        if writer.cell.id().is_none() {
            writer.step(Actor::server(), None, Command::Found).expect("an empty cell can be founded");
            writer.commit()?;
        }
        Ok(writer)
    }

    pub fn cell(&self) -> &Cell {
        &self.cell
    }

    pub(super) fn into_cell(self) -> Cell {
        self.cell
    }

    pub(super) fn hash(&self) -> Hash {
        self.reader.cursor().hash
    }

    fn catch_up(&mut self, head: Position) -> Result<(), LogError> {
        while self.cell.position() < head {
            let before = self.cell.position();
            self.follow(CATCH_UP_PATIENCE)?;
            if self.cell.position() == before {
                return Err(LogError::Unavailable(format!("record {} of {head} did not arrive", before + 1)));
            }
        }
        Ok(())
    }
}
