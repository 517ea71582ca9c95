use berth_formats::parse_job;

use crate::task_file;

#[track_caller]
fn assert_past_a_limit(name: &str, text: &str) {
    let error = parse_job(text, name).map(drop).unwrap_err();
    assert!(error.message.contains("the limit"), "{error}");
}

#[test]
fn a_huge_file_or_name_is_refused() {
    assert_past_a_limit("a.nomad", &" ".repeat((4 << 20) + 1));
    assert_past_a_limit("a.nomad", &task_file("").replace("\"j\"", &format!("\"{}\"", "j".repeat(257))));
    assert_past_a_limit("a.service", &format!("[Service]\n{}", "Unknown=1\n".repeat(1001)));
    assert_past_a_limit(
        &format!("{}.service", "a".repeat(250)),
        &format!("[Service]\nExecStart=a {}", "%n".repeat(20_000)),
    );
}

#[test]
fn deep_nesting_of_any_kind_is_refused() {
    for opening in ["[", "(", "{a=", "-", "!", "f(", "\"${", "1?1:", "a[", "[for a in "] {
        assert_past_a_limit("a.nomad", &format!("a = {}", opening.repeat(100_000)));
    }
    assert_past_a_limit("a.nomad", &"a {\n".repeat(100_000));
    assert_past_a_limit("a.nomad", &format!("a = \"{}\"", "%{if a}".repeat(1000)));
    assert_past_a_limit("a.json", &format!("{{\"job\":{}{}}}", "[".repeat(10_000), "]".repeat(10_000)));
    let chain: String = (0..5000).map(|index| format!("a{index} = local.a{}\n", index + 1)).collect();
    assert_past_a_limit("a.nomad", &format!("locals {{\n{chain}a5000 = 1\n}}"));
}

#[test]
fn costly_expressions_are_refused() {
    for doubled in ["\"${X}${X}\"", "[X, X]"] {
        let step = |index| format!("a{} = {}\n", index + 1, doubled.replace('X', &format!("local.a{index}")));
        assert_past_a_limit("a.nomad", &format!("locals {{\na0 = \"a\"\n{}}}", (0..60).map(step).collect::<String>()));
    }
    for expression in [
        "range(1e15)",
        "indent(1e15, \"a\")",
        "setproduct(range(999), range(999), range(999))",
        "[for a in range(999) : [for b in range(999) : try(range(999), 0)]]",
    ] {
        assert_past_a_limit("a.nomad", &format!("a = {expression}"));
    }
}
