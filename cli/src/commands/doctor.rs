//! `berth doctor`: checks what berth rests on, and says how to mend it.

use std::{thread, time::Duration};

use berth_domain::{Name, Position, log::LogError};
use berth_infra::{KafkaLog, KafkaSettings, PostgresSettings, PostgresViews};
use berth_projections::rows::NodeRow;
use serde::Serialize;
use serde_json::json;

use crate::{
    backend::{LogArgs, StorageArgs},
    client::Client,
    context::Context,
    error::{Error, Result},
    local,
    output::{self, Tone},
    server::identity,
};

const SERVER_PATIENCE: Duration = Duration::from_secs(15);

/// Check the server, Kafka, Postgres, cgroups and the container engine, and say how to mend each
///
/// Give it the server's storage flags to check its storage too. Cgroups and the engine are this machine's, as its
/// node or else this user sees them. It changes nothing, and exits with 1 if a check fails. The log's records are
/// checked by `berth audit verify`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth doctor
  berth doctor --kafka kafka1:9092 --postgres postgres://berth@db/berth --cell prod")]
pub(crate) struct Args {
    #[command(flatten)]
    storage: StorageArgs,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    #[serde(flatten)]
    verdict: Verdict,
}

#[derive(Serialize)]
struct Verdict {
    status: Status,
    finding: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Skipped,
    /// berth works, with less than it could do.
    Warning,
    Failed,
}

pub(crate) fn run(Args { storage }: Args, context: &Context) -> Result {
    let cell = storage.log.cell_name()?;
    let (kafka, postgres) = (storage.log.kafka_settings(&cell)?, storage.postgres_settings(&cell)?);
    let client = context.client()?.with_timeouts(SERVER_PATIENCE, Duration::ZERO);
    let log = own_log(&storage.log, context).unwrap_or_else(|| storage.log.clone());
    let examinations: [(_, &(dyn Fn() -> Verdict + Sync)); 6] = [
        ("server", &|| server(&client)),
        ("data folder", &|| data_folder(&log)),
        ("kafka", &|| kafka.as_ref().map_or_else(|| Verdict::without("--kafka"), brokers)),
        ("postgres", &|| postgres.as_ref().map_or_else(|| Verdict::without("--postgres"), database)),
        ("cgroups", &|| cgroups(&client)),
        ("container engine", &|| engine(&client)),
    ];
    // Side by side, since each may have to wait for a timeout.
    let checks = thread::scope(|scope| {
        let running = examinations.map(|(name, examine)| (name, scope.spawn(examine)));
        running.map(|(name, thread)| Check { name, verdict: thread.join().expect("a check does not panic") })
    });

    if !context.json {
        checks.iter().for_each(print);
    }
    let failed: Vec<_> =
        checks.iter().filter(|check| check.verdict.status == Status::Failed).map(|check| check.name).collect();
    if !failed.is_empty() {
        let detail = format!("{} failed: {}", output::counted(failed.len(), "check"), failed.join(", "));
        return Err(Error::failed("unhealthy", detail).with("checks", json!(checks)));
    }
    if context.json {
        output::json(&json!({ "checks": checks }));
    }
    Ok(())
}

/// The embedded log of the user's own server, if no flag names another log or server.
fn own_log(named: &LogArgs, context: &Context) -> Option<LogArgs> {
    let log = LogArgs { data: Some(local::default_data_folder().ok()?), ..named.clone() };
    (named.data.is_none() && named.kafka.is_none() && context.addr.is_none() && log.inspect().is_ok()).then_some(log)
}

fn print(Check { name, verdict: Verdict { status, finding, remedy } }: &Check) {
    let (tone, word) = match status {
        Status::Ok => (Tone::Good, "ok"),
        Status::Skipped => (Tone::Faint, "skipped"),
        Status::Warning => (Tone::Warning, "warning"),
        Status::Failed => (Tone::Bad, "failed"),
    };
    say!("{}  {name:16}  {finding}", tone.paint(format_args!("{word:7}")));
    if let Some(remedy) = remedy {
        say!("{:27}{} {remedy}", "", Tone::Strong.paint("to mend:"));
    }
}

fn server(client: &Client) -> Verdict {
    let answer = client.find::<Position>("{ found: position }", json!({}));
    let ready = |position| client.read("/readyz", &[]).map(|_| position);
    // A standby passes this on to the leader, which has no such allocation.
    let is_cut_off = || client.read("/v1/output/none/none", &[]).err().filter(|error| error.code == "unavailable");
    match answer.and_then(ready) {
        Ok(_) if let Some(error) = is_cut_off() => Verdict::failed(
            error,
            "give the leader a --url at which this standby reaches it, and trusts its certificate",
        ),
        Ok(position) => Verdict::ok(format!("{} is ready, at position {position}", client.address())),
        Err(error) => Verdict::failed(
            &error,
            match error.code.as_str() {
                "no_server" | "bad_answer" => "check that a berth server runs, and that BERTH_ADDR is what it printed",
                "unauthorized" | "forbidden" => "set BERTH_TOKEN to a token that may read; `berth token` makes one",
                _ => {
                    "mend its log or its views, which are checked below if you give its --data, --kafka and --postgres"
                }
            },
        ),
    }
}

fn data_folder(log: &LogArgs) -> Verdict {
    /// A snapshot or a rebuild of a large cell takes about this much.
    const ROOM_MEGABYTES: u64 = 256;

    let Some(path) = &log.data else { return Verdict::without("--data") };
    let free = match rustix::fs::statvfs(path) {
        Ok(disk) => disk.f_bavail.saturating_mul(disk.f_frsize) >> 20,
        Err(error) => return Verdict::failed(format!("{}: {error}", path.display()), "give the server's folder"),
    };
    if let Err(error) = identity::examine(path) {
        return Verdict::failed(error, "run this as the server's user, or put the file back from a backup");
    }
    let records = log.kafka.is_none().then(|| Ok::<_, Error>(log.inspect()?.head()?)).transpose();
    let finding = match records {
        Ok(Some(records)) => format!("its log holds {records} records, and {free} MB are free"),
        Ok(None) => format!("{free} MB are free"),
        Err(error) => {
            let remedy = "run this as the server's user, with its flags; `berth audit import` restores a lost log";
            return Verdict::failed(error, remedy);
        }
    };
    if free < ROOM_MEGABYTES {
        return Verdict::warning(finding, "make room: on a full disk, commands are refused and output is lost");
    }
    Verdict::ok(finding)
}

fn brokers(settings: &KafkaSettings) -> Verdict {
    match KafkaLog::examine(settings) {
        Ok((finding, None)) => Verdict::ok(finding),
        Ok((_, Some(risk))) => Verdict::warning(risk.finding, risk.remedy),
        Err(LogError::Damaged(cause)) => {
            Verdict::failed(cause, "change the topic with Kafka's own tools, or import an export into a new cell")
        }
        Err(error) => Verdict::failed(
            error,
            "check that the brokers run and advertise addresses that this machine reaches; \
             TLS and SASL settings go in --kafka-config",
        ),
    }
}

fn database(settings: &PostgresSettings) -> Verdict {
    let remedy = "check the URL, PGPASSWORD and pg_hba.conf, and that the user has CREATE on the database";
    PostgresViews::examine(settings).map_or_else(|cause| Verdict::failed(cause, remedy), Verdict::ok)
}

fn cgroups(client: &Client) -> Verdict {
    let remedy = "to enforce memory limits, give the agent a cgroup of its own: Delegate=yes in its unit, or start it \
        with `systemd-run --scope -p Delegate=yes`";
    match attribute_here(client, "memory.limited") {
        Some((node, limited)) if limited == "true" => Verdict::ok(format!("the node {node} limits memory")),
        Some((node, _)) => Verdict::warning(format!("the node {node} does not limit memory"), remedy),
        None => berth_agent::examine_cgroups().map_or_else(|cause| Verdict::warning(cause, remedy), Verdict::ok),
    }
}

fn engine(client: &Client) -> Verdict {
    let remedy = "for the docker driver, start Docker or `podman system service`, and set DOCKER_HOST to its socket";
    let of_node = |cause| match attribute_here(client, "driver.docker.version") {
        Some((node, version)) => Ok(format!("the node {node} found one of version {version} when it joined")),
        None => Err(cause),
    };
    berth_agent::examine_engine().or_else(of_node).map_or_else(|cause| Verdict::warning(cause, remedy), Verdict::ok)
}

/// The name of a node on this machine, and its value of the attribute. A service has other rights than a shell.
fn attribute_here(client: &Client, attribute: &str) -> Option<(Name, String)> {
    let host = berth_agent::host_name();
    let is_here = |node: &NodeRow| node.status == "up" && node.attributes.get("unique.hostname") == Some(&host);
    let mut here = client.list("nodes", &[]).ok()?.into_iter().filter(is_here);
    here.find_map(|mut node| Some((node.name, node.attributes.remove(attribute)?)))
}

impl Verdict {
    fn ok(finding: String) -> Self {
        Self { status: Status::Ok, finding, remedy: None }
    }

    fn without(flag: &str) -> Self {
        Self { status: Status::Skipped, finding: format!("no {flag} was given"), remedy: None }
    }

    fn warning(finding: String, remedy: &'static str) -> Self {
        Self { status: Status::Warning, finding, remedy: Some(remedy) }
    }

    fn failed(finding: impl ToString, remedy: &'static str) -> Self {
        Self { status: Status::Failed, finding: finding.to_string(), remedy: Some(remedy) }
    }
}
