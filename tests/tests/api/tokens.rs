//! Tokens: their roles, their ends and their secrecy.

use berth_tests::{Answer, Server, http_client, service, until};
use serde_json::json;

use crate::{apply_semaphore, head, is_stored, loading, quiet_server, with_new_token};

#[test]
fn every_route_but_health_needs_a_token() {
    let server = quiet_server();
    let (before, client) = (head(&server.api), http_client().build().unwrap());
    let document = server.api.get("/v1/openapi.json").body;
    for (path, item) in document["paths"].as_object().unwrap() {
        let (method, operation) = item.as_object().unwrap().iter().next().unwrap();
        let url = format!("{}{}", server.api.url, path.replace(['{', '}'], ""));
        let request = || client.request(method.to_uppercase().parse().unwrap(), &url);
        for answer in [request(), request().bearer_auth("wrong")].map(|request| Answer::to(request).unwrap()) {
            let is_open = ["/healthz", "/readyz"].contains(&path.as_str());
            assert_eq!(operation["security"].is_null(), is_open);
            assert_eq!(answer.status, if is_open { 200 } else { 401 }, "{path}: {}", answer.text);
        }
    }
    assert_eq!(head(&server.api), before);
}

#[test]
fn each_role_may_do_its_part_and_no_more() {
    let server = quiet_server();
    apply_semaphore(&server.api, "lock");
    let roles = [("agent", 0), ("read", 1), ("lease", 2), ("operate", 3), ("admin", 4)];
    for (role, allowed) in roles {
        let api = with_new_token(&server.api, json!({"role": role, "node": (role == "agent").then_some("worker")}));
        let statuses = [
            api.get("/v1/status"),
            api.command("AcquireLease", json!({"pool": "lock"})),
            api.command("RunJob", loading(role)),
            api.command("CreateToken", json!({"role": "admin"})),
        ]
        .map(|answer| answer.status);
        assert_eq!(statuses, [0, 1, 2, 3].map(|index| if index < allowed { 200 } else { 403 }), "{role}");
    }
}

#[test]
fn only_its_owner_or_an_operator_renews_or_releases_a_lease() {
    let server = quiet_server();
    apply_semaphore(&server.api, "lock");
    let [owner, other, operator] =
        ["lease", "lease", "operate"].map(|role| with_new_token(&server.api, json!({"role": role})));
    let lease = json!({"lease": owner.command("AcquireLease", json!({"pool": "lock"})).result()["lease"]});
    other.command("RenewLease", lease.clone()).refused("forbidden");
    other.command("ReleaseLease", lease.clone()).refused("forbidden");
    owner.command("RenewLease", lease.clone()).result();
    operator.command("ReleaseLease", lease).result();
}

#[test]
fn a_token_outlives_a_restart_and_ends_when_revoked_or_expired() {
    let mut server = quiet_server();
    let secret = server.berth(&["token", "create", "ci", "--role", "read"]).ok().stdout;
    let api = server.api.with_token(secret.trim());
    server.restart();
    server.berth(&["token", "list"]).ok().says("ci").never_says(secret.trim());
    assert_eq!(api.get("/v1/status").status, 200);
    server.berth(&["token", "revoke", "ci"]).ok();
    api.get("/v1/status").refused("unauthorized");

    let brief = with_new_token(&server.api, json!({"role": "read", "ttl": "100ms"}));
    until("the token expires", || brief.get("/v1/status").status != 200);
    assert!(brief.get("/v1/status").refused("unauthorized").contains("expired"));
}

#[test]
fn a_revoked_token_loses_the_output_that_it_follows() {
    let server = Server::start();
    let script = "echo public; until [ -e local/go ]; do sleep 0.05; done; echo private; exec sleep 600";
    server.run_job(&service("web", script));
    server.await_state("web", "active");
    let secret = server.berth(&["token", "create", "guest", "--role", "read"]).ok().stdout;
    let mut logs = server.with_env("BERTH_TOKEN", secret.trim()).spawn(&["logs", "-f", "web"]);
    logs.await_line("public");
    server.berth(&["token", "revoke", "guest"]).ok();
    server.berth(&["exec", "web", "--", "touch", "local/go"]).ok();
    logs.wait().exits(1).says("revoked").never_says("private");
    until("the line is there for others", || server.berth(&["logs", "web"]).ok().stdout.contains("private"));
}

#[test]
fn a_secret_is_given_again_to_a_retry_but_never_stored() {
    let server = quiet_server();
    let create = || server.api.try_command("CreateToken", &json!({"role": "read"}), Some("key")).unwrap().result();
    let token = create();
    assert_eq!(create(), token);
    assert!(is_stored(&server, token["id"].as_str().unwrap()));
    assert!(!is_stored(&server, token["secret"].as_str().unwrap()));
    assert!(!server.api.get("/v1/export").text.contains(&server.api.token));
}
