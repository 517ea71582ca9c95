//! Input that is broken, huge, deep or costly, and tokens that will not do.

use berth_tests::*;
use reqwest::Method;
use serde_json::json;

use crate::scene::ask;

#[test]
fn a_bad_query_is_refused_with_its_cause_and_the_server_goes_on() {
    let server = Server::with(&["--no-agent"]);
    let position = server.api.graphql("{ position }");
    let doubling: String =
        (0..20).map(|level| format!("fragment f{level} on Query {{ ...f{0} ...f{0} }} ", level + 1)).collect();
    let unused: String =
        (0..2000).map(|level| format!("fragment f{level} on Query {{ ...f{} }} ", level + 1)).collect();
    let folds: String = (0..30).map(|alias| format!("at{alias}: position(at: 1) ")).collect();
    let deep = "[".repeat(40_000);
    let cases = [
        ("{ jobs { ".to_owned(), "line 1, column 10"),
        ("{ jobs { nodes { colour } } }".to_owned(), "colour"),
        ("mutation { purge }".to_owned(), "mutation"),
        ("subscription { position }".to_owned(), "Subscriptions"),
        ("{ jobs(first: 10001) { totalCount } }".to_owned(), "limit of 10000"),
        ("{ jobs(first: -1) { totalCount } }".to_owned(), "first"),
        ("{ jobs(first: 1, last: 1) { totalCount } }".to_owned(), "not both"),
        (r#"{ job(name: "a\u0000") { name } }"#.to_owned(), "NUL"),
        (format!("{{ position {} }}", " ".repeat(100_000)), "limit is 100000"),
        ("{a".repeat(40_000), "too deep"),
        (format!("{{ job(name: {deep}) {{ name }} }}"), "too deep"),
        (format!("query($a: {deep}) {{ position }}"), "too deep"),
        (format!(r#"{{ job(name: ["""" {deep}) {{ name }} }}"#), "does not end"),
        (format!("{{ __type(name: \"Job\") {}{{ name }}{} }}", "{ ofType ".repeat(30), "}".repeat(30)), "depth limit"),
        ("{ ...a } fragment a on Query { ...a }".to_owned(), "depth limit"),
        (format!("{{ ...f0 }} {doubling}"), "limit of 10000 fields"),
        (format!("{{ position }} {unused}"), "more than 100"),
        (format!("{{ {folds} }}"), "cost"),
        (
            "query($n: Int = 9999) { jobs(first: $n) { nodes { allocations(last: $n) { nodes { id } } } } }".to_owned(),
            "cost",
        ),
    ];
    for (query, cause) in cases {
        let answer = ask(&server.api, &query);
        assert_eq!(answer.status, 400, "{query:.80}: {:.300}", answer.text);
        assert!(answer.body["detail"].as_str().unwrap().contains(cause), "{query:.80}: {:.300}", answer.text);
    }
    let nested = format!(r#"{{"query": "{{ position }}", "variables": {{"a": {deep}}}}}"#);
    for (body, status) in [(b"{".to_vec(), 400), (vec![0xff], 400), (nested.into(), 400), (vec![b' '; 5 << 20], 413)] {
        assert_eq!(Answer::to(server.api.request(Method::POST, "/graphql").body(body)).unwrap().status, status);
    }
    assert_eq!(server.api.graphql(r#"{ position } # "{{{{"#), position);
}

#[test]
fn the_introspection_query_of_the_usual_tools_is_within_the_limits() {
    let server = Server::with(&["--no-agent"]);
    let wrappers = format!("{}kind name{}", "kind name ofType { ".repeat(9), " }".repeat(9));
    let schema = server.api.graphql(&format!(
        "{{ __schema {{ queryType {{ name }} types {{ ...Type }} directives {{ name locations args {{ ...Input }} }} }} }}
         fragment Type on __Type {{
           kind name description inputFields {{ ...Input }} interfaces {{ ...Ref }} possibleTypes {{ ...Ref }}
           fields(includeDeprecated: true) {{ name description args {{ ...Input }} type {{ ...Ref }} isDeprecated }}
           enumValues(includeDeprecated: true) {{ name description isDeprecated deprecationReason }}
         }}
         fragment Input on __InputValue {{ name description type {{ ...Ref }} defaultValue }}
         fragment Ref on __Type {{ {wrappers} }}"
    ));
    assert_eq!(schema["__schema"]["queryType"]["name"], "Query");
}

#[test]
fn each_route_needs_its_role() {
    let server = Server::with(&["--no-agent"]);
    let created = server.api.command("CreateToken", json!({"name": "viewer", "role": "read"})).result();
    let (reader, stranger) =
        (server.api.with_token(created["secret"].as_str().unwrap()), server.api.with_token("wrong"));
    let routes = [
        (Method::POST, "/graphql", 200),
        (Method::GET, "/v1/status", 200),
        (Method::GET, "/v1/services", 200),
        (Method::POST, "/v1/sign-in/codes", 200),
        (Method::POST, "/v1/replay", 403),
        (Method::GET, "/v1/export", 403),
    ];
    for (method, path, for_reader) in routes {
        let status = |api: &Api| {
            Answer::to(api.request(method.clone(), path).json(&json!({"query": "{ position }"}))).unwrap().status
        };
        assert_eq!((status(&stranger), status(&reader)), (401, for_reader), "{path}");
    }
    ask(&reader, "{ tokens { totalCount } }").refused("forbidden");
}
