//! A record as people read it.

use berth_domain::{Cell, Event, Hash, Name, Record, Subject, job::JobEvent, operation::QueueEvent};

use crate::{
    render,
    rows::{EventRow, IncarnationRow, RecordRow},
};

pub(crate) struct Told {
    pub(crate) record: RecordRow,
    /// All that it changed, some perhaps twice.
    pub(crate) subjects: Vec<Subject>,
    /// The lives that it ended.
    pub(crate) ended: Vec<IncarnationRow>,
}

/// Applies the record, and tells what it did.
pub(crate) fn tell(cell: &mut Cell, record: &Record, hash: Hash) -> Told {
    let (mut subjects, mut events, mut ended) = (Vec::new(), Vec::new(), Vec::new());
    let (mut jobs, mut pools) = (Vec::new(), Vec::new());
    // A name may be known only before an event, or only after it.
    cell.apply_watching(record, |cell, event| {
        let known = subjects.len();
        event.subjects(&mut subjects);
        jobs.extend(subjects[known..].iter().filter_map(|subject| job_of(cell, subject)));
        events.extend(event.story(cell).map(|story| EventRow { kind: event.type_name(), story }));
        match event {
            Event::Job(job, JobEvent::Purged) => ended.push(render::ended_life(&cell.jobs()[*job], record)),
            Event::Job(job, JobEvent::Forgotten) => subjects.extend(render::parts(&cell.jobs()[*job])),
            Event::Queue(QueueEvent::Queued { id, .. }) => {
                subjects.extend(cell.queue().parked_jobs(*id).map(Subject::Job))
            }
            _ => {}
        }
    });
    jobs.extend(subjects.iter().filter_map(|subject| job_of(cell, subject)));
    pools.extend(subjects.iter().filter_map(|subject| match subject {
        Subject::Pool(name) => Some(name.clone()),
        _ => None,
    }));
    for names in [&mut jobs, &mut pools] {
        names.sort_unstable();
        names.dedup();
    }
    let (position, time, actor, command) =
        (record.position, record.time, record.actor.clone(), record.command.to_string());
    Told { record: RecordRow { position, time, actor, command, hash, jobs, pools, events }, subjects, ended }
}

fn job_of(cell: &Cell, subject: &Subject) -> Option<Name> {
    match subject {
        Subject::Job(job) | Subject::Allocation(job, _) | Subject::Deployment(job, _) => {
            cell.jobs().get(*job).map(|job| job.name.clone())
        }
        _ => None,
    }
}
