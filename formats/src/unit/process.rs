//! The part of `[Service]` that says how processes are set up and confined.

use std::collections::BTreeMap;

use berth_domain::spec::{DirectoryKind, ManagedDirectory, ProcessSettings, ResourceLimit, TaskSpec};

use super::{
    directive::{Directive, Taken},
    quantities::{byte_size, mode, number, resource_limit},
    relations::marked,
};
use crate::WarningKind;

pub(super) const KEYS: &str = "Environment WorkingDirectory RuntimeDirectory RuntimeDirectoryMode StateDirectory \
    StateDirectoryMode CacheDirectory LogsDirectory ConfigurationDirectory SupplementaryGroups Nice OOMScoreAdjust \
    ReadWritePaths LimitNOFILE LimitNPROC LimitCORE";
/// If one of these is misspelled or misplaced, the service has less protection than was meant.
pub(super) const PROTECTIVE_KEYS: &str =
    "User Group UMask PrivateTmp ProtectSystem ProtectHome NoNewPrivileges MemoryMax";

#[derive(Default)]
pub(super) struct Process {
    task: TaskSpec,
    settings: ProcessSettings,
    directories: BTreeMap<DirectoryKind, Directories>,
}

#[derive(Default)]
struct Directories {
    paths: Vec<String>,
    mode: Option<u32>,
    preserve: bool,
}

impl Process {
    pub fn take(&mut self, directive: &mut Directive) -> Taken {
        let settings = &mut self.settings;
        match directive.key {
            "Environment" => directive.extend(&mut self.task.env, Directive::pairs)?,
            "User" => self.task.user = directive.text()?,
            "Group" => settings.group = directive.text()?,
            "SupplementaryGroups" => directive.extend(&mut settings.supplementary_groups, Directive::words)?,
            "WorkingDirectory" => {
                let (optional, path) = marked(directive.value, '-');
                settings.working_directory_optional = optional;
                settings.working_directory = match path {
                    "" => None,
                    "~" => Some(path.to_owned()),
                    _ => Some(directive.absolute(path)?),
                };
            }
            "UMask" => settings.umask = directive.optional(mode)?.map(|mask| mask & 0o777),
            "Nice" => settings.nice = directive.optional(|text| number(text, -20..=19))?,
            "OOMScoreAdjust" => settings.oom_score_adjust = directive.optional(|text| number(text, -1000..=1000))?,
            "PrivateTmp" => settings.private_tmp = directive.value == "disconnected" || directive.boolean()?,
            "ProtectSystem" => settings.protect_system = directive.word_or_boolean()?,
            "ProtectHome" => settings.protect_home = directive.word_or_boolean()?,
            "NoNewPrivileges" => settings.no_new_privileges = directive.boolean()?,
            "ReadWritePaths" | "ReadWriteDirectories" => directive.extend(&mut settings.read_write_paths, writable)?,
            "MemoryMax" | "MemoryLimit" => self.task.memory_max = memory_limit(directive)?,
            _ => return Ok(self.take_limit(directive)? || self.take_directory(directive)?),
        }
        Ok(true)
    }

    fn take_limit(&mut self, directive: &Directive) -> Taken {
        let Some(name) = directive.key.strip_prefix("Limit").filter(|name| ResourceLimit::NAMES.contains(name)) else {
            return Ok(false);
        };
        match directive.optional(|text| resource_limit(name, text))? {
            Some(limit) => self.settings.limits.insert(name.to_owned(), limit),
            None => self.settings.limits.remove(name),
        };
        Ok(true)
    }

    fn take_directory(&mut self, directive: &mut Directive) -> Taken {
        let (kind, aspect) = match directive.key.split_once("Directory") {
            Some(("Runtime", aspect)) => (DirectoryKind::Runtime, aspect),
            Some(("State", aspect)) => (DirectoryKind::State, aspect),
            Some(("Cache", aspect)) => (DirectoryKind::Cache, aspect),
            Some(("Logs", aspect)) => (DirectoryKind::Logs, aspect),
            Some(("Configuration", aspect)) => (DirectoryKind::Configuration, aspect),
            _ => return Ok(false),
        };
        let directories = self.directories.entry(kind).or_default();
        match aspect {
            "" => directive.extend(&mut directories.paths, relative)?,
            "Mode" => directories.mode = directive.optional(mode)?,
            "Preserve" if kind == DirectoryKind::Runtime && directive.value == "restart" => {
                directive.notice("the folder is kept after a stop too");
                directories.preserve = true;
            }
            "Preserve" if kind == DirectoryKind::Runtime => directories.preserve = directive.boolean()?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn finish(mut self) -> TaskSpec {
        for (kind, Directories { paths, mode, preserve }) in self.directories {
            let mode = mode.unwrap_or(ManagedDirectory::default().mode);
            self.settings.directories.extend(paths.into_iter().map(|path| ManagedDirectory {
                kind,
                path,
                mode,
                preserve,
            }));
        }
        let process = (self.settings != ProcessSettings::default()).then(|| Box::new(self.settings));
        TaskSpec { process, ..self.task }
    }
}

/// A `+` makes a path relative to `RootDirectory=`, which is always `/`.
fn writable(directive: &mut Directive) -> Result<Vec<String>, String> {
    let path = |word: String| match marked(&word, '-') {
        (optional, rest) if marked(rest, '+').1.starts_with('/') => {
            Ok(format!("{}{}", if optional { "-" } else { "" }, marked(rest, '+').1))
        }
        _ => Err(format!("\"{word:.200}\" is not an absolute path")),
    };
    directive.words()?.into_iter().map(path).collect()
}

fn relative(directive: &mut Directive) -> Result<Vec<String>, String> {
    let mut paths = Vec::new();
    for word in directive.words()? {
        let (path, link) = word.split_once(':').unwrap_or((&word, ""));
        if !link.is_empty() {
            directive.notice("the folder is made, but not the link to it");
        }
        let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if path.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
            return Err(format!("\"{path:.200}\" must be a relative path, with no .."));
        }
        paths.push(parts.join("/"));
    }
    Ok(paths)
}

/// In megabytes.
fn memory_limit(directive: &mut Directive) -> Result<Option<u32>, String> {
    if directive.value.ends_with('%') {
        directive.warn(WarningKind::Confinement, "write a size, like 512M");
        return Ok(None);
    }
    let bytes = if directive.value == "infinity" { None } else { directive.optional(byte_size)? };
    Ok(bytes.map(|bytes| bytes.div_ceil(1 << 20).try_into().unwrap_or(u32::MAX).max(1)))
}
