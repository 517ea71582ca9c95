//! Pulls an image, and reports how far that is.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use berth_domain::{Span, spec::Container};
use bollard::{Docker, auth::DockerCredentials, query_parameters::CreateImageOptions};
use futures_util::TryStreamExt;

use super::{explain, status};
use crate::task::{Outcome, Task};

const USUAL_TIMEOUT: Span = Span::minutes(5);
/// Each report is a record in the log, so they come ever more rarely.
const FIRST_PROGRESS: Duration = Duration::from_secs(2);

pub(super) async fn provide(client: &Docker, task: &Task, container: &Container) -> Result<(), Outcome> {
    let image = &container.image;
    let is_here = client.inspect_image(image).await.is_ok();
    if is_here && !container.force_pull {
        return Ok(());
    }
    task.tell("Pulling", image.clone());
    let timeout = container.pull_timeout.unwrap_or(USUAL_TIMEOUT);
    let (cause, is_final) = match tokio::time::timeout(timeout.duration(), pull(client, task, container)).await {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => (explain(&error), is_refusal(&error)),
        Err(_) => (format!("it took longer than {timeout}"), false),
    };
    let message = format!("cannot pull {image}: {cause}");
    if is_here {
        task.tell("Pull failed", format!("using the node's copy; {message}"));
        return Ok(());
    }
    Err(if is_final { message.into() } else { Outcome::passing(message) })
}

async fn pull(client: &Docker, task: &Task, container: &Container) -> Result<(), bollard::errors::Error> {
    let auth = |key| container.auth.get(key).cloned();
    let credentials = (!container.auth.is_empty()).then(|| DockerCredentials {
        username: auth("username"),
        password: auth("password"),
        serveraddress: auth("server_address"),
        ..Default::default()
    });
    let options = CreateImageOptions { from_image: Some(with_tag(&container.image)), ..Default::default() };
    let mut steps = std::pin::pin!(client.create_image(Some(options), None, credentials));
    let (began, mut next_report, mut layers) = (Instant::now(), FIRST_PROGRESS, BTreeMap::new());
    while let Some(step) = steps.try_next().await? {
        if let Some((layer, detail)) =
            step.id.zip(step.progress_detail).filter(|_| step.status.as_deref() == Some("Downloading"))
        {
            layers.insert(layer, (detail.current.unwrap_or(0), detail.total.unwrap_or(0)));
        }
        if began.elapsed() >= next_report && !layers.is_empty() {
            next_report = began.elapsed() * 3 / 2;
            let (done, total) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
            task.tell("Pulling", format!("{}: {} of {} MB", container.image, done >> 20, total >> 20));
        }
    }
    Ok(())
}

/// Whether the registry has answered that it does not have the image, or not for us. Podman says so only in words.
fn is_refusal(error: &bollard::errors::Error) -> bool {
    let words = ["manifest unknown", "name unknown", "access to the resource is denied", "unauthorized"];
    // 408 and 429 ask for another try.
    status(error).is_some_and(|status| status < 500 && !matches!(status, 408 | 429))
        || words.iter().any(|words| explain(error).contains(words))
}

/// Without a tag, the engine would pull every one.
fn with_tag(image: &str) -> String {
    let has_tag = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    if has_tag { image.to_owned() } else { format!("{image}:latest") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_no_refusal() {
        let answer =
            |status_code| bollard::errors::Error::DockerResponseServerError { status_code, message: String::new() };
        assert_eq!([404, 429, 500].map(|status| is_refusal(&answer(status))), [true, false, false]);
    }

    #[test]
    fn a_registrys_port_is_no_tag() {
        assert_eq!(with_tag("registry.example:5000/web"), "registry.example:5000/web:latest");
        assert_eq!(with_tag("web:1"), "web:1");
    }
}
