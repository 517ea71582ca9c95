//! The parts of a unit's name: `PREFIX[@INSTANCE].SUFFIX`.

use std::fmt;

use berth_domain::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct UnitName<'a> {
    pub prefix: &'a str,
    /// Empty for a template.
    pub instance: Option<&'a str>,
    pub suffix: &'a str,
}

impl<'a> UnitName<'a> {
    pub fn of(name: &'a str) -> Self {
        let (stem, suffix) = name.rsplit_once('.').unwrap_or((name, "service"));
        match stem.split_once('@') {
            Some((prefix, instance)) => Self { prefix, instance: Some(instance), suffix },
            None => Self { prefix: stem, instance: None, suffix },
        }
    }

    pub fn is_target(self) -> bool {
        self.suffix == "target"
    }

    pub fn is_template(self) -> bool {
        self.instance == Some("")
    }

    /// None unless this is an instance.
    pub fn template(self) -> Option<Self> {
        self.instance.filter(|instance| !instance.is_empty()).map(|_| self.with_instance(""))
    }

    pub fn with_instance(self, instance: &'a str) -> Self {
        Self { instance: Some(instance), ..self }
    }
}

impl fmt::Display for UnitName<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.instance {
            Some(instance) => write!(formatter, "{}@{instance}.{}", self.prefix, self.suffix),
            None => write!(formatter, "{}.{}", self.prefix, self.suffix),
        }
    }
}

pub(crate) fn is_unit(file_name: &str) -> bool {
    file_name.ends_with(".service") || file_name.ends_with(".target")
}

/// What to use in place of a kind of unit that berth lacks.
pub(crate) fn unsupported_kind(file_name: &str) -> Option<String> {
    let (_, suffix) = file_name.rsplit_once('.')?;
    let advice = match suffix {
        "timer" => "use a periodic job",
        "socket" => "let the service listen by itself",
        "path" | "mount" | "automount" | "swap" | "device" | "slice" | "scope" => "berth runs services and targets",
        _ => return None,
    };
    Some(format!("a {suffix} unit is not supported: {advice}"))
}

/// `mail@%n.service` ends in `.service` twice. Both go, since a job's name is the same with and without that ending.
pub(crate) fn job_name(unit: &str) -> Name {
    unit.trim_end_matches(".service").into()
}

/// Undoes `systemd-escape`.
pub(super) fn unescape(part: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), part.as_bytes());
    while let [first, tail @ ..] = rest {
        let code = rest.strip_prefix(b"\\x").and_then(|digits| hex::decode(digits.get(..2)?).ok());
        rest = if code.is_some() { &rest[4..] } else { tail };
        bytes.push(code.map_or(if *first == b'-' { b'/' } else { *first }, |code| code[0]));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
