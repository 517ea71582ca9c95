//! `berth service`.

use std::collections::{BTreeMap, BTreeSet};

use berth_domain::protocol::ServiceInstance;
use serde_json::json;

use crate::{
    context::Context,
    error::{Error, Result},
    output::{self, Table},
    suggest,
};

/// Show the catalogue of healthy service instances
#[derive(clap::Args)]
#[command(after_help = "Examples:
  berth service list
  berth service info web")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the services that have a healthy instance
    List,
    /// List the addresses of a service's healthy instances
    #[command(alias = "status")]
    Info {
        /// Its name in the catalogue
        service: String,
    },
}

pub(crate) fn run(args: Args, context: &Context) -> Result {
    let client = context.client()?;
    let Some(Action::Info { service }) = args.action else {
        list(context, &client.list("services", &[])?);
        return Ok(());
    };
    let instances: Vec<ServiceInstance> = client.list("services", &[("name", json!(service))])?;
    if instances.is_empty() {
        let error = Error::failed("not_found", format!("the service {service} has no healthy instance"));
        return Err(suggest::among(&client, &["services"], &service)(error));
    }
    if context.json {
        output::json(&json!({"name": service, "instances": instances}));
        return Ok(());
    }
    let mut table = Table::new(&["ADDRESS", "JOB", "ALLOCATION", "NODE", "TAGS"]);
    for ServiceInstance { address, port, job, allocation, node, tags, .. } in instances {
        let address = if address.contains(':') { format!("[{address}]:{port}") } else { format!("{address}:{port}") };
        table.row(&[address, job.to_string(), allocation.short(), node.to_string(), tags.join(",")]);
    }
    table.print();
    Ok(())
}

fn list(context: &Context, instances: &[ServiceInstance]) {
    let mut services = BTreeMap::<&str, Vec<&ServiceInstance>>::new();
    instances.iter().for_each(|instance| services.entry(&instance.name).or_default().push(instance));
    let tags = |instances: &[&ServiceInstance]| {
        Vec::from_iter(instances.iter().flat_map(|instance| instance.tags.clone()).collect::<BTreeSet<_>>())
    };
    if context.json {
        let services =
            services.iter().map(|(name, of_it)| json!({"name": name, "tags": tags(of_it), "instances": of_it}));
        return output::json(&json!({"services": Vec::from_iter(services)}));
    }
    let mut table = Table::new(&["NAME", "INSTANCES", "TAGS"]);
    for (name, instances) in services {
        table.row(&[name.to_owned(), instances.len().to_string(), tags(&instances).join(",")]);
    }
    table.print();
}
