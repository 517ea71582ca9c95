//! Jobs: their versions, allocations and deployments. `docs/jobs.md` has the rules.
//!
//! One [`Job`] is one incarnation. `decide` holds what a job can tell from its own state; `scheduler` holds what
//! needs the nodes, the pools or the queue too.

mod allocation;
mod changes;
mod command;
mod decide;
mod deployment;
mod event;
mod evolve;
mod explain;
mod invariants;
mod jobs;
mod orders;
mod placement;
mod plan;
mod request;
mod reschedule;
mod schedule;
mod scheduler;
mod shape;
mod state;
mod step;
mod story;
mod tally;

pub use allocation::{Allocation, AllocationStatus, Outcome, Placement, Reservation, StopReason, Trial};
pub use changes::{Change, changes};
pub use command::JobCommand;
pub use deployment::{Deployment, DeploymentStatus, Progress};
pub use event::JobEvent;
pub(crate) use explain::{explain_allocation, explain_deployment, explain_job};
pub(crate) use invariants::check_invariants;
pub use jobs::{Jobs, Usage};
pub(crate) use placement::{WantedRoom, check_constraint};
pub use plan::{GroupPlan, Plan};
pub use request::*;
pub use reschedule::History;
pub(crate) use schedule::check_schedule;
pub(crate) use scheduler::{JobTopic, Scheduler, node_changed, react, resume, settle};
pub use state::{ActiveState, Claim, GroupSummary, Job, Version};
pub(crate) use step::{dismiss, fail, reload, report, request, start, stop};
pub use tally::Counts;

crate::aggregate::aggregate!(Job, "job", JobCommand, JobEvent);
