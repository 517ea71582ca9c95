//! Past its capacity the server refuses quickly, and what keeps things alive gets through.

use std::{io::Write, net::TcpStream};

use berth_tests::eventually;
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
        write!(stream, "POST /v1/commands/RunJob HTTP/1.1\r\n{headers}\r\n\r\n{{").unwrap();
        stream
    };
    let slow_uploads: Vec<_> = (0..8).map(begin_upload).collect();
    let large = || server.api.command("RunJob", json!({"source": "#".repeat(100_000)}));
    let refusal = eventually("the room is taken", || Some(large()).filter(|answer| answer.status == 429));
    assert!(refusal.refused("overloaded").contains("32 MiB") && refusal.headers.contains_key("retry-after"));
    assert_eq!(server.api.command("RenewLease", json!({"lease": lease})).result()["state"], "held");

    drop(slow_uploads);
    eventually("there is room again", || Some(large()).filter(|answer| answer.status != 429)).refused("invalid_spec");
}
