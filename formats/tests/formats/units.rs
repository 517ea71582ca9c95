use berth_domain::{
    Span,
    spec::{
        Daemon, DaemonKind, DependencyKind, ExecCommand, JobKind, JobMode, ProtectHome, ProtectSystem, ResourceLimit,
    },
};
use berth_formats::WarningKind::{Confinement, Notice, Obstacle};

use crate::{assert_refused, job, read, task, warnings};

const NAME: &str = "app.service";

/// `lines` begin at line 3.
fn service(lines: &str) -> String {
    format!("[Service]\nExecStart=/bin/app\n{lines}\n")
}

fn daemon(lines: &str) -> Daemon {
    *task(NAME, &service(lines)).daemon.unwrap()
}

fn command(line: &str) -> ExecCommand {
    daemon(&format!("ExecStop={line}")).stop.remove(0)
}

#[test]
fn a_plain_service_has_the_defaults_of_systemd() {
    let (job, task) = (job(NAME, &service("")), task(NAME, &service("")));
    assert_eq!((job.name.as_str(), job.kind, job.supervision.singleton), ("app", JobKind::Service, true));
    assert_eq!(job.supervision.start_limit.map(|limit| (limit.burst, limit.interval)), Some((5, Span::seconds(10))));
    assert_eq!((task.command, task.cpu, task.memory), (vec!["/bin/app".to_owned()], 0, 0));
    assert_eq!((task.kill_timeout, daemon("").start_timeout), (Span::seconds(90), Span::seconds(90)));
}

#[test]
fn a_oneshot_is_a_batch_with_no_timeout_unless_it_remains() {
    assert_eq!(job(NAME, &service("Type=oneshot")).kind, JobKind::Batch);
    assert_eq!(daemon("Type=oneshot").start_timeout, Span::ZERO);
    let only_stops = "[Service]\nRemainAfterExit=on\nExecStop=/bin/app";
    assert_eq!(job(NAME, only_stops).kind, JobKind::Service);
    assert_eq!(task(NAME, only_stops).daemon.unwrap().kind, DaemonKind::Oneshot);
}

#[test]
fn quotes_group_words_and_escapes_are_those_of_c() {
    assert_eq!(
        command(r#"a "b c" 'd "e"' --f="g h" "" $X ${Y}"#).argv,
        ["a", "b c", "d \"e\"", "--f=g h", "", "$X", "${Y}"]
    );
    assert_eq!(
        command(r"a \t\s\x41\101\u00e9\xc3\xa9 \\ s/\./x/ # kept").argv,
        ["a", "\t AAéé", "\\", r"s/\./x/", "#", "kept"]
    );
}

#[test]
fn a_lone_semicolon_parts_commands() {
    let argv = daemon(r#"ExecStop=a \; ";" b; ; c"#).stop.into_iter().map(|command| command.argv.join(" "));
    assert_eq!(argv.collect::<Vec<_>>(), ["a ; ; b;", "c"]);
}

#[test]
fn prefixes_set_how_a_command_runs() {
    let marked = command("-@:/bin/sh name x");
    assert_eq!((marked.program.as_str(), marked.ignore_failure, marked.literal), ("/bin/sh", true, true));
    assert_eq!(marked.argv, ["name", "x"]);
    let powers = ["a", "+a", "!a", "!!a"].map(command).map(|command| (command.privileged, command.unconfined));
    assert_eq!(powers, [(false, false), (true, true), (true, false), (false, false)]);
    let older = daemon("PermissionsStartOnly=true\nExecStartPre=a");
    assert!(older.start_pre[0].privileged && !older.start[0].privileged);
}

#[test]
fn a_continued_line_passes_over_comments() {
    assert_eq!(command("a \\\n# no\n ; no\n b\\\nc\\\\\nUser=x").argv, ["a", "b", "c\\"]);
    assert_eq!(command("a \\\n\nUser=x").argv, ["a"]);
}

#[test]
fn an_empty_value_resets_a_list_or_a_setting() {
    let lines = "Environment=A=1\nEnvironment=\nEnvironment=B=2 \"C=3 4\" B=5\nExecStart=\nExecStart=b\nUser=x\nUser=";
    let task = task(NAME, &service(lines));
    assert_eq!(task.env, [("B".into(), "5".into()), ("C".into(), "3 4".into())].into());
    assert_eq!((task.command, task.user), (vec!["b".to_owned()], None));
}

#[test]
fn specifiers_stand_for_parts_of_the_name_and_never_split_a_word() {
    let argv = task(r"my-app@a-b\x20c.service", "[Service]\nExecStart=a %n %N %p %j %i %I %f %t %%i 5% 9%").command;
    let names = [r"my-app@a-b\x20c.service", r"my-app@a-b\x20c", "my-app", "app", r"a-b\x20c", "a/b c", "/a/b c"];
    assert_eq!(argv[1..], [&names[..], &["/run", "%i", "5%", "9%"]].concat());
    assert_refused(NAME, &service("ExecStop=date +%F"), 3, "write %% for a percent sign");
    assert_refused(NAME, &service("ExecStop=echo %m"), 3, "the server reads no files");
}

#[test]
fn time_spans_take_every_unit() {
    for (text, milliseconds) in [("5", 5000), ("1.5", 1500), ("2min 200ms", 120_200), ("1h30m", 5_400_000), ("3 us", 1)]
    {
        assert_eq!(job(NAME, &service(&format!("RestartSec={text}"))).supervision.restart_delay, Span(milliseconds));
    }
    assert_eq!(task(NAME, &service("TimeoutSec=infinity")).kill_timeout, Span::ZERO);
}

#[test]
fn limits_and_statuses_take_names_and_units() {
    let process = task(NAME, &service("LimitNOFILE=10:infinity\nLimitSTACK=2M\nLimitCPU=1min\nLimitNICE=-5")).process;
    let limits = ["NOFILE", "STACK", "CPU", "NICE"].map(|name| process.as_ref().unwrap().limits[name].clone());
    assert_eq!(limits[0], ResourceLimit { soft: Some(10), hard: None });
    assert_eq!(limits.map(|limit| limit.hard)[1..], [Some(2 << 20), Some(60), Some(25)]);
    let success = daemon("SuccessExitStatus=3 TEMPFAIL CONFIG\nSuccessExitStatus=SIGKILL HUP").success;
    assert_eq!((success.codes, success.signals), (vec![3, 75, 78], vec!["SIGKILL".into(), "SIGHUP".into()]));
}

#[test]
fn errors_follow_the_output_unless_they_are_sent_elsewhere() {
    assert_eq!(
        daemon("StandardOutput=append:/log").stderr.map(|file| (file.path, file.append)),
        Some(("/log".into(), true))
    );
    assert_eq!(daemon("StandardError=journal\nStandardOutput=null").stderr, None);
}

#[test]
fn conditions_can_be_negated_triggering_and_reset() {
    let lines = "[Unit]\nConditionPathExists=/a\nAssertFileNotEmpty=|!/b\nConditionPathIsDirectory=";
    let [only] = &daemon(lines).conditions[..] else { panic!("one condition is left") };
    assert_eq!((only.path.as_str(), only.assertion, only.triggering, only.negated), ("/b", true, true, true));
}

#[test]
fn dependencies_name_jobs() {
    let lines = "[Unit]\nRequires=db.service app.service\nOnFailure=mail@%n.service\nWants=log@.service\n\
        [Install]\nWantedBy=all.target";
    let document = read(NAME, &service(lines));
    let dependencies =
        document.jobs[0].supervision.dependencies.iter().map(|each| format!("{} {}", each.kind, each.job));
    let expected = ["requires db", "wants log@app", "on-failure mail@app", "before all.target", "wanted-by all.target"];
    assert_eq!(dependencies.collect::<Vec<_>>(), expected);
    assert_eq!(warnings(&document), [(4, Notice)]);
}

#[test]
fn a_target_comes_after_what_it_pulls_in() {
    let kinds =
        |text| job("all.target", text).supervision.dependencies.iter().map(|each| each.kind).collect::<Vec<_>>();
    assert_eq!(kinds("[Unit]\nWants=a.service"), [DependencyKind::Wants, DependencyKind::After]);
    assert_eq!(kinds("[Unit]\nWants=a.service\nBefore=a.service"), [DependencyKind::Wants, DependencyKind::Before]);
    assert_eq!(kinds("[Unit]\nWants=a.service\nDefaultDependencies=no"), [DependencyKind::Wants]);
}

#[test]
fn the_section_of_berth_sets_the_restart_mode_and_leases() {
    let job =
        job(NAME, &service("[X-Berth]\nRestartJobMode=fail\nLease=a\nLeaseKey=%N\nLease=b\nLeaseCount=2\nNode=n"));
    let leases = job.groups[0].leases.iter().map(|ask| format!("{} {} {}", ask.pool, ask.key, ask.count));
    assert_eq!(leases.collect::<Vec<_>>(), ["a app 1", "b  2"]);
    assert_eq!((job.supervision.restart_mode, job.constraints[0].value.as_str()), (JobMode::Fail, "n"));
}

#[test]
fn the_sandbox_that_berth_has_needs_no_warning() {
    let text = service("ProtectSystem=true\nProtectHome=read-only\nPrivateTmp=1\nNoNewPrivileges=yes\nMemoryMax=1G");
    let process = task(NAME, &text).process.unwrap();
    assert_eq!((process.protect_system, process.protect_home), (ProtectSystem::Yes, ProtectHome::ReadOnly));
    assert!(process.private_tmp && process.no_new_privileges && task(NAME, &text).memory_max == Some(1024));
    assert_eq!(warnings(&read(NAME, &text)), []);
}

#[test]
fn confinement_that_is_not_carried_out_must_be_accepted() {
    let lines = "IOSchedulingClass=idle\nDynamicUser=yes\nCapabilityBoundingSet=\nProtectSytem=full\n[Unit]\nUser=app";
    let document = read(NAME, &service(lines));
    assert_eq!(
        warnings(&document),
        [(3, Notice), (4, Confinement), (5, Confinement), (6, Confinement), (8, Confinement)]
    );
    assert!(document.warnings[3].to_string().contains("did you mean ProtectSystem?"));
    assert!(document.check_runnable(false).unwrap_err().to_string().starts_with("app.service:4:1: DynamicUser="));
    assert_eq!(document.check_runnable(true), Ok(()));
}

#[test]
fn confinement_that_is_taken_back_is_not_missed() {
    let lines = "PrivateDevices=yes\nSystemCallFilter=@x\nPrivateDevices=no\nSystemCallFilter=\nTasksMax=infinity";
    assert_eq!(warnings(&read(NAME, &service(lines))), []);
}

#[test]
fn a_template_runs_only_as_an_instance() {
    assert_eq!(warnings(&read("app@.service", &service(""))), [(0, Obstacle)]);
    assert_eq!(job("app@.service", &service("[Install]\nDefaultInstance=one")).name.as_str(), "app@one");
}

#[test]
fn a_wrong_value_is_refused_with_its_line() {
    for (line, cause) in [
        ("Restart=sometimes", "is not one of"),
        ("RestartSec=5 parsecs", "not a length of time"),
        ("RemainAfterExit=maybe", "not yes or no"),
        ("ExecStop=a 'b", "not closed"),
        ("ExecStop=./a", "neither an absolute path nor a bare name"),
        ("ExecStop=$A", "cannot be a variable"),
        ("ExecStart=/bin/second", "only a oneshot"),
        ("Environment=A=b c", "expected NAME=VALUE"),
        ("WorkingDirectory=here", "not an absolute path"),
        ("StateDirectory=../etc", "relative path"),
        ("LimitNOFILE=2:1", "soft limit"),
        ("ExecStop=a \\ \n--flag=1", "blanks follow"),
        ("--flag", "expected KEY=VALUE"),
        ("[Install", "must end with ]"),
    ] {
        assert_refused(NAME, &service(line), 3, cause);
    }
    assert_refused(NAME, &service("[X-Berth]\nLeas=a"), 4, "did you mean Lease?");
    assert_refused(NAME, &service("Restart=always\nType=oneshot"), 3, "a oneshot cannot have");
    assert_refused(NAME, "ExecStart=a", 1, "before the first section");
    assert_refused(NAME, "[Service]", 0, "needs ExecStart=");
    assert_refused("app.timer", "[Timer]", 0, "use a periodic job");
}

#[test]
fn only_ignoring_sigpipe_gets_a_warning() {
    let count =
        |value| read("a.service", &format!("[Service]\nExecStart=/bin/true\nIgnoreSIGPIPE={value}")).warnings.len();
    assert_eq!([count("no"), count("yes")], [0, 1]);
}

#[test]
fn a_runtime_of_zero_gets_a_warning() {
    let count = |value| read(NAME, &service(&format!("RuntimeMaxSec={value}"))).warnings.len();
    assert_eq!([count("infinity"), count("1"), count(""), count("0")], [0, 0, 0, 1]);
}
