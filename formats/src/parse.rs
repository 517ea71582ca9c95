//! Tells the formats apart, and reads one text.

use berth_domain::spec::{JobSpec, PoolSpec, SpecFault};
use serde::de::DeserializeOwned;

use crate::{
    Diagnostic, Document,
    hcl::{self, Block, Surroundings},
    json::{Json, syntax_fault},
    nomad, pool, procfile,
    source::{At, Fault, Notes, Source},
    unit,
};

/// The document has exactly one job.
pub fn parse_job(source: &str, filename: &str) -> Result<Document, Diagnostic> {
    let document = parse(&Source::new(filename, source)?, &mut Surroundings::default())?;
    match document.jobs.len() {
        1 if document.pools.is_empty() => Ok(document),
        0 | 1 => Err(Diagnostic::of_file(filename, "the file declares a pool, which ApplyPool takes")),
        count => Err(Diagnostic::of_file(filename, format!("the file declares {count} jobs; send one at a time"))),
    }
}

/// The document has at least one pool.
pub fn parse_pools(source: &str, filename: &str) -> Result<Document, Diagnostic> {
    let document = parse(&Source::new(filename, source)?, &mut Surroundings::default())?;
    if document.jobs.is_empty() {
        return Ok(document);
    }
    Err(Diagnostic::of_file(filename, "the file declares a job, which RunJob takes"))
}

/// Reads a spec as `berth validate --json` prints it.
pub fn job_from_json(json: &str) -> Result<JobSpec, Diagnostic> {
    checked(json, JobSpec::check).map_err(|fault| Diagnostic::of_file("", fault.message))
}

pub fn pool_from_json(json: &str) -> Result<PoolSpec, Diagnostic> {
    checked(json, PoolSpec::check).map_err(|fault| Diagnostic::of_file("", fault.message))
}

pub(crate) fn parse(source: &Source, surroundings: &mut Surroundings) -> Result<Document, Diagnostic> {
    let file_name = source.name.rsplit('/').next().unwrap_or_default();
    if unit::is_unit(file_name) {
        return unit::read(file_name, source);
    } else if let Some(message) = unit::unsupported_kind(file_name) {
        return Err(Diagnostic::of_file(source.name, message));
    } else if ["[Unit]", "[Service]"].iter().any(|header| source.text.trim_start().starts_with(header)) {
        return Err(Diagnostic::of_file(source.name, "a unit's file is named NAME.service or NAME.target"));
    }
    let (mut document, mut notes) =
        (Document { file: source.name.to_owned(), ..Document::default() }, Notes::default());
    let read = if procfile::is_procfile(file_name) {
        procfile::read(&source.text, surroundings.folder.as_deref()).map(|jobs| document.jobs = jobs)
    } else if source.text.trim_start().starts_with('{') {
        json(&source.text, surroundings, &mut document, &mut notes)
    } else {
        blocks(&mut || hcl::read(&source.text, surroundings), &mut document, &mut notes)
    };
    read.map_err(|fault| source.explain(fault))?;
    Ok(Document { warnings: source.warnings(notes), ..document })
}

fn json(text: &str, surroundings: &mut Surroundings, document: &mut Document, notes: &mut Notes) -> Result<(), Fault> {
    let json = Json::parse(text)?;
    let has_any = |keys: &[&str]| keys.iter().any(|key| json.get(key).is_some());
    if let Some(job) = nomad::api::find_job(&json) {
        blocks(&mut || nomad::api::file(job), document, notes)
    } else if has_any(&["job", "pool"]) {
        blocks(&mut || hcl::read_json(&json, surroundings), document, notes)
    } else if has_any(&["limit", "resources", "idle_timeout", "create"]) {
        checked(text, PoolSpec::check).map(|pool| document.pools.push(pool))
    } else {
        checked(text, JobSpec::check).map(|job| document.jobs.push(job))
    }
}

/// Reading uses the tree up, so `tree` is called again if a broken rule has to be located in it.
fn blocks(
    tree: &mut dyn FnMut() -> Result<Block, Fault>,
    document: &mut Document,
    notes: &mut Notes,
) -> Result<(), Fault> {
    let mut root = tree()?;
    let (job, pools) = (root.one("job")?, root.all("pool"));
    root.finish()?;
    if job.is_none() && pools.is_empty() {
        return Err(root.at.fault("the file declares nothing: it needs a job block or a pool block"));
    }
    let mut locate = |kind: &str, index: usize, fault: SpecFault| {
        let root = tree().unwrap_or_default();
        let top = root.blocks.iter().filter(|block| block.name == kind).nth(index);
        top.map_or(root.at, |top| follow(top, &fault.path)).fault(fault.to_string())
    };
    if let Some(job) = job {
        let job = nomad::read(job, notes)?;
        job.check().map_err(|fault| locate("job", 0, fault))?;
        document.jobs.push(job);
    }
    document.pools = pool::read_all(pools)?;
    let mut pools = document.pools.iter().enumerate();
    pools.try_for_each(|(index, pool)| pool.check().map_err(|fault| locate("pool", index, fault)))
}

/// Goes as far along the path as the file does.
fn follow(mut block: &Block, path: &[String]) -> At {
    for step in path {
        let (kind, which) = step.split_once(' ').unwrap_or((step, "1"));
        let mut alike = block.blocks.iter().filter(|inner| inner.name == kind);
        let found = match which.parse::<usize>() {
            Ok(number) => alike.nth(number.saturating_sub(1)),
            Err(_) => alike.rfind(|inner| inner.labels.first().is_some_and(|label| format!("{label:?}") == which)),
        };
        match found {
            Some(inner) => block = inner,
            None if kind == "group" => {}
            None => return block.place_of(kind),
        }
    }
    block.at
}

fn checked<T: DeserializeOwned>(json: &str, check: fn(&T) -> Result<(), SpecFault>) -> Result<T, Fault> {
    if !json.trim_start().starts_with('{') {
        return Err(At::default().fault("a spec is a JSON object"));
    }
    // Keeping track of the path is slow, so that is done only for a spec that is known to be wrong.
    let spec = serde_json::from_str(json).map_err(|error| {
        let mut fault = syntax_fault(json, &error);
        if let Err(traced) = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json)) {
            fault.message = format!("{:.300}: {}", traced.path().to_string(), fault.message);
        }
        fault
    })?;
    check(&spec).map(|()| spec).map_err(|fault| At::default().fault(fault.to_string()))
}
