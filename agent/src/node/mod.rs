//! The node as a whole: what its allocations and hooks share, and its dealings with the server.

pub(crate) mod fingerprint;
mod folder;
mod garbage;
mod outbox;
pub(crate) mod session;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use berth_domain::{
    AllocationId,
    protocol::{Caller, NodeInfo, Orders, ServerLink},
    spec::Variables,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::folder::DataFolder;
use self::outbox::Outbox;
use crate::{
    Settings,
    allocation::Allocation,
    driver::docker::Engine,
    hook::Hooks,
    linux::{
        cgroup::Cgroup,
        clock::{Uptime, boot_id},
        user::User,
    },
    output::Changes,
    supervisor::client::Launcher,
};

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(crate) struct Node {
    pub caller: Caller,
    pub settings: Settings,
    pub folder: DataFolder,
    /// Without what depends on the container engine, which comes and goes.
    pub info: NodeInfo,
    variables: Variables,
    variables_with_engine: OnceLock<Variables>,
    pub boot: String,
    pub user: User,
    cgroup: Option<Cgroup>,
    pub engine: Engine,
    pub launcher: Launcher,
    pub changes: Changes,
    pub outbox: Outbox,
    pub link: OnceLock<Arc<dyn ServerLink>>,
    pub joined: CancellationToken,
    /// When leased tasks and hooks must be dead, unless a heartbeat is answered before.
    pub lease_deadline: watch::Sender<Uptime>,
    /// Those that have not ended.
    pub allocations: watch::Sender<HashMap<AllocationId, Arc<Allocation>>>,
    pub hooks: Hooks,
}

impl Node {
    pub fn open(settings: Settings) -> Result<Self, String> {
        let name = settings.name.clone().unwrap_or_else(|| fingerprint::host_name().into());
        name.check("node's name").map_err(|refusal| refusal.to_string())?;
        if let Some((name, volume)) = settings.host_volumes.iter().find(|(_, volume)| !volume.path.exists()) {
            return Err(format!("the host volume {name} is at {}, which does not exist", volume.path.display()));
        }
        let folder = DataFolder::open(&settings.data)?;
        // Each running task takes a descriptor.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).ok();
        let (caller, cgroup) = (Caller { node: name, agent: folder.agent }, Cgroup::delegated());
        let info = fingerprint::describe(&settings, &folder, cgroup.as_ref());
        Ok(Self {
            variables: fingerprint::variables(&caller, &info),
            variables_with_engine: OnceLock::new(),
            caller,
            settings,
            folder,
            info,
            boot: boot_id(),
            user: User::current(),
            cgroup,
            engine: Engine::default(),
            launcher: Launcher::default(),
            changes: Changes::default(),
            outbox: Outbox::default(),
            link: OnceLock::new(),
            joined: CancellationToken::new(),
            lease_deadline: watch::Sender::default(),
            allocations: watch::Sender::default(),
            hooks: Hooks::default(),
        })
    }

    /// Takes up what an earlier agent left, without the server.
    pub fn adopt(self: &Arc<Self>) {
        for id in self.folder.live_records() {
            Allocation::resume(self, id);
        }
        self.hooks.adopt(self);
    }

    /// `attr.*`, `meta.*` and `node.*`.
    pub fn variables(&self) -> &Variables {
        self.variables_with_engine.get().unwrap_or(&self.variables)
    }

    /// What it tells the server. Tasks read the same attributes from then on.
    fn describe(&self, engine_version: Option<&str>) -> NodeInfo {
        let Some(version) = engine_version else { return self.info.clone() };
        let info = fingerprint::with_engine(self.info.clone(), version);
        self.variables_with_engine.get_or_init(|| fingerprint::variables(&self.caller, &info));
        info
    }

    pub fn link(&self) -> &dyn ServerLink {
        &**self.link.get().expect("nothing runs before the agent has a link")
    }

    pub fn allocation(&self, id: AllocationId) -> Option<Arc<Allocation>> {
        self.allocations.borrow().get(&id).cloned()
    }

    /// What a process gets before its own variables. None of it comes from the agent's environment.
    pub fn base_env(&self, user: &User) -> Variables {
        let own = [("HOME", &user.home), ("USER", &user.name), ("LOGNAME", &user.name), ("SHELL", &user.shell)];
        let own = own.map(|(name, value)| (name.to_owned(), value.clone()));
        let mut env = Variables::from_iter(own.clone());
        env.insert("PATH".to_owned(), USUAL_PATH.to_owned());
        env.extend(self.settings.task_env.clone());
        if user.uid != self.user.uid {
            env.extend(own);
        }
        env
    }

    /// Waits until the server has lately confirmed the node's leases, and says how long that holds.
    pub async fn confirmed_deadline(&self) -> Uptime {
        let mut deadlines = self.lease_deadline.subscribe();
        deadlines.wait_for(|deadline| !deadline.has_passed()).await.map(|deadline| *deadline).unwrap_or_default()
    }

    /// The cgroup of a task's run or of a hook.
    pub fn cgroup_of(&self, name: &str) -> Option<Cgroup> {
        self.cgroup.as_ref().map(|parent| parent.child(&format!("berth-{name}")))
    }

    fn obey(self: &Arc<Self>, orders: Orders) {
        let Orders { complete, mut assignments, mut withdrawn, hooks, collect, .. } = orders;
        if complete {
            let listed: HashSet<_> = assignments.iter().map(|assignment| assignment.id).collect();
            withdrawn.extend(self.allocations.borrow().keys().filter(|id| !listed.contains(id)));
        }
        for allocation in withdrawn.into_iter().filter_map(|id| self.allocation(id)) {
            allocation.withdraw();
        }
        // A new allocation waits for those in its way, so they must be known to be stopping.
        assignments.sort_by_key(|assignment| !assignment.stop);
        for assignment in assignments {
            match self.allocation(assignment.id) {
                Some(allocation) => allocation.update(assignment, complete),
                None => Allocation::receive(self, assignment),
            }
        }
        if let Some(hooks) = hooks.or_else(|| complete.then(Vec::new)) {
            self.hooks.obey(self, hooks);
        }
        if collect {
            garbage::collect_all(self);
        }
    }
}
