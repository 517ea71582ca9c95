use berth_domain::{
    Span,
    spec::{DependencyKind, GroupSpec, JobKind, MountKind, Operator},
};
use berth_formats::WarningKind::{Notice, Obstacle};

use crate::{assert_refused, job, read, task, task_file, warnings};

const NAME: &str = "a.nomad";
const TASK: &str = "task \"t\" {\ndriver = \"exec\"\nconfig { command = \"true\" }\n}";

/// `of_job` begins at line 2. If it is one line, `of_group` begins at line 4.
fn file(of_job: &str, of_group: &str) -> String {
    format!("job \"j\" {{\n{of_job}\ngroup \"g\" {{\n{of_group}\n{TASK}\n}}\n}}")
}

fn group(of_job: &str, of_group: &str) -> GroupSpec {
    job(NAME, &file(of_job, of_group)).groups.remove(0)
}

#[test]
fn defaults_depend_on_the_type() {
    let policies = ["service", "system", "batch", "sysbatch"].map(|kind| {
        let group = group(&format!("type = {kind:?}"), "");
        let attempts = group.tasks[0].restart.as_ref().unwrap().attempts;
        (attempts, group.reschedule.map(|policy| policy.unlimited), group.update.is_some(), group.migrate.is_some())
    });
    let expected =
        [(2, Some(true), true, true), (2, None, true, false), (3, Some(false), false, false), (3, None, false, false)];
    assert_eq!(policies, expected);
    let (job, task) = (job(NAME, &task_file("")), task(NAME, &task_file("")));
    assert_eq!((job.kind, job.priority, job.groups[0].count, job.groups[0].disk), (JobKind::Service, 50, 1, 0));
    assert_eq!((task.cpu, task.memory, task.kill_timeout), (100, 300, Span::seconds(5)));
}

#[test]
fn one_setting_changes_the_default_of_another() {
    assert_eq!(task(NAME, &task_file("resources { cores = 2 }")).cpu, 0);
    assert_eq!(group("", "scaling {\nmin = 3\nmax = 5\n}").count, 3);
    assert_eq!(group("update { max_parallel = 0 }", "").update, None);
}

#[test]
fn disk_is_reserved_only_for_a_size_that_is_not_the_default() {
    assert_eq!([300, 500].map(|size| group("", &format!("ephemeral_disk {{ size = {size} }}")).disk), [0, 500]);
}

#[test]
fn policies_merge_key_by_key() {
    let group =
        group("update {\ncanary = 1\nmax_parallel = 2\n}", "update { max_parallel = \"3\" }\nrestart { attempts = 9 }");
    assert_eq!(group.update.map(|policy| (policy.canary, policy.max_parallel)), Some((1, 3)));
    assert_eq!(
        group.tasks[0].restart.as_ref().map(|policy| (policy.attempts, policy.delay)),
        Some((9, Span::seconds(15)))
    );
}

#[test]
fn old_spellings_still_work() {
    let text = r#"job old {
      type = "batch"
      periodic { cron = "@daily" }
      task web {
        driver = "docker"
        env = { "a.b" = true }
        config {
          image  = "web"
          args   = ["-v", 1]
          mounts = [{ type = "bind", source = "/a", target = "/b" }]
          port_map { http = 80 }
        }
        resources {
          network {
            mbits = 10
            port "http" {}
          }
        }
      }
    }"#;
    let document = read(NAME, text);
    let (job, group) = (&document.jobs[0], &document.jobs[0].groups[0]);
    let (task, container) = (&group.tasks[0], group.tasks[0].container.as_ref().unwrap());
    assert_eq!(job.periodic.as_ref().unwrap().crons, ["@daily"]);
    assert_eq!((group.name.as_str(), group.network.ports[0].task.as_deref()), ("web", Some("web")));
    assert_eq!((task.command.join(" "), task.env["a.b"].as_str()), ("-v 1".to_owned(), "true"));
    assert_eq!((container.port_map["http"], container.mounts[0].kind), (80, MountKind::Bind));
    assert_eq!(warnings(&document), [(15, Notice)]);
}

#[test]
fn constraints_have_shorthands() {
    let lines = "node_pool = \"gpu\"\nconstraint { distinct_hosts = true }\nconstraint {\nattribute = \"a\"\nversion = \"> 1\"\n}";
    let operators: Vec<_> = job(NAME, &file(lines, "")).constraints.iter().map(|rule| rule.operator).collect();
    assert_eq!(operators, [Operator::DistinctHosts, Operator::Version, Operator::Equal]);
}

#[test]
fn a_service_needs_no_consul_and_hands_its_restart_to_its_checks() {
    let lines = "network {\nport \"p\" {}\n}\nservice {\nport = \"p\"\ncheck_restart { limit = 3 }\ncheck { type = \"tcp\" }\n}";
    let service = group("", lines).services.remove(0);
    assert_eq!((service.name.as_str(), service.checks[0].restart.as_ref().unwrap().limit), ("j-g", 3));
}

#[test]
fn an_artifact_takes_options_from_its_url_too() {
    let sum = "md5:d41d8cd98f00b204e9800998ecf8427e";
    let lines = format!(
        "artifact {{\nsource = \"https://example.com/a?v=1&archive=zip\"\noptions {{ checksum = {sum:?} }}\n}}"
    );
    let artifact = task(NAME, &task_file(&lines)).artifacts.remove(0);
    assert_eq!(artifact.source, "https://example.com/a?v=1");
    assert_eq!((artifact.archive.as_deref(), artifact.checksum.as_deref()), (Some("zip"), Some(sum)));
}

#[test]
fn a_job_can_have_dependencies_and_leases() {
    let job = job(NAME, &file("berth { requires = [\"db.service\"] }", "lease \"boards\" { key = \"k\" }"));
    let (dependency, lease) = (&job.supervision.dependencies[0], &job.groups[0].leases[0]);
    assert_eq!((dependency.kind, dependency.job.as_str()), (DependencyKind::Requires, "db"));
    assert_eq!((lease.pool.as_str(), lease.key.as_str(), lease.count), ("boards", "k", 1));
}

#[test]
fn what_berth_lacks_is_refused_by_name_and_line() {
    for (lines, name) in [
        ("vault {}", "vault in group is not supported"),
        ("network { mode = \"cni/x\" }", "cni/x is not supported"),
        ("volume \"v\" { type = \"csi\" }", "csi is not supported"),
        ("task \"j\" { driver = \"java\" }", "java is not supported"),
        ("cuont = 1", "cuont is not supported in group; did you mean count?"),
    ] {
        assert_refused(NAME, &file("", lines), 4, name);
    }
    assert_refused(NAME, &file("", "service {\nconnect {}\n}"), 5, "connect in service is not supported");
}

#[test]
fn what_has_no_effect_gets_a_warning() {
    let document = read(NAME, &file("namespace = \"a\"", "ephemeral_disk { sticky = true }"));
    assert_eq!(warnings(&document), [(2, Notice), (4, Notice)]);
    assert_eq!(document.check_runnable(false), Ok(()));
}

#[test]
fn a_wrong_config_is_valid_but_does_not_run() {
    let document = read(NAME, &task_file("").replace("\"true\" }", "\"true\"\nargz = [] }"));
    assert_eq!(warnings(&document), [(6, Obstacle)]);
    assert!(document.check_runnable(true).unwrap_err().message.contains("did you mean args?"));
}

#[test]
fn a_service_needs_its_port_to_be_declared() {
    assert_eq!(warnings(&read(NAME, &file("", "service { port = \"none\" }"))), [(4, Obstacle)]);
    assert_refused(NAME, &task_file("service { port = \"none\" }"), 7, "no network block declares the port none");
}

#[test]
fn what_nomad_refuses_is_refused_with_its_line() {
    for (lines, line, cause) in [
        ("env { \"A\" = 1 }", 7, "cannot be quoted"),
        ("env { A = 1, B = 2 }", 7, "not separated by commas"),
        ("env {}\nenv {}", 8, "only one env"),
        ("resources = { cpu = 1 }", 7, "is a block"),
        ("resources { cpu = -1 }", 7, "cpu: expected a number from 0"),
        ("kill_timeout = \"5\"", 7, "not a length of time"),
        ("user = \"a\"\nuser = \"b\"", 8, "set twice"),
        ("template { destination = \"../../a\" }", 7, "leads out"),
    ] {
        assert_refused(NAME, &task_file(lines), line, cause);
    }
    assert_refused(NAME, &file("", "count = 100001"), 4, "limit of 100000");
    assert_refused(NAME, "", 1, "declares nothing");
}

#[test]
fn a_canary_without_a_deployment_gets_a_warning() {
    let warned = |of_group| warnings(&read(NAME, &file("update { max_parallel = 0 }", of_group)));
    assert_eq!(warned(""), []);
    assert_eq!(warned("update { canary = 1 }"), [(4, Notice)]);
    assert_eq!(warned("update { auto_revert = true }"), [(4, Notice)]);
    assert_eq!(warned("update {\ncanary = 1\nmax_parallel = 1\n}"), []);
}
