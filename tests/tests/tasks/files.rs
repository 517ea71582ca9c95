//! Templates and artifacts.

use berth_tests::{Server, free_port, job_file, until};
use serde_json::json;

use crate::*;

fn template(destination: &str, data: &str, more: &str) -> String {
    format!("template {{\ndestination = \"{destination}\"\ndata = {}\nsplay = \"0s\"\n{more}\n}}\n", json!(data))
}

const PASSWORD: &str = r#"{{ with nomadVar "nomad/jobs/web" }}{{ .password }}{{ end }}"#;

fn put(server: &Server, password: &str) {
    server.berth(&["var", "put", "nomad/jobs/web", &format!("password={password}")]).ok();
}

#[test]
fn a_task_waits_for_its_variable_and_is_restarted_only_when_that_changes() {
    let mut server = Server::start();
    let env = template("secrets/env", &format!("PASSWORD={PASSWORD}"), "env = true");
    server.run_job(&job_file(
        "web",
        &format!("echo $PASSWORD >> {}; exec sleep 600", server.path("seen")),
        ["", ONE_TRY, &env],
    ));
    server.await_job("web", "it says what it waits for", |job| {
        job.to_string().contains("for the variable nomad/jobs/web")
    });
    put(&server, "first");
    await_lines(&server, "seen", 1);
    let pid = await_pid(&server, "web", None);
    server.restart();
    assert_eq!(await_pid(&server, "web", None), pid);
    put(&server, "second");

    assert_eq!(await_lines(&server, "seen", 2), "first\nsecond\n");
    server.berth(&["stop", "web"]).ok();
    server.shell("! grep -r second data/agent").ok();
}

#[test]
fn a_change_is_acted_on_though_the_agent_is_killed_during_the_splay() {
    let mut server = Server::start();
    put(&server, "first");
    let env = template("secrets/env", &format!("PASSWORD={PASSWORD}"), "env = true").replace("0s", "3s");
    let script = format!("echo $PASSWORD >> {}; exec sleep 600", server.path("seen"));
    server.run_job(&job_file("web", &script, ["", ONE_TRY, &env]));
    await_lines(&server, "seen", 1);
    put(&server, "second");
    let is_owed = "grep -q 'unheeded\":\\[\"' data/agent/live/* -d skip -D skip";
    until("the change is on record", || server.shell(is_owed).status == 0);
    server.restart();

    assert_eq!(await_lines(&server, "seen", 2), "first\nsecond\n");
}

#[test]
fn a_poststop_task_that_lacks_its_variable_does_not_hold_up_the_stop() {
    let server = Server::start();
    let (config, file) = ("config { command = \"true\" }", template("secrets/password", PASSWORD, ""));
    let last =
        format!("task \"last\" {{\ndriver = \"raw_exec\"\nlifecycle {{ hook = \"poststop\" }}\n{config}\n{file}}}");
    server.run_job(&job_file("web", "exec sleep 600", ["", &last, ""]));
    await_pid(&server, "web", None);

    server.berth(&["stop", "web"]).ok();
    assert_tells(&server.job("web"), "the variable nomad/jobs/web, which does not exist");
}

#[test]
fn a_changed_service_rewrites_a_template_and_signals_the_task() {
    let server = Server::start();
    let list = r#"{{ range nomadService "db" }}{{ .Address }}:{{ .Port }}{{ end }} in {{ env "NOMAD_DC" }}"#;
    let file = template("local/peers", &format!("{list}\n"), "change_mode = \"signal\"\nchange_signal = \"SIGHUP\"");
    let script = format!(
        "show() {{ cat local/peers >> {}; }}; trap show HUP; show; while :; do sleep 0.02; done",
        server.path("seen")
    );
    server.run_job(&job_file("web", &script, ["", "", &file]));
    await_lines(&server, "seen", 1);
    let pid = await_pid(&server, "web", None);
    let service = "network {\nport \"p\" { static = 10986 }\n}\nservice {\nname = \"db\"\nport = \"p\"\n}";
    server.run_job(&job_file("db", "exec sleep 600", ["", service, ""]));

    assert_eq!(await_lines(&server, "seen", 2), " in dc1\n127.0.0.1:10986 in dc1\n");
    assert_eq!(await_pid(&server, "web", None), pid);
}

#[test]
fn a_template_neither_reads_nor_writes_outside_its_allocation() {
    let server = Server::start();
    let kept = server.write("outside/kept", "private");
    let link = format!(
        "task \"link\" {{\ndriver = \"raw_exec\"\nlifecycle {{ hook = \"prestart\" }}\nconfig {{\ncommand = \"ln\"\nargs = [\"-s\", \"{}\", \"../alloc/link\"]\n}}\n}}",
        server.path("outside")
    );
    for (name, task) in [
        ("writes", template("${NOMAD_ALLOC_DIR}/link/kept", "changed", "")),
        ("reads", template("local/copy", r#"{{ file "../alloc/link/kept" }}"#, "")),
    ] {
        assert_tells(
            &run_to_end(&server, &once(name, "cat local/copy", &link, &task)),
            "leads out of the allocation's folder",
        );
    }
    assert_eq!(server.read(&kept), "private");
}

#[test]
fn a_downloaded_program_runs_and_a_wrong_checksum_keeps_it_from_running() {
    let server = Server::start();
    server.write("www/greet", "#!/bin/sh\necho hello\n");
    let address = format!("127.0.0.1:{}", free_port());
    let _web = server.launch(server.program("busybox").args(["httpd", "-f", "-p", &address, "-h", "www"]));
    until("the files are served", || std::net::TcpStream::connect(&address).is_ok());
    let digest = server.shell("sha256sum www/greet").ok().stdout[..64].to_owned();
    let job = |name, digest: &str| {
        let artifact = format!(
            "artifact {{\nsource = \"http://{address}/greet\"\noptions {{ checksum = \"sha256:{digest}\" }}\n}}"
        );
        once(name, "", "", &artifact).replace("/bin/sh", "greet")
    };

    assert_eq!(run_to_end(&server, &job("good", &digest))["status"], "complete");
    assert_eq!(output(&server, "good"), "hello\n");
    assert_tells(&run_to_end(&server, &job("bad", &"0".repeat(64))), "checksum");
    assert_eq!(output(&server, "bad"), "");
}
