//! `%i` and its like.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use berth_domain::limits;
use rustix::process::{getegid, geteuid};

use super::name::{UnitName, unescape};

pub(super) struct Specifiers<'a> {
    pub name: UnitName<'a>,
    /// None: a server reads the text for a client, and tells nothing of its own machine.
    file: Option<&'a Path>,
    known: BTreeMap<char, String>,
    /// The bytes that have been filled in.
    filled: usize,
    /// The last one that stood for something of the reader's, which need not be the node's.
    pub local: Option<char>,
}

impl<'a> Specifiers<'a> {
    pub fn new(name: UnitName<'a>, file: Option<&'a Path>) -> Self {
        Self { name, file, known: BTreeMap::new(), filled: 0, local: None }
    }

    pub fn expand(&mut self, text: &str) -> Result<String, String> {
        let (mut expanded, mut letters) = (String::new(), text.chars().peekable());
        while let Some(letter) = letters.next() {
            match letters.next_if(|next| letter == '%' && (*next == '%' || next.is_ascii_alphanumeric())) {
                None | Some('%') => expanded.push(letter),
                Some(specifier) => expanded += self.fill(specifier)?,
            }
        }
        Ok(expanded)
    }

    fn fill(&mut self, specifier: char) -> Result<&str, String> {
        if !self.known.contains_key(&specifier) {
            let value = self.look_up(specifier)?;
            self.known.insert(specifier, value);
        }
        let value = &self.known[&specifier];
        self.filled += value.len();
        if self.filled > limits::BODY_BYTES {
            return Err(format!("the specifiers pass the limit of {} MiB", limits::BODY_BYTES >> 20));
        }
        Ok(value)
    }

    fn look_up(&mut self, specifier: char) -> Result<String, String> {
        if let Some(value) = of_name(specifier, self.name) {
            return Ok(value);
        }
        if let Some(value) = of_root(specifier) {
            let own = self.file.filter(|_| !geteuid().is_root()).and_then(|_| of_user(specifier));
            self.local = own.as_ref().map(|_| specifier).or(self.local);
            return Ok(own.unwrap_or_else(|| value.to_owned()));
        }
        if !"yYHlqmbvaowWBMA".contains(specifier) {
            return Err(format!("%{specifier} is not a specifier; write %% for a percent sign"));
        }
        let file = self.file.ok_or_else(|| {
            format!("%{specifier} is not supported here, since the server reads no files for a client; use berth run")
        })?;
        if let 'y' | 'Y' = specifier {
            let file = file.canonicalize().map_err(|error| error.to_string())?;
            return Ok(text_of(file.parent().filter(|_| specifier == 'Y').unwrap_or(&file)));
        }
        self.local = Some(specifier);
        Ok(of_machine(specifier).unwrap_or_default())
    }
}

fn of_name(specifier: char, name: UnitName) -> Option<String> {
    let (instance, last) = (name.instance.unwrap_or_default(), name.prefix.rsplit('-').next().unwrap_or_default());
    Some(match specifier {
        'n' => name.to_string(),
        'N' => name.to_string().rsplit_once('.')?.0.to_owned(),
        'p' => name.prefix.to_owned(),
        'P' => unescape(name.prefix),
        'i' => instance.to_owned(),
        'I' => unescape(instance),
        'j' => last.to_owned(),
        'J' => unescape(last),
        'f' => format!("/{}", unescape(name.instance.unwrap_or(name.prefix)).trim_start_matches('/')),
        'd' => format!("/run/credentials/{name}"),
        _ => return None,
    })
}

fn of_root(specifier: char) -> Option<&'static str> {
    Some(match specifier {
        't' => "/run",
        'S' => "/var/lib",
        'C' => "/var/cache",
        'L' => "/var/log",
        'E' => "/etc",
        'D' => "/usr/share",
        'T' => "/tmp",
        'V' => "/var/tmp",
        'h' => "/root",
        'u' | 'g' => "root",
        'U' | 'G' => "0",
        's' => "/bin/sh",
        _ => return None,
    })
}

/// What differs under `systemd --user`.
fn of_user(specifier: char) -> Option<String> {
    let (uid, gid) = (geteuid().as_raw().to_string(), getegid().as_raw().to_string());
    let folder = |variable, usual| env::var_os(variable).map(PathBuf::from).or(Some(env::home_dir()?.join(usual)));
    let name_in = |table, id: String| {
        let lines = fs::read_to_string(table).unwrap_or_default();
        let entry = lines.lines().find(|line| line.split(':').nth(2) == Some(&id));
        entry.and_then(|line| line.split(':').next()).map_or(id, str::to_owned)
    };
    Some(match specifier {
        't' => text_of(&folder("XDG_RUNTIME_DIR", ".local/state/run")?),
        'S' => text_of(&folder("XDG_STATE_HOME", ".local/state")?),
        'C' => text_of(&folder("XDG_CACHE_HOME", ".cache")?),
        'L' => text_of(&folder("XDG_STATE_HOME", ".local/state")?.join("log")),
        'E' => text_of(&folder("XDG_CONFIG_HOME", ".config")?),
        'D' => text_of(&folder("XDG_DATA_HOME", ".local/share")?),
        'h' => text_of(&env::home_dir()?),
        'u' => name_in("/etc/passwd", uid),
        'g' => name_in("/etc/group", gid),
        'U' => uid,
        'G' => gid,
        's' => env::var("SHELL").ok()?,
        _ => return None,
    })
}

fn of_machine(specifier: char) -> Option<String> {
    let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let release = |key: &str| {
        let lines = read("/etc/os-release")?;
        lines.lines().find_map(|line| line.strip_prefix(key)).map(|value| value.trim_matches(['"', '\'']).to_owned())
    };
    match specifier {
        'H' => read("/proc/sys/kernel/hostname"),
        'l' | 'q' => of_machine('H')?.split('.').next().map(str::to_owned),
        'm' => read("/etc/machine-id"),
        'b' => read("/proc/sys/kernel/random/boot_id").map(|id| id.replace('-', "")),
        'v' => read("/proc/sys/kernel/osrelease"),
        'a' => Some(env::consts::ARCH.replace("aarch64", "arm64").replace('_', "-")),
        'o' => release("ID="),
        'w' => release("VERSION_ID="),
        'W' => release("VARIANT_ID="),
        'B' => release("BUILD_ID="),
        'M' => release("IMAGE_ID="),
        _ => release("IMAGE_VERSION="),
    }
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
