//! The small files by which a server is known: its id, admin token, seal key and address.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use berth_command_api::random_secret;
use berth_domain::{Hash, Name};

use crate::{
    error::{Error, OrFail, Result},
    local::{ADDRESS_FILE, TOKEN_FILE},
};

const ID_FILE: &str = "server.id";
const SEAL_KEY_FILE: &str = "seal.key";
const SECRET_BYTES: usize = 4096;
const WEAK_BELOW_BYTES: usize = 16;

pub(super) struct Identity {
    pub(super) server_id: Name,
    pub(super) token: String,
    pub(super) seal_key: String,
}

impl Identity {
    /// Makes in `data` what is neither given nor there yet.
    pub(super) fn load(data: &Path, token_file: Option<&Path>, seal_key_file: Option<&Path>) -> Result<Self> {
        let brought = token_file.map(read_secret).transpose()?;
        let seal_key = match (seal_key_file, &brought) {
            (Some(file), _) => read_secret(file)?,
            // So servers that begin with one token share a key, and keep it when the token is changed.
            (None, Some(token)) => {
                keep(&data.join(SEAL_KEY_FILE), || Hash::of(b"berth seal key").chain(token.as_bytes()).to_string())?
            }
            (None, None) => keep(&data.join(SEAL_KEY_FILE), random_secret)?,
        };
        let token = brought.map_or_else(|| keep(&data.join(TOKEN_FILE), random_secret), Ok)?;
        Ok(Self { server_id: keep(&data.join(ID_FILE), random_secret)?.into(), token, seal_key })
    }
}

/// Fails for a file that a server would refuse.
pub(crate) fn examine(data: &Path) -> Result {
    let files = [SEAL_KEY_FILE, TOKEN_FILE, ID_FILE].map(|name| data.join(name));
    files.iter().filter(|file| file.exists()).try_for_each(|file| read_secret(file).map(drop))
}

/// For the clients on this machine. A server whose disk is full still starts.
pub(super) fn publish_address(data: &Path, url: &str) {
    let (file, draft) = (data.join(ADDRESS_FILE), data.join(ADDRESS_FILE).with_extension("new"));
    if let Err(error) = fs::write(&draft, format!("{url}\n")).and_then(|()| fs::rename(&draft, &file)) {
        tracing::warn!("cannot write {}: {error}; clients need BERTH_ADDR", file.display());
    }
}

/// The one word in a file. No error quotes it.
pub(crate) fn read_secret(file: &Path) -> Result<String> {
    let unusable = |cause: &str| Error::usage(format!("cannot use {}: {cause}", file.display()));
    let mut text = String::new();
    let read = File::open(file).and_then(|file| file.take(SECRET_BYTES as u64 + 1).read_to_string(&mut text));
    if read.map_err(|error| unusable(&error.to_string()))? > SECRET_BYTES {
        return Err(unusable(&format!("it is larger than the limit of {SECRET_BYTES} bytes")));
    }
    let secret = text.trim_start_matches('\u{feff}').trim();
    if secret.is_empty() {
        return Err(unusable("it is empty"));
    } else if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(unusable("it must hold one word of printable ASCII, such as `openssl rand -hex 32` prints"));
    } else if secret.len() < WEAK_BELOW_BYTES {
        caution!("{} holds fewer than {WEAK_BELOW_BYTES} characters, which can be guessed", file.display());
    }
    Ok(secret.to_owned())
}

/// Reads the file, or makes it whole, durable and private.
fn keep(file: &Path, make: impl FnOnce() -> String) -> Result<String> {
    if fs::symlink_metadata(file).is_ok() {
        return read_secret(file);
    }
    let (secret, draft) = (make(), file.with_extension("new"));
    let write = || -> io::Result<()> {
        let _ = fs::remove_file(&draft);
        let mut new = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        new.write_all(format!("{secret}\n").as_bytes())?;
        new.sync_all()?;
        fs::rename(&draft, file)?;
        file.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    };
    write().or_cannot(format_args!("write {}", file.display()))?;
    Ok(secret)
}
