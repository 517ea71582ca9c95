//! The sections `[Unit]` and `[Install]`.

use std::collections::BTreeSet;

use berth_domain::{
    Span,
    spec::{Dependency, DependencyKind, PathCondition, PathTest, StartLimit, Supervision},
};

use super::{
    directive::{Directive, Taken},
    name::{UnitName, job_name},
    quantities::number,
};

pub(super) const KEYS: &str = "Description Documentation Requires Wants Requisite BindsTo PartOf Upholds Conflicts \
    OnFailure After Before DefaultDependencies AllowIsolate IgnoreOnIsolate RefuseManualStart RefuseManualStop \
    StartLimitIntervalSec StartLimitBurst ConditionPathExists AssertPathExists";
pub(super) const INSTALL_KEYS: &str = "WantedBy RequiredBy DefaultInstance";

#[derive(Default)]
pub(super) struct Relations {
    pub description: String,
    pub supervision: Supervision,
    /// By the units' whole names.
    pub units: BTreeSet<(DependencyKind, String)>,
    /// The conditions, and the assertions.
    pub conditions: [Vec<PathCondition>; 2],
    pub no_default_dependencies: bool,
    start_interval: Option<Span>,
    start_burst: Option<u32>,
}

impl Relations {
    pub fn take(&mut self, directive: &mut Directive) -> Taken {
        match directive.key {
            "Description" => self.description = directive.text()?.unwrap_or_default(),
            // Like a comment, it is only for who reads the file.
            "Documentation" => {}
            "Requires" => self.name(DependencyKind::Requires, directive)?,
            "Wants" => self.name(DependencyKind::Wants, directive)?,
            "Requisite" => self.name(DependencyKind::Requisite, directive)?,
            "BindsTo" | "BindTo" => self.name(DependencyKind::BindsTo, directive)?,
            "PartOf" => self.name(DependencyKind::PartOf, directive)?,
            "Upholds" => self.name(DependencyKind::Upholds, directive)?,
            "Conflicts" => self.name(DependencyKind::Conflicts, directive)?,
            "OnFailure" => self.name(DependencyKind::OnFailure, directive)?,
            "After" => self.name(DependencyKind::After, directive)?,
            "Before" => self.name(DependencyKind::Before, directive)?,
            "DefaultDependencies" => self.no_default_dependencies = !directive.boolean()?,
            "AllowIsolate" => self.supervision.allow_isolate = directive.boolean()?,
            "IgnoreOnIsolate" => self.supervision.ignore_on_isolate = directive.boolean()?,
            "RefuseManualStart" => self.supervision.refuse_manual_start = directive.boolean()?,
            "RefuseManualStop" => self.supervision.refuse_manual_stop = directive.boolean()?,
            _ => return Ok(self.take_start_limit(directive)? || self.take_condition(directive)?),
        }
        Ok(true)
    }

    pub fn take_install(&mut self, directive: &mut Directive) -> Taken {
        let kind = match directive.key {
            "WantedBy" => DependencyKind::WantedBy,
            "RequiredBy" => DependencyKind::RequiredBy,
            // It is read before all else, since it completes the name.
            key => return Ok(key == "DefaultInstance"),
        };
        if directive.value.is_empty() {
            let named: Vec<_> = self.of_kind(kind).cloned().collect();
            named.iter().for_each(|each| _ = self.units.remove(each));
            return Ok(true);
        }
        self.name(kind, directive).map(|()| true)
    }

    /// Older files have these in `[Service]`.
    pub fn take_start_limit(&mut self, directive: &Directive) -> Taken {
        match directive.key {
            "StartLimitIntervalSec" | "StartLimitInterval" => self.start_interval = directive.span()?,
            "StartLimitBurst" => self.start_burst = directive.optional(|text| number(text, 0..=u32::MAX.into()))?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn name(&mut self, kind: DependencyKind, directive: &mut Directive) -> Result<(), String> {
        let own = directive.specifiers.name;
        if directive.value.is_empty() && self.of_kind(kind).next().is_some() {
            directive.notice("as in systemd, a dependency cannot be taken back");
        }
        // Not `words`: a backslash is part of a unit's name.
        for word in directive.value.split_whitespace() {
            let unit = directive.specifiers.expand(word.trim_matches(['"', '\'']))?;
            if unit.contains(',') {
                return Err("names are parted by blanks, not by commas".to_owned());
            }
            job_name(&unit).check("unit's name").map_err(|refusal| refusal.to_string())?;
            if job_name(&self.add(kind, &unit, own)) == job_name(&own.to_string()) {
                directive.notice("a unit's dependency on itself is dropped");
            }
        }
        Ok(())
    }

    fn of_kind(&self, kind: DependencyKind) -> impl Iterator<Item = &(DependencyKind, String)> {
        self.units.range((kind, String::new())..).take_while(move |(each, _)| *each == kind)
    }

    /// A template is given the instance of the unit that names it. Returns the name that was added.
    pub fn add(&mut self, kind: DependencyKind, unit: &str, own: UnitName) -> String {
        let named = UnitName::of(unit);
        let unit = match named.is_template() {
            true => named.with_instance(own.instance.unwrap_or(own.prefix)).to_string(),
            false => unit.to_owned(),
        };
        self.units.insert((kind, unit.clone()));
        unit
    }

    fn take_condition(&mut self, directive: &mut Directive) -> Taken {
        let assertion = directive.key.starts_with("Assert");
        let Some(name) = directive.key.strip_prefix(if assertion { "Assert" } else { "Condition" }) else {
            return Ok(false);
        };
        if directive.value.is_empty() {
            self.conditions[usize::from(assertion)].clear();
            return Ok(true);
        }
        let test = match name {
            "PathExists" => PathTest::Exists,
            "PathExistsGlob" => PathTest::ExistsGlob,
            "PathIsDirectory" => PathTest::IsDirectory,
            "PathIsSymbolicLink" => PathTest::IsSymbolicLink,
            "PathIsMountPoint" => PathTest::IsMountPoint,
            "PathIsReadWrite" => PathTest::IsReadWrite,
            "DirectoryNotEmpty" => PathTest::DirectoryNotEmpty,
            "FileNotEmpty" => PathTest::FileNotEmpty,
            "FileIsExecutable" => PathTest::FileIsExecutable,
            _ => {
                directive.notice("only paths are checked, so the unit starts as if this were not there");
                return Ok(true);
            }
        };
        if directive.specifiers.name.is_target() {
            directive.notice("a target is on no node, so it starts as if this were not there");
            return Ok(true);
        }
        let (triggering, rest) = marked(directive.value, '|');
        let (negated, path) = marked(rest, '!');
        let condition = PathCondition { test, path: directive.absolute(path)?, negated, triggering, assertion };
        self.conditions[usize::from(assertion)].push(condition);
        Ok(true)
    }

    /// A target comes after what it pulls in, unless either unit says otherwise. `objects` is asked whether another
    /// unit does: by having no default dependencies, or one of the given kind on this unit.
    pub fn order_targets(&mut self, own: UnitName, objects: &dyn Fn(&str, DependencyKind) -> bool) {
        use DependencyKind::{After, Before, BindsTo, RequiredBy, Requires, Requisite, Upholds, WantedBy, Wants};
        let implied = |(kind, unit): &(DependencyKind, String)| {
            let (order, opposite) = match kind {
                Requires | Wants | Requisite | BindsTo | Upholds if own.is_target() => (After, Before),
                WantedBy | RequiredBy if UnitName::of(unit).is_target() => (Before, After),
                _ => return None,
            };
            let is_free = !self.no_default_dependencies && !self.units.contains(&(opposite, unit.clone()));
            (is_free && !objects(unit, order)).then(|| (order, unit.clone()))
        };
        let implied: Vec<_> = self.units.iter().filter_map(implied).collect();
        self.units.extend(implied);
    }

    pub fn to_supervision(&self, own: &str) -> Supervision {
        let jobs: BTreeSet<_> = self.units.iter().map(|(kind, unit)| (*kind, job_name(unit))).collect();
        let others = jobs.into_iter().filter(|(_, job)| job.as_str() != own);
        let usual = StartLimit::default();
        let limit = StartLimit {
            burst: self.start_burst.unwrap_or(usual.burst),
            interval: self.start_interval.unwrap_or(usual.interval),
        };
        Supervision {
            singleton: true,
            dependencies: others.map(|(kind, job)| Dependency { kind, job }).collect(),
            start_limit: (limit.burst > 0 && !limit.interval.is_zero()).then_some(limit),
            ..self.supervision.clone()
        }
    }
}

/// Whether the text begins with the mark, and the rest of it.
pub(super) fn marked(text: &str, mark: char) -> (bool, &str) {
    text.strip_prefix(mark).map_or((false, text), |rest| (true, rest.trim_start()))
}
