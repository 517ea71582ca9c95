//! systemd's `.service` and `.target` files.

mod directive;
mod draft;
mod extension;
mod fates;
mod folder;
mod name;
mod process;
mod quantities;
mod relations;
mod service;
mod specifiers;
mod syntax;

use std::path::Path;

use berth_domain::{
    Name,
    spec::{Daemon, DaemonKind, DependencyKind, GroupSpec, JobKind, JobSpec, LeaseAsk, TaskSpec},
};
pub(crate) use folder::{add_needed_instances, is_alias_or_mask, load};
pub(crate) use name::{is_unit, job_name, unsupported_kind};
pub(crate) use quantities::byte_size;

use self::{draft::Draft, name::UnitName, specifiers::Specifiers};
use crate::{Diagnostic, Document, Warning, WarningKind, source::Source};

/// Reads a unit's text alone.
pub(crate) fn read(file_name: &str, source: &Source) -> Result<Document, Diagnostic> {
    let (name, sources) = (UnitName::of(file_name), std::slice::from_ref(source));
    let instance = instance_for_template(name, sources)?;
    let name = instance.as_ref().map_or(name, |instance| name.with_instance(instance.as_str()));
    let mut draft = draft(name, None, sources)?;
    draft.relations.order_targets(name, &|_, _| false);
    finish(draft, source.name, instance.as_ref())
}

/// What a template is read as when it is named with no instance.
enum Instance {
    Default(String),
    /// It can only be checked.
    StandIn,
}

impl Instance {
    fn as_str(&self) -> &str {
        if let Self::Default(instance) = self { instance } else { "instance" }
    }
}

fn instance_for_template(name: UnitName, sources: &[Source]) -> Result<Option<Instance>, Diagnostic> {
    if !name.is_template() {
        return Ok(None);
    }
    let mut default = String::new();
    for source in sources {
        let mut assignments = syntax::assignments(&source.text).map_err(|fault| source.explain(fault))?.into_iter();
        if let Some(last) = assignments.rfind(|each| (each.section, each.key) == ("Install", "DefaultInstance")) {
            default = last.value.into_owned();
        }
    }
    Ok(Some(if default.is_empty() { Instance::StandIn } else { Instance::Default(default) }))
}

/// The first source is the unit's own file, and the rest are its drop-ins.
fn draft<'a>(name: UnitName<'a>, file: Option<&'a Path>, sources: &'a [Source<'a>]) -> Result<Draft<'a>, Diagnostic> {
    let own = &sources[0];
    job_name(&name.to_string())
        .check("unit's name")
        .map_err(|refusal| Diagnostic::of_file(own.name, refusal.to_string()))?;
    if own.text.is_empty() {
        return Err(Diagnostic::of_file(own.name, "the file is empty, which masks the unit"));
    }
    let mut draft = Draft::new(Specifiers::new(name, file), sources);
    for (index, source) in sources.iter().enumerate() {
        for assignment in syntax::assignments(&source.text).map_err(|fault| source.explain(fault))? {
            draft.take(index, &assignment)?;
        }
    }
    Ok(draft)
}

fn finish(draft: Draft, file: &str, instance: Option<&Instance>) -> Result<Document, Diagnostic> {
    use DependencyKind::{BindsTo, OnFailure, Requires, Upholds, Wants};
    let pulled =
        draft.relations.units.iter().filter(|(kind, _)| [Requires, Wants, BindsTo, Upholds, OnFailure].contains(kind));
    let mut needs: Vec<_> = pulled.map(|(_, unit)| unit.clone()).collect();
    let (job, mut warnings) = draft.finish()?;
    if let Some(Instance::StandIn) = instance {
        let message = format!("this is a template; to run it, name an instance: {}", file.replace("@.", "@NAME."));
        warnings.insert(0, Warning { kind: WarningKind::Obstacle, diagnostic: Diagnostic::of_file(file, message) });
        needs.clear();
    }
    Ok(Document { file: file.to_owned(), jobs: vec![job], warnings, needs, ..Document::default() })
}

/// Makes the job one allocation of one daemon, which reserves nothing.
pub(crate) fn singleton(mut job: JobSpec, task: TaskSpec, daemon: Daemon, leases: Vec<LeaseAsk>) -> JobSpec {
    let ends = daemon.kind == DaemonKind::Oneshot && !daemon.remain_after_exit;
    job.kind = if ends { JobKind::Batch } else { JobKind::Service };
    job.supervision.singleton = true;
    let name = Name::from(&job.name[..job.name.floor_char_boundary(200)]);
    let task = TaskSpec {
        name: if matches!(name.as_str(), "alloc" | "." | "..") { "main".into() } else { name.clone() },
        command: daemon.start.first().map(|command| command.argv.clone()).unwrap_or_default(),
        cpu: 0,
        memory: 0,
        daemon: Some(Box::new(daemon)),
        ..task
    };
    job.groups = vec![GroupSpec { name, leases, tasks: vec![task], ..GroupSpec::default() }];
    job
}
