//! The cgroups of tasks: version 1's for memory if the machine has that, and else version 2's.

use std::{fs, path::PathBuf};

use berth_tests::{Server, job_file, until};

use crate::*;

fn group_of(pid: u32) -> PathBuf {
    let groups = fs::read_to_string(format!("/proc/{pid}/cgroup")).expect("it runs");
    let under = |controller: &str, mounts: &[&str]| {
        let group = groups.lines().find_map(|line| line.split_once(&format!(":{controller}:/")))?.1;
        // In a container, the mount begins further down.
        let tails = std::iter::successors(Some(group), |group| Some(group.split_once('/')?.1));
        let mut paths = tails.flat_map(|tail| mounts.iter().map(move |mount| PathBuf::from(mount).join(tail)));
        paths.find(|path| group.contains("berth-") && path.exists())
    };
    let found = under("memory", &["/sys/fs/cgroup/memory"]);
    let found = found.or_else(|| under("", &["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]));
    found.unwrap_or_else(|| panic!("the task has no cgroup of its own; may root write to /sys/fs/cgroup?\n{groups}"))
}

#[test]
fn a_task_can_be_entered_after_its_agent_has_moved_to_another_cgroup() {
    let mut server = Server::start();
    server.run_job(&job_file("web", "exec sleep 600", ["", "", ""]));
    let pid = await_pid(&server, "web", None);
    let elsewhere = group_of(pid).with_extension("elsewhere");
    fs::create_dir(&elsewhere).unwrap();

    server.kill();
    let script = r#"echo $$ > "$1/cgroup.procs" && exec berth serve --data "$2" --listen 127.0.0.1:0"#;
    let mut moved = server.launch(server.program("sh").args(["-c", script, "sh"]).arg(&elsewhere).arg(&server.data));
    let address = moved.await_line("listening on http").replace("listening on ", "");
    let entered = server.berth(&["exec", "web", "--addr", &address, "--", "cat", "/proc/self/cgroup"]).ok().stdout;

    assert_eq!(entered, fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap());
    drop((moved, server));
    until("the second agent's group is empty", || {
        // On version 2 the agent has moved into a group below.
        fs::remove_dir(elsewhere.join("agent")).ok();
        fs::remove_dir(&elsewhere).is_ok()
    });
}

#[test]
fn a_tasks_cgroup_is_removed_with_those_that_were_made_in_it() {
    let server = Server::start();
    server.run_job(&job_file("web", "exec sleep 600", ["", "", ""]));
    let group = group_of(await_pid(&server, "web", None));

    fs::create_dir_all(group.join("inner/most")).unwrap();
    server.berth(&["stop", "web"]).ok();

    until("it is removed", || !group.exists());
}
