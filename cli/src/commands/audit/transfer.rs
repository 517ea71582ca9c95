//! `berth audit export` and `import`: the backup, and the way from one log to another.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek},
    path::{Path, PathBuf},
};

use berth_domain::log::LogError;
use berth_projections::archive::{self, Records, Summary};

use super::BUFFER_BYTES;
use crate::{
    backend::LogArgs,
    commands::replay::progress_bar,
    context::Context,
    error::{Error, OrFail, Result},
    output,
};

/// Check an export, and fill an empty log with it
#[derive(clap::Args)]
pub(super) struct ImportArgs {
    /// The export, or - for standard input
    file: PathBuf,
}

/// An export that can be read more than once.
pub(super) struct ExportFile {
    file: File,
    pub(super) name: String,
}

pub(super) fn export(log: &LogArgs, context: &Context) -> Result {
    let records = super::stored_records(log, context)?;
    match archive::write(records, &mut BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock())) {
        Ok(summary) => summary.map(drop).map_err(Error::from),
        Err(error) => {
            output::or_exit(Err(error));
            Ok(())
        }
    }
}

/// All of the file is checked before the log is touched.
pub(super) fn import(args: &ImportArgs, log: &LogArgs, context: &Context) -> Result {
    if !log.is_given()? {
        return Err(Error::usage("say which empty log to fill, with --data or --kafka; no server may be using it"));
    }
    let export = ExportFile::open(&args.file)?;
    let summary = check(export.records()?)
        .map_err(|error| Error::failed("bad_export", format!("{}: {error}. Nothing was imported", export.name)))?;
    let bar = progress_bar("importing", summary.count, context);
    let mut records = bar.wrap_iter(export.records()?);
    log.import(|log| log.import(&mut records).or_cannot("import"))?;
    bar.finish_and_clear();
    context.answer(&summary, format!("imported {} records; the head is {}", summary.count, summary.head));
    Ok(())
}

fn check(records: Records) -> Result<Summary, LogError> {
    let mut summary = Summary::default();
    for record in records {
        let record = record?;
        super::verify::check_founding(&record.open()?)?;
        summary = Summary { count: record.position, head: record.hash };
    }
    Ok(summary)
}

impl ExportFile {
    /// What comes through a pipe is first copied to a temporary file.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let spool = |input: &mut dyn Read| {
            let copied = tempfile::tempfile().and_then(|mut file| io::copy(input, &mut file).map(|_| file));
            let folder = std::env::temp_dir();
            copied.map_err(|error| io::Error::other(format!("copying it to {} ($TMPDIR): {error}", folder.display())))
        };
        let file = if path == "-" {
            spool(&mut io::stdin())
        } else {
            File::open(path).and_then(|mut file| if file.metadata()?.is_file() { Ok(file) } else { spool(&mut file) })
        };
        Ok(Self { file: file.map_err(|error| Error::usage(format!("cannot read {name}: {error}")))?, name })
    }

    /// From the start. Those of an earlier call must not be read on.
    pub(super) fn records(&self) -> Result<Records> {
        let file = self.file.try_clone().and_then(|mut file| file.rewind().map(|()| file));
        Ok(archive::read(BufReader::with_capacity(BUFFER_BYTES, file.or_cannot(format_args!("read {}", self.name))?)))
    }
}
