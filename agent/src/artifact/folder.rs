//! Makes files under one folder without ever following a symbolic link, whatever running tasks do to it meanwhile.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
};

use rustix::{
    fs::{self, AtFlags, Gid, Mode, OFlags, Uid},
    io::Errno,
};

const LARGEST: u64 = 100 << 30;
const AS_FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// Paths are relative to it, and hold no `..`.
pub(super) struct Folder {
    handle: OwnedFd,
    /// Who is given what is made, if the agent can give things away.
    owner: Option<(Uid, Gid)>,
}

impl Folder {
    pub fn open(path: &Path, owned_like: &Path) -> io::Result<Self> {
        let model = owned_like.metadata()?;
        let owner = (Uid::from_raw(model.uid()), Gid::from_raw(model.gid()));
        let handle = fs::open(path, AS_FOLDER, Mode::empty())?;
        Ok(Self { handle, owner: rustix::process::geteuid().is_root().then_some(owner) })
    }

    /// The bytes that an artifact may take, once as it comes and once more unpacked.
    pub fn room(&self) -> io::Result<u64> {
        let disk = fs::fstatvfs(&self.handle)?;
        Ok((disk.f_bavail.saturating_mul(disk.f_frsize) / 5 * 2).min(LARGEST))
    }

    /// Makes what is missing of the path.
    pub fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        let mut current = self.handle.try_clone()?;
        for name in path {
            let is_new = fs::mkdirat(&current, name, Mode::from_raw_mode(0o755)).is_ok();
            current =
                fs::openat(&current, name, AS_FOLDER | OFlags::NOFOLLOW, Mode::empty()).map_err(
                    |error| match error {
                        Errno::NOTDIR | Errno::LOOP => {
                            io::Error::other(format!("{name:?} is a file or a link, not a folder"))
                        }
                        _ => error.into(),
                    },
                )?;
            if is_new {
                self.finish(&current, 0o755)?;
            }
        }
        Ok(current)
    }

    pub fn file(&self, path: &Path, mode: u32) -> io::Result<File> {
        let (parent, name) = self.vacate(path)?;
        let file =
            fs::openat(parent, name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, Mode::RUSR)?;
        self.finish(&file, mode & 0o777).map(|()| file.into())
    }

    pub fn symbolic_link(&self, path: &Path, original: &Path) -> io::Result<()> {
        let (parent, name) = self.vacate(path)?;
        Ok(fs::symlinkat(original, parent, name)?)
    }

    pub fn hard_link(&self, path: &Path, original: &Path) -> io::Result<()> {
        let (from, from_name) = self.split(original)?;
        // A relative symbolic link would lead elsewhere from its second place.
        if !fs::FileType::from_raw_mode(fs::statat(&from, from_name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode).is_file() {
            return Err(io::Error::other("a hard link must lead to a plain file"));
        }
        let (parent, name) = self.vacate(path)?;
        Ok(fs::linkat(from, from_name, parent, name, AtFlags::empty())?)
    }

    fn split<'p>(&self, path: &'p Path) -> io::Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        Ok((self.folder(parent)?, name))
    }

    /// What is there already is removed, not written through: it may be a link.
    fn vacate<'p>(&self, path: &'p Path) -> io::Result<(OwnedFd, &'p OsStr)> {
        let (parent, name) = self.split(path)?;
        match fs::unlinkat(&parent, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok((parent, name)),
            Err(error) => Err(error.into()),
        }
    }

    fn finish(&self, made: &OwnedFd, mode: u32) -> io::Result<()> {
        fs::fchmod(made, Mode::from_raw_mode(mode))?;
        Ok(self.owner.map_or(Ok(()), |(user, group)| fs::fchown(made, Some(user), Some(group)))?)
    }
}

pub(super) fn no_room() -> io::Error {
    io::Error::other(format!("it is larger than the limit of {} GiB, or of two fifths of the free disk", LARGEST >> 30))
}
