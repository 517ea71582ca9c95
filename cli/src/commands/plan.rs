//! `berth plan`.

use berth_domain::job::{GroupPlan, Plan};
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    job::{
        changes,
        submit::{self, SubmitArgs},
    },
    output::{Tone, counted},
};

const MOST_NODES: usize = 8;

/// Show what running a file would change and where it would be placed, without doing it
///
/// Each job is planned against the cell as it is now, so several may count on the same room.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth plan web.nomad --var image=web:2
  berth plan web.nomad --json | jq .changed")]
pub(crate) struct Args {
    #[command(flatten)]
    submit: SubmitArgs,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let submission = args.submit.read()?;
    if submission.jobs().is_empty() {
        return Err(Error::usage("there is no job in these files; `berth validate` checks a pool"));
    }
    let client = context.client()?;
    let plan = |spec| client.post::<Plan>("/v1/plan", &json!({"spec": spec}));
    let plans: Vec<Plan> = submission.jobs().into_iter().map(plan).collect::<Result<_>>()?;
    submit::print_json(context, &plans);
    plans.iter().filter(|_| !context.json).for_each(print);
    for job in submission.jobs() {
        for group in job.groups.iter().filter(|group| !group.leases.is_empty()) {
            let (job, group) = (&job.name, &group.name);
            caution!("the plan leaves out the lease of group {group} of {job}, which can delay it and choose its node");
        }
    }
    Ok(())
}

fn print(plan: &Plan) {
    let outlook = match plan.version {
        None => "a new job".to_owned(),
        Some(version) if plan.changed => format!("version {version} would become {}", version + 1),
        Some(version) => format!("unchanged at version {version}"),
    };
    say!("{}: {outlook}", Tone::Strong.paint(&plan.job));
    for change in &plan.changes {
        let remark = if change.replaces { Tone::Warning.paint(" (forces replacement)") } else { String::new() };
        say!("  {}{remark}", changes::line(change));
    }
    plan.groups.iter().for_each(print_group);
    if let Some(version) = plan.version.filter(|_| plan.changed) {
        let hint = format!("`berth run --check-version {version}` refuses if the job has changed since this plan.");
        say!("  {}", Tone::Faint.paint(hint));
    }
}

fn print_group(group: &GroupPlan) {
    let counts = [
        (group.create, "to place"),
        (group.replace, "to replace"),
        (group.in_place, "to update in place"),
        (group.stop, "to stop"),
        (group.keep, "to keep"),
        (group.canaries, "as a canary first"),
    ];
    let work: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    say!("  group {}: {}", group.name, if work.is_empty() { "nothing to do".to_owned() } else { work.join(", ") });
    for (node, count) in group.nodes.iter().take(MOST_NODES) {
        say!("    {count} on {node}");
    }
    if group.nodes.len() > MOST_NODES {
        say!("    and others on {}", counted(group.nodes.len() - MOST_NODES, "more node"));
    }
    if let Some(blocked) = &group.blocked {
        say!("    {} {blocked}", Tone::Warning.paint(format!("{} would wait:", group.unplaced)));
    }
}
