//! One run: who acts when, and what must hold between them.

use std::{cell::Cell as Counter, collections::BTreeMap, panic, sync::Once, time::Duration};

use berth_domain::log::Cursor;

use crate::{
    agent::Agent,
    audit::Audit,
    build::Build,
    log::Log,
    network::Network,
    operator::{NODES, Operator},
    servers::Servers,
    workload::{COPIES, COPIES_LIMIT},
};

const STORM: Duration = Duration::from_secs(40);
/// By then every freeze, cut and late message of the storm is over.
const AFTERMATH: Duration = Duration::from_secs(21);
const PATIENCE: Duration = Duration::from_secs(600);

pub struct World {
    log: Log,
    network: Network,
    servers: Servers,
    agents: Vec<Agent>,
    operator: Operator,
    builds: Vec<Build>,
    audit: Audit,
    /// The last that each resource was worked in under.
    fences: BTreeMap<String, u64>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (log, mut network) = (Log::default(), Network::new(seed));
        let builds = (0..network.pick(&[0, 0, 4])).map(|number| Build::new(number, &mut network)).collect();
        Self {
            servers: Servers::new(log.clone()),
            agents: NODES.map(Agent::new).into(),
            operator: Operator::new(&mut network),
            audit: Audit::new(log.clone()),
            fences: BTreeMap::new(),
            builds,
            network,
            log,
        }
    }

    /// Gives the end of the log.
    pub fn run(mut self) -> Cursor {
        self.go_on_until(Self::unheard);
        self.network.is_stormy = true;
        self.go_on_for(STORM);
        self.network.is_stormy = false;
        self.go_on_for(AFTERMATH);
        self.go_on_until(Self::unheard);
        self.operator.tidy_up(&mut self.network);
        self.go_on_until(|world| world.unheard().or_else(|| world.unfinished()));
        self.audit.check_views();
        self.log.end()
    }

    fn go_on_for(&mut self, time: Duration) {
        let end = self.network.now + time;
        while self.network.now < end {
            self.moment();
        }
    }

    /// `obstacle` gives a name that `why` may know, and what is wrong with it.
    fn go_on_until(&mut self, obstacle: impl Fn(&Self) -> Option<(&str, &str)>) {
        let end = self.network.now + PATIENCE;
        while let Some((name, complaint)) = obstacle(self) {
            assert!(self.network.now < end, "without faults, {name} {complaint}: {:#?}", self.audit.cell.why(name));
            self.go_on_for(Duration::from_millis(500));
        }
    }

    fn moment(&mut self) {
        let network = &mut self.network;
        network.elapsed = Duration::from_millis(network.random.u64(1..180));
        network.now += network.elapsed;
        let panics = panics_so_far();
        self.servers.act(network);
        assert!(panics_so_far() == panics, "the writer has caught a panic");
        self.audit.check(self.servers.cells(), network);
        self.audit.follow(network);
        let first = network.random.usize(..self.agents.len());
        self.agents.rotate_left(first);
        self.agents.iter_mut().for_each(|agent| agent.act(network));
        self.builds.iter_mut().for_each(|build| build.act(network));
        self.operator.act(network);
        self.check_limits();
    }

    /// By what really runs and works, whatever the cell believes.
    fn check_limits(&mut self) {
        let runs = self.agents.iter().flat_map(|agent| agent.node.runs.values());
        assert!(runs.filter(|run| run.assignment.lease.is_some()).count() <= 1, "two tasks run under one slot");
        let grants: Vec<_> = self.builds.iter().filter_map(|build| build.grant(self.network.now)).collect();
        assert!(grants.len() <= COPIES_LIMIT as usize, "more builds work than the limit allows");
        for grant in grants {
            let last = self.fences.insert(grant.resource.clone(), grant.fence).unwrap_or_default();
            assert!(
                last <= grant.fence,
                "{} is worked in under the fence {} after {last}",
                grant.resource,
                grant.fence
            );
        }
    }

    fn unheard(&self) -> Option<(&str, &str)> {
        let agent = self.agents.iter().find(|agent| !agent.is_heard());
        let agent = agent.map(|agent| (agent.node.caller.node.as_str(), "is not heard"));
        agent.or((!self.operator.is_idle()).then_some(("the operator", "gets no answer")))
    }

    fn unfinished(&self) -> Option<(&str, &str)> {
        let cell = &self.audit.cell;
        let build = self.builds.iter().find(|build| !build.is_over());
        let purged = cell.jobs().all().find(|job| job.purged);
        (self.operator.complaint(cell, &self.agents))
            .or(build.map(|build| (build.name.as_str(), "does not finish")))
            .or(purged.map(|job| (job.name.as_str(), "is purged, but not forgotten")))
            .or(cell.pools().leases_of(COPIES).next().map(|_| (COPIES, "has a lease that nobody uses")))
    }
}

/// On this thread. The writer outlives a step that panics, so only a hook sees it.
fn panics_so_far() -> usize {
    thread_local!(static PANICS: Counter<usize> = const { Counter::new(0) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PANICS.set(PANICS.get() + 1);
            usual(info);
        }));
    });
    PANICS.get()
}
