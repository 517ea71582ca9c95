//! How a client finds the user's own server: by two files in the default data folder.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::error::{Error, Result};

pub(crate) const DEFAULT_LISTEN: &str = "127.0.0.1:7420";
/// The URL that the server last listened on.
pub(crate) const ADDRESS_FILE: &str = "address";
pub(crate) const TOKEN_FILE: &str = "admin.token";

/// `$BERTH_DATA`, else `$XDG_STATE_HOME/berth`, else `~/.local/state/berth`.
pub(crate) fn default_data_folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let state = || {
        let home = || env::home_dir().map(|home| home.join(".local/state"));
        variable("XDG_STATE_HOME").filter(|path| path.is_absolute()).or_else(home)
    };
    variable("BERTH_DATA")
        .or_else(|| state().map(|state| state.join("berth")))
        .ok_or_else(|| Error::usage("there is no home folder to keep data in; pass --data or set BERTH_DATA"))
}

pub(crate) struct LocalServer {
    pub(crate) address: String,
    pub(crate) token: Option<String>,
}

impl LocalServer {
    pub(crate) fn find() -> Self {
        let folder = default_data_folder().ok();
        let read = |file| read_word(&folder.as_ref()?.join(file));
        let address = read(ADDRESS_FILE).unwrap_or_else(|| format!("http://{DEFAULT_LISTEN}"));
        Self { address, token: read(TOKEN_FILE) }
    }
}

fn read_word(file: &Path) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|word| !word.is_empty())
}
