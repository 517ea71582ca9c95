use berth_domain::{Span, spec::Patience};
use berth_formats::{LoadOptions, load, load_dotenv, parse_env, parse_pools};

use crate::{Folder, assert_refused, line_of, task_file};

#[test]
fn flags_override_files_which_override_the_environment() {
    let text = "variables {\na = 0\nb = 0\nc = 0\nd = 0\n}\nvariable \"e\" { type = list(string) }\n".to_owned()
        + &task_file("env { A = \"${var.a}${var.b}${var.c}${var.d}${var.e[0]}\" }");
    let folder = Folder::with(&[("a.nomad", &text), ("a.vars.hcl", "c = 2\nd = 2")]);
    let pairs = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())).collect::<Vec<_>>()
    };
    let mut options = LoadOptions {
        environment: pairs(&[("NOMAD_VAR_b", "1"), ("NOMAD_VAR_c", "1")]).into_iter().collect(),
        variable_files: vec![folder.path("a.vars.hcl")],
        variables: pairs(&[("d", "3"), ("e", "[\"x\"]")]),
    };
    assert_eq!(load(&[folder.path("")], &options).unwrap()[0].jobs[0].groups[0].tasks[0].env["A"], "0123x");
    options.variables.push(("unknown".into(), "1".into()));
    assert!(load(&[folder.path("")], &options).unwrap_err().message.contains("no file declares this variable"));
}

#[test]
fn a_job_reads_a_file_beside_it() {
    let folder = Folder::with(&[("a.nomad", &task_file("env { A = file(\"beside.txt\") }")), ("beside.txt", "text")]);
    assert_eq!(folder.job("a.nomad").groups[0].tasks[0].env["A"], "text");
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let folder = Folder::with(&[("README.md", "")]);
    assert!(folder.load("").unwrap_err().message.contains("holds no file named"));
    assert!(folder.load("a.nomad").unwrap_err().message.contains("cannot be read"));
    std::fs::write(folder.path("a.nomad"), b"\n# \xe9").unwrap();
    assert!(folder.load("a.nomad").unwrap_err().message.contains("line 2 is not UTF-8"));
}

#[test]
fn a_pool_file_declares_limits_hooks_and_inventories() {
    let text = r#"
        pool "copies" {
          limit        = "unlimited"
          wait         = "never"
          idle_timeout = "1m"
          create       = "git clone -- \"$BERTH_KEY\" ."
        }
        pool "boards" {
          resource "one" { labels = { arch = "arm64" } }
        }"#;
    let [copies, boards] = &parse_pools(text, "a.pool").unwrap().pools[..] else { panic!("there are two pools") };
    assert_eq!((copies.limit, copies.wait, copies.idle_timeout), (None, Patience::Never, Span::minutes(1)));
    assert_eq!(copies.create.as_deref(), Some("git clone -- \"$BERTH_KEY\" ."));
    assert_eq!(boards.resources[0].labels["arch"], "arm64");
}

#[test]
fn a_wrong_pool_is_refused_with_its_line() {
    for (text, line, cause) in [
        ("pool \"a\" {}", 1, "write limit = \"unlimited\""),
        ("pool \"a\" {\nlimit = 0\n}", 2, "at least 1"),
        ("pool \"a\" { limit = 1 }\npool \"a\" { limit = 1 }", 2, "declared twice"),
        ("pool \"a\" {\nlimit = 1\ncraete = \"x\"\n}", 3, "did you mean create?"),
    ] {
        let error = parse_pools(text, "a.pool").unwrap_err();
        assert!(error.message.contains(cause) && line_of(&error) == line, "{error}");
    }
}

#[test]
fn each_line_of_a_procfile_is_a_job_with_its_own_port() {
    let folder = Folder::with(&[("Procfile", "# comment\nrelease: true\nweb: echo $PORT\nworker:echo a:$PORT")]);
    let jobs = folder.load("").unwrap().remove(0).jobs;
    let printed = jobs[1..].iter().map(|job| {
        let argv = &job.groups[0].tasks[0].command;
        let output = std::process::Command::new(&argv[0]).args(&argv[1..]).env_clear().output().unwrap().stdout;
        format!("{} after {}: {}", job.name, job.supervision.dependencies[0].job, String::from_utf8_lossy(&output))
    });
    assert_eq!(printed.collect::<String>(), "web after release: 5000\nworker after release: a:5100\n");
    assert_refused("Procfile", "web: a\nweb: b", 2, "declared twice");
    assert_refused("Procfile", "just a command", 1, "expected NAME: COMMAND");
}

#[test]
fn variables_in_lines_are_quoted_but_never_expanded() {
    let text =
        "\u{feff}# comment\r\nexport A = a b # comment\r\nB='$A \\n'\nC=\"one\\n\\\"two\"\nD=it's#1\nE=\"a\nb\"\nF=";
    let variables = load_dotenv(&Folder::with(&[(".env", text)]).path("")).unwrap();
    assert_eq!(variables.values().collect::<Vec<_>>(), ["a b", "$A \\n", "one\n\"two", "it's#1", "a\nb", ""]);
    assert_eq!(parse_env(r#"A="\b\f""#).unwrap()["A"], "\u{8}\u{c}");
    assert_eq!(parse_env("A=1\nsecret"), Err("line 2: expected NAME=VALUE".to_owned()));
}
