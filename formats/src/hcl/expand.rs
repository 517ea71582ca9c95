//! From bodies to blocks, with `dynamic` blocks written out.

use std::rc::Rc;

use super::{
    Attribute, Block, Surroundings,
    evaluate::Evaluator,
    syntax::{BlockSyntax, Body},
    variables,
};
use crate::{
    source::{At, Fault},
    value::{Budget, Value},
};

/// What a block and an attribute cost: about the memory of what is made from them.
const BLOCK_COST: usize = 16 * Budget::STEP;
const ATTRIBUTE_COST: usize = 2 * Budget::STEP;

pub(super) fn file(body: &Body, surroundings: &mut Surroundings) -> Result<Block, Fault> {
    let folder = surroundings.folder.clone();
    let mut evaluator = Evaluator { folder: folder.as_deref(), ..Evaluator::default() };
    variables::declare(&mut evaluator, body, surroundings)?;
    let mut root = Block::new("the file", At::default());
    evaluator.fill(&mut root, body, &variables::DECLARATIONS)?;
    Ok(root)
}

impl<'a> Evaluator<'a> {
    fn fill(&mut self, block: &mut Block, body: &'a Body<'a>, except: &[&str]) -> Result<(), Fault> {
        for attribute in &body.attributes {
            self.spend(ATTRIBUTE_COST + attribute.name.len(), attribute.at)?;
            let value = self.evaluate(&attribute.value)?;
            block.attributes.push(Attribute { name: attribute.name.to_owned(), at: attribute.at, value });
        }
        for inner in body.blocks.iter().filter(|inner| !except.contains(&inner.name)) {
            if inner.name == "dynamic" {
                self.dynamic(inner, &mut block.blocks)?;
            } else {
                block.blocks.push(self.block(inner.name, inner.labels.clone(), inner.at, &inner.body)?);
            }
        }
        Ok(())
    }

    fn block(&mut self, name: &str, labels: Vec<Rc<str>>, at: At, body: &'a Body<'a>) -> Result<Block, Fault> {
        self.spend(BLOCK_COST + name.len() + labels.iter().map(|label| Budget::STEP + label.len()).sum::<usize>(), at)?;
        let mut block = Block::new(name, at);
        block.labels = labels;
        self.fill(&mut block, body, &[])?;
        Ok(block)
    }

    fn dynamic(&mut self, dynamic: &'a BlockSyntax<'a>, blocks: &mut Vec<Block>) -> Result<(), Fault> {
        let BlockSyntax { at, labels, body, .. } = dynamic;
        let mut attributes = body.attributes.iter();
        if let Some(other) = attributes.find(|attribute| !matches!(attribute.name, "for_each" | "iterator" | "labels"))
        {
            return Err(other.at.fault(format!("{:.60} is not a setting of dynamic; put it in content", other.name)));
        }
        let ([name], [content @ BlockSyntax { name: "content", .. }], Some(collection)) =
            (labels.as_slice(), body.blocks.as_slice(), body.attribute("for_each"))
        else {
            return Err(at.fault("dynamic needs one label, for_each and one content block"));
        };
        let iterator = match body.attribute("iterator") {
            Some(iterator) => iterator.word().ok_or_else(|| iterator.at.fault("iterator must be a bare name"))?,
            None => name,
        };
        self.spend(Budget::STEP, *at)?;
        for (key, value) in self.convert(collection, Value::entries)? {
            self.bindings
                .push((iterator, [("key".to_owned(), key), ("value".to_owned(), value)].into_iter().collect()));
            let labels = match body.attribute("labels") {
                Some(labels) => self.convert(labels, |labels| labels.list()?.iter().map(Value::text).collect())?,
                None => Vec::new(),
            };
            blocks.push(self.block(name, labels, *at, &content.body)?);
            self.bindings.pop();
        }
        Ok(())
    }
}
