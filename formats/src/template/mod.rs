//! The language of `template` blocks: Go's templates, with consul-template's common functions.

mod data;
mod lex;
mod library;
mod lookups;
mod parse;
mod run;

use std::collections::BTreeSet;

use berth_domain::{
    Name, Timestamp, limits,
    protocol::Found,
    spec::{Template, Variables},
};

use self::{lookups::Lookups, parse::Tree};
use crate::source::{self, At, Notes};

/// An offset in the template's text, and what is wrong there.
type Fault = (usize, String);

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
pub fn render(
    text: &str,
    template: &Template,
    inputs: &Inputs,
    questions: &mut Questions,
) -> Result<Rendering, String> {
    let tree = read(text, template).map_err(|fault| explain(text, fault))?;
    if let Some((_, fault)) = unknown_functions(&tree).next() {
        return Err(explain(text, fault));
    }
    let mut lookups = Lookups::new(inputs, questions);
    // What goes wrong while an answer is lacking may go well once it is there.
    match (run::run(&tree, &mut lookups, template.error_on_missing_key), lookups.missing) {
        _ if lookups.asked => Ok(Rendering::LookUp),
        (_, Some(variable)) => Ok(Rendering::Missing(variable)),
        (Ok(rendered), None) => Ok(Rendering::Text(rendered)),
        (Err((offset, message)), None) if lookups.saw_secret => Err(explain(text, (offset, without_values(message)))),
        (Err(fault), None) => Err(explain(text, fault)),
    }
}

/// Nomad reads a template only when its task starts, so a file with a broken one is valid but cannot be run.
pub(crate) fn review(template: &Template, at: At, notes: &mut Notes) -> Result<(), source::Fault> {
    let message = |fault| format!("template, {}", explain(&template.data, fault));
    match read(&template.data, template) {
        Err(fault) => notes.obstacle(at, message(fault)),
        Ok(tree) => {
            for (name, fault) in unknown_functions(&tree).take(10) {
                if library::needs_another_store(name) {
                    return Err(at.fault(message(fault)));
                }
                notes.obstacle(at, message(fault));
            }
        }
    }
    Ok(())
}

fn read<'t>(text: &'t str, template: &Template) -> Result<Tree<'t>, Fault> {
    if text.len() > limits::BODY_BYTES {
        return Err((0, source::too_large()));
    }
    let left = template.left_delimiter.as_deref().filter(|mark| !mark.is_empty());
    parse::tree(text, left.unwrap_or("{{"), template.right_delimiter.as_deref().unwrap_or("}}"))
}

fn unknown_functions<'t>(tree: &Tree<'t>) -> impl Iterator<Item = (&'t str, Fault)> {
    tree.functions.iter().filter_map(|(name, offset)| Some((*name, (*offset, library::find(name).err()?))))
}

fn explain(text: &str, (offset, message): Fault) -> String {
    format!("line {}: {message}", text[..offset].matches('\n').count() + 1)
}

/// An error goes into the log, which cannot forget.
fn without_values(message: String) -> String {
    let end = ["\"", ", found", "is malformed"].iter().filter_map(|mark| message.find(mark)).min();
    end.map_or(message.clone(), |end| format!("{}… (the rest may quote a secret)", &message[..end]))
}
