//! The units that Debian's packages install, unchanged, with a drop-in for ports and paths.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use berth_tests::{Server, Signal, free_port, http_client, is_alive, signal, until};

use crate::{await_new_pid, main_pid};

fn copy_with_drop_in(server: &Server, unit: &str, drop_in: &str) -> String {
    let text = fs::read(format!("/lib/systemd/system/{unit}")).expect("tests/install has installed the package");
    server.write(&format!("units/{unit}.d/local.conf"), drop_in);
    server.write(&format!("units/{unit}"), text)
}

#[test]
fn nginx_starts_reloads_and_stops() {
    let (server, port) = (Server::start(), free_port());
    let root = server.path("");
    let configure = |answer: &str| {
        let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = kinds.map(|kind| format!("{kind}_temp_path {root}{kind};")).concat();
        let site = format!("server {{ listen 127.0.0.1:{port}; return 200 {answer}; }}");
        server.write(
            "nginx.conf",
            format!("pid {root}nginx.pid; events {{}} http {{ access_log off; {folders} {site} }}"),
        )
    };
    let nginx = format!("/usr/sbin/nginx -e stderr -c {} -g 'daemon on; master_process on;'", configure("first"));
    let drop_in = format!(
        "[Service]\nPIDFile={root}nginx.pid\nExecStartPre=\nExecStartPre={nginx} -t -q\nExecStart=\nExecStart={nginx}\n\
         ExecReload=\nExecReload={nginx} -s reload\nExecStop=\n\
         ExecStop=-/sbin/start-stop-daemon --quiet --stop --retry QUIT/5 --pidfile {root}nginx.pid\n"
    );
    let page = || http_client().build().ok()?.get(format!("http://127.0.0.1:{port}/")).send().ok()?.text().ok();

    server.berth(&["run", &copy_with_drop_in(&server, "nginx.service", &drop_in)]).ok();
    let master = main_pid(&server, "nginx");
    assert_eq!((page().as_deref(), server.read("nginx.pid").trim()), (Some("first"), master.to_string().as_str()));

    configure("second");
    server.berth(&["reload", "nginx"]).ok();
    until("the new page", || page().as_deref() == Some("second"));
    server.write("nginx.conf", "nonsense");
    server.berth(&["reload", "nginx"]).exits(1);
    assert_eq!(main_pid(&server, "nginx"), master);

    server.berth(&["stop", "nginx"]).ok();
    assert!(page().is_none() && !is_alive(master));
    assert_eq!(server.job("nginx")["state"], "inactive");
}

#[test]
fn redis_needs_the_flag_runs_as_its_user_and_is_restarted() {
    let (server, port) = (Server::start(), free_port());
    let folder = format!("berth-test-redis-{port}");
    let drop_in = format!(
        "[Service]\nRuntimeDirectory=\nRuntimeDirectory={folder}\nPIDFile=\nLimitNOFILE=1024\nExecStart=\n\
         ExecStart=/usr/bin/redis-server --bind 127.0.0.1 --port {port} --dir /run/{folder} --supervised systemd\n"
    );
    let file = copy_with_drop_in(&server, "redis-server.service", &drop_in);
    let ask = |command: &str| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).expect("Redis has said that it is ready");
        write!(stream, "{command}\r\n").expect("Redis listens");
        BufReader::new(stream).lines().next().expect("an answer").expect("a line")
    };

    server.berth(&["validate", &file]).ok().says("SystemCallFilter=");
    server.berth(&["run", &file]).exits(2).says("PrivateDevices=").says("--accept-unconfined");
    server.berth(&["run", &file, "--accept-unconfined"]).ok();
    assert_eq!([ask("SET a 1"), ask("SAVE")], ["+OK"; 2]);
    let first = main_pid(&server, "redis-server");
    assert_eq!(server.shell(&format!("ps -o user= -p {first}")).ok().stdout.trim(), "redis");

    signal(first, Signal::KILL);
    await_new_pid(&server, "redis-server", first);
    assert_eq!(ask("PING"), "+PONG");

    server.berth(&["stop", "redis-server"]).ok();
    assert!(!fs::exists(format!("/run/{folder}")).expect("/run can be read"));
}
