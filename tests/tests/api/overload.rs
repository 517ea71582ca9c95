//! Past its capacity the server refuses quickly, and what keeps things alive gets through.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use berth_tests::{PATIENCE, eventually};
use serde_json::json;

use crate::{apply_semaphore, quiet_server};

#[test]
fn large_bodies_share_a_bounded_room_that_renewals_do_not_need() {
    let server = quiet_server();
    apply_semaphore(&server.api, "lock");
    let lease = server.api.command("AcquireLease", json!({"pool": "lock", "ttl": "1h"})).result()["lease"].clone();
    let begin_upload = |_| {
        let mut stream = TcpStream::connect(server.api.url.trim_start_matches("http://")).unwrap();
        let headers =
            format!("Host: berth\r\nAuthorization: Bearer {}\r\nContent-Length: {}", server.api.token, 4 << 20);
        write!(stream, "POST /v1/commands/RunJob HTTP/1.1\r\n{headers}\r\nExpect: 100-continue\r\n\r\n").unwrap();
        // The server asks for the body once it has set room aside.
        let mut answer = [0; 12];
        stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.read_exact(&mut answer)).unwrap();
        assert_eq!(&answer, b"HTTP/1.1 100");
        stream
    };
    let slow_uploads: Vec<_> = (0..8).map(begin_upload).collect();
    let large = || server.api.command("RunJob", json!({"source": "#".repeat(100_000)}));
    let refusal = large();
    assert_eq!(refusal.status, 429, "{}", refusal.text);
    assert!(refusal.refused("overloaded").contains("32 MiB") && refusal.headers.contains_key("retry-after"));
    assert_eq!(server.api.command("RenewLease", json!({"lease": lease})).result()["state"], "held");

    drop(slow_uploads);
    eventually("there is room again", || Some(large()).filter(|answer| answer.status != 429)).refused("invalid_spec");
}
