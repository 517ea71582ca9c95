//! The fields that are more than a key of their object's JSON. Each may block.

use async_graphql::{Value, value};
use berth_domain::{
    Cell, Refusal, Role,
    job::ActiveState,
    lease::{HolderState, LeaseState, ResourceState},
    log::Moment,
};
use berth_projections::{
    Viewpoint,
    rows::{self, kind},
    store::Selection,
    survey,
};
use serde::Serialize;

use super::{
    connection::{self, to_value},
    scope::{Call, get},
};
use crate::problem::Problem;

pub(super) type Resolver = fn(&Call) -> Result<Value, Problem>;

const ALLOCATION_STATUSES: &[&str] = &["pending", "running", "complete", "failed", "lost"];
const DEPLOYMENT_STATUSES: &[&str] = &["running", "successful", "failed", "cancelled"];
const NODE_STATUSES: &[&str] = &["up", "down"];

/// The words of one of the domain's enums.
macro_rules! words {
    ($type:ty) => {
        &<$type>::ALL.iter().map(|word| word.as_str()).collect::<Vec<_>>()
    };
}

pub(super) fn find(parent: &str, field: &str) -> Option<Resolver> {
    Some(match (parent, field) {
        ("Query", "viewer") => |call| Ok(value!({ "name": call.scope.actor.name, "role": call.scope.actor.role })),
        ("Query", "position") => |call| Ok(call.scope.viewpoint.read(&[])?.position.into()),
        ("Query", "job") => |call| one(call, kind::JOB, "name"),
        ("Query", "allocation") => |call| one(call, kind::ALLOCATION, "id"),
        ("Query", "deployment") => |call| one(call, kind::DEPLOYMENT, "id"),
        ("Query", "node") => |call| one(call, kind::NODE, "name"),
        ("Query", "pool") => |call| one(call, kind::POOL, "name"),
        ("Query", "lease") => |call| one(call, kind::LEASE, "id"),
        ("Query", "holder") => |call| one(call, kind::HOLDER, "name"),
        ("Query", "jobs") => jobs,
        ("Query", "incarnations") => |call| incarnations(call, call.arguments.text("job")?.as_deref().map(job_names)),
        ("Query", "allocations") => |call| allocations(call, incarnation_of_job(call)?, call.arguments.text("node")?),
        ("Query", "deployments") => deployments,
        ("Query", "nodes") => nodes,
        ("Query", "pools") => |call| connection::of_rows(call, by_prefix(call, kind::POOL)?),
        ("Query", "resources") => |call| resources(call, call.arguments.text("pool")?),
        ("Query", "leases") => leases,
        ("Query", "holders") => holders,
        ("Query", "variables") => |call| connection::of_rows(call, by_prefix(call, kind::VARIABLE)?),
        ("Query", "tokens") => tokens,
        ("Query", "records") => |call| connection::of_records(call, call.arguments.record_filter()?),
        ("Query", "diff") => diff,
        ("Query", "why") => why,
        ("Query", "waits") => |call| computed(call, survey::waits),
        ("Query", "problems") => |call| listed(call, survey::problems),
        ("Query", "services") => |call| listed_by(call, "name", survey::services),
        ("Query", "dependencies") => |call| listed_by(call, "job", survey::dependencies),
        ("Job", "allocations") => |call| allocations(call, Some(vec![call.parent_text("incarnation")]), None),
        ("Job", "incarnations") => |call| incarnations(call, Some(vec![call.parent_text("name")])),
        ("Job", "versions") => |call| computed(call, |cell| versions(call, cell)),
        ("Job", "spec") => |call| computed(call, |cell| versions(call, cell).first().map(|newest| newest.spec.clone())),
        ("Node", "allocations") => |call| allocations(call, None, Some(call.parent_text("name"))),
        ("Pool", "resources") => |call| resources(call, Some(call.parent_text("name"))),
        ("Pool", "leases") => |call| listed(call, |cell| survey::live_leases(cell, &call.parent_text("name"))),
        ("Pool", "queue") => queue,
        ("Pool", "json") => pool_json,
        ("Lease", "place") => place,
        _ => return None,
    })
}

fn one(call: &Call, kind: &'static str, argument: &str) -> Result<Value, Problem> {
    let (viewpoint, id) = (&call.scope.viewpoint, call.arguments.text(argument)?.unwrap_or_default());
    let exact = row(viewpoint, kind, &id)?;
    if exact != Value::Null || !call.arguments.flag("byPrefix") {
        return Ok(exact);
    }
    let found =
        viewpoint.select(Selection { kind, id_prefix: Some(id.clone()), limit: Some(6), ..Selection::default() })?;
    if found.rows.len() > 1 {
        let ids: Vec<_> = found.rows.iter().map(|(id, _)| id.as_str()).collect();
        return Err(
            Refusal::invalid("ambiguous", format!("{id} begins more than one {kind}: {}", ids.join(", "))).into()
        );
    }
    Ok(found.parse()?.pop().unwrap_or_default())
}

/// A unit goes by its name with or without `.service`.
fn job_names(name: &str) -> Vec<String> {
    name.strip_suffix(".service").into_iter().chain([name]).map(str::to_owned).collect()
}

/// The row with this id, or null.
pub(super) fn row(viewpoint: &Viewpoint, kind: &'static str, id: &str) -> Result<Value, Problem> {
    let ids = if kind == kind::JOB { job_names(id) } else { vec![id.to_owned()] };
    let found = viewpoint.select(Selection { kind, ids: Some(ids), ..Selection::default() })?;
    Ok(found.parse()?.pop().unwrap_or_default())
}

fn by_prefix(call: &Call, kind: &'static str) -> Result<Selection, Problem> {
    Ok(Selection { kind, id_prefix: call.arguments.text("prefix")?, ..Selection::default() })
}

fn jobs(call: &Call) -> Result<Value, Problem> {
    let states = call.arguments.words("state", words!(ActiveState))?;
    let owners = call.arguments.text("parent")?.map(|parent| vec![parent]);
    let named = |text: String| call.scope.viewpoint.with_cell(|cell| survey::job_names_holding(cell, &text));
    let ids = call.arguments.text("search")?.map(named);
    connection::of_rows(call, Selection { states, owners, ids, ..by_prefix(call, kind::JOB)? })
}

fn incarnations(call: &Call, owners: Option<Vec<String>>) -> Result<Value, Problem> {
    connection::of_rows(call, Selection { kind: kind::INCARNATION, owners, ..Selection::default() })
}

/// The owners that the argument `job` stands for: none, if no job has the name.
fn incarnation_of_job(call: &Call) -> Result<Option<Vec<String>>, Problem> {
    let Some(name) = call.arguments.text("job")? else { return Ok(None) };
    Ok(Some(match get(&row(&call.scope.viewpoint, kind::JOB, &name)?, "incarnation") {
        Some(Value::String(incarnation)) => vec![incarnation.clone()],
        _ => Vec::new(),
    }))
}

fn allocations(call: &Call, owners: Option<Vec<String>>, place: Option<String>) -> Result<Value, Problem> {
    let states = call.arguments.words("status", ALLOCATION_STATUSES)?;
    connection::of_rows(call, Selection { kind: kind::ALLOCATION, owners, place, states, ..Selection::default() })
}

fn deployments(call: &Call) -> Result<Value, Problem> {
    let (owners, states) = (incarnation_of_job(call)?, call.arguments.words("status", DEPLOYMENT_STATUSES)?);
    connection::of_rows(call, Selection { kind: kind::DEPLOYMENT, owners, states, ..Selection::default() })
}

fn nodes(call: &Call) -> Result<Value, Problem> {
    let (place, states) = (call.arguments.text("datacenter")?, call.arguments.words("status", NODE_STATUSES)?);
    connection::of_rows(call, Selection { place, states, ..by_prefix(call, kind::NODE)? })
}

fn resources(call: &Call, pool: Option<String>) -> Result<Value, Problem> {
    let (owners, place) = (pool.map(|pool| vec![pool]), call.arguments.text("node")?);
    let states = call.arguments.words("state", words!(ResourceState))?;
    connection::of_rows(call, Selection { kind: kind::RESOURCE, owners, place, states, ..Selection::default() })
}

fn leases(call: &Call) -> Result<Value, Problem> {
    let selection = call.arguments.text("pool")?.map(|pool| rows::leases_of(&pool)).unwrap_or_default();
    let (place, states) = (call.arguments.text("holder")?, call.arguments.words("state", words!(LeaseState))?);
    connection::of_rows(call, Selection { kind: kind::LEASE, place, states, ..selection })
}

fn holders(call: &Call) -> Result<Value, Problem> {
    let states = call.arguments.words("state", words!(HolderState))?;
    connection::of_rows(call, Selection { states, ..by_prefix(call, kind::HOLDER)? })
}

fn tokens(call: &Call) -> Result<Value, Problem> {
    let role = call.scope.actor.role;
    if !role.includes(Role::Admin) {
        return Err(Refusal::forbidden(format!("listing tokens needs the role admin, not {role}")).into());
    }
    connection::of_rows(call, Selection { kind: kind::TOKEN, ..Selection::default() })
}

fn diff(call: &Call) -> Result<Value, Problem> {
    let at = |name| call.scope.api.look_back(call.arguments.moment(name)?.unwrap_or(Moment::Latest));
    let (from, to) = (at("from")?, at("to")?);
    Ok(to_value(&from.with_cell(|before| to.with_cell(|after| berth_projections::diff(before, after)))))
}

fn why(call: &Call) -> Result<Value, Problem> {
    let name = call.arguments.text("name")?.unwrap_or_default();
    Ok(to_value(&call.scope.viewpoint.with_cell(|cell| cell.why(&name))?))
}

fn versions(call: &Call, cell: &Cell) -> Vec<rows::VersionRow> {
    call.parent_text("incarnation").parse().map(|job| survey::versions(cell, job)).unwrap_or_default()
}

fn queue(call: &Call) -> Result<Value, Problem> {
    let mut leases = call.scope.viewpoint.with_cell(|cell| survey::live_leases(cell, &call.parent_text("name")));
    leases.retain(|lease| lease.place.is_some());
    connection::of_list(call, &leases)
}

/// All of it comes from the cell, so that the counts and the lists are of one position.
fn pool_json(call: &Call) -> Result<Value, Problem> {
    let detail = call.scope.viewpoint.with_cell(|cell| survey::pool(cell, &call.parent_text("name")));
    Ok(detail.map_or_else(|| call.parent.clone(), |detail| to_value(&detail)))
}

fn place(call: &Call) -> Result<Value, Problem> {
    match get(call.parent, "place") {
        Some(known) => Ok(known.clone()),
        None => computed(call, |cell| cell.pools().place_in_line(call.parent_text("id").parse().ok()?)),
    }
}

fn computed<T: Serialize>(call: &Call, compute: impl FnOnce(&Cell) -> T) -> Result<Value, Problem> {
    Ok(to_value(&call.scope.viewpoint.with_cell(compute)))
}

fn listed<T: Serialize>(call: &Call, list: impl FnOnce(&Cell) -> Vec<T>) -> Result<Value, Problem> {
    connection::of_list(call, &call.scope.viewpoint.with_cell(list))
}

fn listed_by<T: Serialize>(call: &Call, name: &str, list: fn(&Cell, Option<&str>) -> Vec<T>) -> Result<Value, Problem> {
    let filter = call.arguments.text(name)?;
    listed(call, |cell| list(cell, filter.as_deref()))
}
