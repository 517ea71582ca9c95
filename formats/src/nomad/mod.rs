//! Nomad's job files. Each block has a reader, with a table of what becomes of the settings that berth lacks.

pub(crate) mod api;
mod container;
mod files;
mod group;
mod job;
mod network;
mod placement;
mod policy;
mod service;
mod supervision;
mod task;

pub(crate) use job::read;

use crate::{
    hcl::{Block, Fate},
    source::{Fault, Notes},
};

const NO_VAULT: Fate = Fate::Refused("keep secrets with berth var, and read them with nomadVar in a template");
const NO_CONSUL: Fate = Fate::Ignored("services go into berth's own catalogue");
const NO_IDENTITY: Fate = Fate::Ignored("tasks get no identity token");

fn read_each<T>(
    blocks: Vec<Block>,
    notes: &mut Notes,
    read: impl Fn(Block, &mut Notes) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    blocks.into_iter().map(|block| read(block, notes)).collect()
}
