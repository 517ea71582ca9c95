//! What is checked of each record as it is committed, and the views that follow the log.

use std::{collections::HashSet, sync::Arc, time::Duration};

use berth_command_api::writer::Answer;
use berth_domain::{
    Cell, Event, Record,
    job::JobEvent,
    log::{Cursor, EventLog, LogReader, SnapshotStore},
};
use berth_projections::{MemoryViews, Projector, rebuild};

use crate::{
    log::Log,
    network::Network,
    workload::{PERIODIC, PLAIN},
};

pub struct Audit {
    /// A plain replay of the whole log.
    pub cell: Cell,
    log: Log,
    reader: Box<dyn LogReader>,
    /// The idempotency keys that have a record.
    receipts: HashSet<String>,
    views: Arc<MemoryViews>,
    projector: Projector,
}

impl Audit {
    pub fn new(log: Log) -> Self {
        let (reader, views) = (log.read_after(&Cursor::default()).expect("the log has a start"), Arc::default());
        Self { cell: Cell::default(), reader, receipts: HashSet::new(), projector: projector(&log, &views), views, log }
    }

    /// Checks the new records, and then what the servers believe and what the clients were told.
    pub fn check<'a>(&mut self, beliefs: impl Iterator<Item = &'a Cell>, network: &mut Network) {
        let records = self.reader.read(usize::MAX, Duration::ZERO).expect("the log can be read");
        for sealed in &records {
            let record = sealed.open().expect("a record can be read back");
            if let Err(fault) = self.take(&record) {
                panic!("{fault}, after {}", String::from_utf8_lossy(&sealed.body));
            }
        }
        for belief in beliefs.filter(|belief| !records.is_empty() && belief.position() == self.cell.position()) {
            assert!(*belief == self.cell, "a server's cell differs from the replay at {}", belief.position());
        }
        for (key, Answer { position, .. }) in network.acknowledged.drain(..) {
            assert!(position <= self.cell.position(), "{key} was answered before its record {position} was committed");
        }
    }

    /// The follower lags, saves snapshots, and crashes between reading and writing.
    pub fn follow(&mut self, network: &mut Network) {
        if network.fault_every(3.0) {
            self.projector.read(network.random.usize(1..40), Duration::ZERO).expect("the log can be read");
        }
        if network.fault_every(6.0) {
            self.projector.flush().expect("the views can be written");
        }
        if network.fault_every(20.0) {
            self.log.save(&self.reader.cursor(), &self.cell).expect("a cell can be saved");
        }
        if network.fault_every(40.0) {
            self.projector = projector(&self.log, &self.views);
        }
    }

    pub fn check_views(&mut self) {
        while self.projector.read(usize::MAX, Duration::ZERO).expect("the log can be read") > 0 {}
        assert_eq!(self.projector.flush().ok(), Some(self.cell.position()));
        let rebuilt = Arc::new(MemoryViews::default());
        rebuild(Arc::new(self.log.clone()), rebuilt.clone(), &mut |_, _| {}).expect("the views can be rebuilt");
        let (live, rebuilt) = (self.views.rows(), rebuilt.rows());
        live.iter().zip(&rebuilt).for_each(|(live, rebuilt)| assert_eq!(live, rebuilt, "a live row and its rebuild"));
        assert_eq!(live.len(), rebuilt.len());
    }

    fn take(&mut self, record: &Record) -> Result<(), String> {
        let had_room = self.cell.nodes().iter().any(|node| node.takes_work());
        let is_in_time = record.time >= self.cell.time();
        self.cell.apply(record);
        self.cell.check_invariants()?;
        let is_repeat = record.receipt.as_ref().is_some_and(|receipt| !self.receipts.insert(receipt.key.clone()));
        let jobs = self.cell.jobs();
        let is_unplaced = |event: &Event| match event {
            Event::Job(job, JobEvent::Registered { spec, .. }) if spec.name.as_str() == PLAIN && had_room => {
                jobs[*job].allocations().count() != 1
            }
            _ => false,
        };
        let parent = jobs.named(PERIODIC).map(|parent| parent.incarnation);
        let launches = jobs.iter().filter(|job| job.parent.is_some() && job.parent == parent && !job.is_down());
        let faults = [
            (!is_in_time, "log time went back"),
            (is_repeat, "a repeated command acted twice"),
            (record.events.iter().any(is_unplaced), "a new incarnation is not placed in the record that registers it"),
            (launches.count() > 1, "two launches overlap"),
        ];
        faults.into_iter().find(|(is_fault, _)| *is_fault).map_or(Ok(()), |(_, fault)| Err(fault.to_owned()))
    }
}

fn projector(log: &Log, views: &Arc<MemoryViews>) -> Projector {
    Projector::open(Arc::new(log.clone()), Arc::new(log.clone()), views.clone()).expect("the views are this log's")
}
