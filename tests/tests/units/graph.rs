//! `berth graph`.

use berth_tests::Server;

use crate::unit;

fn loaded() -> Server {
    let server = Server::start();
    for (name, relations) in [
        ("web", "Requires=api.service\nAfter=api.service\nWants=cache.service"),
        ("api", "BindsTo=db.service"),
        ("db", "Before=api.service\nPartOf=api.service"),
        ("alone", ""),
    ] {
        unit(&server, name, relations, "ExecStart=/bin/sleep infinity");
    }
    server.berth(&["load", "units"]).ok();
    server
}

#[test]
fn the_tree_draws_each_job_once_and_can_be_turned_round() {
    let server = loaded();
    let expected = "\
web (inactive)
├─ requires, after api (inactive)
│  └─ binds-to, after db (inactive)
│     └─ part-of api (inactive, see above)
└─ wants cache (not loaded)
";
    assert_eq!(server.berth(&["graph"]).ok().stdout, expected);
    server.berth(&["graph", "api"]).ok().never_says("web");
    server.berth(&["graph", "db", "--reverse"]).ok().says("└─ required-by, before web").never_says("cache");
    assert_eq!(server.berth(&["graph", "alo"]).ok().stdout, "alone (inactive)\n");
    server.berth(&["graph", "wbe"]).exits(1).says("web");
}

#[test]
fn dot_and_json_hold_the_same_dependencies() {
    let server = loaded();
    server.berth(&["graph", "--dot"]).ok().says("digraph").says(r#""api" -> "db" [label="binds-to, after"];"#);
    let rows = server.berth(&["graph", "api", "--json"]).ok().json();
    let kinds: Vec<_> = rows["dependencies"].as_array().expect("a list").iter().map(|row| &row["kind"]).collect();
    assert_eq!(kinds, ["binds-to", "after", "part-of"]);
}
