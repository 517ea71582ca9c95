//! Functions on paths and files.

use std::path::{Path, PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::Call;
use crate::{disk, source::Source, value::Value};

pub(super) fn call(name: &str, call: &mut Call, folder: Option<&Path>) -> Result<Option<Value>, String> {
    let text = |path: &Path| Value::from(&*path.to_string_lossy());
    Ok(Some(match name {
        "basename" => text(Path::new(&*call.text()?).file_name().unwrap_or(".".as_ref()).as_ref()),
        "dirname" => {
            let path = call.text()?;
            text(Path::new(&*path).parent().filter(|parent| *parent != "").unwrap_or(".".as_ref()))
        }
        "abspath" => text(&std::path::absolute(find(call, folder)?).map_err(|error| error.to_string())?),
        "pathexpand" => text(&expand_home(call, folder)?),
        "fileexists" => find(call, folder)?.is_file().into(),
        "filebase64" => {
            BASE64_STANDARD.encode(disk::bytes(&find(call, folder)?).map_err(|error| error.to_string())?).into()
        }
        "file" => {
            let content = disk::text(&find(call, folder)?).map_err(|error| error.to_string())?;
            (*Source::new("", &content).map_err(|error| error.message)?.text).into()
        }
        _ => return Ok(None),
    }))
}

fn expand_home(call: &mut Call, folder: Option<&Path>) -> Result<PathBuf, String> {
    folder.ok_or("it is not supported here, since the server reads no files for a client; use berth run")?;
    let path = PathBuf::from(&*call.text()?);
    Ok(match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    })
}

/// Looks in the working directory, as Nomad does, and then beside the job's file.
fn find(call: &mut Call, folder: Option<&Path>) -> Result<PathBuf, String> {
    let path = expand_home(call, folder)?;
    Ok(folder.map(|folder| folder.join(&path)).filter(|beside| !path.exists() && beside.exists()).unwrap_or(path))
}
