//! Tasks outlive their server by design, so a test has to find them and end them.

use std::{collections::BTreeSet, fs, path::Path, time::Duration};

use crate::{Signal, is_alive, process::stat_field, signal, wait::poll};

/// Kills the processes whose arguments, working folder or open files are in a test's own folder, and their descendants.
pub(crate) fn kill_users_of(folder: &Path) {
    poll(Duration::from_secs(20), || {
        let users = users_of(folder);
        users.iter().for_each(|pid| signal(*pid, Signal::KILL));
        users.is_empty().then_some(())
    });
}

fn users_of(folder: &Path) -> BTreeSet<u32> {
    let test = std::process::id();
    let started = |pid| stat_field(pid, 22)?.parse::<u64>().ok();
    let test_started = started(test);
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let parents: Vec<(u32, u32)> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|pid| *pid != test && started(*pid) >= test_started && is_alive(*pid))
        .filter_map(|pid| Some((pid, stat_field(pid, 4)?.parse().ok()?)))
        // The test's own children have handles that end them.
        .filter(|(_, parent)| *parent != test)
        .collect();
    let mut users: BTreeSet<u32> = parents.iter().map(|(pid, _)| *pid).filter(|pid| uses(*pid, folder)).collect();
    while let Some((child, _)) = parents.iter().find(|(pid, parent)| users.contains(parent) && !users.contains(pid)) {
        users.insert(*child);
    }
    users
}

fn uses(pid: u32, folder: &Path) -> bool {
    let process = Path::new("/proc").join(pid.to_string());
    let leads_inside = |link: &Path| fs::read_link(link).is_ok_and(|target| target.starts_with(folder));
    let arguments = fs::read(process.join("cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&arguments).contains(&*folder.to_string_lossy())
        || leads_inside(&process.join("cwd"))
        || fs::read_dir(process.join("fd")).into_iter().flatten().flatten().any(|file| leads_inside(&file.path()))
}
