//! How a job is tied to others, and what happens when it goes down as a whole.

use super::{ExitSet, settings, words};
use crate::{Name, Span};

settings! {
    pub struct Supervision {
        /// The job is one allocation. It keeps its node, starts only after the one before has exited, and takes
        /// a new version at its next start.
        pub singleton: bool,
        pub dependencies: Vec<Dependency>,
        pub allow_isolate: bool,
        pub ignore_on_isolate: bool,
        pub refuse_manual_start: bool,
        pub refuse_manual_stop: bool,
        pub restart: RestartWhen,
        pub restart_delay: Span = Span(100),
        /// `append`, `replace` or `fail`.
        pub restart_mode: JobMode = JobMode::Append,
        pub restart_prevent: ExitSet,
        pub restart_force: ExitSet,
        /// None: any number of starts.
        pub start_limit: Option<StartLimit>,
    }
}

settings! {
    pub struct Dependency {
        pub kind: DependencyKind = DependencyKind::Requires,
        /// A job's name, with no `.service`. It need not be loaded.
        pub job: Name,
    }
}

words! {
    pub enum DependencyKind {
        Requires = "requires",
        Wants = "wants",
        Requisite = "requisite",
        BindsTo = "binds-to",
        PartOf = "part-of",
        Upholds = "upholds",
        Conflicts = "conflicts",
        OnFailure = "on-failure",
        After = "after",
        Before = "before",
        /// The other job wants this one.
        WantedBy = "wanted-by",
        RequiredBy = "required-by",
    }
}

words! {
    pub enum RestartWhen {
        No = "no",
        Always = "always",
        OnSuccess = "on-success",
        OnFailure = "on-failure",
        OnAbnormal = "on-abnormal",
        OnAbort = "on-abort",
        OnWatchdog = "on-watchdog",
    }
}

words! {
    /// What a new operation does about those that are queued.
    pub enum JobMode {
        Replace = "replace",
        Fail = "fail",
        ReplaceIrreversibly = "replace-irreversibly",
        Isolate = "isolate",
        Flush = "flush",
        IgnoreDependencies = "ignore-dependencies",
        IgnoreRequirements = "ignore-requirements",
        Append = "append",
    }
}

settings! {
    pub struct StartLimit {
        pub burst: u32 = 5,
        pub interval: Span = Span::seconds(10),
    }
}
