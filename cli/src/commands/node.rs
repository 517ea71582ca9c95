//! `berth node`.

use std::collections::HashSet;

use berth_domain::{Span, spec::Variables};
use berth_projections::rows::{AllocationRow, NodeRow, ProblemRow, UseRow};
use serde_json::{Value, json};

use crate::{
    client::{Client, Object},
    context::Context,
    error::{Error, Result},
    job::{describe, lookup::is_live},
    output::{self, Table, Tone, counted, time},
    suggest,
};

/// List, drain or remove the machines that run tasks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth node status
  berth node drain worker-2 --deadline 10m
  berth node eligibility worker-2 --enable")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the nodes, or show one with its attributes and allocations
    #[command(visible_alias = "list")]
    Status {
        /// Its name, or enough of the beginning
        node: Option<String>,
    },
    /// Move a node's work elsewhere, and wait until it is empty
    Drain(Drain),
    /// Let a node take new work, or bar it
    #[command(group = clap::ArgGroup::new("switch").required(true))]
    Eligibility {
        /// Its whole name
        node: String,
        /// Let it take new work
        #[arg(long, group = "switch")]
        enable: bool,
        /// Bar new work; what runs there stays
        #[arg(long, group = "switch")]
        disable: bool,
    },
    /// Forget a node that is down
    Remove {
        /// Its whole name
        node: String,
    },
}

#[derive(clap::Args)]
struct Drain {
    /// Its whole name
    node: String,

    /// Begin the drain, which is the default
    #[arg(long)]
    enable: bool,

    /// End the drain, and let the node take work again
    #[arg(long, conflicts_with_all = ["enable", "deadline", "force"])]
    disable: bool,

    /// Stop what is left after this long
    #[arg(long, default_value = "1h", value_name = "DURATION")]
    deadline: Span,

    /// Stop everything at once. Poststop tasks still run to their end
    #[arg(long, conflicts_with = "deadline")]
    force: bool,

    /// Return once the drain has begun
    #[arg(short, long)]
    detach: bool,
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    match args.action.unwrap_or(Action::Status { node: None }) {
        Action::Status { node: None } => list(&client, context),
        Action::Status { node: Some(prefix) } => show(&client, context, &prefix),
        Action::Drain(drain) => drain.run(&client, context),
        Action::Eligibility { node, enable, .. } => {
            let result = command(&client, "SetNodeEligibility", &node, json!({"eligible": enable}))?;
            context.answer(&result, format!("{node}: {}", if enable { "eligible" } else { "ineligible" }));
            Ok(())
        }
        Action::Remove { node } => {
            context.answer(&command(&client, "RemoveNode", &node, json!({}))?, format!("{node}: removed"));
            Ok(())
        }
    }
}

impl Drain {
    fn run(self, client: &Client, context: &Context) -> Result {
        let node = &self.node;
        let deadline = if self.force { Span::ZERO } else { self.deadline };
        let result = command(client, "DrainNode", node, json!({"enable": !self.disable, "deadline": deadline}))?;
        if self.disable || self.detach {
            context
                .answer(&result, format!("{node}: {}", if self.disable { "no longer draining" } else { "draining" }));
            return Ok(());
        }
        let (mut told, mut obstacles) = (0, HashSet::new());
        let left = client.on_change(|| {
            let row = find(client, node)?;
            if row.draining && row.allocation_count != std::mem::replace(&mut told, row.allocation_count) {
                context.progress(format!("{node}: draining, {} left", counted(told as usize, "allocation")));
            }
            for line in obstacles_to_moving(client, node)?.into_iter().filter(|line| obstacles.insert(line.clone())) {
                context.progress(line);
            }
            let is_called_off = !row.draining && row.eligible;
            Ok((row.allocation_count == 0 || is_called_off).then_some(row.allocation_count))
        })?;
        if left > 0 {
            return Err(Error::failed("cancelled", format!("the drain of {node} was ended before the node was empty")));
        }
        context.answer(
            &result,
            format!("{node}: drained; `berth node eligibility {node} --enable` lets it take work again"),
        );
        Ok(())
    }
}

/// A line for each job that is still on the node, and has an allocation that cannot be placed.
fn obstacles_to_moving(client: &Client, node: &str) -> Result<Vec<String>> {
    let mut problems: Vec<ProblemRow> = client.list("problems", &[])?;
    problems.retain(|problem| problem.kind == "job" && problem.condition == "blocked");
    if !problems.is_empty() {
        let here = live_allocations(client, node)?;
        problems.retain(|problem| here.iter().any(|allocation| allocation.job.as_str() == problem.name));
    }
    let line = |ProblemRow { name, reason, .. }| {
        format!("{node}: {name} cannot move for now, so it runs short and may hold up the drain: {reason}")
    };
    Ok(problems.into_iter().map(line).collect())
}

fn live_allocations(client: &Client, node: &str) -> Result<Vec<AllocationRow>> {
    let mut allocations: Vec<AllocationRow> = client.list("allocations", &[("node", json!(node))])?;
    allocations.retain(is_live);
    Ok(allocations)
}

fn command(client: &Client, name: &str, node: &str, mut body: Value) -> Result<Value> {
    body["node"] = node.into();
    Ok(client.command(name, &body).map_err(suggest::among(client, &["nodes"], node))?.result)
}

fn find(client: &Client, prefix: &str) -> Result<NodeRow> {
    let query = "query($name: String!) { found: node(name: $name, byPrefix: true) { json } }";
    let found: Option<Object<NodeRow>> = client.find(query, json!({"name": prefix}))?;
    let missing = || Error::failed("not_found", format!("no node is named {prefix}"));
    found.map(|node| node.json).ok_or_else(missing).map_err(suggest::among(client, &["nodes"], prefix))
}

fn list(client: &Client, context: &Context) -> Result {
    let nodes: Vec<NodeRow> = client.list("nodes", &[])?;
    if context.json {
        output::json(&json!({"nodes": nodes}));
        return Ok(());
    }
    let mut table =
        Table::new(&["NAME", "STATUS", "WORK", "DATACENTER", "ADDRESS", "CPU MHZ", "MEMORY MB", "ALLOCATIONS"]);
    for node in &nodes {
        table.row(&[
            node.name.to_string(),
            Tone::state(&node.status),
            eligibility(node),
            node.datacenter.clone(),
            node.address.clone(),
            share(&node.cpu),
            share(&node.memory),
            node.allocation_count.to_string(),
        ]);
    }
    table.print();
    Ok(())
}

fn show(client: &Client, context: &Context, prefix: &str) -> Result {
    let node = find(client, prefix)?;
    let allocations = live_allocations(client, &node.name)?;
    if context.json {
        let mut document = json!(node);
        document["allocations"] = json!(allocations);
        output::json(&document);
        return Ok(());
    }
    let drivers: Vec<_> = node.drivers.iter().map(|driver| driver.as_str()).collect();
    Table::fields(&[
        ("Name", Tone::Strong.paint(&node.name)),
        ("Status", Tone::state(&node.status)),
        ("Work", eligibility(&node)),
        ("Drain deadline", node.drain_deadline.map(|due| time::relative(due, time::now())).unwrap_or_default()),
        ("Datacenter", node.datacenter.clone()),
        ("Address", node.address.clone()),
        ("CPU", format!("{} MHz reserved", share(&node.cpu))),
        ("Memory", format!("{} MB reserved", share(&node.memory))),
        ("Drivers", drivers.join(", ")),
        ("Host volumes", node.host_volumes.join(", ")),
    ]);
    print_variables("Meta", &node.meta);
    print_variables("Attributes", &node.attributes);
    if !allocations.is_empty() {
        output::heading("Allocations");
        allocations
            .iter()
            .for_each(|row| say!("{}: {}", Tone::Strong.paint(&row.job), describe::allocation_state(row)));
    }
    Ok(())
}

fn print_variables(title: &str, variables: &Variables) {
    if !variables.is_empty() {
        output::heading(title);
        Table::fields(&variables.iter().map(|(name, value)| (name.as_str(), value.clone())).collect::<Vec<_>>());
    }
}

fn eligibility(node: &NodeRow) -> String {
    match (node.draining, node.eligible) {
        (true, _) => Tone::Warning.paint("draining"),
        (_, false) => Tone::Warning.paint("ineligible"),
        _ => "eligible".to_owned(),
    }
}

fn share(UseRow { used, total }: &UseRow) -> String {
    format!("{used}/{total}")
}
