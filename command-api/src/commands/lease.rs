//! Pools, leases and waits.

use berth_domain::{
    Command, LeaseId, Name, Refusal, Span,
    lease::{self, LeaseRequest, LeaseState, Override},
    spec::{LeaseAsk, Patience, Variables},
};
use serde_json::value::RawValue;

use super::{Prepared, Route, step};
use crate::{Problem, seal::SealKey};

pub(super) const ROUTES: &[Route] = &[
    route!("ApplyPool", Operate, "Defines or changes pools", ApplyPool, apply_pool),
    route!("RemovePool", Operate, "Removes a pool", RemovePool, |RemovePool { pool }, _| {
        ask(LeaseRequest::RemovePool { pool })
    }),
    route!("AcquireLease", Lease, "Asks for a lease, and answers at once", AcquireLease, acquire),
    route!("RenewLease", Lease, "Keeps a lease alive, and gives its state", RenewLease, |body, _| {
        Ok(Prepared::Renewal(lease::Renew { lease: body.lease, block: body.block, state: body.state }))
    }),
    route!("ReleaseLease", Lease, "Ends a lease, or cancels its request", ReleaseLease, |body, _| {
        ask(LeaseRequest::Release(lease::Release { lease: body.lease, failed: body.failed }))
    }),
    route!("RevokeLease", Operate, "Takes a lease from its holder", RevokeLease, |body, _| {
        ask(LeaseRequest::Revoke(lease::Revoke { lease: body.lease, reason: body.reason }))
    }),
    route!("DeclareWait", Lease, "Says that a holder waits for a job or holder", DeclareWait, |body, _| {
        let DeclareWait { holder, target, block } = body;
        ask(LeaseRequest::DeclareWait(lease::DeclareWait { holder, target, block, resumed: false }))
    }),
    route!("CancelWait", Lease, "Takes back a declared wait", CancelWait, |CancelWait { holder, target }, _| {
        ask(LeaseRequest::CancelWait(lease::CancelWait { holder, target }))
    }),
    route!("DisableResource", Operate, "Takes a resource out of service after its lease", Resource, |body, _| {
        body.overridden(Override::Disable)
    }),
    route!("EnableResource", Operate, "Puts a resource back into service", Resource, |body, _| {
        body.overridden(Override::Enable)
    }),
    route!("DestroyResource", Operate, "Destroys a resource", Resource, |body, _| body.overridden(Override::Destroy)),
    route!("ForgetResource", Operate, "Frees a resource's slot without destroying it", Resource, |body, _| {
        body.overridden(Override::Forget)
    }),
];

bodies! {
    /// Either `source` or `specs`.
    struct ApplyPool {
        /// The text of a pool file.
        source: Option<String>,
        /// For messages.
        filename: Option<String>,
        /// Pools as `berth validate --json` prints them.
        #[schema(value_type = Option<Vec<Object>>)]
        specs: Option<Vec<Box<RawValue>>>,
    }

    struct RemovePool {
        #[schema(value_type = String)]
        pool: Name,
    }

    /// Either `pool`, with `key`, `labels`, `count` and `params`, or `requests`.
    struct AcquireLease {
        #[schema(value_type = Option<String>)]
        pool: Option<Name>,
        /// What the resource is made for.
        #[schema(value_type = Option<String>)]
        key: Option<Name>,
        #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
        labels: Option<Variables>,
        count: Option<u32>,
        /// They reach the `prepare` hook.
        #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
        params: Option<Variables>,
        /// Several of the five fields above, granted all or none.
        #[serde(default)]
        #[schema(value_type = Vec<Object>)]
        requests: Vec<LeaseAsk>,
        /// The default is the lease itself.
        #[schema(value_type = Option<String>)]
        holder: Option<Name>,
        /// How long it lives without a renewal. The default is `30s`.
        #[schema(value_type = Option<String>)]
        ttl: Option<Span>,
        /// `forever`, `never` or a length of time. The default is the pool's.
        #[schema(value_type = Option<String>)]
        wait: Option<Patience>,
        /// The higher goes first.
        #[serde(default)]
        priority: i32,
        /// The holder may be stopped and run again to break a deadlock.
        #[serde(default)]
        retry: bool,
        /// It is asked for under another lease of the same holder.
        #[serde(default)]
        nested: bool,
        /// Which lease that is, so that requests which run side by side are not taken for a deadlock.
        #[schema(value_type = Option<String>)]
        under: Option<LeaseId>,
    }

    struct RenewLease {
        #[schema(value_type = String)]
        lease: LeaseId,
        /// How long the answer may wait for the state to change. It comes within a third of the TTL.
        #[schema(value_type = Option<String>)]
        block: Option<Span>,
        /// The state that the caller knows. The default is the one that it was last told.
        #[schema(value_type = Option<String>)]
        state: Option<LeaseState>,
    }

    struct ReleaseLease {
        #[schema(value_type = String)]
        lease: LeaseId,
        /// The work failed, which those who wait for the holder are told.
        #[serde(default)]
        failed: bool,
    }

    struct RevokeLease {
        #[schema(value_type = String)]
        lease: LeaseId,
        /// For the holder.
        reason: Option<String>,
    }

    struct DeclareWait {
        #[schema(value_type = String)]
        holder: Name,
        /// A job or a holder.
        #[serde(rename = "for")]
        #[schema(value_type = String)]
        target: Name,
        /// How long the answer may wait for it to finish.
        #[schema(value_type = Option<String>)]
        block: Option<Span>,
    }

    struct CancelWait {
        #[schema(value_type = String)]
        holder: Name,
        #[serde(rename = "for")]
        #[schema(value_type = String)]
        target: Name,
    }

    struct Resource {
        #[schema(value_type = String)]
        resource: Name,
    }
}

impl Resource {
    fn overridden(self, action: Override) -> Result<Prepared, Problem> {
        ask(LeaseRequest::Override { resource: self.resource, action })
    }
}

fn ask(request: LeaseRequest) -> Result<Prepared, Problem> {
    step(Command::Lease(request))
}

fn apply_pool(body: ApplyPool, _: &SealKey) -> Result<Prepared, Problem> {
    let (pools, warnings) = match (body.source, body.specs) {
        (Some(source), None) => {
            let filename = body.filename.as_deref().unwrap_or("pool.hcl");
            let document = berth_formats::parse_pools(&source, filename).map_err(Refusal::from)?;
            (document.pools, document.warnings)
        }
        (None, Some(specs)) if !specs.is_empty() => {
            let pools: Result<_, _> = specs.iter().map(|spec| berth_formats::pool_from_json(spec.get())).collect();
            (pools.map_err(Refusal::from)?, Vec::new())
        }
        _ => {
            return Err(
                Refusal::invalid("invalid_spec", "give either source, the text of a pool file, or specs").into()
            );
        }
    };
    Ok(Prepared::Step(Command::Lease(LeaseRequest::ApplyPool(pools)), warnings))
}

fn acquire(body: AcquireLease, _: &SealKey) -> Result<Prepared, Problem> {
    let AcquireLease { pool, key, labels, count, params, requests, holder, ttl, wait, priority, retry, nested, under } =
        body;
    let acquire = lease::Acquire {
        pool,
        key,
        labels,
        count,
        params,
        requests,
        holder,
        ttl,
        wait,
        priority,
        retry,
        nested,
        under,
    };
    ask(LeaseRequest::Acquire(Box::new(acquire)))
}
