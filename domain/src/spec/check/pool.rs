//! The rules of a pool.

use super::{Checked, SpecFault, check_name, check_storable, check_variables, each_named, ensure, optional, within};
use crate::{
    Name, limits,
    spec::{PoolSpec, Variables},
};

const MOST_RESOURCES: usize = 10_000;

impl PoolSpec {
    pub fn check(&self) -> Result<(), SpecFault> {
        check_name(&self.name, "pool")?;
        ensure!(!self.name.starts_with('-'), "a pool's name cannot start with -");
        for (key, limit) in
            [("limit", self.limit), ("limit_per_key", self.limit_per_key), ("limit_per_node", self.limit_per_node)]
        {
            within(key, rule(limit != Some(0), "it must be at least 1"))?;
        }
        for (key, span) in [
            ("stall_after", Some(self.stall_after)),
            ("hook_timeout", Some(self.hook_timeout)),
            ("max_hold", self.max_hold),
        ] {
            within(key, rule(span.is_none_or(|span| !span.is_zero()), "it must be above 0"))?;
        }
        let most_idle = self.limit.unwrap_or(u32::MAX).min(limits::COUNT);
        within("min_idle", rule(self.min_idle <= most_idle, &format!("it is above the limit of {most_idle}")))?;
        if !self.resources.is_empty() {
            let of_made_ones = [
                ("create", self.create.is_some()),
                ("destroy", self.destroy.is_some()),
                ("min_idle", self.min_idle > 0),
            ];
            for (key, is_set) in of_made_ones {
                within(key, rule(!is_set, "the resources of a fixed inventory are neither made nor destroyed"))?;
            }
        }
        traits(&self.node, &self.labels, &self.env)?;
        each_named(
            "resource",
            &self.resources,
            MOST_RESOURCES,
            |resource| &resource.name,
            |resource| traits(&resource.node, &resource.labels, &resource.env),
        )?;
        check_storable(self)
    }
}

fn rule(holds: bool, message: &str) -> Checked {
    ensure!(holds, "{message}");
    Ok(())
}

fn traits(node: &Option<Name>, labels: &Variables, env: &Variables) -> Checked {
    optional("node", node, |node| check_name(node, "node"))?;
    check_variables("labels", labels)?;
    check_variables("env", env)
}
