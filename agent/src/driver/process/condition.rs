//! The tests of paths that decide whether a daemon starts.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use berth_domain::{
    protocol::{End, EndKind},
    spec::{PathCondition, PathTest},
};
use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags, statvfs, statx};

use crate::{files::entries, linux::glob};

pub(super) fn check(conditions: &[PathCondition]) -> Result<(), End> {
    for (is_assertion, kind, word) in [(false, EndKind::Skipped, "condition"), (true, EndKind::Setup, "assertion")] {
        let of_kind = conditions.iter().filter(|condition| condition.assertion == is_assertion);
        let (alternatives, required): (Vec<_>, Vec<_>) = of_kind.partition(|condition| condition.triggering);
        let no_alternative = alternatives.first().filter(|_| !alternatives.iter().any(|condition| holds(condition)));
        if let Some(unmet) = required.iter().find(|condition| !holds(condition)).or(no_alternative) {
            let PathCondition { test, path, negated, .. } = unmet;
            let not = if *negated { "not " } else { "" };
            return Err(End::new(kind, format!("its {word} `{not}{test} {path}` does not hold")));
        }
    }
    Ok(())
}

fn holds(condition: &PathCondition) -> bool {
    let path = Path::new(&condition.path);
    let file = || fs::metadata(path).ok().filter(fs::Metadata::is_file);
    let is_true = match condition.test {
        PathTest::Exists => path.exists(),
        PathTest::ExistsGlob => !glob(&condition.path).is_empty(),
        PathTest::IsDirectory => path.is_dir(),
        PathTest::IsSymbolicLink => path.is_symlink(),
        PathTest::IsMountPoint => statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
            .is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)),
        PathTest::IsReadWrite => statvfs(path).is_ok_and(|disk| !disk.f_flag.contains(StatVfsMountFlags::RDONLY)),
        PathTest::DirectoryNotEmpty => entries(path).next().is_some(),
        PathTest::FileNotEmpty => file().is_some_and(|file| file.len() > 0),
        PathTest::FileIsExecutable => file().is_some_and(|file| file.permissions().mode() & 0o111 != 0),
    };
    is_true != condition.negated
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exists(path: &str, triggering: bool, assertion: bool) -> PathCondition {
        PathCondition { path: path.to_owned(), triggering, assertion, ..PathCondition::default() }
    }

    fn outcome(conditions: &[PathCondition]) -> Option<EndKind> {
        check(conditions).err().map(|end| end.kind)
    }

    #[test]
    fn one_triggering_condition_is_enough_and_the_others_are_all_needed() {
        assert_eq!(outcome(&[exists("/none", true, false), exists("/", true, false)]), None);
        assert_eq!(outcome(&[exists("/none", true, false), exists("/", false, false)]), Some(EndKind::Skipped));
        assert_eq!(outcome(&[exists("/", true, false), exists("/none", false, false)]), Some(EndKind::Skipped));
    }

    #[test]
    fn an_assertion_fails_the_start_unless_a_condition_has_skipped_it() {
        assert_eq!(outcome(&[exists("/none", false, true)]), Some(EndKind::Setup));
        assert_eq!(outcome(&[exists("/none", false, true), exists("/none", false, false)]), Some(EndKind::Skipped));
    }

    #[test]
    fn each_test_tells_two_paths_apart() {
        for (test, yes, no) in [
            (PathTest::ExistsGlob, "/et*", "/none*"),
            (PathTest::IsDirectory, "/etc", "/etc/passwd"),
            (PathTest::IsSymbolicLink, "/proc/self", "/proc"),
            (PathTest::IsMountPoint, "/proc", "/proc/self/fd"),
            (PathTest::IsReadWrite, "/tmp", "/none"),
            (PathTest::DirectoryNotEmpty, "/etc", "/etc/passwd"),
            (PathTest::FileNotEmpty, "/etc/passwd", "/etc"),
            (PathTest::FileIsExecutable, "/bin/sh", "/etc/passwd"),
        ] {
            let at = |path: &str, negated| holds(&PathCondition { test, negated, ..exists(path, false, false) });
            assert!(at(yes, false) && at(no, true) && !at(no, false), "{test}");
        }
    }
}
