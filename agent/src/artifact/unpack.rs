//! Writes a download, or the entries of an archive, within limits.

use std::{
    cell::Cell,
    fs::File,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use tar::EntryType;
use tokio_util::sync::CancellationToken;

use super::folder::{Folder, no_room};

const MOST_ENTRIES: usize = 500_000;
const DEEPEST: usize = 64;
/// Long names and other headers are read into memory.
const LARGEST_HEADER: u64 = 1 << 20;
const CHUNK: u64 = 1 << 20;

pub(super) struct Unpacker {
    root: Folder,
    room: u64,
    abandoned: CancellationToken,
    destination: PathBuf,
    /// The destination is the name for the archive's one file.
    is_file: bool,
    entries: usize,
    files: usize,
}

enum Entry<'a> {
    Folder,
    File(&'a mut dyn Read, u32),
    SymbolicLink(PathBuf),
    HardLink(PathBuf),
}

impl Unpacker {
    pub fn new(root: Folder, room: u64, abandoned: CancellationToken) -> Self {
        Self { root, room, abandoned, destination: PathBuf::new(), is_file: false, entries: 0, files: 0 }
    }

    /// A download has no mode, and it is often the task's program.
    pub fn plain(mut self, mut content: impl Read, path: &Path) -> io::Result<()> {
        self.write(&mut content, path, 0o755)
    }

    pub fn aimed_at(self, destination: &Path, is_file: bool) -> io::Result<Self> {
        if !is_file {
            self.root.folder(destination)?;
        }
        Ok(Self { destination: destination.to_owned(), is_file, ..self })
    }

    pub fn tar(mut self, content: impl Read) -> io::Result<()> {
        let allowance = Cell::new(LARGEST_HEADER);
        let mut archive = tar::Archive::new(Rationed { content, allowance: &allowance });
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (path, mode) = (entry.path()?.into_owned(), entry.header().mode().unwrap_or(0o644));
            let original = entry.link_name()?.unwrap_or_default().into_owned();
            allowance.set(u64::MAX);
            match entry.header().entry_type() {
                EntryType::Directory => self.add(&path, Entry::Folder)?,
                EntryType::Symlink => self.add(&path, Entry::SymbolicLink(original))?,
                EntryType::Link => self.add(&path, Entry::HardLink(original))?,
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    self.add(&path, Entry::File(&mut entry, mode))?;
                }
                EntryType::XGlobalHeader => self.count()?,
                _ => return Err(about(&path, io::Error::other("devices and pipes are not unpacked"))),
            }
            allowance.set(LARGEST_HEADER);
        }
        // A gzip stream is checked only at its end.
        io::copy(&mut archive.into_inner().take(LARGEST_HEADER / 2), &mut io::sink())?;
        self.finish()
    }

    pub fn zip(mut self, file: File) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(io::BufReader::new(file))?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let path = PathBuf::from(String::from_utf8_lossy(entry.name_raw()).replace('\\', "/"));
            if entry.is_dir() {
                self.add(&path, Entry::Folder)?;
            } else if entry.is_symlink() {
                self.add(&path, Entry::SymbolicLink(io::read_to_string(entry.take(4096))?.into()))?;
            } else {
                let mode = entry.unix_mode().unwrap_or(0o644);
                self.add(&path, Entry::File(&mut entry, mode))?;
            }
        }
        self.finish()
    }

    fn add(&mut self, name: &Path, entry: Entry) -> io::Result<()> {
        self.count()?;
        let added = plain_path(name).and_then(|inner| {
            let path = self.destination.join(&inner);
            match entry {
                Entry::Folder if self.is_file => Ok(()),
                Entry::File(content, mode) if self.is_file && self.files == 0 => {
                    self.write(content, &self.destination.clone(), mode)
                }
                _ if self.is_file => Err(io::Error::other("with mode = \"file\", an archive holds only one file")),
                Entry::Folder => self.root.folder(&path).map(drop),
                Entry::File(content, mode) => self.write(content, &path, mode),
                Entry::HardLink(original) => self.root.hard_link(&path, &self.destination.join(plain_path(&original)?)),
                Entry::SymbolicLink(original) if stays_inside(&inner, &original) => {
                    self.root.symbolic_link(&path, &original)
                }
                Entry::SymbolicLink(_) => Err(leads_out()),
            }
        });
        added.map_err(|error| about(name, error))
    }

    fn count(&mut self) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MOST_ENTRIES {
            return Err(io::Error::other(format!("it has more entries than the limit of {MOST_ENTRIES}")));
        }
        self.spend(4096)
    }

    fn write(&mut self, content: &mut dyn Read, path: &Path, mode: u32) -> io::Result<()> {
        let mut file = self.root.file(path, mode)?;
        self.files += 1;
        loop {
            match io::copy(&mut content.take(CHUNK), &mut file)? {
                0 => return Ok(()),
                length => self.spend(length)?,
            }
        }
    }

    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        self.room = self.room.checked_sub(bytes).ok_or_else(no_room)?;
        if self.abandoned.is_cancelled() { Err(io::Error::other("it is no longer needed")) } else { Ok(()) }
    }

    fn finish(self) -> io::Result<()> {
        if self.entries == 0 || self.is_file && self.files == 0 {
            return Err(io::Error::other("the archive is empty"));
        }
        Ok(())
    }
}

fn plain_path(path: &Path) -> io::Result<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    if parts.clone().count() > DEEPEST {
        return Err(io::Error::other(format!("it is nested deeper than the limit of {DEEPEST} folders")));
    }
    parts.map(|part| if let Component::Normal(name) = part { Ok(name) } else { Err(leads_out()) }).collect()
}

/// A `..` may only come first, where it climbs real folders. After a name it could climb from where a link leads.
fn stays_inside(link: &Path, original: &Path) -> bool {
    let parts = original.components().filter(|part| *part != Component::CurDir);
    let climbs = parts.clone().take_while(|part| *part == Component::ParentDir).count();
    climbs < link.components().count() && parts.skip(climbs).all(|part| matches!(part, Component::Normal(_)))
}

fn leads_out() -> io::Error {
    io::Error::other("it leads out of the destination")
}

fn about(name: &Path, error: io::Error) -> io::Error {
    io::Error::other(format!("the entry {:?}: {error}", format!("{:.200}", name.to_string_lossy())))
}

/// Fails once more is read than is allowed for now.
struct Rationed<'a, R> {
    content: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.content.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("an entry's header is larger than the limit of 1 MiB"))?);
        Ok(length)
    }
}
