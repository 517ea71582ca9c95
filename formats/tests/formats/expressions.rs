use crate::{assert_refused, job, task, task_file};

const DECLARATIONS: &str =
    "variable \"n\" { default = 2 }\nlocals {\nb = local.a[0]\na = [{ x = \"y\" }, { x = \"z\" }]\n}\n";

/// The expression is on line 7.
fn file(expression: &str) -> String {
    task_file(&format!("env {{ A = {expression}\n}}")) + DECLARATIONS
}

#[track_caller]
fn assert_values(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(task("a.nomad", &file(expression)).env["A"], *expected, "{expression}");
    }
}

#[test]
fn only_variables_and_locals_are_evaluated() {
    assert_values(&[
        (r#""${var.n} ${local.b.x} ${attr.kernel.name} ${meta["a-b"]}""#, r#"2 y ${attr.kernel.name} ${meta["a-b"]}"#),
        ("attr.a", "${attr.a}"),
        (r#""$${var.n} %%{ if } $$ 5%""#, "${var.n} %{ if } $$ 5%"),
    ]);
}

#[test]
fn numbers_compute_and_print_as_in_hcl() {
    assert_values(&[
        ("1.50", "1.5"),
        ("0.1 + 0.2", "0.3"),
        ("1 + 2 * 3 - 8 / 4 - 1", "4"),
        ("\"3\" * var.n", "6"),
        ("12345678901234567890", "12345678901234567890"),
        ("var.n > 1 && !false ? \"a\" : \"b\"", "a"),
    ]);
}

#[test]
fn heredocs_keep_their_text_and_can_be_indented() {
    assert_values(&[
        ("<<EOF\n  a \\n \"b\"\n  EOF", "  a \\n \"b\"\n"),
        ("<<-EOF\n    a\n\n  ${var.n}\nEOF", "  a\n\n2\n"),
        ("<<EOF\n%{ for i, e in local.a ~}\n${i}%{ if e.x == \"y\" }!%{ endif }\n%{ endfor ~}\nEOF", "0!\n1\n"),
    ]);
}

#[test]
fn loops_and_splats_make_collections() {
    assert_values(&[
        ("join(\",\", local.a[*].x)", "y,z"),
        ("jsonencode({ for e in local.a : e.x => upper(e.x) if e.x != \"y\" })", r#"{"z":"Z"}"#),
        ("jsonencode({ for n in [1, 2, 3] : n % 2 => n... })", r#"{"0":[2],"1":[1,3]}"#),
        ("max([1, 3]...)", "3"),
    ]);
}

#[test]
fn functions_give_what_nomad_gives() {
    assert_values(&[
        ("format(\"%s-%03d %q\", \"a\", 7, \"b\")", "a-007 \"b\""),
        ("base64decode(base64encode(\"é\"))", "é"),
        ("try(jsondecode(\"{}\").a, \"none\")", "none"),
        ("regex_replace(\"ab\", \"(a)\", \"$1$1\")", "aab"),
        ("lookup(merge({ a = 1 }, { a = 2 }), \"a\", 0)", "2"),
        ("join(\"\", sort(distinct(flatten([[\"b\"], \"a\", \"b\"]))))", "ab"),
        ("cidrsubnet(\"10.0.0.0/8\", 8, 2)", "10.2.0.0/16"),
        ("uuidv5(\"url\", \"a\")", "e1407479-3136-56c0-9908-bb02fb0339e2"),
        ("md5(\"\")", "d41d8cd98f00b204e9800998ecf8427e"),
    ]);
}

#[test]
fn dynamic_blocks_are_written_out() {
    let text = r#"job "j" {
      dynamic "group" {
        for_each = { a = 1, b = 2 }
        iterator = each
        labels   = [each.key]
        content {
          count = each.value
          task "t" {
            driver = "exec"
            config { command = each.key }
          }
        }
      }
    }"#;
    let groups = job("a.nomad", text).groups.into_iter().map(|group| format!("{}{}", group.name, group.count));
    assert_eq!(groups.collect::<Vec<_>>(), ["a1", "b2"]);
}

#[test]
fn a_wrong_expression_is_refused_with_its_line() {
    for (expression, cause) in [
        ("1 % 0", "division by zero"),
        ("1 / 0", "division by zero"),
        ("var.m", "did you mean n?"),
        ("local.a[2]", "no element 2"),
        ("\"${A:-b}\"", "write $${"),
        ("'a'", "quotation mark"),
        ("nothing(1)", "the function nothing is not supported"),
        ("file(\"a\")", "the server reads no files"),
        ("[1]", "expected a string"),
    ] {
        assert_refused("a.nomad", &file(expression), 7, cause);
    }
    assert_refused("a.nomad", "locals { a = local.a }", 1, "depends on itself");
    assert_refused("a.nomad", &format!("variable \"unused\" {{}}\n{}", task_file("")), 1, "it has no value");
}
