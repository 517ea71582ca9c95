//! The blocks `pool` and `lease`.

use std::collections::BTreeSet;

use berth_domain::spec::{FixedResource, LeaseAsk, PoolSpec};

use crate::{hcl::Block, source::Fault, value::Value};

const MOST_POOLS: usize = 1000;

pub(crate) fn read_all(blocks: Vec<Block>) -> Result<Vec<PoolSpec>, Fault> {
    if let Some(block) = blocks.get(MOST_POOLS) {
        return Err(block.at.fault(format!("the file has more pools than the limit of {MOST_POOLS}")));
    }
    let mut names = BTreeSet::new();
    let pools = blocks.into_iter().map(|block| {
        let (at, pool) = (block.at, pool(block)?);
        if names.insert(pool.name.clone()) {
            Ok(pool)
        } else {
            Err(at.fault(format!("the pool {} is declared twice", pool.name)))
        }
    });
    pools.collect()
}

fn pool(mut block: Block) -> Result<PoolSpec, Fault> {
    let mut pool = PoolSpec {
        name: block.label()?,
        limit_per_key: block.optional("limit_per_key")?,
        limit_per_node: block.optional("limit_per_node")?,
        min_idle: block.or_default("min_idle")?,
        max_hold: block.optional("max_hold")?,
        create: block.optional("create")?,
        prepare: block.optional("prepare")?,
        clean: block.optional("clean")?,
        destroy: block.optional("destroy")?,
        notify: block.optional("notify")?,
        node: block.optional("node")?,
        labels: block.variables("labels")?,
        env: block.variables("env")?,
        resources: block.all("resource").into_iter().map(resource).collect::<Result<_, _>>()?,
        ..PoolSpec::default()
    };
    block.update("idle_timeout", &mut pool.idle_timeout)?;
    block.update("wait", &mut pool.wait)?;
    block.update("stall_after", &mut pool.stall_after)?;
    block.update("on_deadlock", &mut pool.on_deadlock)?;
    block.update("hook_timeout", &mut pool.hook_timeout)?;
    let limit = block.attribute("limit");
    block.finish()?;
    match limit {
        Some(limit) if limit.value == Value::from("unlimited") => {}
        Some(limit) => pool.limit = limit.read()?,
        None if pool.resources.is_empty() => {
            return Err(block
                .at
                .fault("a pool needs resource blocks or a limit; for none, write limit = \"unlimited\""));
        }
        None => {}
    }
    Ok(pool)
}

fn resource(mut block: Block) -> Result<FixedResource, Fault> {
    let resource = FixedResource {
        name: block.label()?,
        node: block.optional("node")?,
        labels: block.variables("labels")?,
        env: block.variables("env")?,
    };
    block.finish().map(|()| resource)
}

pub(crate) fn lease(mut block: Block) -> Result<LeaseAsk, Fault> {
    let ask = LeaseAsk {
        pool: block.label()?,
        key: block.or_default("key")?,
        labels: block.variables("labels")?,
        count: block.optional("count")?.unwrap_or(1),
        params: block.variables("params")?,
    };
    block.finish().map(|()| ask)
}
