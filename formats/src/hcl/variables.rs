//! The blocks `variable`, `variables` and `locals`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{
    evaluate::{Evaluator, Local},
    parse,
    syntax::{BlockSyntax, Body},
    types::Type,
};
use crate::{
    source::{At, Fault},
    value::Value,
};

pub(super) const DECLARATIONS: [&str; 3] = ["variable", "variables", "locals"];

/// What a file may see beside its own text. By default that is nothing.
#[derive(Default)]
pub(crate) struct Surroundings {
    pub given: BTreeMap<String, Given>,
    /// The variables that files have declared so far.
    pub declared: BTreeSet<String>,
    /// The file's folder. Without it, no file is read.
    pub folder: Option<PathBuf>,
}

pub(crate) enum Given {
    /// From the command line or the environment. The variable's type says how it is read.
    Text(String),
    Value(Value),
}

pub(super) fn declare<'a>(
    evaluator: &mut Evaluator<'a>,
    body: &'a Body<'a>,
    surroundings: &mut Surroundings,
) -> Result<(), Fault> {
    let named = |name: &'static str| body.blocks.iter().filter(move |block| block.name == name);
    if let Some(inner) = named("variables").chain(named("locals")).find_map(|block| block.body.blocks.first()) {
        return Err(inner.at.fault(format!("write {:.60} = {{ … }}: a block cannot stand here", inner.name)));
    }
    for attribute in named("variables").flat_map(|block| &block.body.attributes) {
        let default = evaluator.evaluate(&attribute.value)?;
        bind(evaluator, surroundings, attribute.name, attribute.at, &Type::like(&default), Some(default))?;
    }
    for block in named("variable") {
        variable(evaluator, block, surroundings)?;
    }
    let locals = || named("locals").flat_map(|block| &block.body.attributes);
    for local in locals() {
        if evaluator.locals.insert(local.name, Local::Pending(&local.value)).is_some() {
            return Err(local.at.fault(format!("local.{:.60} is declared twice", local.name)));
        }
    }
    locals().try_for_each(|local| evaluator.local(local.name, local.at).map(drop))
}

fn variable<'a>(
    evaluator: &mut Evaluator<'a>,
    block: &'a BlockSyntax<'a>,
    surroundings: &mut Surroundings,
) -> Result<(), Fault> {
    let [name] = block.labels.as_slice() else { return Err(block.at.fault("variable needs one label, its name")) };
    let mut attributes = block.body.attributes.iter();
    if let Some(other) = attributes.find(|attribute| !matches!(attribute.name, "type" | "default" | "description")) {
        return Err(other.at.fault(format!("{:.60} is not supported in a variable", other.name)));
    }
    let default = block.body.attribute("default").map(|default| evaluator.evaluate(default)).transpose()?;
    let kind = match block.body.attribute("type") {
        Some(kind) => Type::read(kind)?,
        None => default.as_ref().map_or(Type::Any, Type::like),
    };
    bind(evaluator, surroundings, name, block.at, &kind, default)?;
    for rule in &block.body.blocks {
        let ("validation", Some(condition), Some(message)) =
            (rule.name, rule.body.attribute("condition"), rule.body.attribute("error_message"))
        else {
            return Err(rule.at.fault("a variable takes only validation blocks, with condition and error_message"));
        };
        if !evaluator.convert(condition, Value::boolean)? {
            let message = evaluator.convert(message, Value::text)?;
            return Err(condition.at.fault(format!("the value of the variable {name} is refused: {message}")));
        }
    }
    Ok(())
}

fn bind(
    evaluator: &mut Evaluator,
    surroundings: &mut Surroundings,
    name: &str,
    at: At,
    kind: &Type,
    default: Option<Value>,
) -> Result<(), Fault> {
    let about = |message: String| at.fault(format!("variable {name:.60}: {message}"));
    let value = match surroundings.given.get(name) {
        Some(Given::Value(value)) => value.clone(),
        Some(Given::Text(text)) if kind.is_plain() => text.as_str().into(),
        Some(Given::Text(text)) => parse::expression(text, at)
            .and_then(|expression| Evaluator::default().evaluate(&expression))
            .map_err(|fault| about(format!("in the given value: {}", fault.message)))?,
        None => {
            default.ok_or_else(|| about(format!("it has no value; give it a default, or pass --var {name}=VALUE")))?
        }
    };
    surroundings.declared.insert(name.to_owned());
    match evaluator.variables.insert(name.to_owned(), kind.convert(&value).map_err(about)?) {
        Some(_) => Err(about("it is declared twice".to_owned())),
        None => Ok(()),
    }
}
