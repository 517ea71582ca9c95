//! Whether a constraint holds on a node.

use std::{cell::OnceCell, cmp::Ordering};

use regex::{Regex, RegexBuilder};

use super::version::Requirement;
use crate::{
    node::Node,
    spec::{Constraint, Operator},
};

/// Of a compiled pattern. It keeps compiling quick, since that happens in the writer.
const PATTERN_BYTES: usize = 128 << 10;
const NODE_NAMES: [&str; 2] = ["${node.unique.name}", "${node.unique.id}"];

pub(super) struct Rule {
    pub(super) constraint: Constraint,
    pattern: OnceCell<Option<Regex>>,
}

pub(crate) fn check_constraint(Constraint { attribute, operator, value }: &Constraint) -> Result<(), String> {
    match operator {
        Operator::DistinctHosts => Ok(()),
        _ if attribute.is_empty() => Err(format!("the operator {operator} needs an attribute")),
        Operator::DistinctProperty if !value.is_empty() && !value.trim().parse().is_ok_and(|limit: u32| limit > 0) => {
            Err(format!("the value of distinct_property is a count from 1, not \"{value:.40}\""))
        }
        _ if value.starts_with("${") => Ok(()),
        Operator::Regexp => compile(value).map(drop).map_err(|error| {
            let cause = error.to_string();
            format!("the regexp \"{value:.80}\" cannot be used: {}", cause.lines().last().unwrap_or_default())
        }),
        Operator::Version | Operator::Semver if Requirement::parse(value).is_none() => {
            Err(format!("\"{value:.80}\" is not a range of versions; write one like \">= 1.2, < 2\""))
        }
        _ => Ok(()),
    }
}

impl Rule {
    pub(super) fn new(constraint: &Constraint) -> Self {
        Self { constraint: constraint.clone(), pattern: OnceCell::new() }
    }

    /// The only node that can pass it.
    pub(super) fn named_node(&self) -> Option<&str> {
        let Constraint { attribute, operator, value } = &self.constraint;
        (*operator == Operator::Equal && NODE_NAMES.contains(&attribute.as_str()) && !value.starts_with("${"))
            .then_some(value)
    }

    /// The distinct operators pass: they are about other allocations, not about the node.
    pub(super) fn holds(&self, node: &Node) -> bool {
        let Constraint { attribute, operator, value } = &self.constraint;
        let (left, right) = match (operator, resolve(attribute, node), resolve(value, node)) {
            (Operator::DistinctHosts | Operator::DistinctProperty, ..) => return true,
            (Operator::IsSet, left, _) => return left.is_some(),
            (Operator::IsNotSet, left, _) => return left.is_none(),
            (Operator::NotEqual, left, right) => return left != right,
            (_, Some(left), Some(right)) => (left, right),
            _ => return false,
        };
        let has = |wanted: &str| left.split(',').any(|item| item.trim() == wanted.trim());
        match operator {
            Operator::Less => order(left, right).is_lt(),
            Operator::LessOrEqual => order(left, right).is_le(),
            Operator::Greater => order(left, right).is_gt(),
            Operator::GreaterOrEqual => order(left, right).is_ge(),
            Operator::Regexp if right != value => compile(right).is_ok_and(|pattern| pattern.is_match(left)),
            Operator::Regexp => {
                self.pattern.get_or_init(|| compile(right).ok()).as_ref().is_some_and(|it| it.is_match(left))
            }
            Operator::Version | Operator::Semver => {
                Requirement::parse(right).is_some_and(|range| range.admits(left, *operator == Operator::Semver))
            }
            Operator::SetContains => right.split(',').all(has),
            Operator::SetContainsAny => right.split(',').any(has),
            _ => left == right,
        }
    }
}

/// What the text stands for on this node: itself, unless it is a reference.
pub(super) fn resolve<'a>(text: &'a str, node: &'a Node) -> Option<&'a str> {
    let Some(reference) = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) else { return Some(text) };
    let key = |root: &str| {
        let rest = reference.trim().strip_prefix(root)?;
        rest.strip_prefix('.').or_else(|| rest.strip_prefix("[\"")?.strip_suffix("\"]"))
    };
    let attribute = |key: &str| node.info.attributes.get(key).map(String::as_str);
    match key("node") {
        _ if NODE_NAMES.contains(&text) => Some(&node.name),
        Some("datacenter") => Some(&node.info.datacenter),
        Some("region") => Some("global"),
        Some("class") => attribute("node.class").or(Some("")),
        Some("pool") => attribute("node.pool").or(Some("default")),
        _ => key("attr").and_then(attribute).or_else(|| node.info.meta.get(key("meta")?).map(String::as_str)),
    }
}

/// In the pattern, `*` stands for any text.
pub(super) fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let rest = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

fn order(left: &str, right: &str) -> Ordering {
    let numbers = left.parse::<f64>().ok().zip(right.parse::<f64>().ok());
    numbers.and_then(|(left, right)| left.partial_cmp(&right)).unwrap_or_else(|| left.cmp(right))
}

fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).size_limit(PATTERN_BYTES).build()
}
