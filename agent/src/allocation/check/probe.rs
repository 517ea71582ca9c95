//! One try of a check.

use berth_domain::{
    protocol::{ExecOutput, ExecRequest},
    spec::CheckKind,
};
use futures_util::StreamExt;
use tokio::net::TcpStream;

use crate::{
    allocation::service::Probe,
    linux::{Explain, first_cause},
    task::{Task, host_and_port},
};

const KEPT_OUTPUT: usize = 1024;

pub(super) struct Fault {
    /// HTTP's 429, or a script's status 1.
    pub is_warning: bool,
    pub message: String,
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { is_warning: false, message }
    }
}

pub(super) struct Prober<'a> {
    probe: &'a Probe,
    /// Where a script runs.
    task: &'a Task,
    client: Option<Result<reqwest::Client, String>>,
}

impl<'a> Prober<'a> {
    pub fn new(probe: &'a Probe, task: &'a Task) -> Self {
        let check = &probe.check;
        let client = (check.kind == CheckKind::Http).then(|| {
            // A kept connection would hide a listener that has died.
            let builder = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).redirect(on_same_host());
            let builder = builder.tls_danger_accept_invalid_certs(check.tls_skip_verify);
            // Loading the system's certificates takes long.
            let builder = if check.https && !check.tls_skip_verify { builder } else { builder.tls_certs_only([]) };
            builder.user_agent("berth-check").build().cannot("make an HTTP client")
        });
        Self { probe, task, client }
    }

    pub async fn probe(&self) -> Result<(), Fault> {
        let Probe { check, place: (address, port), .. } = self.probe;
        let target = host_and_port(address, *port);
        let attempt = async {
            match &self.client {
                Some(client) => self.request(&client.clone()?, &target).await,
                None if check.kind == CheckKind::Script => self.run_script().await,
                None => Ok(TcpStream::connect(&target).await.map(drop).cannot(format!("connect to {target}"))?),
            }
        };
        let late = |_| Err(format!("no answer within {}", check.timeout).into());
        tokio::time::timeout(check.timeout.duration(), attempt).await.unwrap_or_else(late)
    }

    async fn request(&self, client: &reqwest::Client, target: &str) -> Result<(), Fault> {
        let check = &self.probe.check;
        let scheme = if check.https { "https" } else { "http" };
        let url = format!("{scheme}://{target}/{}", check.path.strip_prefix('/').unwrap_or(&check.path));
        let method = check.method.as_deref().unwrap_or("GET").to_uppercase().parse().cannot("use its method")?;
        let mut request = client.request(method, &url);
        for (name, values) in &check.headers {
            request = values.iter().fold(request, |request, value| request.header(name, value));
        }
        if !check.body.is_empty() {
            request = request.body(check.body.clone());
        }
        let status = request.send().await.map_err(|error| first_cause(&error)).cannot(format!("reach {url}"))?.status();
        if status.is_success() || status.is_redirection() {
            return Ok(());
        }
        Err(Fault { is_warning: status == 429, message: format!("{url} answered {status}") })
    }

    async fn run_script(&self) -> Result<(), Fault> {
        let request = ExecRequest { command: self.probe.check.command.clone(), terminal: None };
        let mut frames = self.task.exec(request, futures_util::stream::empty().boxed()).await?;
        let mut output = Vec::new();
        while let Some(frame) = frames.next().await {
            match frame {
                ExecOutput::Stdout(bytes) | ExecOutput::Stderr(bytes) if output.len() < KEPT_OUTPUT => {
                    output.extend(bytes)
                }
                ExecOutput::Exit(0) => return Ok(()),
                ExecOutput::Exit(status) => {
                    let message =
                        format!("its script exited with status {status}: {}", String::from_utf8_lossy(&output));
                    return Err(Fault {
                        is_warning: status == 1,
                        message: message.trim_end_matches([':', ' ', '\n']).to_owned(),
                    });
                }
                _ => {}
            }
        }
        Err("its script was cut off".to_owned().into())
    }
}

/// A redirect to elsewhere is not followed, and counts as an answer.
fn on_same_host() -> reqwest::redirect::Policy {
    reqwest::redirect::Policy::custom(|attempt| match attempt.previous() {
        [first, ..] if first.origin() != attempt.url().origin() => attempt.stop(),
        earlier if earlier.len() > 10 => attempt.error("too many redirects"),
        _ => attempt.follow(),
    })
}
