//! A sample of the cases that were recorded from systemd, with real processes. The domain's tests play them all, and
//! describe the format. `BERTH_CASES=all` plays them all here too.

use std::{collections::BTreeMap, fs, io::Write};

use berth_tests::{Server, Signal, eventually, is_alive, repository, signal, until};
use serde_json::{Value, json};

use crate::{queued, unit};

const ONE_IN: usize = 25;
const GATES: [&str; 3] = ["start", "stop", "reload"];
/// It notes its pid, blocks, and exits with the status that it is sent.
const GATE_SCRIPT: &str = r#"echo $$ >>"$1.pids"; read -r status <"$1.fifo"; exit "$status""#;

#[test]
fn recorded_cases_give_what_systemd_gave() {
    let cases = fs::read_to_string(repository().join("domain/tests/operations/recorded.jsonl")).expect("the cases");
    let one_in = if std::env::var("BERTH_CASES").is_ok_and(|which| which == "all") { 1 } else { ONE_IN };
    for line in cases.lines().step_by(one_in) {
        let case: Value = serde_json::from_str(line).expect("a case");
        let game = Game::new(&case);
        let mut expected: BTreeMap<_, _> = game.units().map(|unit| (unit, json!(["inactive", "", 0, 0, 0]))).collect();
        for step in case["steps"].as_array().expect("a case has steps") {
            println!("{}: {step}", case["id"]);
            game.take(step);
            let changed = step["changed"].as_object().expect("a step has changes");
            expected.extend(changed.iter().map(|(unit, seen)| (unit.as_str(), seen.clone())));
            assert_eq!(game.pass_open_gates(&step["shut"]), expected);
        }
    }
}

struct Game<'a> {
    server: Server,
    units: &'a serde_json::Map<String, Value>,
    /// Held open, so that a gate's process blocks in its read and a write never does.
    fifos: BTreeMap<String, fs::File>,
}

impl<'a> Game<'a> {
    fn new(case: &'a Value) -> Self {
        let (server, units) = (Server::start(), case["units"].as_object().expect("a case has units"));
        let (script, mut fifos) = (server.write("gate", GATE_SCRIPT), BTreeMap::new());
        for (name, spec) in units {
            let [start, stop, reload, main] = ["start", "stop", "reload", "main"].map(|gate| {
                let path = server.path(&format!("{name}.{gate}"));
                let fifo = format!("{path}.fifo");
                rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o600.into()).expect("the folder is ours");
                let file = fs::File::options().read(true).write(true).open(fifo).expect("it was just made");
                fifos.insert(format!("{name}.{gate}"), file);
                format!("/bin/sh {script} {path}")
            });
            let mut relations = "AllowIsolate=yes\nStartLimitIntervalSec=0\n".to_owned();
            for (directive, others) in spec["deps"].as_object().expect("a unit has dependencies") {
                let others = others.as_array().into_iter().flatten().filter_map(Value::as_str);
                relations.extend(others.map(|other| format!("{directive}={other}.service\n")));
            }
            let commands = match spec["type"].as_str() {
                Some("simple") => format!("ExecStartPre={start}\nExecStart={main}"),
                kind => format!("Type=oneshot\nRemainAfterExit={}\nExecStart={start}", kind == Some("remain")),
            };
            unit(&server, name, &relations, &format!("{commands}\nExecStop={stop}\nExecReload={reload}"));
        }
        server.berth(&["load", "units"]).ok();
        Self { server, units, fifos }
    }

    fn units(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.units.keys().map(String::as_str)
    }

    fn take(&self, step: &Value) {
        let unit = step["unit"].as_str().unwrap_or_default();
        let command = match step["do"].as_str().expect("a step does something") {
            "wait" => return,
            "fail" => return self.release(&format!("{unit}.start"), 1),
            "kill" => {
                let pid = self.waiter(&format!("{unit}.main")).expect("the unit runs");
                signal(pid, Signal::KILL);
                return until("its end", || !is_alive(pid));
            }
            "start" => "EnqueueStart",
            "stop" => "EnqueueStop",
            "restart" => "EnqueueRestart",
            "try-restart" => "EnqueueTryRestart",
            _ => "EnqueueReload",
        };
        let answer = self.server.api.command(command, json!({"job": unit, "mode": step["mode"]}));
        let answer = match answer.body["code"].as_str() {
            None => "ok",
            Some(code @ ("destructive" | "conflicting" | "cycle")) => code,
            Some(_) => "other",
        };
        assert_eq!(step["answer"], answer);
    }

    /// Passes one process at a time, and gives what is seen of each unit when none is left.
    fn pass_open_gates(&self, shut: &Value) -> BTreeMap<&'a str, Value> {
        loop {
            let mut last = None;
            let seen = eventually("states that fit the processes", || {
                let now = self.look();
                std::mem::replace(&mut last, now.clone()).filter(|before| Some(before) == now.as_ref())
            });
            let is_open = |gate: &String| !shut.as_array().is_some_and(|shut| shut.contains(&json!(gate)));
            let mut gates = self.units().flat_map(|unit| GATES.map(|gate| format!("{unit}.{gate}")));
            match gates.find(|gate| is_open(gate) && self.waiter(gate).is_some()) {
                Some(gate) => self.release(&gate, 0),
                None => return seen,
            }
        }
    }

    /// None unless every unit's processes are where its state says.
    fn look(&self) -> Option<BTreeMap<&'a str, Value>> {
        let status = self.server.api.get("/v1/status").body;
        let see = |unit: &'a str| {
            let job = status["jobs"].as_array()?.iter().find(|job| job["name"] == unit)?;
            let (state, queue) = (job["state"].as_str()?, queued(job));
            let [start, stop, reload, main] =
                ["start", "stop", "reload", "main"].map(|gate| self.waiter(&format!("{unit}.{gate}")).is_some());
            let (is_running, has_main) = (queue.ends_with("/running"), self.units[unit]["type"] == "simple");
            let fits = match state {
                "activating" => start && !stop && !reload && !main,
                "deactivating" => stop && !start && !reload,
                "active" => !start && !stop && main == has_main && (reload || !is_running),
                _ => !(start || stop || reload || main || is_running),
            };
            let [starts, stops, reloads] = GATES.map(|gate| self.arrivals(&format!("{unit}.{gate}")).len());
            fits.then(|| (unit, json!([state, queue, starts, stops, reloads])))
        };
        self.units().map(see).collect()
    }

    fn arrivals(&self, gate: &str) -> Vec<u32> {
        self.server.read(&format!("{gate}.pids")).lines().filter_map(|line| line.parse().ok()).collect()
    }

    fn waiter(&self, gate: &str) -> Option<u32> {
        self.arrivals(gate).pop().filter(|pid| is_alive(*pid))
    }

    fn release(&self, gate: &str, status: i32) {
        let pid = self.waiter(gate).expect("a process waits at the gate");
        (&self.fifos[gate]).write_all(format!("{status}\n").as_bytes()).expect("the pipe has room");
        until("the gate's process to end", || !is_alive(pid));
    }
}
