//! Services' checks, and the restarts that they ask for.

use berth_tests::{Server, in_own_network, job_file, until};

use crate::*;

/// Another program may have the port that berth picks, so a test that probes it has a network of its own.
const PORT: &str = "network {\nport \"web\" {}\n}";

fn checked(check: &str) -> String {
    format!(
        "service {{\nname = \"${{NOMAD_JOB_NAME}}-api\"\nport = \"web\"\ncheck {{\ninterval = \"1s\"\ntimeout = \"20s\"\n{check}\n}}\n}}"
    )
}

fn is_listed(server: &Server, job: &str) -> bool {
    server.api.get(&format!("/v1/service/{job}-api")).body.as_array().is_some_and(|instances| !instances.is_empty())
}

#[test]
fn a_service_is_listed_only_while_its_check_passes() {
    in_own_network(|| {
        let server = Server::start();
        let listen =
            format!("{}; exec busybox httpd -f -p $NOMAD_ADDR_web -h {}", gate(&server, "www"), server.path("www"));
        let script = format!(
            "type = \"script\"\ncommand = \"sh\"\nargs = [\"-c\", \"echo no page; test -e {}\"]",
            server.path("www/ok")
        );
        let kinds = [("tcp", "type = \"tcp\""), ("http", "type = \"http\"\npath = \"/ok\""), ("script", &script)];
        for (name, check) in kinds {
            server.run_job(&job_file(name, &listen, ["", PORT, &checked(check)]));
            server.await_job(name, "its check fails", |job| job.to_string().contains("-api fails"));
            assert!(!is_listed(&server, name) && server.job(name)["state"] == "activating");
        }
        let page = server.write("www/ok", "fine");
        for (name, _) in kinds {
            server.await_state(name, "active");
            assert!(is_listed(&server, name));
        }
        std::fs::remove_file(page).unwrap();

        until("two have left the catalogue", || !is_listed(&server, "http") && !is_listed(&server, "script"));
        assert!(is_listed(&server, "tcp"));
        assert_tells(&server.job("http"), "answered 404");
        assert_tells(&server.job("script"), "status 1: no page");
    });
}

#[test]
fn a_failing_check_restarts_its_task_by_the_restart_policy() {
    in_own_network(|| {
        let server = Server::start();
        let check = checked("type = \"tcp\"\ncheck_restart {\nlimit = 1\ngrace = \"100ms\"\n}");
        let group = format!("{PORT}\nrestart {{\nattempts = 1\ndelay = \"10ms\"\n}}");
        let allocation = run_to_end(&server, &job_file("deaf", "exec sleep 600", ["", &group, &check]));

        assert_eq!((&allocation["status"], &allocation["tasks"][0]["restarts"]), (&"failed".into(), &1.into()));
        assert_tells(&allocation, "the check deaf-api fails: cannot connect");
    });
}

#[test]
fn a_task_leaves_the_catalogue_before_its_shutdown_delay() {
    let server = Server::start();
    let service = "shutdown_delay = \"10m\"\nservice {\nname = \"web-api\"\nport = \"web\"\n}";
    server.run_job(&job_file("web", "exec sleep 600", ["", PORT, service]));
    let pid = await_pid(&server, "web", None);
    until("it is listed", || is_listed(&server, "web"));
    server.berth(&["stop", "web", "--no-block"]).ok();

    until("it has left the catalogue", || !is_listed(&server, "web"));
    server.berth(&["exec", "web", "--", "kill", "-0", &pid.to_string()]).ok();
}
