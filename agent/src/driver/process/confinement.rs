//! What a confined process sees: the sandbox of the driver `exec`, or the node with some of it hidden or read-only.

use std::{
    fs,
    path::{Path, PathBuf},
};

use berth_domain::spec::{Driver, NetworkMode, ProcessSettings, ProtectHome, ProtectSystem};

use super::directories::{PRIVATE, path_of};
use crate::{
    allocation::SHARED,
    driver::Run,
    supervisor::sandbox::{Content, Mount, Sandbox},
    task::Scope,
};

/// Where the task's folder is in the sandbox of `exec`. `../alloc` leads where it does on the node.
pub(super) const HOME: &str = "/task";
const SYSTEM: [&str; 9] =
    ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/sbin", "/usr", "/run/resolvconf", "/run/systemd/resolve"];
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const LINKS: [(&str, &str); 8] = [
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    // Not mounts, since the task could turn their sources into links before a restart.
    ("/local", "task/local"),
    ("/secrets", "task/secrets"),
    ("/tmp", "task/tmp"),
];
const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];

pub(super) fn sandbox(run: &Run, scope: &Scope, settings: &ProcessSettings) -> Result<Option<Sandbox>, String> {
    let (isolated, network) = (run.spec().driver == Driver::Exec, run.group().network.mode);
    let mounts = if isolated { own_root(run, scope)? } else { protections(run, settings) };
    Ok(Some(Sandbox { isolated, offline: network == NetworkMode::None, mounts })
        .filter(|sandbox| *sandbox != Sandbox::default()))
}

fn own_root(run: &Run, scope: &Scope) -> Result<Vec<Mount>, String> {
    let of_system = |path: &str| match fs::read_link(path) {
        Ok(original) => mount(path, Content::SymbolicLink(original)),
        Err(_) => read_only(path),
    };
    let mut mounts = Vec::from(SYSTEM.map(of_system));
    mounts.extend(DEVICES.map(writable));
    mounts.extend(LINKS.map(|(link, original)| mount(link, Content::SymbolicLink(original.into()))));
    let folder = run.folder();
    mounts.extend([
        mount("/dev/shm", Content::Empty(SHARED)),
        mount("/dev/pts", Content::Terminals),
        mount("/proc", Content::Processes),
        mount(HOME, Content::Bind(folder.path())),
        mount("/alloc", Content::Bind(folder.allocation.shared())),
    ]);
    for volume in &run.spec().volume_mounts {
        let (source, read_only) = run.volume(volume)?;
        mounts.push(Mount {
            read_only,
            ..mount(Path::new(HOME).join(scope.fill(&volume.destination)), Content::Bind(source))
        });
    }
    Ok(mounts)
}

fn protections(run: &Run, settings: &ProcessSettings) -> Vec<Mount> {
    let mut mounts: Vec<_> = match settings.protect_system {
        ProtectSystem::No => Vec::new(),
        ProtectSystem::Yes => ["/usr", "/boot", "/efi"].map(read_only).into(),
        ProtectSystem::Full => ["/usr", "/boot", "/efi", "/etc"].map(read_only).into(),
        ProtectSystem::Strict => vec![read_only("/"), writable("/dev"), writable("/proc"), writable("/sys")],
    };
    let hidden = |mode| HOMES.map(|home| Mount { content: Content::Empty(mode), ..read_only(home) });
    match settings.protect_home {
        ProtectHome::No => {}
        ProtectHome::Yes => mounts.extend(hidden(0)),
        ProtectHome::Tmpfs => mounts.extend(hidden(0o755)),
        ProtectHome::ReadOnly => mounts.extend(HOMES.map(read_only)),
    }
    if settings.private_tmp {
        mounts.extend(
            PRIVATE.map(|(part, target)| Mount { content: Content::Bind(run.folder().part(part)), ..writable(target) }),
        );
    }
    if !mounts.is_empty() {
        mounts.extend(settings.directories.iter().map(|directory| writable(path_of(run, directory))));
        mounts.extend(settings.read_write_paths.iter().map(|path| match path.strip_prefix('-') {
            Some(path) => writable(path),
            None => Mount { optional: false, ..writable(path) },
        }));
    }
    mounts
}

fn mount(target: impl Into<PathBuf>, content: Content) -> Mount {
    Mount { target: target.into(), content, read_only: false, optional: false }
}

/// A path as it is on the node, if it is there.
fn writable(path: impl Into<PathBuf>) -> Mount {
    let path = path.into();
    Mount { optional: true, ..mount(path.clone(), Content::Bind(path)) }
}

fn read_only(path: &str) -> Mount {
    Mount { read_only: true, ..writable(path) }
}
