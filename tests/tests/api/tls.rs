//! HTTPS for clients and agents.

use berth_tests::{Sandbox, Server, service};

const MAKE_CERTIFICATES: &str = "set -e
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
openssl req -x509 $key -subj /CN=stranger -keyout stranger.key -out stranger.pem
openssl req $key -subj /CN=berth -keyout berth.key -out berth.csr
echo subjectAltName=IP:127.0.0.1 > names
openssl x509 -req -in berth.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out berth.pem";

#[test]
fn clients_and_agents_verify_the_server() {
    let sandbox = Sandbox::new();
    sandbox.shell(MAKE_CERTIFICATES).ok();
    sandbox.berth(&["serve", "--tls-cert", "berth.pem", "--tls-key", "stranger.key"]).exits(2).says("stranger.key");

    let flags = ["--no-agent", "--tls-cert", "berth.pem", "--tls-key", "berth.key"];
    let server = Server::start_in(&sandbox.with_env("BERTH_CACERT", "ca.pem"), "data", &flags);
    assert!(server.api.url.starts_with("https://"));
    let _agent = server.agent("worker", &[]);
    server.write("web.nomad", service("web", "echo over-tls; exec sleep 600"));
    server.berth(&["run", "web.nomad"]).ok();
    server.spawn(&["logs", "web", "-f"]).await_line("over-tls");

    server.berth(&["status", "--ca-file", "stranger.pem"]).exits(69).says("certificate");
    server.spawn(&["agent", "--data", "wary", "--ca-file", "stranger.pem"]).await_line("certificate");
}

#[test]
fn a_self_signed_certificate_is_trusted_only_if_it_is_named_and_fits() {
    let sandbox = Sandbox::new();
    for name in ["own", "other"] {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let marks = "-addext subjectAltName=IP:127.0.0.1";
        sandbox
            .shell(&format!("openssl req -x509 {key} -subj /CN=berth {marks} -keyout {name}.key -out {name}.pem"))
            .ok();
    }
    let flags = ["--no-agent", "--tls-cert", "own.pem", "--tls-key", "own.key"];
    let server = Server::start_in(&sandbox.with_env("BERTH_CACERT", "own.pem"), "data", &flags);
    let _agent = server.agent("worker", &[]);
    server.berth(&["status"]).ok();

    server.berth(&["status", "--ca-file", "other.pem"]).exits(69).says("self-signed");
    let by_another_name = server.api.url.replace("127.0.0.1", "localhost");
    server.berth(&["status", "--addr", &by_another_name]).exits(69).says("not valid for name");
    server.berth(&["status", "--addr", &server.api.url.replace("https:", "http:")]).exits(69).says("try https://");
}
