//! What all commands have in common.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use berth_tests::{Sandbox, Server, batch, free_port, in_own_network, service};
use serde_json::json;

use crate::run;

#[test]
fn every_command_has_help_a_man_page_and_completions() {
    let sandbox = Sandbox::new();
    sandbox.berth(&["man", "--all", "pages"]).ok();
    sandbox.shell("cat pages/berth-lease-run.1").ok().says(".SH EXAMPLES\n.nf\nberth lease run").never_says("EXTRA");
    sandbox.berth(&["man"]).ok().says(".SH \"EXIT STATUS\"").never_says("berth\\-help");
    let completions = sandbox.berth(&["completions", "bash"]).ok().stdout;
    sandbox.shell("berth completions bash | bash -n").ok();
    let help = sandbox.berth(&["--help"]).ok().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"up") && commands.contains(&"man"), "{help}");
    for command in commands.into_iter().filter(|command| *command != "help") {
        sandbox.berth(&[command, "--help"]).ok().says("Example");
        assert!(sandbox.exists(&format!("pages/berth-{command}.1")) && completions.contains(command), "{command}");
    }
}

#[test]
fn bad_usage_exits_with_2_and_is_json_if_asked() {
    let sandbox = Sandbox::new();
    sandbox.berth(&["statsu"]).exits(2).says("status");
    sandbox.berth(&["ps"]).exits(2).says("`berth status` lists");
    sandbox.berth(&["pool", "ps"]).exits(2).never_says("`berth status`");
    let error = sandbox.berth(&["stop", "web", "--mode", "gently", "--json"]).exits(2).json();
    assert!(error["code"] == "usage" && error["detail"].as_str().unwrap().contains("replace-irreversibly"), "{error}");
    assert_eq!(sandbox.berth(&["run", "missing.nomad", "--json"]).exits(2).json()["file"], "missing.nomad");
}

#[test]
fn without_a_server_the_status_is_69() {
    in_own_network(|| {
        let sandbox = Sandbox::new();
        sandbox.berth(&["status"]).exits(69).says("berth serve");
        assert_eq!(sandbox.berth(&["stop", "web", "--json"]).exits(69).json()["code"], "no_server");
    });
}

#[test]
fn the_local_server_is_found_by_its_folder_and_its_token_goes_to_no_other() {
    let sandbox = Sandbox::new();
    let _local = Server::start_in(&sandbox, ".local/state/berth", &["--no-agent"]);
    assert_eq!(sandbox.berth(&["status", "--json"]).ok().json()["jobs"], json!([]));
    sandbox.berth(&["doctor"]).ok().says("its log holds");

    let same_token = sandbox.path(".local/state/berth/admin.token");
    let other = Server::start_in(&sandbox, "other", &["--no-agent", "--token-file", &same_token]);
    sandbox.with_env("BERTH_ADDR", &other.api.url).berth(&["status"]).exits(1).says("set BERTH_TOKEN");
}

#[test]
fn a_client_passes_over_an_address_that_does_not_answer() {
    let server = Server::with(&["--no-agent"]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = format!("http://{},{}", silent.local_addr().unwrap(), server.api.url);
    server.with_env("BERTH_ADDR", addresses).berth(&["status"]).ok().says("No jobs");
}

#[test]
fn a_client_tells_what_a_server_has_said_rather_than_that_another_is_absent() {
    let ailing = TcpListener::bind("127.0.0.1:0").unwrap();
    let addresses = format!("{},127.0.0.1:{}", ailing.local_addr().unwrap(), free_port());
    thread::spawn(move || {
        let problem = json!({"code": "unavailable", "detail": "the log is unavailable"}).to_string();
        for mut client in ailing.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            write!(client, "HTTP/1.1 503 \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{problem}", problem.len())
                .ok();
            io::copy(&mut client, &mut io::sink()).ok();
        }
    });
    let sandbox = Sandbox::new().with_env("BERTH_ADDR", addresses).with_env("BERTH_TOKEN", "any");

    let told = sandbox.spawn(&["gc"]).await_line("trying again");
    assert!(told.contains("the log is unavailable"), "{told}");
}

#[test]
fn a_prefix_serves_to_read_but_not_to_change_and_a_slip_gets_a_suggestion() {
    let server = Server::with(&["--no-agent"]);
    for name in ["website", "worker"] {
        server.berth(&["load", &server.write("job.nomad", service(name, "true"))]).ok();
    }
    assert_eq!(server.berth(&["status", "we", "--json"]).ok().json()["name"], "website");
    server.berth(&["status", "w"]).exits(1).says("website").says("worker");
    server.berth(&["purge", "we"]).exits(1).says("did you mean website");
    server.berth(&["logs", "wroker"]).exits(1).says("did you mean worker");
    server.berth(&["load", &server.write("pools.hcl", "pool \"deploys\" { limit = 1 }")]).ok();
    server.berth(&["pool", "status", "deplys"]).exits(1).says("did you mean deploys");
    assert_eq!(server.berth(&["start", "nothing", "--json"]).exits(1).json()["code"], "not_found");
}

#[test]
fn one_wrong_name_does_not_keep_the_others_from_their_turn() {
    let server = Server::start();
    for name in ["first", "last"] {
        run(&server, &service(name, "exec sleep 600")).ok();
    }
    server.berth(&["stop", "first", "missing", "last"]).exits(1).says("missing").says("last: inactive");
    server.berth(&["purge", "first", "missing", "absent", "last"]).exits(1).says("missing").says("absent");
    assert_eq!(server.berth(&["status", "--json"]).ok().json()["jobs"], json!([]));
}

#[test]
fn colour_is_for_terminals_and_never_comes_from_a_file() {
    let server = Server::with(&["--no-agent"]);
    server.write("tricky.service", "[Unit]\nDescription=\u{1b}]0;title\u{7}\n[Service]\nExecStart=/bin/true\n");
    server.berth(&["load", "tricky.service"]).ok();
    server.berth(&["status", "tricky"]).ok().never_says("\u{1b}");

    let on_terminal = |sandbox: &Sandbox| sandbox.shell("TERM=xterm script -qec 'berth status tricky' /dev/null").ok();
    on_terminal(&server).says("\u{1b}[1m").never_says("\u{1b}]");
    on_terminal(&server.with_env("NO_COLOR", "1")).never_says("\u{1b}");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let server = Server::start();
    run(&server, &batch("count", "seq 200000")).ok();
    server.await_state("count", "inactive");
    let ran = server.shell("(berth logs count; echo $? >&2) | head -n 1").ok();
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("1\n", "0\n"));
}
