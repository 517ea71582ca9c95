//! A running `berth serve`.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::{Api, PATIENCE, Process, Sandbox, Signal, wait::poll};

/// It derefs to a [`Sandbox`] whose programs have its address and its admin token.
pub struct Server {
    pub process: Process,
    pub api: Api,
    /// Its data folder.
    pub data: String,
    flags: Vec<String>,
    /// Without the address and the token.
    host: Sandbox,
    client: Sandbox,
}

impl Server {
    #[track_caller]
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Unless the flags say otherwise, it picks a port, and its node offers 100,000 MHz and as many MB.
    #[track_caller]
    pub fn with(flags: &[&str]) -> Self {
        Self::start_in(&Sandbox::new(), "data", flags)
    }

    /// For several servers, or one that needs files or variables. `data` is a folder in the sandbox.
    #[track_caller]
    pub fn start_in(sandbox: &Sandbox, data: &str, flags: &[&str]) -> Self {
        let data = sandbox.path(data);
        let listen = value_of(flags, "--listen").unwrap_or("127.0.0.1:0");
        let mut kept = with_capacity(flags);
        if let Some(index) = kept.iter().position(|flag| flag == "--listen") {
            kept.drain(index..index + 2);
        }
        let (process, url) = serve(sandbox, &data, listen, &kept);
        let token_file = value_of(flags, "--token-file").map_or_else(|| format!("{data}/admin.token"), str::to_owned);
        let token = sandbox.read(&token_file).trim().to_owned();
        let client = sandbox.with_env("BERTH_ADDR", &url).with_env("BERTH_TOKEN", &token);
        Self { process, api: Api::new(&url, &token), data, flags: kept, host: sandbox.clone(), client }
    }

    /// `kill -9`. Its tasks stay.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// `SIGTERM`, after which it must exit with 0. Its tasks stay.
    #[track_caller]
    pub fn terminate(&mut self) {
        self.process.signal(Signal::TERM);
        self.process.wait().ok();
    }

    /// Kills it if it still runs, and starts it again with the same folder, port and flags.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        let (_, listen) = self.api.url.split_once("://").expect("a URL has a scheme");
        (self.process, _) = serve(&self.host, &self.data, listen, &self.flags);
    }

    /// Starts an agent with the folder `agent-NAME`, and waits until its node is up. Call it again after a kill.
    #[track_caller]
    pub fn agent(&self, name: &str, flags: &[&str]) -> Process {
        let (data, flags) = (self.path(&format!("agent-{name}")), with_capacity(flags));
        let mut arguments = vec!["agent", "--server", &self.api.url, "--data", &data, "--name", name];
        arguments.extend(flags.iter().map(String::as_str));
        let mut agent = self.spawn(&arguments);
        let query = format!("{{ node(name: {}) {{ json }} }}", json!(name));
        let is_up = poll(PATIENCE, || {
            assert!(agent.is_running(), "the agent has ended: {}", agent.so_far());
            (self.api.graphql(&query)["node"]["json"]["status"] == "up").then_some(())
        });
        assert!(is_up.is_some(), "the node {name} does not come up");
        agent
    }

    /// Registers and starts a Nomad job over HTTP, without waiting. Returns the result.
    #[track_caller]
    pub fn run_job(&self, source: &str) -> Value {
        self.api.command("RunJob", json!({"source": source, "filename": "job.nomad", "start": true})).result()
    }

    /// The document of `berth status JOB --json`, or null if there is no such job.
    #[track_caller]
    pub fn job(&self, name: &str) -> Value {
        let request = self.api.request(reqwest::Method::GET, "/v1/status").query(&[("job", name)]);
        let answer = self.api.send(request.header("Berth-Min-Position", "head")).expect("an answer");
        assert!(answer.status < 500, "{}", answer.text);
        if answer.body["name"] == name { answer.body } else { Value::Null }
    }

    /// Returns the first document of the job for which the condition holds.
    #[track_caller]
    pub fn await_job(&self, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        match poll(PATIENCE, || Some(self.job(name)).filter(&holds)) {
            Some(job) => job,
            None => panic!("waited in vain for {name}: {what}\n{:#}", self.job(name)),
        }
    }

    /// Waits until the job is in this state, with no operation queued.
    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Value {
        self.await_job(name, state, |job| job["state"] == state && job["operations"] == json!([]))
    }
}

impl Deref for Server {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.client
    }
}

/// Starts the process, and returns it with its URL once it is ready.
#[track_caller]
fn serve(sandbox: &Sandbox, data: &str, listen: &str, flags: &[String]) -> (Process, String) {
    let mut arguments = vec!["serve", "--data", data, "--listen", listen];
    arguments.extend(flags.iter().map(String::as_str));
    let started = poll(PATIENCE, || {
        let mut process = sandbox.spawn(&arguments);
        if process.find_line("listening on http").is_none() {
            // After a kill, a client's socket may have the port for a moment.
            assert!(process.stderr().contains("Address already in use"), "no server: {}", process.so_far());
            return None;
        }
        let stdout = process.stdout();
        let url = stdout.lines().find_map(|line| line.strip_prefix("listening on "))?;
        Some((process, url.to_owned()))
    });
    started.unwrap_or_else(|| panic!("{listen} stays in use"))
}

fn value_of<'a>(flags: &[&'a str], name: &str) -> Option<&'a str> {
    flags.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1])
}

fn with_capacity(flags: &[&str]) -> Vec<String> {
    let missing =
        ["--cpu", "--memory"].into_iter().filter(|flag| !flags.contains(flag) && !flags.contains(&"--no-agent"));
    flags.iter().copied().chain(missing.flat_map(|flag| [flag, "100000"])).map(str::to_owned).collect()
}
