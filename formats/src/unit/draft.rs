//! A unit while its file and its drop-ins are read, one assignment after the other.

use std::collections::BTreeMap;

use berth_domain::spec::{Daemon, JobSpec, SpecFault};

use super::{
    directive::{Directive, Taken},
    extension::{self, Extension},
    fates,
    name::job_name,
    process::Process,
    relations::Relations,
    service::Service,
    singleton,
    specifiers::Specifiers,
    syntax::Assignment,
};
use crate::{
    Diagnostic, Warning, WarningKind,
    source::{At, Notes, Source, suggestion},
};

/// Each of them is compared with every known key.
const MOST_UNKNOWN: usize = 1000;

/// Which of the sources, and where in it.
type Origin = (usize, At);

pub(super) struct Draft<'a> {
    pub relations: Relations,
    service: Service,
    process: Process,
    extension: Extension,
    specifiers: Specifiers<'a>,
    sources: &'a [Source<'a>],
    /// By key, so that a later assignment can take them back.
    remarks: BTreeMap<&'a str, Vec<(Origin, WarningKind, String)>>,
    /// Where each key that is carried out was last set.
    origins: BTreeMap<&'a str, Origin>,
    unknown: usize,
}

impl<'a> Draft<'a> {
    pub fn new(specifiers: Specifiers<'a>, sources: &'a [Source<'a>]) -> Self {
        let (relations, service, process, extension, remarks, origins) = Default::default();
        Self { relations, service, process, extension, specifiers, sources, remarks, origins, unknown: 0 }
    }

    pub fn take(&mut self, source: usize, assignment: &Assignment<'a>) -> Result<(), Diagnostic> {
        let Assignment { section, key, at, .. } = *assignment;
        let sources = self.sources;
        let fail = |message: String| sources[source].explain(at.fault(message));
        let (taken, mut remark) = self.offer(assignment);
        let is_taken = taken.map_err(|message| fail(format!("{key}: {message}")))?;
        let is_replaced = if is_taken {
            self.origins.insert(key, (source, at));
            matches!(key, "Type" | "MemoryMax" | "KillSignal" | "StandardOutput" | "StandardError")
        } else if section == "X-Berth" {
            let hint = suggestion(key, extension::KEYS.split(' '));
            return Err(fail(format!("{key:.60}= is not supported in [X-Berth]{hint}")));
        } else if self.unknown == MOST_UNKNOWN {
            return Err(fail(format!("more directives are not supported than the limit of {MOST_UNKNOWN}")));
        } else {
            self.unknown += 1;
            remark = fates::remark(assignment, self.specifiers.name.is_target());
            remark.is_none()
        };
        if is_replaced {
            self.remarks.remove(key);
        }
        let local = self.specifiers.local.take().map(|specifier| {
            (WarningKind::Notice, format!("%{specifier} is filled in for the user and machine that read this file"))
        });
        for (kind, message) in remark.into_iter().chain(local) {
            self.remarks.entry(key).or_default().push(((source, at), kind, message));
        }
        Ok(())
    }

    fn offer(&mut self, assignment: &Assignment) -> (Taken, Option<(WarningKind, String)>) {
        let Self { relations, service, process, extension, specifiers, .. } = self;
        let is_target = specifiers.name.is_target();
        let mut directive = Directive { key: assignment.key, value: &assignment.value, specifiers, remark: None };
        let mut offer = || match assignment.section {
            "Unit" => relations.take(&mut directive),
            "Install" => relations.take_install(&mut directive),
            "X-Berth" => extension.take(&mut directive, &mut relations.supervision),
            "Service" if !is_target => Ok(service.take(&mut directive, &mut relations.supervision)?
                || process.take(&mut directive)?
                || relations.take_start_limit(&directive)?),
            _ => Ok(false),
        };
        (offer(), directive.remark)
    }

    pub fn finish(self) -> Result<(JobSpec, Vec<Warning>), Diagnostic> {
        let name = job_name(&self.specifiers.name.to_string());
        let mut job = JobSpec {
            supervision: self.relations.to_supervision(&name),
            name,
            description: self.relations.description,
            constraints: self.extension.node.into_iter().collect(),
            ..JobSpec::default()
        };
        if !self.specifiers.name.is_target() {
            let mut task = self.process.finish();
            let daemon = Daemon { conditions: self.relations.conditions.concat(), ..self.service.finish(&mut task) };
            job = singleton(job, task, daemon, self.extension.leases);
        }
        job.check().map_err(|fault| locate(fault, &self.origins, self.sources))?;
        let mut notes: Vec<Notes> = self.sources.iter().map(|_| Notes::default()).collect();
        for ((source, at), kind, message) in self.remarks.into_values().flatten() {
            notes[source].add(kind, at, message);
        }
        Ok((job, self.sources.iter().zip(notes).flat_map(|(source, notes)| source.warnings(notes)).collect()))
    }
}

/// Points at the directive that the broken rule names, if the unit has it.
fn locate(fault: SpecFault, origins: &BTreeMap<&str, Origin>, sources: &[Source]) -> Diagnostic {
    let named = fault.message.split(' ').filter_map(|word| Some(word.split_once('=')?.0));
    let of_lease = fault.path.iter().filter(|step| *step == "lease").map(|_| "Lease");
    match named.chain(of_lease).find_map(|key| origins.get(key)).copied() {
        Some((source, at)) => sources[source].explain(at.fault(fault.message)),
        None => Diagnostic::of_file(sources[0].name, fault.message),
    }
}
