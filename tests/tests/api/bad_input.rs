//! Bad input gets a 4xx with the cause, and writes nothing.

use std::io::Cursor;

use berth_tests::{Answer, Api};
use reqwest::{Method, blocking::Body};
use serde_json::{Value, json};

use crate::{head, loading, quiet_server};

#[test]
fn a_broken_body_is_refused_with_its_cause() {
    let server = quiet_server();
    let before = head(&server.api);
    let deep = format!("{{\"job\": {}", "[".repeat(100_000));
    let cases: [(&str, &[u8], &str); 10] = [
        ("PurgeJob", b"{\"job\": ", "not valid JSON"),
        ("PurgeJob", b"{\"job\": \"a\"} more", "trailing"),
        ("PurgeJob", b"[\"a\"]", "must be a JSON object"),
        ("PurgeJob", b"{\"job\": \"\xff\"}", "not UTF-8"),
        ("PurgeJob", b"", "missing field `job`"),
        ("PurgeJob", b"{\"job\": \"a\", \"force\": true}", "unknown field `force`"),
        ("PurgeJob", deep.as_bytes(), "job"),
        ("EnqueueStart", br#"{"job": "a", "mode": "politely"}"#, "mode"),
        ("ScaleJob", br#"{"job": "a", "count": -1}"#, "count"),
        ("AcquireLease", br#"{"pool": "a", "ttl": "soon"}"#, "ttl"),
    ];
    for (name, body, cause) in cases {
        let answer = send(&server.api, name, body.to_vec());
        assert!(answer.refused("invalid_request").contains(cause), "{}", answer.text);
        assert_eq!(answer.headers["content-type"], "application/problem+json");
    }
    assert_eq!(head(&server.api), before);
}

#[test]
fn a_broken_deep_or_costly_job_is_refused() {
    let server = quiet_server();
    let before = head(&server.api);
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let costly = (0..9).fold("1".to_owned(), |inner, level| format!("[for x{level} in {ten} : {inner}]"));
    let sources = [
        "job \"a\" {\n  group {{\n}".to_owned(),
        format!("job \"a\" {{ region = {} }}", "[".repeat(5000)),
        format!("job \"a\" {{ {} }}", "group \"g\" {\n".repeat(5000)),
        format!("job \"a\" {{ datacenters = {costly} }}"),
        "job \"a\" { priority = 1 % 0 }".to_owned(),
    ];
    for source in sources {
        let refusal = server.api.command("RunJob", json!({"source": source, "filename": "bad.nomad"}));
        assert!(refusal.refused("invalid_spec").starts_with("bad.nomad:"), "{}", refusal.text);
    }
    let deep_spec = format!("{{\"spec\": {{\"name\": {}{}}}}}", "[".repeat(50_000), "]".repeat(50_000));
    send(&server.api, "RunJob", deep_spec).refused("invalid_spec");
    server.api.command("RunJob", json!({})).refused("invalid_spec");
    assert_eq!(head(&server.api), before);
    server.api.command("RunJob", loading("good")).result();
}

#[test]
fn a_job_cannot_make_the_server_read_a_file() {
    let server = quiet_server();
    let file = server.write("private.txt", "not for clients");
    let source = berth_tests::job_file("a", "true", [&format!("meta {{ text = file({file:?}) }}"), "", ""]);
    assert!(
        !server.api.command("RunJob", json!({"source": source})).refused("invalid_spec").contains("not for clients")
    );
}

#[test]
fn a_huge_body_is_refused_whether_or_not_its_size_is_announced() {
    let server = quiet_server();
    let huge = json!({"source": "#".repeat(5 << 20)}).to_string();
    for body in [Body::from(huge.clone()), Body::new(Cursor::new(huge))] {
        let answer = send(&server.api, "RunJob", body);
        assert!(answer.status == 413 && answer.refused("too_large").contains("4 MiB"));
    }
    let mut large = loading("large");
    large["source"] = format!("# {}\n{}", "x".repeat(3 << 20), large["source"].as_str().unwrap()).into();
    server.api.command("RunJob", large).result();
}

#[test]
fn a_body_may_have_a_bom_and_crlf() {
    let server = quiet_server();
    let body = format!("\u{feff}{:#}", loading("windows")).replace('\n', "\r\n");
    assert_eq!(send(&server.api, "RunJob", body).result()["job"], "windows");
}

#[test]
fn a_wrong_command_route_or_method_is_a_problem_too() {
    let server = quiet_server();
    server.api.command("MakeCoffee", json!({})).refused("unknown_command");
    server.api.get("/v2/jobs").refused("not_found");
    server.api.get("/v1/commands/RunJob").refused("method_not_allowed");
    server.api.get("/v1/output/0123456789abcdef/task").refused("not_found");
    server.api.get("/v1/output/0123456789abcdef/task?follow=perhaps").refused("invalid_request");
}

#[test]
fn every_documented_command_survives_odd_values_in_each_field() {
    let server = quiet_server();
    let document = server.api.get("/v1/openapi.json").body;
    let odd = [json!(""), json!("\u{0}\n"), json!("x".repeat(300)), json!(-1), json!(u64::MAX), json!([[]]), json!({})];
    let mut commands = 0;
    for (path, item) in document["paths"].as_object().unwrap() {
        let Some(name) = path.strip_prefix("/v1/commands/") else { continue };
        let schema = &item["post"]["requestBody"]["content"]["application/json"]["schema"];
        let required = schema["required"].as_array().into_iter().flatten();
        let plain: Value = required.map(|field| (field.as_str().unwrap(), json!("a"))).collect();
        for field in schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys()) {
            for value in &odd {
                let mut body = plain.clone();
                body[field] = value.clone();
                let answer = server.api.command(name, body);
                assert!(answer.status < 500 && answer.body["code"] != "unknown_command", "{name}: {}", answer.text);
            }
        }
        commands += 1;
    }
    assert!(commands > 30);
}

fn send(api: &Api, name: &str, body: impl Into<Body>) -> Answer {
    Answer::to(api.request(Method::POST, &format!("/v1/commands/{name}")).body(body)).unwrap()
}
