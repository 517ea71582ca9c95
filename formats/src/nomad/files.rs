//! The blocks `template` and `artifact`.

use berth_domain::spec::{Artifact, ChangeMode, Template, Variables};

use super::task::signal;
use crate::{
    hcl::{Block, Fate},
    source::{Fault, Notes},
    template,
};

const TEMPLATE_FATES: &[(&str, Fate)] = &[
    ("change_script", Fate::Ignored("use the change_mode signal or restart")),
    ("wait", Fate::Ignored("a change is rendered at once; splay delays the change_mode")),
    ("vault_grace", Fate::Ignored("berth does not talk to Vault")),
];
/// Nomad unpacks these too.
const OTHER_ARCHIVES: [&str; 6] = ["bz2", "tbz2", "xz", "txz", "zst", "tzst"];
const ARTIFACT_FATES: &[(&str, Fate)] = &[
    ("insecure", Fate::Ignored("certificates are always checked")),
    ("chown", Fate::Ignored("an artifact always belongs to the task's user")),
];

pub(super) fn template(mut block: Block, notes: &mut Notes) -> Result<Template, Fault> {
    let data_at = block.place_of("data");
    let mut template = Template {
        data: block.or_default("data")?,
        source: block.text("source")?,
        destination: block.required("destination")?,
        env: block.or_default("env")?,
        change_mode: change_mode(&mut block, notes)?,
        change_signal: signal(&mut block, "change_signal")?,
        uid: owner(&mut block, "uid")?,
        gid: owner(&mut block, "gid")?,
        left_delimiter: block.text("left_delimiter")?,
        right_delimiter: block.text("right_delimiter")?,
        error_on_missing_key: block.or_default("error_on_missing_key")?,
        ..Template::default()
    };
    block.update("splay", &mut template.splay)?;
    if let Some(permissions) = block.attribute("perms") {
        let octal = u32::from_str_radix(&permissions.read::<String>()?, 8);
        template.permissions = octal.map_err(|_| permissions.at.fault("perms: expected octal digits, like \"644\""))?;
    }
    template::review(&template, data_at, notes)?;
    block.finish_with(TEMPLATE_FATES, notes).map(|()| template)
}

fn change_mode(block: &mut Block, notes: &mut Notes) -> Result<ChangeMode, Fault> {
    let (at, once_at) = (block.place_of("change_mode"), block.place_of("once"));
    let mode = match block.text("change_mode")?.as_deref() {
        None => ChangeMode::Restart,
        Some("script") => {
            notes.obstacle(at, "change_mode = \"script\" is not supported: use signal or restart");
            ChangeMode::Noop
        }
        Some(word) => word.parse().map_err(|message| at.fault(format!("change_mode: {message}")))?,
    };
    if block.or_default("once")? {
        notes.notice(once_at, "once is read as change_mode = \"noop\": the file still follows what it looks up");
        return Ok(ChangeMode::Noop);
    }
    Ok(mode)
}

/// -1 leaves the owner as it is.
fn owner(block: &mut Block, key: &'static str) -> Result<Option<u32>, Fault> {
    block.attribute(key).filter(|id| id.value.integer() != Ok(-1)).map(|id| id.read()).transpose()
}

pub(super) fn artifact(mut block: Block, notes: &mut Notes) -> Result<Artifact, Fault> {
    let at = block.place_of("source");
    let source: String = block.required("source")?;
    let source = source.strip_prefix("http::").or(source.strip_prefix("https::")).unwrap_or(&source);
    let (address, query) = source.split_once('?').unwrap_or((source, ""));
    let mut artifact =
        Artifact { mode: block.or_default("mode")?, headers: block.variables("headers")?, ..Artifact::default() };
    if !Artifact::is_over_http(address) {
        return Err(at.fault("an artifact source that is not http or https is not supported: name an archive's URL"));
    }
    // Options and the URL's query are two spellings of one thing. Those that are not for berth go to the server.
    let options: Variables = block.variables("options")?;
    let options = options.iter().map(|(key, value)| format!("{key}={value}"));
    let mut passed_on = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()).map(str::to_owned).chain(options) {
        match pair.split_once('=') {
            Some(("checksum", sum)) if sum.starts_with("file:") => {
                Fate::Unconfined("write the sum itself").meet("a checksum in a file", at, notes)?;
            }
            Some(("checksum", sum)) => artifact.checksum = Some(sum.trim().replace("%3A", ":")),
            Some(("archive", format)) => artifact.archive = Some(format.to_owned()),
            Some(("filename", _)) => notes.obstacle(at, "the option filename is not supported: use mode = \"file\""),
            _ => passed_on.push(pair),
        }
    }
    if address.split_once("://").is_some_and(|(_, path)| path.contains("//")) {
        notes.obstacle(at, "a folder after // in an artifact's source is not supported: unpack all of it");
    }
    let ending = address.rsplit('.').next().filter(|ending| OTHER_ARCHIVES.contains(ending));
    if let Some(ending) = ending.filter(|_| artifact.archive.is_none()) {
        let advice = "use tar.gz or zip, or keep it packed with options { archive = false }";
        Fate::Obstacle(advice).meet(&format!("unpacking an artifact in the format {ending}"), at, notes)?;
    }
    artifact.source =
        if passed_on.is_empty() { address.to_owned() } else { format!("{address}?{}", passed_on.join("&")) };
    if let Some(destination) = block.text("destination")? {
        artifact.destination = destination;
    }
    block.finish_with(ARTIFACT_FATES, notes).map(|()| artifact)
}
