//! Clients that write all the time, retry as real ones do, and remember every answer.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use berth_tests::{Answer, Api, PATIENCE, eventually_within, until};
use reqwest::Method;
use serde_json::{Value, json};

use crate::loading;

const POOL_LIMIT: usize = 2;
/// After this, a client tries the next server.
const ATTEMPT: Duration = Duration::from_secs(3);

pub struct Load {
    cell: Arc<Cell>,
    clients: Vec<JoinHandle<()>>,
}

struct Cell {
    servers: Vec<Api>,
    stopping: AtomicBool,
    /// The rounds that each client has finished.
    rounds: Vec<AtomicUsize>,
    holders: AtomicUsize,
    history: Mutex<Vec<Acknowledged>>,
}

struct Acknowledged {
    name: &'static str,
    body: Value,
    key: String,
    answer: Value,
}

impl Load {
    pub fn start(servers: Vec<Api>, clients: usize) -> Self {
        let rounds = (0..clients).map(|_| AtomicUsize::new(0)).collect();
        let cell =
            Arc::new(Cell { servers, stopping: false.into(), rounds, holders: 0.into(), history: Mutex::default() });
        let pool = json!({"source": format!("pool \"slots\" {{ limit = {POOL_LIMIT} }}"), "filename": "pool.hcl"});
        cell.command(&mut 0, "ApplyPool", pool, "pool".into()).result();
        let spawn = |number| {
            let cell = cell.clone();
            thread::spawn(move || cell.work(number))
        };
        let load = Self { clients: (0..clients).map(spawn).collect(), cell };
        load.await_progress("the start");
        load
    }

    /// Waits until every client has done a whole round that began after this call.
    #[track_caller]
    pub fn await_progress(&self, after: &str) {
        let before: Vec<_> = self.cell.rounds.iter().map(|rounds| rounds.load(SeqCst)).collect();
        until(&format!("service after {after}"), || {
            assert!(!self.clients.iter().any(JoinHandle::is_finished), "a client failed after {after}");
            self.cell.rounds.iter().zip(&before).all(|(now, before)| now.load(SeqCst) >= before + 2)
        });
    }

    /// Lets each client end its round.
    pub fn stop(&mut self) {
        self.cell.stopping.store(true, SeqCst);
        self.clients.drain(..).for_each(|client| client.join().unwrap());
    }

    /// Stops the clients, and checks what they were told against what `server` has.
    pub fn finish(mut self, server: &Api) {
        self.stop();
        let server = server.patient();
        let mut history = self.cell.history.lock().unwrap();
        history.sort_by_key(|acknowledged| acknowledged.answer["position"].as_u64());

        let grants = history.iter().filter(|acknowledged| acknowledged.name == "AcquireLease");
        let fences: Vec<_> = grants.map(|grant| grant.answer["result"]["fence"].as_u64().unwrap()).collect();
        assert!(!fences.is_empty() && fences.is_sorted_by(|earlier, later| earlier < later), "fences: {fences:?}");

        let mut logged: Vec<Value> = Vec::new();
        loop {
            let query = format!("{{ records(from: {}, first: 1000) {{ nodes {{ command }} }} }}", logged.len() + 1);
            match server.graphql(&query)["records"]["nodes"].as_array().unwrap().as_slice() {
                [] => break,
                page => logged.extend(page.iter().map(|record| record["command"].clone())),
            }
        }
        for name in ["RunJob", "AcquireLease", "ReleaseLease"] {
            let in_log =
                logged.iter().zip(1_u64..).filter(|(command, _)| *command == name).map(|(_, position)| position);
            let told =
                history.iter().filter(|told| told.name == name).map(|told| told.answer["position"].as_u64().unwrap());
            let told: Vec<_> = told.collect();
            let in_log: Vec<_> = in_log.filter(|position| *position >= told[0]).collect();
            assert_eq!(in_log, told, "the positions of {name}");
        }
        for Acknowledged { name, body, key, answer } in history.iter().step_by(history.len() / 40 + 1) {
            assert_eq!(&server.try_command(name, body, Some(key)).unwrap().body, answer, "{key} is repeated");
        }
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.cell.stopping.store(true, SeqCst);
    }
}

impl Cell {
    fn work(&self, number: usize) {
        let (job, mut server) = (format!("client-{number}"), number);
        for round in (0..).take_while(|_| !self.stopping.load(SeqCst)) {
            let mut send = |name, body| self.command(&mut server, name, body, format!("{job}/{round}/{name}"));
            // A lost or doubled registration shows in the next version.
            assert_eq!(send("RunJob", loading(&job, &format!("echo {round}"))).result()["version"], round);

            let grant = send("AcquireLease", json!({"pool": "slots", "holder": job, "ttl": "10m", "wait": "never"}));
            if grant.status == 200 {
                assert!(self.holders.fetch_add(1, SeqCst) < POOL_LIMIT, "the pool's limit was passed");
                thread::sleep(Duration::from_millis(5));
                self.holders.fetch_sub(1, SeqCst);
                send("ReleaseLease", json!({"lease": grant.result()["lease"]})).result();
            } else {
                grant.refused("busy");
            }
            self.rounds[number].fetch_add(1, SeqCst);
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Tries the servers in turn, from `server`, until one gives a final answer.
    fn command(&self, server: &mut usize, name: &'static str, body: Value, key: String) -> Answer {
        let mut is_in_doubt = false;
        // It must outlast the start of three brokers.
        let answer = eventually_within(PATIENCE * 4, &format!("an answer to {key}"), || {
            let request =
                self.servers[*server % self.servers.len()].request(Method::POST, &format!("/v1/commands/{name}"));
            let answer = Answer::to(request.header("Idempotency-Key", &key).json(&body).timeout(ATTEMPT)).ok();
            let answer = answer.filter(|answer| !matches!(answer.status, 429 | 503));
            *server += usize::from(answer.is_none());
            is_in_doubt |= answer.is_none();
            // A refusal leaves the key unused, so an attempt that is still on its way could get a lease unseen.
            answer.filter(|answer| !(is_in_doubt && answer.body["code"] == "busy"))
        });
        if answer.status == 200 {
            self.history.lock().unwrap().push(Acknowledged { name, body, key, answer: answer.body.clone() });
        }
        answer
    }
}
