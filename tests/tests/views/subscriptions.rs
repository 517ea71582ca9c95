//! Subscriptions over `graphql-transport-ws`.

use std::{net::TcpStream, thread};

use berth_tests::*;
use serde_json::{Value, json};
use tungstenite::{ClientRequestBuilder, Message, WebSocket};

use crate::scene::register;

#[test]
fn a_subscriber_gets_everything_in_order_before_it_goes_live_and_resumes_after_a_restart() {
    let mut server = Server::with(&["--no-agent"]);
    let write = |api: &Api, prefix: &str| (0..250).map(|job| register(api, &format!("{prefix}-{job}"))).max().unwrap();
    write(&server.api, "before");
    let api = server.api.clone();
    let writer = thread::spawn(move || write(&api, "during"));
    let mut socket = Socket::subscribed(&server.api, "records(after: 0) { position }");
    for position in 1..=400 {
        assert_eq!(socket.next()["records"]["position"], position);
    }
    writer.join().unwrap();
    server.restart();
    let last = register(&server.api, "after");
    let mut socket = Socket::subscribed(&server.api, "records(after: 400) { position }");
    for position in 401..=last {
        assert_eq!(socket.next()["records"]["position"], position);
    }
}

#[test]
fn a_subscription_with_an_end_completes() {
    let server = Server::with(&["--no-agent"]);
    let head = register(&server.api, "first");
    let time = &server.api.graphql("{ records(last: 1) { nodes { time } } }")["records"]["nodes"][0]["time"];
    let subscribed = |bounds: String| Socket::subscribed(&server.api, &format!("records({bounds}) {{ position }}"));
    let complete = Ok(json!({"type": "complete", "id": "1"}));
    assert_eq!(subscribed(format!("to: {head}")).receive(), complete);

    let by_position = subscribed(format!("from: {head}, to: {}", head + 1));
    let by_time = subscribed(format!("from: {head}, until: {}", time.as_i64().unwrap() - 1));
    register(&server.api, "second");
    for (mut socket, positions) in [(by_position, head..head + 2), (by_time, head..head)] {
        positions.for_each(|position| assert_eq!(socket.next()["records"]["position"], position));
        assert_eq!(socket.receive(), complete);
    }
}

#[test]
fn a_subscription_from_past_the_end_is_refused() {
    let server = Server::with(&["--no-agent"]);
    let answer = Socket::subscribed(&server.api, "records(after: 9999) { position }").receive().unwrap();
    assert!(answer.to_string().contains("future_position"), "{answer}");
}

#[test]
fn a_subscription_follows_one_job_through_its_lives() {
    let server = Server::with(&["--no-agent"]);
    register(&server.api, "web");
    let mut job = Socket::subscribed(&server.api, r#"job(name: "web") { name }"#);
    let mut records = Socket::subscribed(&server.api, r#"records(job: "web", after: 0) { command }"#);
    assert_eq!(job.next()["job"], json!({"name": "web"}));
    register(&server.api, "other");
    server.api.command("PurgeJob", json!({"job": "web"})).result();
    assert_eq!(job.next(), json!({"job": null}));
    register(&server.api, "web");
    assert_eq!(job.next()["job"], json!({"name": "web"}));
    for command in ["RunJob", "PurgeJob", "RunJob"] {
        assert_eq!(records.next()["records"]["command"], command);
    }
}

#[test]
fn a_subscriber_that_never_reads_holds_up_nobody_and_loses_nothing() {
    let server = Server::with(&["--no-agent"]);
    // Each record comes to some hundred kilobytes, so that together they fill the socket's buffers.
    let copies: String = (0..400).map(|copy| format!("copy{copy}: json ")).collect();
    let mut idle = Socket::subscribed(&server.api, &format!("records(after: 0) {{ position {copies} }}"));
    let mut attentive = Socket::subscribed(&server.api, "position");
    let last = (0..60).map(|job| register(&server.api, &format!("job-{job}"))).max().unwrap();
    while attentive.next()["position"] != last {}
    assert_eq!(server.api.graphql("{ jobs { totalCount } }")["jobs"]["totalCount"], 60);
    for position in 1..=last {
        assert_eq!(idle.next()["records"]["position"], position);
    }
}

#[test]
fn the_protocol_and_the_token_are_checked() {
    let server = Server::with(&["--no-agent"]);
    let subscribe = |query: &str| json!({"type": "subscribe", "id": "1", "payload": {"query": query}});
    assert_eq!(Socket::open(&server.api).exchange(subscribe("{ position }")), Err(4401));
    assert_eq!(Socket::open(&server.api).exchange(json!({"type": "connection_init"})), Err(4403));
    assert_eq!(Socket::open(&server.api).exchange(json!({"type": "shout"})), Err(4400));

    let mut socket = Socket::greeted(&server.api);
    assert_eq!(socket.exchange(json!({"type": "ping"})), Ok(json!({"type": "pong"})));
    for query in ["subscription { colour }", "subscription { position(after: -1) }", &"{a".repeat(9999)] {
        assert_eq!(socket.exchange(subscribe(query)).unwrap()["type"], "error", "{query:.40}");
    }
    assert_eq!(socket.exchange(subscribe("subscription { position }")).unwrap()["type"], "next");
    assert_eq!(socket.exchange(subscribe("subscription { position }")), Err(4409));

    let created = server.api.command("CreateToken", json!({"name": "viewer", "role": "read"}));
    let viewer = server.api.with_token(created.result()["secret"].as_str().unwrap());
    let mut socket = Socket::subscribed(&viewer, &format!("position(after: {})", created.position()));
    server.berth(&["token", "revoke", "viewer"]).ok();
    // The views may show the revocation itself just before it takes effect, but nothing that comes after it.
    let later = register(&server.api, "later");
    let mut received = socket.receive();
    if received.as_ref().is_ok_and(|message| message["payload"]["data"]["position"] == later - 1) {
        received = socket.receive();
    }
    assert_eq!(received, Err(4403));
}

struct Socket(WebSocket<TcpStream>);

impl Socket {
    fn open(api: &Api) -> Self {
        let address = api.url.trim_start_matches("http://");
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = ClientRequestBuilder::new(format!("ws://{address}/graphql").parse().unwrap());
        Self(tungstenite::client(request.with_sub_protocol("graphql-transport-ws"), stream).unwrap().0)
    }

    fn greeted(api: &Api) -> Self {
        let mut socket = Self::open(api);
        let greeting =
            json!({"type": "connection_init", "payload": {"Authorization": format!("Bearer {}", api.token)}});
        assert_eq!(socket.exchange(greeting), Ok(json!({"type": "connection_ack"})));
        socket
    }

    fn subscribed(api: &Api, field: &str) -> Self {
        let mut socket = Self::greeted(api);
        socket
            .send(json!({"type": "subscribe", "id": "1", "payload": {"query": format!("subscription {{ {field} }}")}}));
        socket
    }

    fn next(&mut self) -> Value {
        let mut message = self.receive().unwrap();
        assert_eq!(message["type"], "next", "{message}");
        message["payload"]["data"].take()
    }

    fn exchange(&mut self, message: Value) -> Result<Value, u16> {
        self.send(message);
        self.receive()
    }

    fn send(&mut self, message: Value) {
        self.0.send(message.to_string().into()).unwrap();
    }

    /// A message, or the code with which the server closed.
    fn receive(&mut self) -> Result<Value, u16> {
        match self.0.read().unwrap() {
            Message::Close(frame) => Err(frame.unwrap().code.into()),
            message => Ok(serde_json::from_slice(&message.into_data()).unwrap()),
        }
    }
}
