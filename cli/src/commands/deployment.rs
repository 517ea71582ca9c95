//! `berth deployment`.

use std::cmp::Reverse;

use berth_projections::rows::DeploymentRow;
use serde_json::{Value, json};

use crate::{
    client::{Client, Object},
    context::Context,
    error::{Error, Result},
    job::{
        describe,
        follow::{FollowArgs, Rollout},
        lookup,
        submit::Submitted,
    },
    output::{self, Table, Tone, time},
    suggest,
};

/// List, promote or fail the rollouts of new versions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth deployment list
  berth deployment status web
  berth deployment promote web")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List deployments, newest first
    List {
        /// Only this job's
        job: Option<String>,
    },
    /// Show a deployment's progress by group
    Status(Target),
    /// Accept the canaries, and follow the rest of the deployment
    Promote {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        follow: FollowArgs,
    },
    /// End a deployment as failed, which reverts the job if it asks for that
    Fail(Target),
}

#[derive(clap::Args)]
struct Target {
    /// A job, for its latest deployment, or the beginning of a deployment's id
    #[arg(value_name = "JOB|ID")]
    name: String,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    match args.action.unwrap_or(Action::List { job: None }) {
        Action::List { job } => list(&client, context, job.as_deref())?,
        Action::Status(target) => {
            let deployment = match target.find(&client) {
                Err(error) if error.code == "not_found" => {
                    lookup::by_prefix(&client, &target.name)?.job.deployment.ok_or(error)?
                }
                found => found?,
            };
            if context.json {
                output::json(&deployment);
            } else {
                say!("{}", Tone::Strong.paint(format!("Deployment of {}", deployment.job)));
                describe::print_deployment(&deployment, time::now());
            }
        }
        Action::Promote { target, follow } => {
            let DeploymentRow { id, job, incarnation, version, .. } = target.find_running(&client)?;
            lookup::command::<Value>(&client, "PromoteDeployment", &job, json!({}))?;
            context.progress(format!("{}: promoted deployment {}", Tone::Strong.paint(&job), id.short()));
            let spec = lookup::spec(&client, &job, version)?.unwrap_or_default();
            let submitted = Submitted { job, incarnation, version, operation: None, changed: true };
            follow.follow(&client, context, vec![Rollout { submitted, spec }])?;
        }
        Action::Fail(target) => {
            let DeploymentRow { id, job, .. } = target.find_running(&client)?;
            let result: Value = lookup::command(&client, "FailDeployment", &job, json!({}))?.result;
            context.answer(&result, format!("{job}: failed deployment {}", id.short()));
        }
    }
    Ok(())
}

impl Target {
    fn find(&self, client: &Client) -> Result<DeploymentRow> {
        let name = &self.name;
        if let Some(status) = lookup::named(client, &[name.as_str().into()])?.pop() {
            return status
                .job
                .deployment
                .ok_or_else(|| Error::failed("not_found", format!("{name} has no deployment")));
        }
        let query = "query($id: String!) { found: deployment(id: $id, byPrefix: true) { json } }";
        let found: Option<Object<DeploymentRow>> = client.find(query, json!({"id": name}))?;
        let missing =
            || suggest::job(client, name)(Error::failed("not_found", format!("there is no job or deployment {name}")));
        found.map(|found| found.json).ok_or_else(missing)
    }

    /// Commands name the job, so the id of an old deployment must not lead to its newest.
    fn find_running(&self, client: &Client) -> Result<DeploymentRow> {
        let deployment = self.find(client)?;
        let DeploymentRow { id, job, status, .. } = &deployment;
        if status != "running" {
            return Err(Error::failed(
                "deployment_ended",
                format!("deployment {} of {job} has ended as {status}", id.short()),
            ));
        }
        Ok(deployment)
    }
}

fn list(client: &Client, context: &Context, job: Option<&str>) -> Result {
    let job = job.map(|prefix| lookup::by_prefix(client, prefix)).transpose()?.map(|status| status.job.name);
    let mut deployments: Vec<DeploymentRow> = client.list("deployments", &[("job", json!(job))])?;
    deployments.sort_by_key(|deployment| Reverse((deployment.created_at, deployment.version)));
    if context.json {
        output::json(&json!({"deployments": deployments}));
        return Ok(());
    }
    let mut table = Table::new(&["ID", "JOB", "VERSION", "STATUS", "CREATED", "DESCRIPTION"]);
    for DeploymentRow { id, job, version, status, created_at, description, .. } in deployments {
        let created = time::relative(created_at, time::now());
        table.row(&[id.short(), job.to_string(), version.to_string(), Tone::state(status), created, description]);
    }
    table.print();
    Ok(())
}
