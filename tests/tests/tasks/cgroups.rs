//! The cgroups of tasks. These need version 1, where one thread of a test can be in a group by itself.

use std::{fs, path::PathBuf};

use berth_tests::{Server, job_file, until};

use crate::*;

/// None where the agent has no memory cgroup of version 1.
fn group_of(pid: u32) -> Option<PathBuf> {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).expect("it runs");
    let group = groups.lines().find_map(|line| line.split_once(":memory:/"))?.1;
    // In a container, the mount begins further down.
    let mut tails = std::iter::successors(Some(group), |group| Some(group.split_once('/')?.1));
    let found = tails.find_map(|tail| PathBuf::from("/sys/fs/cgroup/memory").join(tail).canonicalize().ok());
    found.filter(|_| group.contains("berth-"))
}

#[test]
fn a_task_can_be_entered_after_its_agent_has_moved_to_another_cgroup() {
    let mut server = Server::start();
    server.run_job(&job_file("web", "exec sleep 600", ["", "", ""]));
    let pid = await_pid(&server, "web", None);
    let Some(group) = group_of(pid) else { return };

    let elsewhere = group.with_extension("elsewhere");
    fs::create_dir(&elsewhere).and_then(|()| fs::write(elsewhere.join("tasks"), "0")).unwrap();
    server.restart();
    fs::write(group.with_file_name("tasks"), "0").unwrap();
    let entered = server.berth(&["exec", "web", "--", "cat", "/proc/self/cgroup"]).ok().stdout;

    assert_eq!(entered, fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap());
    drop(server);
    until("the second agent's group is empty", || fs::remove_dir(&elsewhere).is_ok());
}

#[test]
fn a_tasks_cgroup_is_removed_with_those_that_were_made_in_it() {
    let server = Server::start();
    server.run_job(&job_file("web", "exec sleep 600", ["", "", ""]));
    let Some(group) = group_of(await_pid(&server, "web", None)) else { return };

    fs::create_dir_all(group.join("inner/most")).unwrap();
    server.berth(&["stop", "web"]).ok();

    until("it is removed", || !group.exists());
}
