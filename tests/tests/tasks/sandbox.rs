//! Users, the driver `exec`, and the directives that confine a unit. What needs root is refused without it.

use berth_tests::{Sandbox, Server, is_alive, job_file, until};

use crate::{daemons::load, *};

#[test]
fn exec_has_its_own_processes_a_read_only_system_and_no_privileges() {
    let sandbox = Sandbox::new();
    sandbox.write("shared/note", "from the volume\n");
    let server = Server::start_in(&sandbox, "data", &["--host-volume", &format!("notes={}", sandbox.path("shared"))]);
    let script = format!(
        "id -un; echo /proc/[0-9]*; grep NoNewPrivs /proc/self/status; grep -c -E ' /(usr|notes|)? ro,' /proc/self/mountinfo
         [ -e {} ] || echo hidden; touch here /tmp/a $NOMAD_TASK_DIR/b ../alloc/data/c && ls tmp local /alloc/data
         cat /notes/note > /dev/stdout; readlink /proc/self/ns/ipc; grep -c : /proc/net/dev",
        server.data
    );
    let group = "network { mode = \"none\" }\nvolume \"v\" {\ntype = \"host\"\nsource = \"notes\"\nread_only = true\n}";
    let source = once("boxed", &script, group, "volume_mount {\nvolume = \"v\"\ndestination = \"/notes\"\n}")
        .replace("raw_exec", "exec");
    if !is_root() {
        server.run_job(&source);
        server.berth(&["why", "boxed"]).says("exec");
        return;
    }

    assert_eq!(run_to_end(&server, &source)["status"], "complete", "{}", output(&server, "boxed"));
    let printed = output(&server, "boxed");
    let expected = "nobody\n/proc/1 /proc/2\nNoNewPrivs:\t1\n3\nhidden\n/alloc/data:\nc\n\nlocal:\nb\n\ntmp:\na\nfrom the volume\nipc:";
    assert!(printed.starts_with(expected) && printed.ends_with("]\n1\n"), "{printed}");
    assert!(!printed.contains(std::fs::read_link("/proc/self/ns/ipc").unwrap().to_str().unwrap()));

    server.run_job(&job_file("web", "exec sleep 600", ["", "", ""]).replace("raw_exec", "exec"));
    let pid = await_pid(&server, "web", None);
    until("its shell has become sleep", || {
        server.berth(&["exec", "web", "--", "cat", "/proc/2/comm"]).ok().stdout == "sleep\n"
    });
    let script = "sleep 777 & echo reopened > /dev/stdout";
    assert_eq!(server.berth(&["exec", "web", "--", "sh", "-c", script]).ok().stdout, "reopened\n");
    let script = "tty; exec 3<> /dev/ptmx; echo /dev/pts/* $SHELL";
    let shown = on_a_terminal(&server, "web", script);
    assert_eq!(shown, "/dev/pts/0\r\n/dev/pts/0 /dev/pts/1 /dev/pts/ptmx /bin/sh\r\n");
    server.berth(&["stop", "web"]).ok();
    assert!(!is_alive(pid));
    let as_root = once("root", "true", "", "user = \"root\"").replace("raw_exec", "exec");
    assert_tells(&run_to_end(&server, &as_root), "runs nothing as root");
}

#[test]
fn a_task_of_another_user_can_use_its_folders() {
    let server = Server::start();
    let script = "id -un; touch $NOMAD_TASK_DIR/a $NOMAD_SECRETS_DIR/b $NOMAD_ALLOC_DIR/data/c local/made/beside";
    let task = "user = \"nobody\"\ntemplate {\ndata = \"x\"\ndestination = \"local/made/file\"\n}";
    let allocation = run_to_end(&server, &once("other", script, "", task));

    if is_root() {
        assert_eq!((allocation["status"].as_str(), &*output(&server, "other")), (Some("complete"), "nobody\n"));
    } else {
        assert_tells(&allocation, "not as root");
    }
}

#[test]
fn a_strict_umask_does_not_shut_out_the_users_of_tasks() {
    let sandbox = Sandbox::new();
    let serve = "umask 077; exec berth serve --data data --listen 127.0.0.1:0";
    sandbox.launch(sandbox.program("sh").args(["-c", serve])).await_line("listening on");
    assert_eq!(sandbox.shell("stat -c %a data data/admin.token data/log.db").ok().stdout, "711\n600\n600\n");
}

#[test]
fn a_unit_can_write_only_where_its_file_says() {
    let server = Server::start();
    let (open, closed) = (server.write("open/file", ""), server.write("closed/file", ""));
    let script = format!(
        "for p in {open} {closed} /usr /dev/null; do [ -w $p ] && echo yes || echo no; done; ls -A /home /root | grep -vc :$; grep NoNewPrivs /proc/self/status"
    );
    server.write("look.sh", script);
    let settings =
        format!("ProtectSystem=strict\nProtectHome=tmpfs\nNoNewPrivileges=yes\nReadWritePaths={}", server.path("open"));
    load(
        &server,
        "strict",
        &format!("Type=oneshot\n{settings}\nExecStart=/bin/sh look.sh\nExecStart=+/usr/bin/test -w {closed}"),
    );
    server.berth(&["start", "strict"]).ok();

    assert_eq!(output(&server, "strict"), "yes\nno\nno\nyes\n1\nNoNewPrivs:\t1\n");
}

#[test]
fn a_private_tmp_is_shared_by_a_units_commands_and_by_nobody_else() {
    let server = Server::start();
    let name = format!("private-{}", server.root().file_name().unwrap().display());
    let commands = format!("ExecStartPre=/usr/bin/touch /tmp/{name}\nExecStart=/bin/ls -A /tmp /var/tmp");
    load(&server, "private", &format!("Type=oneshot\nWorkingDirectory=/\nPrivateTmp=yes\n{commands}"));
    server.berth(&["start", "private"]).ok();

    assert_eq!(output(&server, "private"), format!("/tmp:\n{name}\n\n/var/tmp:\n"));
    assert!(!std::path::Path::new("/tmp").join(name).exists());
}

#[test]
fn a_runtime_directory_lasts_as_long_as_its_unit() {
    let server = Server::start();
    let name = server.root().file_name().unwrap().display();
    let start = "ExecStart=/bin/sh -c 'stat -c \"%%a %%n\" ${RUNTIME_DIRECTORY} > folder; exec sleep 600'";
    load(&server, "web", &format!("RuntimeDirectory={name}\nRuntimeDirectoryMode=0750\n{start}"));
    server.berth(&["start", "web"]).ok();
    let told = await_lines(&server, "folder", 1);
    server.berth(&["stop", "web"]).ok();

    let folder = told.trim().strip_prefix("750 ").expect("it has its mode");
    until("it is removed", || !std::path::Path::new(folder).exists());
}
