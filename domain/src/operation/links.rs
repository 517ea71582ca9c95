//! The dependencies of all jobs, by name and from both ends.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::{
    Name,
    spec::{Dependency, DependencyKind},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Links(HashMap<Name, BTreeMap<End, Declarations>>);

/// What a job is to another, and the other's name.
pub(super) type End = (Link, Name);

/// Both ends may declare the same link, and either may do so twice.
type Declarations = u32;

impl Links {
    pub(super) fn add(&mut self, job: &Name, dependencies: &[Dependency]) {
        for (owner, end) in ends(job, dependencies) {
            *self.0.entry(owner).or_default().entry(end).or_default() += 1;
        }
    }

    pub(super) fn remove(&mut self, job: &Name, dependencies: &[Dependency]) {
        for (owner, end) in ends(job, dependencies) {
            let links = self.0.get_mut(&owner).expect("the link was added");
            let declarations = links.get_mut(&end).expect("the link was added");
            *declarations -= 1;
            if *declarations == 0 {
                links.remove(&end);
            }
            if links.is_empty() {
                self.0.remove(&owner);
            }
        }
        if self.0.len() < self.0.capacity() / 8 {
            self.0.shrink_to_fit();
        }
    }

    /// How many names have a link.
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn involve(&self, job: &str) -> bool {
        self.0.contains_key(job)
    }

    pub(super) fn has(&self, job: &str, link: Link, other: &Name) -> bool {
        self.0.get(job).is_some_and(|links| links.contains_key(&(link, other.clone())))
    }

    /// In the order of [`Link`], and then by name.
    pub(super) fn all<'a>(&'a self, job: &str) -> impl Iterator<Item = &'a End> + use<'a> {
        self.0.get(job).into_iter().flat_map(BTreeMap::keys)
    }

    pub(super) fn of<'a>(&'a self, job: &str, link: Link) -> impl Iterator<Item = &'a Name> + use<'a> {
        self.from(job, (link, Name::default())).take_while(move |(each, _)| *each == link).map(|(_, name)| name)
    }

    /// The job's `After` and `Before` links, from `first` on if it is given.
    pub(super) fn ordering<'a>(&'a self, job: &str, first: Option<End>) -> impl Iterator<Item = &'a End> + use<'a> {
        self.from(job, first.unwrap_or((Link::After, Name::default())))
    }

    fn from<'a>(&'a self, job: &str, first: End) -> impl Iterator<Item = &'a End> + use<'a> {
        self.0.get(job).map(|links| links.range(first..)).into_iter().flatten().map(|(end, _)| end)
    }
}

/// Each link from both of its ends. What a job says of itself counts for nothing.
fn ends<'a>(job: &'a Name, dependencies: &'a [Dependency]) -> impl Iterator<Item = (Name, End)> + 'a {
    dependencies.iter().flat_map(move |dependency| {
        let other = dependency.job.strip_suffix(".service").map_or_else(|| dependency.job.clone(), Name::from);
        let (forth, back) = Link::pair(dependency.kind);
        let both = [(job.clone(), (forth, other.clone())), (other, (back, job.clone()))];
        both.into_iter().filter(|(owner, (_, other))| owner != other)
    })
}

/// `After` and `Before` come last, so that ordering is one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    Requires,
    BindsTo,
    Wants,
    Upholds,
    Requisite,
    Conflicts,
    ConflictedBy,
    RequiredBy,
    BoundBy,
    RequisiteOf,
    ConsistsOf,
    PartOf,
    WantedBy,
    UpheldBy,
    OnFailure,
    OnFailureOf,
    After,
    Before,
}

impl Link {
    fn pair(kind: DependencyKind) -> (Self, Self) {
        match kind {
            DependencyKind::Requires => (Self::Requires, Self::RequiredBy),
            DependencyKind::RequiredBy => (Self::RequiredBy, Self::Requires),
            DependencyKind::Wants => (Self::Wants, Self::WantedBy),
            DependencyKind::WantedBy => (Self::WantedBy, Self::Wants),
            DependencyKind::Requisite => (Self::Requisite, Self::RequisiteOf),
            DependencyKind::BindsTo => (Self::BindsTo, Self::BoundBy),
            DependencyKind::PartOf => (Self::PartOf, Self::ConsistsOf),
            DependencyKind::Upholds => (Self::Upholds, Self::UpheldBy),
            DependencyKind::Conflicts => (Self::Conflicts, Self::ConflictedBy),
            DependencyKind::OnFailure => (Self::OnFailure, Self::OnFailureOf),
            DependencyKind::After => (Self::After, Self::Before),
            DependencyKind::Before => (Self::Before, Self::After),
        }
    }
}

/// Whether the name is that of a target which a machine reaches while it boots. Unless a job has been loaded under
/// the name, it counts as active.
pub fn is_boot_target(name: &str) -> bool {
    const REACHED: &[&str] = &[
        "basic",
        "cryptsetup",
        "default",
        "getty",
        "graphical",
        "local-fs",
        "local-fs-pre",
        "multi-user",
        "network",
        "network-online",
        "network-pre",
        "nss-lookup",
        "nss-user-lookup",
        "paths",
        "remote-fs",
        "remote-fs-pre",
        "rpcbind",
        "slices",
        "sockets",
        "swap",
        "sysinit",
        "syslog",
        "time-set",
        "time-sync",
        "timers",
    ];
    name.strip_suffix(".target").is_some_and(|stem| REACHED.contains(&stem))
}
