//! Finds and reads the files that a command line names.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use berth_domain::spec::Variables;

use crate::{
    Diagnostic, Document, disk,
    hcl::{self, Given, Surroundings},
    json::Json,
    parse::parse,
    procfile,
    source::{Source, suggestion},
    unit,
};

#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// They override the files, which override the environment.
    pub variables: Vec<(String, String)>,
    pub variable_files: Vec<PathBuf>,
    /// Its `NOMAD_VAR_name` sets the variable `name`.
    pub environment: Variables,
}

/// Reads files, the files in folders, and standard input for `-`.
pub fn load(paths: &[PathBuf], options: &LoadOptions) -> Result<Vec<Document>, Diagnostic> {
    let mut surroundings = given_variables(options)?;
    let (mut documents, mut seen) = (Vec::new(), BTreeSet::new());
    for path in paths {
        let files = if path.is_dir() { files_in(path)? } else { vec![path.clone()] };
        for file in files.iter().filter(|file| seen.insert(std::path::absolute(file).unwrap_or_default())) {
            documents.push(load_file(file, &mut surroundings)?);
        }
    }
    unit::add_needed_instances(&mut documents)?;
    match options.variables.iter().find(|(name, _)| !surroundings.declared.contains(name)) {
        Some((name, _)) => {
            let hint = suggestion(name, surroundings.declared.iter().map(String::as_str));
            Err(Diagnostic::of_file("", format!("--var {name}: no file declares this variable{hint}")))
        }
        None => Ok(documents),
    }
}

fn load_file(path: &Path, surroundings: &mut Surroundings) -> Result<Document, Diagnostic> {
    if unit::is_unit(&disk::file_name(path)) {
        return unit::load(path);
    }
    surroundings.folder = Some(disk::folder_of(path).to_owned());
    parse(&Source::new(&path.to_string_lossy(), &disk::text(path)?)?, surroundings)
}

/// A project's folder holds much else, so only names that berth's formats use are taken.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut files = disk::entries(folder)?;
    files.retain(|path| {
        let name = disk::file_name(path);
        let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        let is_job = ends(&[".nomad", ".nomad.json", ".hcl", ".pool", ".service", ".target"]);
        let is_no_job = ends(&[".vars.hcl", "@.service", "@.target"]) || path.is_dir() || unit::is_alias_or_mask(path);
        (is_job || name == procfile::NAME) && !is_no_job
    });
    if files.is_empty() {
        let kinds = "*.nomad, *.nomad.json, *.hcl, *.pool, *.service, *.target or Procfile";
        return Err(disk::about(folder, format!("the folder holds no file named {kinds}")));
    }
    Ok(files)
}

fn given_variables(options: &LoadOptions) -> Result<Surroundings, Diagnostic> {
    let mut surroundings = Surroundings::default();
    for (name, text) in &options.environment {
        surroundings.given.extend(name.strip_prefix("NOMAD_VAR_").map(|name| (name.into(), Given::Text(text.clone()))));
    }
    for path in &options.variable_files {
        let (name, text) = (path.to_string_lossy(), disk::text(path)?);
        let source = Source::new(&name, &text)?;
        let values: Result<Vec<_>, _> = if source.text.trim_start().starts_with('{') {
            let pair = |(name, member): &(String, Json)| (name.clone(), member.value());
            Json::parse(&source.text).map(|json| json.members().iter().map(pair).collect())
        } else {
            hcl::read(&source.text, &mut Surroundings::default()).and_then(|root| match root.blocks.first() {
                Some(block) => Err(block.at.fault("a file of variables holds only lines like NAME = VALUE")),
                None => Ok(root.attributes.into_iter().map(|attribute| (attribute.name, attribute.value)).collect()),
            })
        };
        let values = values.map_err(|fault| source.explain(fault))?;
        surroundings.given.extend(values.into_iter().map(|(name, value)| (name, Given::Value(value))));
    }
    surroundings.given.extend(options.variables.iter().map(|(name, text)| (name.clone(), Given::Text(text.clone()))));
    Ok(surroundings)
}
