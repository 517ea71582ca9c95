//! Fetches a task's artifacts, checks them and unpacks them.

mod download;
mod folder;
#[cfg(test)]
mod tests;
mod unpack;

use std::{
    fs::File,
    io::{self, Seek},
    path::{Component, Path, PathBuf},
};

use berth_domain::spec::{Artifact, ArtifactMode};
use reqwest::Url;
use tokio_util::sync::CancellationToken;

use self::{folder::Folder, unpack::Unpacker};

/// Nothing lands outside `within`, which holds `task_folder`, and no symbolic link is followed. What is made belongs
/// to the owner of the task's folder. Dropping the future ends the work.
pub(crate) async fn fetch(artifact: &Artifact, task_folder: &Path, within: &Path) -> Result<(), String> {
    let url = Url::parse(&artifact.source).map_err(|error| format!("an artifact's source is not a URL: {error}"))?;
    // The user's name, the password and the query may be secrets.
    let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
    let work = async {
        let destination = destination(&artifact.destination, task_folder, within)?;
        let root = Folder::open(within, task_folder)?;
        let room = root.room()?;
        let file = download::download(&url, artifact, tempfile::tempfile_in(within)?, room).await?;
        let name = file_name(&url);
        let (artifact, abandoned) = (artifact.clone(), CancellationToken::new());
        let _on_drop = abandoned.clone().drop_guard();
        let place = move || place(&artifact, &name, file, &destination, Unpacker::new(root, room, abandoned));
        tokio::task::spawn_blocking(place).await?
    };
    work.await.map_err(|error: io::Error| format!("cannot fetch the artifact {shown}: {error}"))
}

fn place(artifact: &Artifact, name: &str, mut file: File, destination: &Path, unpacker: Unpacker) -> io::Result<()> {
    file.rewind()?;
    let by_ending = || Artifact::ARCHIVES.into_iter().find(|format| name.ends_with(&format!(".{format}")));
    let format = artifact.archive.as_deref().or_else(by_ending).filter(|format| *format != "false");
    let is_file = artifact.mode == ArtifactMode::File;
    let path_for = |name: &str| match name {
        _ if is_file => Ok(destination.to_owned()),
        "" | "." | ".." => Err(io::Error::other("its URL names no file; use mode = \"file\"")),
        _ => Ok(destination.join(name)),
    };
    match format {
        None => unpacker.plain(file, &path_for(name)?),
        Some("gz") => unpacker
            .plain(flate2::read::MultiGzDecoder::new(file), &path_for(name.strip_suffix(".gz").unwrap_or(name))?),
        Some("zip") => unpacker.aimed_at(destination, is_file)?.zip(file),
        Some("tar") => unpacker.aimed_at(destination, is_file)?.tar(io::BufReader::new(file)),
        Some(_) => unpacker.aimed_at(destination, is_file)?.tar(flate2::read::MultiGzDecoder::new(file)),
    }
}

/// Relative to `within`. An absolute path starts at the task's folder too.
fn destination(path: &str, task_folder: &Path, within: &Path) -> io::Result<PathBuf> {
    let path = Path::new(path);
    let (start, path) = match path.strip_prefix(within) {
        Ok(inside) => (Path::new(""), inside),
        Err(_) => (task_folder.strip_prefix(within).map_err(io::Error::other)?, path),
    };
    let mut destination = start.to_owned();
    for part in path.components() {
        match part {
            Component::Normal(name) => destination.push(name),
            Component::ParentDir if !destination.pop() => {
                return Err(io::Error::other("its destination leads out of the allocation's folder"));
            }
            _ => {}
        }
    }
    Ok(destination)
}

/// The last part of the path, with its `%XX` undone.
fn file_name(url: &Url) -> String {
    let mut parts = url.path().rsplit('/').next().unwrap_or_default().split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..2).and_then(|digits| hex::decode(digits).ok()).filter(|byte| !matches!(byte[..], [0 | b'/'])) {
            Some(byte) => bytes.extend(byte.into_iter().chain(part[2..].bytes())),
            None => bytes.extend(format!("%{part}").bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
