//! Reading files, within the limit on their size.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use berth_domain::limits;

use crate::{Diagnostic, source::too_large};

/// `-` is standard input.
pub(crate) fn bytes(path: &Path) -> Result<Vec<u8>, Diagnostic> {
    let mut bytes = Vec::new();
    let mut read = |input: &mut dyn Read| input.take(limits::BODY_BYTES as u64 + 1).read_to_end(&mut bytes);
    let length =
        if path == "-" { read(&mut io::stdin()) } else { File::open(path).and_then(|mut file| read(&mut file)) };
    match length.map_err(|error| unreadable(path, &error))? {
        ..=limits::BODY_BYTES => Ok(bytes),
        _ => Err(about(path, too_large())),
    }
}

pub(crate) fn text(path: &Path) -> Result<String, Diagnostic> {
    String::from_utf8(bytes(path)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|byte| *byte == b'\n').count();
        about(path, format!("line {line} is not UTF-8; save the file in that encoding"))
    })
}

/// What the folder holds that is not hidden, by name.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|error| unreadable(folder, &error))?;
    paths.retain(|path| !file_name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != "").unwrap_or(Path::new("."))
}

pub(crate) fn about(path: &Path, message: impl Into<String>) -> Diagnostic {
    Diagnostic::of_file(path.to_string_lossy(), message)
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    about(path, format!("it cannot be read: {error}"))
}
