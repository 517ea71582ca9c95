//! `berth pool status`.

use berth_domain::{
    Span, Timestamp,
    lease::{LeaseState, LeaseStatus, PoolStatus, ResourceStatus},
};
use berth_projections::rows::{LiveLease, PoolDetail};
use serde_json::json;

use crate::{
    client::Object,
    context::Context,
    error::{Error, Result},
    output::{self, Table, Tone, time},
    suggest,
};

/// Of a longer line, the table shows the start. `--json` has it all.
const SHOWN_LEASES: usize = 200;

/// Show use against the limits, the queue and recent wait times
#[derive(clap::Args)]
pub(super) struct Args {
    /// A name, or the start of one [default: all pools]
    pool: Option<String>,

    /// As it was at this position or time
    #[arg(long, value_name = "POSITION|TIME", value_parser = time::parse_moment)]
    at: Option<String>,
}

pub(super) fn run(args: &Args, context: &Context) -> Result {
    let client = context.client()?;
    // How long ago something was makes no sense of the past.
    let now = args.at.is_none().then(time::now);
    if let Some(name) = &args.pool {
        let query = "query($name: String!, $at: Moment) { found: pool(name: $name, byPrefix: true, at: $at) { json } }";
        let pool: Option<Object<PoolDetail>> = client.find(query, json!({ "name": name, "at": args.at }))?;
        let unknown = || match &args.at {
            Some(at) => Error::failed("not_found", format!("no pool was named {name} at {at}")),
            None => Error::failed("not_found", format!("no pool is named {name}")),
        };
        let pool = pool.ok_or_else(unknown).map_err(suggest::among(&client, &["pools"], name))?.json;
        if context.json { output::json(&pool) } else { print_pool(&pool, now) }
    } else {
        let pools: Vec<PoolDetail> = client.list("pools", &[("at", json!(args.at))])?;
        if context.json { output::json(&json!({ "pools": pools })) } else { print_all(&pools) }
    }
    Ok(())
}

fn print_all(pools: &[PoolDetail]) {
    if pools.is_empty() {
        return say!("No pools. Define one with `berth pool apply FILE`.");
    }
    let mut table = Table::new(&["POOL", "KIND", "USED", "LEASED", "IDLE", "QUEUED", "WAIT P50", "WAIT P95", "HEALTH"]);
    for PoolDetail { pool, .. } in pools {
        let wait = |ms| if pool.waits.recent.is_empty() { String::new() } else { waited(ms) };
        table.row(&[
            pool.name.to_string(),
            pool.kind.to_string(),
            format!("{}/{}", pool.used, limit(pool)),
            pool.leased.to_string(),
            pool.idle.to_string(),
            pool.queued.to_string(),
            wait(pool.waits.median_ms),
            wait(pool.waits.p95_ms),
            health(pool),
        ]);
    }
    table.print();
    print_failures(pools.iter().map(|detail| &detail.pool));
}

fn print_pool(PoolDetail { pool, resources, leases }: &PoolDetail, now: Option<Timestamp>) {
    let number = |limit: Option<u32>| limit.map(|limit| limit.to_string()).unwrap_or_default();
    let waits = &pool.waits;
    let (median, p95, longest) = (waited(waits.median_ms), waited(waits.p95_ms), waited(waits.longest_ms));
    let recent = output::counted(waits.recent.len(), "grant");
    let recent = (!waits.recent.is_empty())
        .then(|| format!("median {median}, p95 {p95}, longest {longest}, over the last {recent}"));
    let stalled = if pool.stalled == 0 { String::new() } else { format!(", {} stalled", pool.stalled) };
    Table::fields(&[
        ("Pool", Tone::Strong.paint(&pool.name)),
        ("Kind", pool.kind.to_string()),
        ("Health", health(pool)),
        ("Used", format!("{} of {} ({} leased, {} idle)", pool.used, limit(pool), pool.leased, pool.idle)),
        ("Limit per key", number(pool.limit_per_key)),
        ("Limit per node", number(pool.limit_per_node)),
        ("Queue", format!("{} waiting{stalled}", pool.queued)),
        ("Wait times", recent.unwrap_or_default()),
    ]);
    let when = |moment| now.map_or_else(|| time::local(moment), |now| time::relative(moment, now));
    print_resources(resources, leases, when);
    print_leases(pool, leases, when);
    if let Some(cause) = &pool.degraded {
        output::heading("Degraded");
        say!("{cause}");
    }
    print_failures([pool].into_iter());
}

fn print_resources(resources: &[ResourceStatus], leases: &[LiveLease], when: impl Fn(Timestamp) -> String) {
    if resources.is_empty() {
        return;
    }
    output::heading("Resources");
    let mut table = Table::new(&["ID", "STATE", "KEY", "NODE", "LABELS", "HOLDER", "SINCE"]);
    for resource in resources {
        let labels: Vec<_> = resource.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let lease = resource.lease.and_then(|id| leases.iter().find(|live| live.lease.id == id));
        table.row(&[
            resource.id.to_string(),
            Tone::state(resource.state) + if resource.disabled { ",disabled" } else { "" },
            resource.key.to_string(),
            resource.node.as_deref().unwrap_or_default().to_owned(),
            labels.join(","),
            lease.map(|live| live.lease.holder.to_string()).unwrap_or_default(),
            when(resource.since),
        ]);
    }
    table.print();
}

fn print_leases(pool: &PoolStatus, leases: &[LiveLease], when: impl Fn(Timestamp) -> String) {
    if leases.is_empty() {
        return;
    }
    output::heading("Leases");
    let mut table = Table::new(&["ID", "HOLDER", "STATE", "PLACE", "KEY", "COUNT", "PRIORITY", "SINCE"]);
    for LiveLease { lease, place } in leases.iter().take(SHOWN_LEASES) {
        let LeaseStatus { id, holder, state, priority, .. } = lease;
        let asks = || lease.requests.iter().filter(|ask| ask.pool == pool.name);
        table.row(&[
            id.to_string(),
            holder.to_string(),
            Tone::state(state) + if lease.stalled && *state == LeaseState::Queued { ",stalled" } else { "" },
            place.map(|place| place.to_string()).unwrap_or_default(),
            asks().next().map(|ask| ask.key.to_string()).unwrap_or_default(),
            asks().map(|ask| ask.count).sum::<u32>().to_string(),
            priority.to_string(),
            when(lease.granted_at.unwrap_or(lease.requested_at)),
        ]);
    }
    table.print();
    if leases.len() > SHOWN_LEASES {
        say!("and {} more; --json lists them all", leases.len() - SHOWN_LEASES);
    }
}

fn print_failures<'a>(pools: impl Iterator<Item = &'a PoolStatus>) {
    let mut failures: Vec<_> = pools.flat_map(|pool| &pool.failures).collect();
    failures.sort_by_key(|failure| failure.time);
    if !failures.is_empty() {
        output::heading("Failures (until `berth dismiss` of the pool, holder or resource)");
    }
    for failure in failures {
        say!("{}  {}", Tone::Faint.paint(time::local(failure.time)), failure.message.replace('\n', "\n    "));
    }
}

fn limit(pool: &PoolStatus) -> String {
    pool.limit.map_or("unlimited".to_owned(), |limit| limit.to_string())
}

fn health(pool: &PoolStatus) -> String {
    Tone::state(match pool {
        PoolStatus { degraded: Some(_), .. } => "degraded",
        PoolStatus { removing: true, .. } => "removing",
        PoolStatus { stalled: 1.., .. } => "stalled",
        _ => "ok",
    })
}

fn waited(milliseconds: u64) -> String {
    if milliseconds < 1000 { Span(milliseconds) } else { time::rough(Span(milliseconds)) }.to_string()
}
