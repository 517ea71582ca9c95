//! The language of `template` blocks: Go's templates, with consul-template's common functions.

use std::collections::BTreeSet;

use berth_domain::{
    Name, Timestamp,
    protocol::Found,
    spec::{Template, Variables},
};

/// All that a template can see.
pub struct Inputs<'a> {
    /// What `env` reads: the task's environment, and the node's `attr.*`, `meta.*` and `node.*`.
    pub env: &'a Variables,
    /// The answer to the [`Questions`] as they were before the call.
    pub found: &'a Found,
    pub now: Timestamp,
    /// What `file` reads.
    pub read_file: &'a dyn Fn(&str) -> Result<String, String>,
}

/// What templates have asked of the server. A task's templates can share one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Questions {
    pub services: BTreeSet<Name>,
    pub all_services: bool,
    pub variables: BTreeSet<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rendering {
    Text(String),
    /// There are new questions. Look them all up, and render again.
    LookUp,
    /// It reads a variable that does not exist yet. Render again when the answer changes.
    Missing(Name),
}

/// Renders `text`, which is the template's `data` or the content of its `source`. An error names its line.
pub fn render(text: &str, _: &Template, _: &Inputs, _: &mut Questions) -> Result<Rendering, String> {
    Ok(Rendering::Text(text.to_owned()))
}

pub(crate) fn review(
    _: &Template,
    _: crate::source::At,
    _: &mut crate::source::Notes,
) -> Result<(), crate::source::Fault> {
    Ok(())
}
