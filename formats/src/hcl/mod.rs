//! HCL 2, from text to a tree of blocks whose expressions are evaluated.
//!
//! The parser never backtracks and the evaluator has a budget, so a server can run both on any input.

mod block;
mod evaluate;
mod expand;
mod json;
mod parse;
mod setting;
mod syntax;
mod types;
mod variables;

pub(crate) use block::{Attribute, Block, Fate};
pub(crate) use setting::Setting;
pub(crate) use variables::{Given, Surroundings};

use crate::{json::Json, source::Fault};

pub(crate) fn read(text: &str, surroundings: &mut Surroundings) -> Result<Block, Fault> {
    expand::file(&parse::file(text)?, surroundings)
}

pub(crate) fn read_json(json: &Json, surroundings: &mut Surroundings) -> Result<Block, Fault> {
    expand::file(&json::file(json)?, surroundings)
}
