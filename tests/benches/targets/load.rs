//! What still gets through while a real server has all the commands that it can take, or more.

use std::{
    net::TcpStream,
    time::{Duration, Instant},
};

use berth_tests::{Api, Server};
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{self, sleep},
};
use tungstenite::{ClientRequestBuilder, Message, WebSocket};

use crate::{
    client::{Client, Connection, Work, block_on, rate},
    fleet,
    measure::{at_least, at_most, in_turns, mebibytes, ratio},
    server::{await_views, pass_through, sleep_while_busy},
};

/// Half the default, so that a short run spans several.
const NODE_TTL: &str = "10s";
const AGENTS: u32 = 1000;
const OVERLOAD_CLIENTS: u32 = 4000;
/// Times the capacity. It is above 2, since the last answers come after the end.
const OVERLOAD_PACE: f64 = 2.3;
const OVERLOAD: Duration = Duration::from_secs(20);

pub fn agents() {
    let server = Server::with(&["--no-agent", "--node-ttl", NODE_TTL]);
    let (commands, signs) = block_on(async {
        let agents = Signs::of_agents(&server.api, AGENTS, Instant::now() + Duration::from_secs(25)).await;
        (rate(&server.api, Work::Churn, 25).await, Signs::gather(agents).await)
    });
    let detail = format!("under {commands:.0} commands/s; the slowest heartbeat took {:.0?}", signs.slowest);
    at_most("Nodes lost, of 1,000 with two connections each", signs.failures as f64, 0.0, detail);
}

pub fn overload() {
    let server = Server::with(&["--no-agent", "--node-ttl", NODE_TTL]);
    let (api, memory) = (&server.api, || mebibytes(server.process.pid(), "VmHWM"));
    api.command("ApplyPool", json!({"source": "pool \"lock\" { limit = 1 }", "filename": "lock.pool"})).result();
    block_on(async {
        let capacity = rate(api, Work::HeavyChurn, 2).await.max(rate(api, Work::HeavyChurn, 2).await);
        let mut clients = Vec::new();
        for _ in 0..OVERLOAD_CLIENTS {
            clients.push(Client::open(api, Work::HeavyChurn).await);
        }
        let mut signs = Signs::of_agents(api, 100, Instant::now() + OVERLOAD).await;
        signs.spawn(Signs::of_lease(Connection::open(api).await, Instant::now() + OVERLOAD));
        let (began, every) =
            (time::Instant::now(), Duration::from_secs_f64(f64::from(OVERLOAD_CLIENTS) / (OVERLOAD_PACE * capacity)));
        let paced = clients
            .into_iter()
            .zip(0..)
            .map(|(client, index)| send_paced(client, began + every * index / OVERLOAD_CLIENTS, every));
        let senders: JoinSet<_> = paced.collect();
        sleep(OVERLOAD / 2).await;
        let halfway = memory();
        let statuses = senders.join_all().await.concat();
        let (signs, per_second) =
            (Signs::gather(signs).await, |count: usize| count as f64 / began.elapsed().as_secs_f64());
        let count = |wanted: &[u16]| statuses.iter().filter(|status| wanted.contains(status)).count();
        let (done, refused) = (count(&[200]), count(&[429, 503]));
        assert_eq!(done + refused, statuses.len(), "every answer is 200, 429 or 503");
        let offered = per_second(statuses.len());
        let detail = format!("{offered:.0} / {capacity:.0} a second");
        at_least("Overload: commands offered / capacity", offered / capacity, 2.0, detail);
        let detail = format!("{:.0}/s are done", per_second(done));
        at_least("Commands refused each second with 429 or 503", per_second(refused), 1.0, detail);
        ratio("Peak memory after 20 s of it / after 10 s", [memory(), halfway], "MiB", 1.2);
        at_most(
            "Heartbeats and renewals that failed",
            signs.failures as f64,
            0.0,
            format!("the slowest took {:.0?}", signs.slowest),
        );
    });
}

/// Keeps to its schedule whatever the answers are, and catches up if it falls behind.
async fn send_paced(mut client: Client, first: time::Instant, every: Duration) -> Vec<u16> {
    let (mut statuses, mut schedule) = (Vec::new(), time::interval_at(first, every));
    while first.elapsed() < OVERLOAD {
        schedule.tick().await;
        statuses.push(client.send().await);
    }
    statuses
}

pub fn subscriber() {
    let mut servers = [0, 5].map(|subscribers| {
        let server = Server::with(&["--no-agent"]);
        let sockets: Vec<_> = (0..subscribers).map(|_| subscribe(&server.api)).collect();
        // Until the kernel's buffers for its socket are full, a subscriber is like one that reads.
        pass_through(&server, 10_000);
        sleep_while_busy(&server);
        (server, sockets)
    });
    let rates = in_turns(&mut servers, 5, |(server, _)| {
        let rate = block_on(rate(&server.api, Work::Churn, 1));
        await_views(server);
        rate
    });
    ratio("Command rate alone / with 5 subscribers that never read", rates, "a second", 1.1);
}

fn subscribe(api: &Api) -> WebSocket<TcpStream> {
    let address = api.url.trim_start_matches("http://");
    let request = ClientRequestBuilder::new(format!("ws://{address}/graphql").parse().unwrap())
        .with_sub_protocol("graphql-transport-ws");
    let greeting = json!({"type": "connection_init", "payload": {"Authorization": format!("Bearer {}", api.token)}});
    let (mut socket, _) = tungstenite::client(request, TcpStream::connect(address).unwrap()).unwrap();
    let query =
        json!({"id": "1", "type": "subscribe", "payload": {"query": "subscription { records(after: 0) { json } }"}});
    for (message, answer) in [(greeting, "connection_ack"), (query, "\"next\"")] {
        socket.send(Message::text(message.to_string())).unwrap();
        let read = socket.read().unwrap().to_string();
        assert!(read.contains(answer), "{read}");
    }
    socket
}

/// How heartbeats and renewals have fared.
#[derive(Default)]
struct Signs {
    failures: usize,
    slowest: Duration,
}

impl Signs {
    /// Each joins, waits for orders on one connection, and sends heartbeats on another.
    async fn of_agents(api: &Api, count: u32, until: Instant) -> JoinSet<Self> {
        let mut agents = JoinSet::new();
        for join in (0..count).map(fleet::node) {
            let (mut beats, mut orders) = (Connection::open(api).await, Connection::open(api).await);
            let welcome = beats.call("/v1/agent/join", &json!(join)).await.unwrap();
            let every = welcome["heartbeat_every"].as_str().unwrap().parse::<berth_domain::Span>().unwrap().duration();
            let heartbeat = json!({"caller": join.caller, "message": null});
            let mut request = heartbeat.clone();
            tokio::spawn(async move {
                while let Some(answer) = orders.call("/v1/agent/orders", &request).await {
                    request["message"] = answer["mark"].clone();
                }
            });
            agents.spawn(Self::keep_up(beats, "/v1/agent/heartbeat", heartbeat, every, until));
        }
        agents
    }

    async fn of_lease(mut connection: Connection, until: Instant) -> Self {
        let answer = connection.call("/v1/commands/AcquireLease", &json!({"pool": "lock", "ttl": "5s"})).await.unwrap();
        let renewal = json!({"lease": answer["result"]["lease"]});
        Self::keep_up(connection, "/v1/commands/RenewLease", renewal, Duration::from_millis(100), until).await
    }

    /// What is lost has its next sign of life refused.
    async fn keep_up(mut connection: Connection, path: &str, body: Value, every: Duration, until: Instant) -> Self {
        let mut signs = Self::default();
        while Instant::now() < until && signs.failures == 0 {
            sleep(every).await;
            let began = Instant::now();
            signs.failures += usize::from(connection.call(path, &body).await.is_none());
            signs.slowest = signs.slowest.max(began.elapsed());
        }
        signs
    }

    async fn gather(all: JoinSet<Self>) -> Self {
        let add = |sum: Self, one: Self| Self {
            failures: sum.failures + one.failures,
            slowest: sum.slowest.max(one.slowest),
        };
        all.join_all().await.into_iter().fold(Self::default(), add)
    }
}
