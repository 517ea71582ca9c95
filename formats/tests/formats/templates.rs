use berth_domain::{
    Timestamp,
    protocol::{Found, ServiceInstance},
    spec::{Template, Variables},
};
use berth_formats::{
    WarningKind,
    template::{Inputs, Questions, Rendering, render},
};

use crate::{assert_refused, read, task_file, warnings};

fn found() -> Found {
    let instance = |port: u16, tag: &str| ServiceInstance {
        name: "db".into(),
        job: "db".into(),
        allocation: Default::default(),
        node: "one".into(),
        datacenter: "dc1".into(),
        address: "10.0.0.1".into(),
        port,
        tags: vec![tag.into()],
        meta: Variables::new(),
    };
    let items = [("password", "hunter2"), ("user", "app")].map(|(key, value)| (key.to_owned(), value.to_owned()));
    Found {
        services: [("db".into(), vec![instance(1, "main"), instance(2, "copy"), instance(3, "copy")])].into(),
        variables: [("jobs/app".into(), items.into())].into(),
        ..Found::default()
    }
}

fn once(text: &str, template: &Template, found: &Found, questions: &mut Questions) -> Result<Rendering, String> {
    let env = [("NAME".to_owned(), "{{ web }}".to_owned())].into();
    let read_file = |path: &str| Ok(format!("content of {path}"));
    render(text, template, &Inputs { env: &env, found, now: Timestamp(86_401_000), read_file: &read_file }, questions)
}

/// Renders until every question is answered.
pub fn rendered_with(text: &str, template: &Template) -> Result<Rendering, String> {
    let (found, mut questions) = (found(), Questions::default());
    loop {
        match once(text, template, &found, &mut questions) {
            Ok(Rendering::LookUp) => {}
            outcome => return outcome,
        }
    }
}

#[track_caller]
fn assert_renders(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(rendered_with(text, &Template::default()), Ok(Rendering::Text((*expected).to_owned())), "{text}");
    }
}

#[track_caller]
fn assert_fails(text: &str, cause: &str) {
    let error = rendered_with(text, &Template::default()).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

#[test]
fn text_comments_and_trimming_are_as_in_go() {
    assert_renders(&[
        ("a \n{{- 1 -}}\n b {{-1}}", "a1b -1"),
        ("a {{- /* }} */ -}} b{{/* c */}}", "ab"),
        (r#"{{ "}}\t\u00e9" }}{{ `\n` }}{{ 'a' }} {{ 0x10 }} {{ 1.5 }}"#, "}}\té\\n97 16 1.5"),
        (r#"{{ env "NAME" }}|{{ env "NONE" }}|{{ envOrDefault "NONE" "x" }}"#, "{{ web }}||x"),
    ]);
}

#[test]
fn control_flow_and_variables_are_as_in_go() {
    assert_renders(&[
        ("{{ if 0 }}a{{ else if eq 1 2 1 }}b{{ else }}c{{ end }}", "b"),
        (r#"{{ with "" }}a{{ else with $x := "b" }}{{ . }}{{ $x }}{{ end }}"#, "bb"),
        ("{{ $n := 0 }}{{ range loop 4 }}{{ $n = add $n . }}{{ $n := 9 }}{{ end }}{{ $n }}", "6"),
        (
            "{{ range $i := 9 }}{{ if eq $i 1 }}{{ continue }}{{ else if gt $i 3 }}{{ break }}{{ end }}{{ $i }}{{ end }}",
            "023",
        ),
        (r#"{{ define "x" }}a{{ . }}{{ end }}b{{ executeTemplate "x" "c" | toUpper }}"#, "bAC"),
        ("{{ range loop 0 }}a{{ else }}none{{ end }}", "none"),
        (r#"{{ define "x" }}<{{ . }}{{ $ }}>{{ end }}{{ template "x" 1 }}{{ block "y" 2 }}{{ . }}{{ end }}"#, "<11>2"),
        (r#"{{ or "" "a" (divide 0 1) }} {{ and 1 0 (divide 0 1) }} {{ "b" | or "" }}"#, "a 0 b"),
    ]);
}

#[test]
fn functions_take_what_is_piped_in_last() {
    assert_renders(&[
        ("{{ 7 | subtract 2 }} {{ 7 | divide 2 }} {{ 7 | modulo 4 }} {{ 7 | divide 2.5 }}", "5 3 3 2.8"),
        (r#"{{ "a,b" | split "," | join "-" | toUpper | replaceAll "-" "+" | trimPrefix "A" }}"#, "+B"),
        (r#"{{ "ab" | regexReplaceAll "(a)" "${1}x" }} {{ "ab" | regexMatch "^a" }}"#, "axb true"),
        (r#"{{ (parseJSON `{"a":{"b":[1,"x"]}}`).a.b }} {{ index (parseJSON `{"a":[5]}`) "a" 0 }}"#, "[1 x] 5"),
        (r#"{{ printf "%s:%03d %v" "a" 7 (split "," "x,y") }} {{ print 1 2 "a" 3 }}"#, "a:007 [x y] 1 2a3"),
        (r#"{{ "a\n\nb" | indent 2 }} {{ "hi" | base64Encode }} {{ slice "abc" 1 }}"#, "  a\n\n  b aGk= bc"),
        (r#"{{ timestamp }} {{ timestamp "2006/01/02 15:04" }}"#, "1970-01-02T00:00:01Z 1970/01/02 00:00"),
        (r#"{{ timestamp "1/2/06 3:4:5pm" }}"#, "1/2/70 12:0:1am"),
        (
            r#"{{ mergeMap (parseJSON `{"a":1,"n":{"x":1}}`) (parseJSON `{"a":2,"n":{"y":1}}`) }}"#,
            "map[a:1 n:map[x:1 y:1]]",
        ),
        (r#"{{ file "local/a" }} {{ "" | parseInt }} {{ "" | sprig_default "x" }}"#, "content of local/a 0 x"),
    ]);
}

#[test]
fn services_are_found_by_name_tag_and_datacenter() {
    assert_renders(&[
        (
            r#"{{ range $i, $s := nomadService "db" }}{{ $i }}={{ $s.Address }}:{{ .Port }} {{ end }}"#,
            "0=10.0.0.1:1 1=10.0.0.1:2 2=10.0.0.1:3 ",
        ),
        (r#"{{ len (service "copy.db@dc1|any") }} {{ len (service "db@dc2") }} {{ len (service "none") }}"#, "2 0 0"),
        (r#"{{ range service "db" }}{{ if .Tags | contains "main" }}{{ .Port }}{{ end }}{{ end }}"#, "1"),
        (r#"{{ range nomadServices }}{{ .Name }} {{ .Tags }}{{ end }}"#, "db [copy main]"),
        (r#"{{ len (nomadService 2 "key" "db") }} {{ len (service "db" | byTag).copy }}"#, "2 2"),
    ]);
    assert_fails(r#"{{ range service "db" }}{{ .Adress }}{{ end }}"#, "did you mean Address?");
}

#[test]
fn a_variable_is_a_map_with_the_methods_of_nomad() {
    assert_renders(&[
        (r#"{{ with nomadVar "jobs/app" }}{{ .user }} {{ .password.Value }} {{ .none }}{{ end }}"#, "app hunter2 "),
        (r#"{{ range (nomadVar "jobs/app").Tuples }}{{ .K }}={{ .V }};{{ end }}"#, "password=hunter2;user=app;"),
        (
            r#"{{ range $k, $v := nomadVar "jobs/app" }}{{ $k }} {{ end }}{{ nomadVarExists "none" }}"#,
            "password user false",
        ),
    ]);
    let strict = Template { error_on_missing_key: true, ..Template::default() };
    assert_eq!(
        rendered_with(r#"{{ (nomadVar "jobs/app").none }}"#, &strict),
        Err("line 1: there is no key none".into())
    );
}

#[test]
fn nothing_is_rendered_until_all_is_known() {
    let (text, mut questions) = (r#"{{ nomadVar "v" }}{{ index (service "db") 0 }}"#, Questions::default());
    let mut again = || once(text, &Template::default(), &Found::default(), &mut questions);
    assert_eq!([again(), again()], [Ok(Rendering::LookUp), Ok(Rendering::Missing("v".into()))]);
    assert_eq!((questions.services, questions.variables), (["db".into()].into(), ["v".into()].into()));
}

#[test]
fn an_error_never_quotes_a_secret() {
    for action in ["parseInt .password", "range .password }}{{ end", "printf \"%d\" .password", "toJSON . | join \"\""]
    {
        let error = rendered_with(
            &format!("{{{{ with nomadVar \"jobs/app\" }}}}{{{{ {action} }}}}{{{{ end }}}}"),
            &Template::default(),
        );
        assert!(!error.unwrap_err().contains("hunter2"));
    }
}

#[test]
fn other_delimiters_leave_braces_alone() {
    let template =
        Template { left_delimiter: Some("[[".into()), right_delimiter: Some("]]".into()), ..Template::default() };
    assert_eq!(rendered_with("{{ a }} [[- 1 ]]", &template), Ok(Rendering::Text("{{ a }}1".into())));
}

#[test]
fn a_fault_names_its_line() {
    assert_fails("\n{{ if 1 }}\n", "line 2: this is never closed");
    assert_fails("\n\n{{ $x }}", "line 3: the variable $x is not declared");
    assert_fails("{{ if 0 }}{{ nodes }}{{ end }}", "line 1: the function nodes is not supported");
    assert_fails("{{ 1 ", "}} is missing");
    assert_fails("{{ toUpper 1 2 }}", "toUpper: it takes 1 arguments");
    assert_fails(r#"{{ eq 1 "1" }}"#, "cannot be compared");
}

#[test]
fn a_template_cannot_run_away() {
    let deep = format!("{}{{{{ template \"x\" }}}}{}", "{{ if 1 }}".repeat(60), "{{ end }}".repeat(60));
    assert_fails(&format!("{{{{ define \"x\" }}}}{deep}{{{{ end }}}}{{{{ template \"x\" }}}}"), "limit of 100 levels");
    let call = format!("{}executeTemplate \"x\"{}", "print (".repeat(60), ")".repeat(60));
    assert_fails(&format!("{{{{ block \"x\" 0 }}}}{{{{ {call} }}}}{{{{ end }}}}"), "limit of 100 levels");
    assert_fails(&format!("{{{{ {} }}}}", "(".repeat(10_000)), "limit of 64 levels");
    assert_fails("{{ range 9999 }}{{ range 9999 }}{{ end }}{{ end }}", "MiB of work");
    assert_fails(r#"{{ $a := "a" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}"#, "MiB of work");
}

#[test]
fn a_job_is_told_of_a_template_that_cannot_work() {
    let file = |data: &str| task_file(&format!("template {{\ndata = {data:?}\ndestination = \"a\"\n}}"));
    assert_refused("a.nomad", &file("{{ key \"a\" }}"), 8, "the function key is not supported");
    assert_eq!(warnings(&read("a.nomad", &file("{{ if }}"))), [(8, WarningKind::Obstacle)]);
}
