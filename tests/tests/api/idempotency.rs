//! A repeated command acts once.

use std::thread;

use berth_tests::{Answer, Api};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{apply_semaphore, head, quiet_server, with_new_token};

#[test]
fn a_repeat_gets_the_first_answer_even_at_once_or_after_a_kill() {
    let mut server = quiet_server();
    apply_semaphore(&server.api, "lock");
    let (api, body, before) = (server.api.clone(), json!({"pool": "lock", "ttl": "1h"}), head(&server.api));
    let answers: Vec<_> = thread::scope(|scope| {
        let senders: Vec<_> = (0..8).map(|_| scope.spawn(|| acquire(&api, &body, "key"))).collect();
        senders.into_iter().map(|sender| sender.join().unwrap().body).collect()
    });
    assert_eq!(answers[0]["result"]["state"], "held");
    assert!(answers.iter().all(|answer| *answer == answers[0]));

    server.restart();
    assert_eq!(head(&api), before + 1);
    let respelled =
        api.request(Method::POST, "/v1/commands/AcquireLease").body("{ \"ttl\": \"1h\",\n\"pool\": \"lock\" }");
    assert_eq!(Answer::to(respelled.header("Idempotency-Key", "key")).unwrap().body, answers[0]);
}

#[test]
fn a_key_belongs_to_one_request_of_one_actor() {
    let server = quiet_server();
    apply_semaphore(&server.api, "lock");
    let body = json!({"pool": "lock"});
    let first = acquire(&server.api, &body, "key").result();
    acquire(&server.api, &json!({"pool": "lock", "priority": 1}), "key").refused("idempotency_key_reused");
    let other = with_new_token(&server.api, json!({"role": "lease"}));
    assert_ne!(acquire(&other, &body, "key").result()["lease"], first["lease"]);
    acquire(&server.api, &body, &"k".repeat(257)).refused("invalid_request");
}

#[test]
fn a_refusal_does_not_use_up_its_key() {
    let server = quiet_server();
    let body = json!({"pool": "lock"});
    assert_eq!(acquire(&server.api, &body, "key").status / 100, 4);
    apply_semaphore(&server.api, "lock");
    assert_eq!(acquire(&server.api, &body, "key").result()["state"], "held");
}

#[test]
fn a_repeat_of_what_changed_nothing_does_not_undo_later_work() {
    let server = quiet_server();
    let apply = |limit, key| {
        let body = json!({"source": format!("pool \"p\" {{ limit = {limit} }}"), "filename": "p.hcl"});
        server.api.try_command("ApplyPool", &body, key).unwrap()
    };
    apply(1, None).result();
    let first = apply(1, Some("key")).body;
    let later = apply(5, None).position();

    assert_eq!((apply(1, Some("key")).body, head(&server.api)), (first, later));
    apply(7, Some("key")).refused("idempotency_key_reused");
}

fn acquire(api: &Api, body: &Value, key: &str) -> Answer {
    api.try_command("AcquireLease", body, Some(key)).unwrap()
}
