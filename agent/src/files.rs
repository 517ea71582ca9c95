//! Files in folders that tasks can change too.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    os::{
        fd::OwnedFd,
        unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use berth_domain::limits::BODY_BYTES;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use sha2::{Digest, Sha256};

/// A name that a user chose, as one part of a path. Different names stay different.
pub(crate) fn file_name(name: &str) -> String {
    const LONGEST: usize = 200;
    if name.len() <= LONGEST && !name.contains('/') && !name.starts_with('.') && !["", "alloc"].contains(&name) {
        return name.to_owned();
    }
    let readable: String = name.chars().filter(char::is_ascii_alphanumeric).take(LONGEST / 2).collect();
    format!("{readable}-{}", hex::encode(&Sha256::digest(name)[..8]))
}

/// Makes one folder with exactly this mode, unless it exists.
pub(crate) fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    match fs::DirBuilder::new().mode(mode).create(path) {
        Ok(()) => fs::set_permissions(path, Permissions::from_mode(mode)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

/// Also removes what a task has made read-only. A missing folder is no error.
pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                fs::set_permissions(&folder, Permissions::from_mode(0o700)).ok();
                let inside = entries(&folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                folders.extend(inside.map(|entry| entry.path()));
            }
            fs::remove_dir_all(path)
        }
        outcome => outcome,
    }
}

pub(crate) async fn discard(path: PathBuf) -> io::Result<()> {
    tokio::task::spawn_blocking(move || remove_tree(&path)).await?
}

pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// It never waits for the writer of a FIFO.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    text_of(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?)
}

fn text_of(file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(BODY_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > BODY_BYTES {
        return Err(io::Error::other("it is larger than the limit of 4 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A path that no `..` and no symbolic link can lead out of its root.
pub(crate) struct Confined {
    pub root: PathBuf,
    pub relative: PathBuf,
}

pub(crate) struct Ownership {
    pub mode: u32,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Confined {
    pub fn open(&self) -> io::Result<File> {
        self.open_part(&self.relative, OFlags::NONBLOCK).map(File::from)
    }

    pub fn read(&self) -> io::Result<String> {
        text_of(self.open()?)
    }

    /// Makes the folders above it, each like its parent. A reader sees all of the old content or all of the new.
    pub fn replace(&self, content: &[u8], ownership: &Ownership) -> io::Result<()> {
        let name = self.relative.file_name().ok_or(io::ErrorKind::IsADirectory)?;
        let mut above = PathBuf::from(".");
        let mut folder = self.open_part(&above, OFlags::DIRECTORY)?;
        for part in self.relative.parent().into_iter().flatten() {
            let outer = rustix::fs::fstat(&folder)?;
            let is_new = rustix::fs::mkdirat(&folder, part, Mode::from_raw_mode(0o700)).is_ok();
            above.push(part);
            folder =
                self.open_part(&above, OFlags::DIRECTORY | if is_new { OFlags::NOFOLLOW } else { OFlags::empty() })?;
            if is_new {
                std::os::unix::fs::fchown(&folder, Some(outer.st_uid), Some(outer.st_gid)).ok();
                rustix::fs::fchmod(&folder, Mode::from_raw_mode(outer.st_mode))?;
            }
        }
        let draft = format!(".draft-{:016x}", fastrand::u64(..));
        let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::openat(&folder, &draft, flags, Mode::from_raw_mode(0o600))?);
        let mut finish = |name: &OsStr| {
            file.write_all(content)?;
            std::os::unix::fs::fchown(&file, ownership.uid, ownership.gid)?;
            file.set_permissions(Permissions::from_mode(ownership.mode))?;
            Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?)
        };
        finish(name).inspect_err(|_| _ = rustix::fs::unlinkat(&folder, &draft, rustix::fs::AtFlags::empty()))
    }

    fn open_part(&self, part: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let root = File::open(&self.root)?;
        loop {
            match rustix::fs::openat2(&root, part, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::BENEATH) {
                // The kernel gives up on `..` while anything on the machine is being renamed.
                Err(rustix::io::Errno::AGAIN) => {}
                Err(rustix::io::Errno::XDEV) => {
                    return Err(io::Error::other("it leads out of the allocation's folder"));
                }
                opened => return Ok(opened?),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Ownership = Ownership { mode: 0o640, uid: None, gid: None };

    #[test]
    fn no_name_becomes_another_path() {
        assert_eq!(file_name("web.1"), "web.1");
        let names = ["..", "../x", "x/", "/x", "alloc", &"é".repeat(128)].map(file_name);

        assert!(names.iter().all(|name| name.len() < 200 && !name.contains(['/', '.']) && name != "alloc"));
        assert_ne!(names[2], names[3]);
    }

    #[test]
    fn a_confined_path_follows_no_link_out_of_its_root() {
        let folder = tempfile::tempdir().unwrap();
        let (root, outside) = (folder.path().join("root"), folder.path().join("outside"));
        fs::create_dir(&root).and_then(|()| fs::create_dir(&outside)).unwrap();
        fs::write(outside.join("file"), "kept").unwrap();
        std::os::unix::fs::symlink(&outside, root.join("link")).unwrap();
        let at = |relative: &str| Confined { root: root.clone(), relative: relative.into() };

        for path in ["link/file", "../outside/file"] {
            assert!(at(path).read().is_err() && at(path).replace(b"changed", &PLAIN).is_err(), "{path}");
        }
        assert_eq!(read_text(&outside.join("file")).unwrap(), "kept");
        at("a/../b/c").replace(b"new", &PLAIN).unwrap();
        assert_eq!(at("b/c").read().unwrap(), "new");
    }
}
