//! Queries.

use berth_tests::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::scene::{self, ask, column, register};

#[test]
fn every_field_of_the_schema_answers_and_every_key_of_a_row_is_a_field() {
    let server = scene::harbour();
    let fields = "fields { name type { name ofType { name ofType { name ofType { name } } } } }";
    let types =
        server.api.graphql(&format!("{{ __schema {{ types {{ name {fields} }} }} }}"))["__schema"]["types"].take();
    let lists = fields_of(&types, "Query").filter_map(|(root, list)| Some((root, list.strip_suffix("Connection")?)));
    for (root, node) in lists {
        let found = server.api.graphql(&format!("{{ {root} {{ nodes {} }} }}", selection(&types, node)));
        let nodes = found[root]["nodes"].as_array().unwrap();
        assert!(!nodes.is_empty(), "the scene has no {root}");
        nodes.iter().filter(|_| root != "pools").for_each(|node| assert_agree(&node["json"], node, root));
    }
    let (why, difference) = (selection(&types, "Why"), selection(&types, "Difference"));
    let found = server
        .api
        .graphql(&format!(r#"{{ why(name: "trainer") {why} waits {why} diff(from: 3, to: 30) {difference} }}"#));
    for answer in [&found["why"], &found["waits"], &found["diff"][0]] {
        assert_agree(&answer["json"], answer, "the rest");
    }
}

/// Each field's name, and that of its type.
fn fields_of<'a>(types: &'a Value, name: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let definition = types.as_array().unwrap().iter().find(|definition| definition["name"] == name).unwrap();
    definition["fields"].as_array().into_iter().flatten().map(|field| {
        let mut wrappers = std::iter::successors(Some(&field["type"]), |outer| outer.get("ofType"));
        (field["name"].as_str().unwrap(), wrappers.find_map(|wrapper| wrapper["name"].as_str()).unwrap())
    })
}

/// Every field, all the way down, but for what is inside lists.
fn selection(types: &Value, name: &str) -> String {
    let field = |(field, kind): (&str, &str)| match kind.ends_with("Connection") {
        true => format!("{field}(first: 1) {{ totalCount }}"),
        false => format!("{field} {}", selection(types, kind)),
    };
    let fields: Vec<_> = fields_of(types, name).map(field).collect();
    if fields.is_empty() { String::new() } else { format!("{{ {} }}", fields.join(" ")) }
}

fn assert_agree(row: &Value, answer: &Value, place: &str) {
    match (row, answer) {
        _ if row == answer => {}
        (Value::Object(row), Value::Object(answer)) => {
            for (key, value) in row {
                let field = answer.iter().find(|(field, _)| field.to_lowercase() == key.replace('_', ""));
                let (_, answer) = field.unwrap_or_else(|| panic!("the schema lacks {place}.{key}"));
                assert_agree(value, answer, &format!("{place}.{key}"));
            }
        }
        (Value::Array(row), Value::Array(answer)) if row.len() == answer.len() => {
            row.iter().zip(answer).for_each(|(row, answer)| assert_agree(row, answer, place));
        }
        _ => panic!("{place} is {row} in the row and {answer} in the answer"),
    }
}

#[test]
fn lists_are_filtered_and_secrets_stay_out() {
    let server = scene::harbour();
    let find = |list: &str, field: &str| {
        column(&server.api.graphql(&format!("{{ list: {list} {{ nodes {{ {field} }} }} }}"))["list"], field)
    };
    assert_eq!(find(r#"jobs(state: "failed")"#, "name"), ["nightly-report"]);
    assert_eq!(find(r#"jobs(search: "A", state: ["active", "failed"])"#, "name"), ["api", "cache", "database"]);
    assert_eq!(find(r#"jobs(prefix: "%")"#, "name"), [""; 0]);
    assert_eq!(find(r#"allocations(job: "web", node: "quay-1", status: "running")"#, "job"), ["web"; 3]);
    assert_eq!(find(r#"allocations(job: "nobody")"#, "job"), [""; 0]);
    assert_eq!(find(r#"incarnations(job: "web")"#, "state"), ["active"]);
    assert_eq!(find(r#"leases(pool: "deploys", state: "queued")"#, "holder"), ["release-41"]);
    assert_eq!(find(r#"resources(pool: "boards", state: "idle")"#, "pool"), ["boards"; 2]);
    assert_eq!(find(r#"dependencies(job: "cache")"#, "job"), ["api"; 3]);
    assert_eq!(find(r#"records(job: "web", command: "RunJob")"#, "actor"), ["admin"; 2]);
    assert_eq!(find("problems", "condition"), ["deadlock", "failed", "blocked"]);

    let pool = &server.api.graphql(r#"{ pool(name: "bu", byPrefix: true) { json queue { nodes { holder place } } } }"#)
        ["pool"];
    assert_eq!(column(&pool["queue"], "holder"), ["build-10", "build-11", "build-12"]);
    assert_eq!(column(&pool["queue"], "place"), [1, 2, 3]);
    assert_eq!(pool["json"]["leases"].as_array().unwrap().len(), 5);
    assert!(
        ask(&server.api, r#"{ pool(name: "b", byPrefix: true) { name } }"#)
            .refused("ambiguous")
            .contains("boards, builders")
    );
    assert!(
        ask(&server.api, r#"{ jobs(state: "runing") { totalCount } }"#).refused("invalid_query").contains("activating")
    );

    let all = ask(
        &server.api,
        "{ tokens { nodes { json } } variables { nodes { json } } records(first: 999) { nodes { json } } }",
    )
    .text;
    for secret in ["hunter2", &server.api.token, &berth_domain::Hash::of(server.api.token.as_bytes()).to_string()] {
        assert!(all.contains("password") && !all.contains(secret));
    }
    let metrics = server.api.get("/metrics").text;
    for line in
        [r#"berth_jobs{state="failed"} 1"#, r#"berth_pool_queued{pool="builders"} 3"#, "berth_view_lag_records 0"]
    {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
}

#[test]
fn pages_cover_a_list_once_in_either_direction() {
    let server = Server::with(&["--no-agent"]);
    let mut names = ["a", "B", "a b", "a\"", "é", "z", "0"];
    let positions = names.map(|name| register(&server.api, name));
    names.sort_unstable();
    for (list, field, expected) in
        [("jobs(", "name", json!(names)), (r#"records(command: "RunJob","#, "position", json!(positions))]
    {
        for (size, bound, cursor, more) in
            [("first", "after", "endCursor", "hasNextPage"), ("last", "before", "startCursor", "hasPreviousPage")]
        {
            let (mut seen, mut from) = (Vec::new(), Value::Null);
            loop {
                let fields = format!("edges {{ node {{ {field} }} }} pageInfo {{ {cursor} {more} }}");
                let page = server
                    .api
                    .graphql(&format!("{{ list: {list} {size}: 3, {bound}: {from}) {{ {fields} }} }}"))["list"]
                    .take();
                let at = if size == "first" { seen.len() } else { 0 };
                seen.splice(at..at, page["edges"].as_array().unwrap().iter().map(|edge| edge["node"][field].clone()));
                from = page["pageInfo"][cursor].clone();
                if page["pageInfo"][more] == false {
                    break;
                }
            }
            assert_eq!(json!(seen), expected, "{list} {size}");
        }
    }
    assert_eq!(server.api.graphql(r#"{ jobs(first: 0, after: "a") { totalCount } }"#)["jobs"]["totalCount"], 7);
}

#[test]
fn a_moment_shows_the_cell_as_it_was() {
    let server = Server::with(&["--no-agent"]);
    let registered = register(&server.api, "web");
    let then = server.job("web");
    let purged = server.api.command("PurgeJob", json!({"job": "web"})).position();
    register(&server.api, "web");
    let at = |moment: Value| {
        let lists = format!(
            "incarnations(at: {moment}) {{ nodes {{ incarnation }} }} records(at: {moment}, last: 1) {{ nodes {{ position }} }}"
        );
        server.api.graphql(&format!(
            r#"{{ position(at: {moment}) job(name: "web", at: {moment}) {{ incarnation }} {lists} }}"#
        ))
    };
    let (before, between) = (at(json!(registered)), at(json!(purged.to_string())));
    assert_eq!(before["job"]["incarnation"], then["incarnation"]);
    assert_eq!(before["incarnations"]["nodes"], json!([]));
    assert_eq!(column(&before["records"], "position"), [registered]);
    assert_eq!(between["job"], Value::Null);
    assert_eq!(column(&between["incarnations"], "incarnation"), [then["incarnation"].clone()]);
    assert_eq!(server.api.get(&format!("/v1/status?job=w&at={registered}")).body, then);
    assert_eq!(at(json!("2001-01-01T00:00:00Z"))["position"], 0);
    assert_eq!(at(json!("2999-01-01T00:00:00+01:00"))["job"]["incarnation"], server.job("web")["incarnation"]);

    let diff = server.api.graphql(&format!("{{ diff(from: {registered}, to: {purged}) {{ kind id change }} }}"));
    assert_eq!(diff["diff"], json!([{"kind": "job", "id": "web", "change": "removed"}]));
    ask(&server.api, "{ position(at: 999) }").refused("future_position");
    assert!(ask(&server.api, r#"{ position(at: "noon") }"#).refused("invalid_query").contains("noon"));
}

#[test]
fn a_query_waits_for_the_position_that_it_names() {
    let server = Server::with(&["--no-agent"]);
    let waiting_for = |position: &str| {
        let request = server.api.request(Method::POST, "/graphql").header("Berth-Min-Position", position);
        Answer::to(request.json(&json!({"query": "{ jobs { totalCount } }"}))).unwrap()
    };
    let next = register(&server.api, "first") + 1;
    std::thread::scope(|scope| {
        let (soon, never) = (scope.spawn(|| waiting_for(&next.to_string())), scope.spawn(|| waiting_for("999")));
        register(&server.api, "second");
        assert_eq!(soon.join().unwrap().body["data"]["jobs"]["totalCount"], 2);
        never.join().unwrap().refused("position_not_reached");
    });
    assert!(waiting_for("soon").refused("invalid_query").contains("Berth-Min-Position"));
}

#[test]
fn the_catalogue_answers_at_the_routes_of_nomad() {
    let server = Server::start();
    let offered = "network {\nport \"http\" {}\n}\nservice {\nname = \"shop\"\nport = \"http\"\ntags = [\"a=1\"]\n}";
    server.run_job(&job_file("web", "exec sleep 600", ["", offered, ""]));
    let port = server.await_state("web", "active")["allocations"][0]["ports"][0]["port"].take();
    let listed = json!([{"Namespace": "default", "Services": [{"ServiceName": "shop", "Tags": ["a=1"]}]}]);
    until("the service", || server.api.get("/v1/services").body == listed);
    assert_eq!(server.api.get("/v1/service/shop?filter=Tags contains \"a=1\"").body[0]["Port"], port);
    assert_eq!(server.api.get("/v1/service/shop?filter=Tags contains \"b\"").body, json!([]));
    assert!(server.api.get("/v1/service/shop?filter=Port == 1").refused("invalid_query").contains("not supported"));
    let as_nomad =
        server.api.with_token("").request(Method::GET, "/v1/services").header("X-Nomad-Token", &server.api.token);
    assert_eq!(Answer::to(as_nomad).unwrap().body, listed);
}
