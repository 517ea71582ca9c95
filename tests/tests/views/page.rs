//! The web page in headless Chromium. The steps are in `query-api/web/test`.

use std::{env, process::Command, thread};

use berth_tests::*;

use crate::scene;

#[test]
fn the_page_shows_a_cell_and_acts_on_it() {
    browse(&scene::harbour(), "harbour.js");
}

#[test]
fn the_page_works_with_ten_thousand_jobs() {
    const CLIENTS: usize = 16;
    let server = Server::with(&["--no-agent"]);
    thread::scope(|scope| {
        for client in 0..CLIENTS {
            let api = &server.api;
            scope.spawn(move || {
                (client..10_000).step_by(CLIENTS).map(|job| scene::register(api, &format!("job-{job:04}"))).max()
            });
        }
    });
    browse(&server, "crowd.js");
}

fn browse(server: &Server, script: &str) {
    let web = repository().join("query-api/web");
    assert!(Command::new(web.join("install")).status().expect("a shell").success(), "npm cannot install the packages");
    let mut node = server.program("node");
    node.arg(web.join("test").join(script)).env("BERTH_BIN", binary());
    node.envs(env::var_os("BERTH_SCREENSHOTS").map(|folder| ("BERTH_SCREENSHOTS", folder)));
    let output = node.output().expect("Node.js is installed");
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
}
