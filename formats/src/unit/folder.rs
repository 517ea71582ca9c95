//! What lies beside a unit's file: its template, its drop-ins, its `.wants` folder and the units that it names.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use berth_domain::spec::DependencyKind;

use super::{
    draft, finish,
    name::{UnitName, is_unit, job_name},
    relations::Relations,
};
use crate::{Diagnostic, Document, disk, source::Source};

const MOST_INSTANCES: usize = 10_000;
const MOST_DROP_INS: usize = 1000;
const LINK_FOLDERS: [(&str, DependencyKind); 3] =
    [("wants", DependencyKind::Wants), ("requires", DependencyKind::Requires), ("upholds", DependencyKind::Upholds)];

/// An instance that has no file of its own is made from the template in the same folder.
pub(crate) fn load(path: &Path) -> Result<Document, Diagnostic> {
    let (folder, file_name) = (disk::folder_of(path), disk::file_name(path));
    let name = UnitName::of(&file_name);
    with_sources(path, |file, sources| {
        let instance = super::instance_for_template(name, sources)?;
        let name = instance.as_ref().map_or(name, |instance| name.with_instance(instance.as_str()));
        let mut draft = draft(name, Some(file), sources)?;
        for (ending, kind) in LINK_FOLDERS {
            for link in entries_for(folder, name, ending)?.keys().filter(|link| link.contains('.')) {
                draft.relations.add(kind, link, name);
            }
        }
        let objects = |unit: &str, kind| {
            relations_of(folder, unit)
                .is_some_and(|other| other.no_default_dependencies || other.units.contains(&(kind, name.to_string())))
        };
        draft.relations.order_targets(name, &objects);
        finish(draft, &path.to_string_lossy(), instance.as_ref())
    })
}

fn relations_of(folder: &Path, unit: &str) -> Option<Relations> {
    let path = Some(folder.join(unit)).filter(|_| is_unit(unit) && !unit.contains('/'))?;
    with_sources(&path, |file, sources| Ok(draft(UnitName::of(unit), Some(file), sources)?.relations)).ok()
}

fn with_sources<T>(path: &Path, read: impl FnOnce(&Path, &[Source]) -> Result<T, Diagnostic>) -> Result<T, Diagnostic> {
    let file = main_file(path);
    let drop_ins = entries_for(disk::folder_of(path), UnitName::of(&disk::file_name(path)), "d")?;
    let drop_ins: Vec<_> = drop_ins.into_iter().filter(|(name, _)| name.ends_with(".conf")).collect();
    if drop_ins.len() > MOST_DROP_INS {
        return Err(disk::about(path, format!("it has more drop-ins than the limit of {MOST_DROP_INS}")));
    }
    let paths = std::iter::once(&file).chain(drop_ins.iter().map(|(_, path)| path));
    let texts = paths.map(|path| Ok((path.to_string_lossy(), disk::text(path)?)));
    let texts: Vec<_> = texts.collect::<Result<_, Diagnostic>>()?;
    let sources: Vec<_> = texts.iter().map(|(name, text)| Source::new(name, text)).collect::<Result<_, _>>()?;
    read(&file, &sources)
}

fn main_file(path: &Path) -> PathBuf {
    let template = UnitName::of(&disk::file_name(path)).template().map(|name| path.with_file_name(name.to_string()));
    template.filter(|template| !path.exists() && template.exists()).unwrap_or_else(|| path.to_owned())
}

/// What the folders like `NAME.d` hold, by name. Of two with one name, that in the more specific folder counts.
fn entries_for(folder: &Path, name: UnitName, ending: &str) -> Result<BTreeMap<String, PathBuf>, Diagnostic> {
    let families = name.prefix.match_indices('-').map(|(dash, _)| format!("{}.{}", &name.prefix[..=dash], name.suffix));
    let own = name.template().into_iter().chain([name]).map(|name| name.to_string());
    let mut entries = BTreeMap::new();
    for stem in std::iter::once(name.suffix.to_owned()).chain(families).chain(own) {
        let inner = folder.join(format!("{stem}.{ending}"));
        if inner.is_dir() {
            entries.extend(disk::entries(&inner)?.into_iter().map(|path| (disk::file_name(&path), path)));
        }
    }
    Ok(entries)
}

/// Whether the file only masks a unit, or is another name for one in the same folder.
pub(crate) fn is_alias_or_mask(path: &Path) -> bool {
    let Some(original) = path.canonicalize().ok().filter(|_| path.is_symlink()) else { return false };
    let is_beside = original.parent() == disk::folder_of(path).canonicalize().ok().as_deref();
    original == Path::new("/dev/null") || is_beside && !UnitName::of(&disk::file_name(&original)).is_template()
}

/// A server knows no templates, so the instances that units pull in are made here and loaded with them.
pub(crate) fn add_needed_instances(documents: &mut Vec<Document>) -> Result<(), Diagnostic> {
    let jobs = documents.iter().flat_map(|document| &document.jobs);
    let mut loaded: BTreeSet<_> = jobs.map(|job| job.name.clone()).collect();
    let (mut templates, mut next, given) = (BTreeSet::new(), 0, documents.len());
    while let Some(document) = documents.get_mut(next) {
        let (owner, needs) = (PathBuf::from(&document.file), std::mem::take(&mut document.needs));
        for unit in needs.iter().filter(|unit| is_unit(unit) && !unit.contains('/')) {
            let path = owner.with_file_name(unit);
            let file = main_file(&path);
            // `OnFailure=mail@%n.service` in a drop-in for all services reaches `mail@` too, without end.
            let feeds_itself = file == main_file(&owner) && unit.contains(job_name(&disk::file_name(&owner)).as_str());
            if file == path || feeds_itself || !loaded.insert(job_name(unit)) {
                continue;
            } else if documents.len() - given == MOST_INSTANCES {
                return Err(disk::about(
                    &file,
                    format!("more instances are needed than the limit of {MOST_INSTANCES}"),
                ));
            }
            documents.push(Document { implied: true, ..load(&path)? });
            templates.insert(file);
        }
        next += 1;
    }
    documents.retain(|document| !templates.contains(Path::new(&document.file)));
    Ok(())
}
