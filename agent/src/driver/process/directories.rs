//! The folders that are made for a daemon: `RuntimeDirectory=` and its kin, and its private `/tmp`.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
};

use berth_domain::spec::{DirectoryKind, ManagedDirectory, Variables};

use super::{credentials, settings};
use crate::{
    allocation::SHARED,
    driver::Run,
    files::{entries, make_folder},
    linux::Explain,
};

/// Under `private_tmp`: the part of the task's folder that stands in for each.
pub(super) const PRIVATE: [(&str, &str); 2] = [("tmp", "/tmp"), ("var-tmp", "/var/tmp")];

/// Returns those to remove after the stop.
pub(super) fn make(run: &Run) -> Result<Vec<PathBuf>, String> {
    let (settings, mut transient) = (settings(run), Vec::new());
    for directory in &settings.directories {
        let owner = credentials(run)?.map_or((run.node().user.uid, run.node().user.gid), |user| (user.uid, user.gid));
        let path = path_of(run, directory);
        make_one(&path, directory, owner).cannot(format_args!("make the folder {}", path.display()))?;
        transient.extend((directory.kind == DirectoryKind::Runtime && !directory.preserve).then_some(path));
    }
    for path in PRIVATE.iter().filter(|_| settings.private_tmp).map(|(part, _)| run.folder().part(part)) {
        make_folder(&path, SHARED).cannot("make its private /tmp")?;
        transient.push(path);
    }
    Ok(transient)
}

fn make_one(path: &Path, directory: &ManagedDirectory, (uid, gid): (u32, u32)) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(directory.mode))?;
    let present = fs::metadata(path)?;
    // As in systemd, what it holds changes hands only if the folder itself does.
    if directory.kind == DirectoryKind::Configuration || (present.uid(), present.gid()) == (uid, gid) {
        return Ok(());
    }
    let mut paths = vec![(fs::canonicalize(path)?, true)];
    let mut next = 0;
    while let Some((path, is_folder)) = paths.get(next).cloned() {
        if is_folder {
            paths.extend(entries(&path).map(|entry| (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()))));
        }
        next += 1;
    }
    // From the inside out, so that the new owner cannot swap a folder that is still to be passed through.
    paths.iter().rev().try_for_each(|(path, _)| lchown(path, Some(uid), Some(gid)))
}

pub(super) fn variables(run: &Run) -> Variables {
    let mut variables = Variables::new();
    for directory in &settings(run).directories {
        let paths = variables.entry(format!("{}_DIRECTORY", directory.kind.as_str().to_uppercase())).or_default();
        *paths += &format!("{}{}", if paths.is_empty() { "" } else { ":" }, path_of(run, directory).display());
    }
    variables
}

/// An agent that is not root uses its user's own places, as systemd's user manager does.
pub(super) fn path_of(run: &Run, directory: &ManagedDirectory) -> PathBuf {
    let user = &run.node().user;
    let (system, variable, usual) = match directory.kind {
        DirectoryKind::Runtime => ("/run", "XDG_RUNTIME_DIR", ".local/state/run"),
        DirectoryKind::State => ("/var/lib", "XDG_STATE_HOME", ".local/state"),
        DirectoryKind::Cache => ("/var/cache", "XDG_CACHE_HOME", ".cache"),
        DirectoryKind::Logs => ("/var/log", "XDG_STATE_HOME", ".local/state"),
        DirectoryKind::Configuration => ("/etc", "XDG_CONFIG_HOME", ".config"),
    };
    if user.uid == 0 {
        return Path::new(system).join(&directory.path);
    }
    let home = || std::env::home_dir().unwrap_or_else(|| user.home.clone().into());
    let base = std::env::var_os(variable).map_or_else(|| home().join(usual), PathBuf::from);
    base.join(if directory.kind == DirectoryKind::Logs { "log" } else { "" }).join(&directory.path)
}
