//! What templates ask for: services and variables.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use berth_domain::{
    Cell, Name, Refusal,
    access::Variable,
    protocol::{Caller, Found, Lookup, ServiceInstance},
};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{Hub, Problem};

const PATIENCE: Duration = Duration::from_secs(25);
/// Changes come in bursts, and each wakes every template that waits.
const SETTLING_TIME: Duration = Duration::from_millis(50);

impl Hub {
    pub(super) async fn look_up(&self, caller: Caller, lookup: Lookup) -> Result<Found, Problem> {
        let (deadline, asked) = (Instant::now() + PATIENCE, Arc::new((caller, lookup)));
        let mut changes = self.lookups.subscribe();
        loop {
            let shared = asked.clone();
            let (services, sealed) = self.read(move |cell| find(cell, &shared.0, &shared.1)).await?;
            let mut found = Found { services, ..Found::default() };
            for variable in sealed {
                found.variables.insert(variable.name.clone(), self.seal.open_items(&variable)?);
            }
            found.digest = self.seal.digest(&serde_json::to_vec(&found).expect("it is JSON")).to_string();
            if asked.1.unless.as_ref() != Some(&found.digest) || timeout_at(deadline, changes.changed()).await.is_err()
            {
                return Ok(found);
            }
            sleep(SETTLING_TIME).await;
            changes.mark_unchanged();
        }
    }
}

type Services = BTreeMap<Name, Vec<ServiceInstance>>;

fn find(cell: &Cell, caller: &Caller, lookup: &Lookup) -> Result<(Services, Vec<Variable>), Refusal> {
    cell.check_agent(caller)?;
    if crate::tasks::node_of(cell, lookup.allocation)? != caller.node {
        return Err(Refusal::forbidden(format!("allocation {} is not on node {}", lookup.allocation, caller.node)));
    }
    let mut names = lookup.services.clone();
    if lookup.all_services {
        names.extend(cell.service_names().cloned());
    }
    let services = names.into_iter().map(|name| (name.clone(), cell.catalogue(&name))).collect();
    Ok((services, lookup.variables.iter().filter_map(|name| cell.access().variable(name)).cloned().collect()))
}
