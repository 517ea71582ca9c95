//! The services that an allocation offers, with their variables and addresses filled in.

use berth_domain::{
    Name,
    protocol::ServiceState,
    spec::{AddressMode, Check, ServiceSpec},
};

use super::{State, is_sidecar};
use crate::{
    node::Node,
    task::{Scope, ports},
};

#[derive(Clone, PartialEq)]
pub(super) struct Offer {
    /// None: the group's.
    pub task: Option<Name>,
    pub spec: ServiceSpec,
    pub place: Place,
    pub checks: Vec<Probe>,
}

/// An address and a port. The address is empty until its container has one.
pub(super) type Place = (String, u16);

#[derive(Clone, PartialEq)]
pub(super) struct Probe {
    /// Names its verdict.
    pub key: String,
    pub check: Check,
    pub place: Place,
}

pub(super) fn offers(node: &Node, state: &State) -> Vec<Offer> {
    let group = state.group();
    let of_tasks = group.tasks.iter().map(|task| (Some(task), &task.services));
    let mut offers = Vec::new();
    for (task, services) in of_tasks.chain([(None, &group.services)]).filter(|(_, services)| !services.is_empty()) {
        let scope = Scope::new(node, &state.assignment, task, Default::default());
        let task = task.map(|task| &task.name);
        for spec in services.iter().map(|service| scope.fill_leniently(service)) {
            let locate = |port: Option<&String>, mode| {
                let (address, port) = locate(node, state, task, port.map_or("", String::as_str), mode);
                (spec.address.clone().unwrap_or(address), port)
            };
            let probe = |(index, check): (usize, &Check)| Probe {
                key: format!(
                    "{}/{}/{}/{index}",
                    task.map_or("", Name::as_str),
                    spec.name,
                    spec.port.as_deref().unwrap_or("")
                ),
                place: locate(check.port.as_ref().or(spec.port.as_ref()), check.address_mode),
                check: check.clone(),
            };
            let checks = spec.checks.iter().enumerate().map(probe).collect();
            offers.push(Offer {
                task: task.cloned(),
                place: locate(spec.port.as_ref(), spec.address_mode),
                checks,
                spec,
            });
        }
    }
    offers
}

fn locate(node: &Node, state: &State, task: Option<&Name>, port: &str, mode: AddressMode) -> Place {
    let bound = ports(node, &state.assignment).find(|bound| bound.label() == port && bound.is_seen_by(task));
    let number = port.parse().unwrap_or(0);
    if mode == AddressMode::Host {
        return bound
            .map_or_else(|| (node.info.address.clone(), number), |bound| (bound.address.to_owned(), bound.outer));
    }
    let task = task.map(|task| state.spec(task)).or_else(|| crate::driver::docker::publisher(state.group(), port));
    let address = task.and_then(|task| state.progress.tasks[&task.name].run.address.clone());
    (address.unwrap_or_default(), bound.map_or(number, |bound| bound.inner(task)))
}

impl Offer {
    pub fn state(&self, state: &State) -> ServiceState {
        let verdicts = self.checks.iter().map(|probe| state.progress.verdicts.get(&probe.key));
        let is_canary = state.assignment.canary && !self.spec.canary_tags.is_empty();
        ServiceState {
            name: self.spec.name.as_str().into(),
            address: self.place.0.clone(),
            port: self.place.1,
            tags: if is_canary { &self.spec.canary_tags } else { &self.spec.tags }.clone(),
            meta: self.spec.meta.clone(),
            healthy: self.is_served(state) && verdicts.clone().all(|verdict| verdict == Some(&None)),
            output: verdicts.flatten().flatten().next().cloned().unwrap_or_default(),
        }
    }

    /// Whether what is behind it runs.
    pub fn is_served(&self, state: &State) -> bool {
        match &self.task {
            Some(task) => {
                let run = &state.progress.tasks[task].run;
                run.up && run.restart.is_none()
            }
            None => {
                state.progress.is_up(state.group())
                    && state.progress.tasks.values().all(|task| task.run.restart.is_none())
            }
        }
    }

    /// Whether the allocation is not ready without it.
    pub fn is_needed(&self, state: &State) -> bool {
        self.task.as_ref().is_none_or(|task| {
            let spec = state.spec(task);
            !state.progress.tasks[task].dead && (spec.lifecycle.is_none() || is_sidecar(spec))
        })
    }
}
