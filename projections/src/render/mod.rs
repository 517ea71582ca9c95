//! From a cell's state to rows.

mod job;
mod node;

pub(crate) use job::{ended_life, parts};

use berth_domain::{Cell, Name, Position, Subject, job::Job, lease::LeaseStatus};
use serde::Serialize;

use crate::{
    rows::{IncarnationRow, RecordRow, TokenRow, VariableRow, kind},
    store::{Change, Row},
};

/// The owner of a row that belongs to more than one job or pool. A search for any of them reads these too.
pub(crate) const SEVERAL: &str = "*";

/// The rows that the views must have for this cell, but for those of history, by kind and id.
pub fn render_all(cell: &Cell) -> Vec<Row> {
    let mut rows: Vec<_> = kind::OF_STATE.into_iter().flat_map(|kind| of_kind(cell, kind)).collect();
    rows.sort_unstable_by(|one, other| (one.kind, &one.id).cmp(&(other.kind, &other.id)));
    rows
}

pub(crate) fn of_kind(cell: &Cell, kind: &str) -> Vec<Row> {
    let subjects = match kind {
        kind::JOB => return cell.jobs().iter().map(|job| job_row(cell, job)).collect(),
        kind::ALLOCATION | kind::DEPLOYMENT => cell.jobs().all().flat_map(parts).collect(),
        kind::NODE => cell.nodes().iter().map(|node| Subject::Node(node.name.clone())).collect(),
        kind::TOKEN => cell.access().tokens().map(|token| Subject::Token(token.id)).collect(),
        kind::VARIABLE => cell.access().variables().map(|variable| Subject::Variable(variable.name.clone())).collect(),
        _ => cell.pools().subjects(),
    };
    let of_kind = subjects.iter().filter(|subject| key(subject).is_some_and(|key| key.0 == kind));
    of_kind.filter_map(|subject| row(cell, subject)).collect()
}

pub(crate) fn job_change(cell: &Cell, name: &Name) -> Change {
    match cell.jobs().named(name).filter(|job| job.name == *name) {
        Some(job) => Change::Put(job_row(cell, job)),
        None => Change::Delete { kind: kind::JOB, id: name.to_string() },
    }
}

fn job_row(cell: &Cell, job: &Job) -> Row {
    let job = job::job(cell, job);
    let row = Row::new((kind::JOB, job.name.to_string()), &job).in_state(job.state);
    Row { owner: job.parent.as_ref().map(Name::to_string), ..row }
}

/// None for jobs, which go by their names, and for operations, which are part of them.
pub(crate) fn change(cell: &Cell, subject: &Subject) -> Option<Change> {
    row(cell, subject).map(Change::Put).or_else(|| key(subject).map(|(kind, id)| Change::Delete { kind, id }))
}

fn key(subject: &Subject) -> Option<(&'static str, String)> {
    Some(match subject {
        Subject::Job(_) => return None,
        Subject::Allocation(_, id) => (kind::ALLOCATION, id.to_string()),
        Subject::Deployment(_, id) => (kind::DEPLOYMENT, id.to_string()),
        Subject::Node(name) => (kind::NODE, name.to_string()),
        Subject::Pool(name) => (kind::POOL, name.to_string()),
        Subject::Resource(id) => (kind::RESOURCE, id.to_string()),
        Subject::Lease(id) => (kind::LEASE, id.to_string()),
        Subject::Holder(name) => (kind::HOLDER, name.to_string()),
        Subject::Variable(name) => (kind::VARIABLE, name.to_string()),
        Subject::Token(id) => (kind::TOKEN, id.to_string()),
    })
}

fn row(cell: &Cell, subject: &Subject) -> Option<Row> {
    let key = key(subject)?;
    Some(match subject {
        Subject::Job(_) => return None,
        Subject::Allocation(job, id) => {
            let job = cell.jobs().get(*job)?;
            let allocation = job::allocation(job, job.allocation(*id)?);
            Row::new(key, &allocation).owned_by(job.incarnation).placed(&allocation.node).in_state(&allocation.status)
        }
        Subject::Deployment(job, id) => {
            let job = cell.jobs().get(*job)?;
            let deployment = job::deployment(job, job.deployment(*id)?);
            Row::new(key, &deployment).owned_by(job.incarnation).in_state(&deployment.status)
        }
        Subject::Node(name) => {
            let node = node::node(cell, cell.nodes().get(name)?);
            Row::new(key, &node).placed(node.datacenter.replace('\0', "")).in_state(&node.status)
        }
        Subject::Pool(name) => Row::new(key, &cell.pools().pool_status(name)?),
        Subject::Resource(id) => {
            let resource = cell.pools().resource_status(id)?;
            let row = Row::new(key, &resource).owned_by(&resource.pool).in_state(resource.state);
            Row { place: resource.node.as_ref().map(Name::to_string), ..row }
        }
        Subject::Lease(id) => {
            let lease = cell.pools().lease_status(*id)?;
            Row::new(key, &lease).owned_by(owner_of_lease(&lease)).placed(&lease.holder).in_state(lease.state)
        }
        Subject::Holder(name) => {
            let holder = cell.pools().holder_status(name)?;
            Row::new(key, &holder).in_state(holder.state)
        }
        Subject::Variable(name) => {
            let variable = cell.access().variable(name)?;
            let (name, keys) = (name.clone(), variable.keys.clone());
            Row::new(key, &VariableRow { name, keys, version: variable.version, updated_at: variable.updated })
        }
        Subject::Token(id) => {
            let token = cell.access().token(*id)?;
            let (name, role, node) = (token.name.clone(), token.role, token.node.clone());
            Row::new(key, &TokenRow { id: *id, name, role, node, created_at: token.created, expires_at: token.expires })
        }
    })
}

fn owner_of_lease(lease: &LeaseStatus) -> String {
    match lease.requests.as_slice() {
        [only] => pool_owner(&only.pool),
        _ => SEVERAL.to_owned(),
    }
}

pub(crate) fn record_row(record: &RecordRow) -> Row {
    let owner = match (record.jobs.as_slice(), record.pools.as_slice()) {
        ([], []) => None,
        ([job], []) => Some(job_owner(job)),
        ([], [pool]) => Some(pool_owner(pool)),
        _ => Some(SEVERAL.to_owned()),
    };
    Row { owner, ..Row::new((kind::RECORD, position_id(record.position)), record).in_state(&record.command) }
}

pub(crate) fn incarnation_row(life: &IncarnationRow) -> Row {
    let id = format!("{}-{}", position_id(life.position), life.incarnation);
    Row::new((kind::INCARNATION, id), life).owned_by(&life.name)
}

/// Its bytes sort as the positions do.
pub(crate) fn position_id(position: Position) -> String {
    format!("{position:016}")
}

pub(crate) fn job_owner(job: &str) -> String {
    format!("job:{job}")
}

pub(crate) fn pool_owner(pool: &str) -> String {
    format!("pool:{pool}")
}

impl Row {
    fn new((kind, id): (&'static str, String), value: &impl Serialize) -> Self {
        let json = serde_json::to_string(value).expect("a row can be written as JSON");
        Self { kind, id, owner: None, place: None, state: None, json }
    }

    fn owned_by(self, owner: impl ToString) -> Self {
        Self { owner: Some(owner.to_string()), ..self }
    }

    fn placed(self, place: impl ToString) -> Self {
        Self { place: Some(place.to_string()), ..self }
    }

    fn in_state(self, state: impl ToString) -> Self {
        Self { state: Some(state.to_string()), ..self }
    }
}
