//! `berth up`.

mod console;
mod wind_down;

use std::{collections::HashSet, sync::Arc, thread};

use berth_domain::Name;
use berth_projections::rows::JobStatus;
use tokio::sync::mpsc;

use self::console::Console;
use crate::{
    client::Client,
    context::Context,
    error::{Error, Result},
    files, interrupt,
    job::{
        lookup,
        submit::{self, Submission, SubmitArgs},
    },
    server,
};

/// Run jobs under a server in the foreground, and show their output
///
/// Tasks get your environment, and over it the variables of a .env file in or beside each path. Neither reaches the
/// log. Other terminals find the server, as they do one of `berth serve`.
///
/// Ctrl-C stops the jobs, and then the server. With --json, each line is a JSON document.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth up examples/quickstart
  berth up Procfile
  berth up db.service app.nomad --data /tmp/trial")]
pub(crate) struct Args {
    #[command(flatten)]
    submit: SubmitArgs,

    #[command(flatten)]
    server: server::Args,
}

/// The jobs that `up` shows and stops: all but those that an earlier server left running in the same folder.
struct Charge {
    foreign: HashSet<Name>,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let submission = args.submit.read()?;
    let mut environment = files::environment();
    for path in &args.submit.paths {
        environment.extend(berth_formats::load_dotenv(path)?);
    }
    let (ending, mut ended) = mpsc::unbounded_channel::<Result>();
    let on_interrupt = ending.clone();
    interrupt::catch(move |_| _ = on_interrupt.send(Ok(())))?;
    server::log_to_stderr("warn");
    let running = server::start(args.server.on_any_port_if_taken(), context, environment).map_err(advise)?;
    let client = Client::new(&running.url, Some(running.token.clone()), context.ca_file.as_deref())?;

    let before = lookup::all(&client)?;
    let charge = Arc::new(Charge::new(&before, &submission));
    let console = Arc::new(Console::new(&client, context, &before, &submission, ending.clone()));
    console.announce(&running);
    for JobStatus { job, allocations } in &before {
        if allocations.iter().any(lookup::is_live) && !charge.foreign.contains(job.parent.as_ref().unwrap_or(&job.name))
        {
            let name = &job.name;
            console.tell(&format!("{name}: still runs with an earlier environment; `berth restart {name}` renews it"));
        }
    }
    let outcome = match start(&client, &console, &submission) {
        Ok(()) => {
            let (client, charge, console) = (client.clone(), charge.clone(), console.clone());
            thread::spawn(move || ending.send(watch(&client, &charge, &console)));
            running.until(ended.recv())?.unwrap_or(Ok(()))
        }
        refused => refused,
    };

    console.begin_to_stop();
    let stopped = wind_down::stop_all(&client, &charge, &console).map(|()| console.finish());
    running.stop();
    outcome.and(stopped)
}

/// It returns only if the server stops answering.
fn watch(client: &Client, charge: &Charge, console: &Console) -> Result {
    client.on_change(|| {
        console.show(&charge.jobs(client)?);
        Ok(None)
    })
}

/// A batch job that an earlier `up` has completed runs again.
fn start(client: &Client, console: &Console, submission: &Submission) -> Result {
    submission.apply_pools(client, |line| console.tell(line))?;
    submission.load(client)?;
    submit::start(client, &submission.jobs_to_start(), true, |_, _| {})
}

fn advise(mut error: Error) -> Error {
    if error.code == "folder_in_use" {
        error.detail += ". `berth run` starts jobs on the server that is there";
    }
    error
}

impl Charge {
    fn new(before: &[JobStatus], submission: &Submission) -> Self {
        let left_running = before.iter().filter(|status| !lookup::is_at_rest(status));
        let family = |status: &JobStatus| status.job.parent.clone().unwrap_or_else(|| status.job.name.clone());
        let mut foreign: HashSet<Name> = left_running.map(family).collect();
        submission.jobs().iter().for_each(|job| _ = foreign.remove(&job.name));
        Self { foreign }
    }

    fn jobs(&self, client: &Client) -> Result<Vec<JobStatus>> {
        let mut jobs = lookup::all(client)?;
        jobs.retain(|JobStatus { job, .. }| !self.foreign.contains(job.parent.as_ref().unwrap_or(&job.name)));
        Ok(jobs)
    }
}
