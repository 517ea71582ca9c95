//! HCL's JSON syntax, in which only a key's name says whether it is a block.

use super::{
    parse,
    syntax::{AttributeSyntax, BlockSyntax, Body, Expression, Form},
};
use crate::{
    json::{Json, Shape},
    source::Fault,
    value::Value,
};

const LABELLED: [&str; 13] = [
    "action", "device", "dynamic", "group", "job", "lease", "pool", "port", "resource", "target", "task", "variable",
    "volume",
];
/// Blocks whose keys are the user's own, so that none of them opens another block.
const OPEN: [&str; 9] = ["config", "env", "header", "labels", "locals", "meta", "options", "params", "variables"];

pub(super) fn file(json: &Json) -> Result<Body<'_>, Fault> {
    body(json, "")
}

fn body<'s>(json: &'s Json, owner: &str) -> Result<Body<'s>, Fault> {
    let mut body = Body::default();
    for (name, member) in json.members().iter().filter(|(name, _)| name != "//") {
        let holds_objects = member.one_or_many().iter().all(|item| matches!(item.shape, Shape::Object(_)));
        let is_value = OPEN.contains(&owner) || matches!(name.as_str(), "default" | "for_each");
        if holds_objects && !is_value && !member.one_or_many().is_empty() {
            blocks(name, member, &mut body.blocks)?;
            continue;
        }
        let value = match (owner, name.as_str(), &member.shape) {
            ("variable", "type", Shape::Scalar(Value::Text(text)))
            | ("dynamic", "iterator", Shape::Scalar(Value::Text(text))) => parse::expression(text, member.at)?,
            _ => expression(member)?,
        };
        body.attributes.push(AttributeSyntax { name, at: member.at, value });
    }
    Ok(body)
}

fn blocks<'s>(name: &'s str, member: &'s Json, blocks: &mut Vec<BlockSyntax<'s>>) -> Result<(), Fault> {
    for item in member.one_or_many() {
        if !LABELLED.contains(&name) {
            blocks.push(BlockSyntax { name, at: item.at, labels: Vec::new(), body: body(item, name)? });
            continue;
        }
        for (label, contents) in item.members() {
            for content in contents.one_or_many() {
                if !matches!(content.shape, Shape::Object(_)) {
                    return Err(content.at.fault(format!("write \"{name}\": {{\"NAME\": {{…}}}}")));
                }
                let labels = vec![label.as_str().into()];
                blocks.push(BlockSyntax { name, at: contents.at, labels, body: body(content, name)? });
            }
        }
    }
    Ok(())
}

fn expression(json: &Json) -> Result<Expression<'_>, Fault> {
    let form = match &json.shape {
        Shape::Scalar(Value::Text(text)) => return parse::template(text, json.at),
        Shape::Scalar(value) => Form::Literal(value.clone()),
        Shape::List(items) => Form::List(items.iter().map(expression).collect::<Result<_, _>>()?),
        Shape::Object(members) => {
            let entries = members.iter().map(|(key, value)| Ok((parse::template(key, value.at)?, expression(value)?)));
            Form::Object(entries.collect::<Result<_, Fault>>()?)
        }
    };
    Ok(Expression { at: json.at, form })
}
