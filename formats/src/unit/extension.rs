//! The section `[X-Berth]`, which systemd passes over.

use berth_domain::spec::{Constraint, JobMode, LeaseAsk, Operator, Supervision};

use super::{
    directive::{Directive, Taken},
    quantities::number,
};

pub(super) const KEYS: &str = "RestartJobMode Node Lease LeaseKey LeaseCount LeaseLabel LeaseParam";

#[derive(Default)]
pub(super) struct Extension {
    pub leases: Vec<LeaseAsk>,
    pub node: Option<Constraint>,
}

impl Extension {
    pub fn take(&mut self, directive: &mut Directive, supervision: &mut Supervision) -> Taken {
        match directive.key {
            "RestartJobMode" => {
                supervision.restart_mode = match directive.value {
                    "" | "append" => JobMode::Append,
                    "replace" => JobMode::Replace,
                    "fail" => JobMode::Fail,
                    other => return Err(format!("\"{other:.40}\" is not one of: append, replace, fail")),
                }
            }
            "Node" | "Lease" if directive.specifiers.name.is_target() => {
                return Err("a target runs nothing; say this in a service".to_owned());
            }
            "Node" => {
                let attribute = "${node.unique.name}".to_owned();
                self.node = directive.text()?.map(|value| Constraint { attribute, operator: Operator::Equal, value });
            }
            "Lease" => directive.extend(&mut self.leases, |directive| {
                let ask = |pool: String| match pool.contains('=') {
                    true => {
                        Err("it takes names of pools; use LeaseKey=, LeaseCount= or LeaseLabel= after it".to_owned())
                    }
                    false => Ok(LeaseAsk { pool: pool.into(), ..LeaseAsk::default() }),
                };
                directive.words()?.into_iter().map(ask).collect()
            })?,
            "LeaseKey" => self.last_lease()?.key = directive.text()?.unwrap_or_default().into(),
            "LeaseCount" => self.last_lease()?.count = number(directive.value, 1..=u32::MAX.into())?,
            "LeaseLabel" => directive.extend(&mut self.last_lease()?.labels, Directive::pairs)?,
            "LeaseParam" => directive.extend(&mut self.last_lease()?.params, Directive::pairs)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn last_lease(&mut self) -> Result<&mut LeaseAsk, &'static str> {
        self.leases.last_mut().ok_or("it must follow the Lease= that it belongs to")
    }
}
