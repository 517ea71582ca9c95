//! An HTTP client that costs little, since it shares the machine with the server that it loads.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use berth_tests::Api;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    task::JoinSet,
};

use crate::fleet;

pub const CONNECTIONS: usize = 32;
const NAME: &str = "NAME";

/// Makes every job's name new.
static JOBS: AtomicU64 = AtomicU64::new(0);

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    headers: String,
}

impl Connection {
    pub async fn open(api: &Api) -> Self {
        let stream = TcpStream::connect(api.url.trim_start_matches("http://")).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let headers = format!("Host: berth\r\nAuthorization: Bearer {}\r\nContent-Type: application/json", api.token);
        Self { stream: BufReader::new(stream), headers }
    }

    /// Gives the status and the body.
    pub async fn post(&mut self, path: &str, body: &str) -> (u16, Vec<u8>) {
        let request =
            format!("POST {path} HTTP/1.1\r\n{}\r\nContent-Length: {}\r\n\r\n{body}", self.headers, body.len());
        self.stream.write_all(request.as_bytes()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.stream.read_line(&mut head).await.unwrap(), 0, "the server has closed the connection");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        self.stream.read_exact(&mut body).await.unwrap();
        (head["HTTP/1.1 ".len()..][..3].parse().unwrap(), body)
    }

    /// None unless it succeeds.
    pub async fn call(&mut self, path: &str, body: &Value) -> Option<Value> {
        let (status, body) = self.post(path, &body.to_string()).await;
        (status == 200).then(|| serde_json::from_slice(&body).unwrap())
    }
}

/// What a client asks, again and again.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// Each command registers a new job, with a count of 0.
    Register,
    /// Every second command purges the job before it, so the cell does not grow.
    Churn,
    /// As `Churn`, with jobs of many groups, which cost the server far more than they cost the client.
    HeavyChurn,
}

pub struct Client {
    connection: Connection,
    work: Work,
    registration: String,
    to_purge: Option<String>,
}

impl Client {
    pub async fn open(api: &Api, work: Work) -> Self {
        let source = fleet::source_of_groups(NAME, "service", if work == Work::HeavyChurn { 50 } else { 1 }, 0);
        let registration = json!({"source": source, "filename": "job.nomad", "start": true});
        Self { connection: Connection::open(api).await, work, registration: registration.to_string(), to_purge: None }
    }

    /// Sends the next command, and gives its status.
    pub async fn send(&mut self) -> u16 {
        if let Some(name) = &self.to_purge {
            let (status, _) = self.connection.post("/v1/commands/PurgeJob", &format!(r#"{{"job":"{name}"}}"#)).await;
            self.to_purge.take_if(|_| status == 200);
            return status;
        }
        let name = format!("job-{}", JOBS.fetch_add(1, Ordering::Relaxed));
        let (status, _) = self.connection.post("/v1/commands/RunJob", &self.registration.replace(NAME, &name)).await;
        self.to_purge = (status == 200 && self.work != Work::Register).then_some(name);
        status
    }
}

/// Each connection sends commands for as long as `goes_on` says, given its count so far. Gives the count of all.
pub async fn drive(api: &Api, work: Work, goes_on: impl Fn(u64) -> bool + Copy + Send + 'static) -> u64 {
    let mut clients = JoinSet::new();
    for _ in 0..CONNECTIONS {
        let (mut client, mut done) = (Client::open(api, work).await, 0);
        clients.spawn(async move {
            while goes_on(done) || client.to_purge.is_some() {
                assert_eq!(client.send().await, 200);
                done += 1;
            }
            done
        });
    }
    clients.join_all().await.into_iter().sum()
}

/// Commands a second.
pub async fn rate(api: &Api, work: Work, seconds: u64) -> f64 {
    let began = Instant::now();
    drive(api, work, move |_| began.elapsed() < Duration::from_secs(seconds)).await as f64
        / began.elapsed().as_secs_f64()
}
