use berth_domain::{AllocationId, Cell, DeploymentId, Event, IncarnationId, Name, Record, Subject, job::Job};

use crate::{rows::*, store::Row};

pub(super) fn get(_: &Cell, _: IncarnationId) -> Option<&Job> {
    None
}
pub(super) fn loaded(_: &Cell) -> impl Iterator<Item = &Job> {
    None.into_iter()
}
pub(super) fn parts(_: &Cell) -> Vec<Subject> {
    Vec::new()
}
pub(super) fn job(_: &Cell, _: &Job) -> Row {
    Row::new((kind::JOB, String::new()), &JobRow::default())
}
pub(super) fn allocation(_: &Job, _: AllocationId) -> Option<AllocationRow> {
    None
}
pub(super) fn deployment(_: &Job, _: DeploymentId) -> Option<DeploymentRow> {
    None
}
pub(crate) fn job_name(_: &Cell, _: IncarnationId) -> Option<Name> {
    None
}
pub(crate) fn ended_life(_: &Cell, _: &Record, _: &Event) -> Option<IncarnationRow> {
    None
}
