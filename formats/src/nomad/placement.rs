//! The blocks `constraint`, `affinity` and `spread`.

use berth_domain::spec::{Affinity, Constraint, Operator, Spread};

use crate::{hcl::Block, source::Fault};

/// Keys that name the operator and hold the value.
const SHORTHANDS: [&str; 6] = ["regexp", "version", "semver", "set_contains", "set_contains_all", "set_contains_any"];

pub(super) fn constraints(owner: &mut Block) -> Result<Vec<Constraint>, Fault> {
    let mut constraints = Vec::new();
    for mut block in owner.all("constraint") {
        let mut constraint = rule(&mut block)?;
        if let Some(attribute) = block.text("distinct_property")? {
            constraint = Constraint { attribute, operator: Operator::DistinctProperty, ..constraint };
        }
        if let Some(wanted) = block.optional::<bool>("distinct_hosts")? {
            (constraint.operator, constraint.value) = (Operator::DistinctHosts, wanted.to_string());
        }
        block.finish()?;
        if constraint.operator != Operator::DistinctHosts {
            constraints.push(constraint);
        } else if constraint.value != "false" {
            constraints.push(Constraint { operator: Operator::DistinctHosts, ..Constraint::default() });
        }
    }
    Ok(constraints)
}

pub(super) fn affinities(owner: &mut Block) -> Result<Vec<Affinity>, Fault> {
    let affinities = owner.all("affinity").into_iter().map(|mut block| {
        let mut affinity = Affinity { rule: rule(&mut block)?, ..Affinity::default() };
        block.update("weight", &mut affinity.weight)?;
        block.finish().map(|()| affinity)
    });
    affinities.collect()
}

pub(super) fn spreads(owner: &mut Block) -> Result<Vec<Spread>, Fault> {
    let spreads = owner.all("spread").into_iter().map(|mut block| {
        let mut spread = Spread { attribute: block.required("attribute")?, ..Spread::default() };
        block.update("weight", &mut spread.weight)?;
        for mut target in block.all("target") {
            let value = if target.labels.is_empty() { target.required("value")? } else { target.label()?.to_string() };
            if spread.targets.insert(value, target.or_default("percent")?).is_some() {
                return Err(target.at.fault("this target is named twice"));
            }
            target.finish()?;
        }
        block.finish().map(|()| spread)
    });
    spreads.collect()
}

fn rule(block: &mut Block) -> Result<Constraint, Fault> {
    let at = block.place_of("operator");
    let (mut operator, mut value) = (block.text("operator")?, block.or_default("value")?);
    for shorthand in SHORTHANDS {
        if let Some(given) = block.optional(shorthand)? {
            (operator, value) = (Some(shorthand.to_owned()), given);
        }
    }
    let operator = match operator.as_deref() {
        None | Some("==" | "is") => Operator::Equal,
        Some("not") => Operator::NotEqual,
        Some("set_contains_all") => Operator::SetContains,
        Some(word) => word.parse().map_err(|message| at.fault(format!("operator: {message}")))?,
    };
    Ok(Constraint { attribute: block.or_default("attribute")?, operator, value })
}
