//! Pools' hooks. Each id runs once, and its result stays on disk until the server no longer lists it.

use std::{
    collections::HashMap,
    fs, io,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use berth_domain::{
    HookId, Span,
    protocol::{End, EndKind, HookOrder, HookReport, resource_folder},
    spec::{LogRotation, Variables},
};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{
    files::{discard, entries, read_text},
    linux::{Explain, cgroup},
    locked,
    node::Node,
    output::{LogPlace, last_bytes},
    supervisor::{
        client::Supervised,
        message::{News, Order, Output, Plan, ProgramPlan, Setting, Stopping, Work},
    },
};

const REPORTED_OUTPUT: u64 = 4 << 10;
const LARGEST_VARIABLES: usize = 64 << 10;
const KILL: Stopping = Stopping { signal: libc::SIGKILL, timeout: Span::ZERO };
/// For what a hook leaves running.
const STOPPING: Stopping = Stopping { signal: libc::SIGTERM, timeout: Span::seconds(1) };

#[derive(Default)]
pub(crate) struct Hooks(Mutex<HashMap<HookId, Arc<Hook>>>);

#[derive(Serialize, Deserialize)]
struct Hook {
    order: HookOrder,
    /// The boot in which it was ordered.
    boot: String,
    #[serde(skip)]
    withdrawn: CancellationToken,
    #[serde(skip)]
    dead: CancellationToken,
}

impl Hooks {
    pub fn adopt(&self, node: &Arc<Node>) {
        for entry in entries(&node.folder.hooks()) {
            match fs::read(entry.path().join("order")).ok().and_then(|order| serde_json::from_slice(&order).ok()) {
                Some(hook) => self.start(node, hook),
                None => drop(tokio::spawn(discard(entry.path()))),
            }
        }
    }

    pub fn obey(&self, node: &Arc<Node>, orders: Vec<HookOrder>) {
        let mut orders: HashMap<_, _> = orders.into_iter().map(|order| (order.id, order)).collect();
        for (id, hook) in locked(&self.0).iter() {
            if orders.remove(id).is_none() {
                hook.withdrawn.cancel();
            }
        }
        for order in orders.into_values() {
            let (withdrawn, dead) = Default::default();
            self.start(node, Hook { order, boot: node.boot.clone(), withdrawn, dead });
        }
    }

    fn start(&self, node: &Arc<Node>, hook: Hook) {
        let (node, hook) = (node.clone(), Arc::new(hook));
        locked(&self.0).insert(hook.order.id, hook.clone());
        tokio::spawn(async move {
            let attempt =
                Attempt { node: &node, hook: &hook, folder: node.folder.hooks().join(hook.order.id.to_string()) };
            let report = attempt.carry_out().await;
            hook.dead.cancel();
            if !hook.withdrawn.is_cancelled() {
                node.outbox.push_hook(report);
            }
            hook.withdrawn.cancelled().await;
            discard(attempt.folder).await.ok();
            locked(&node.hooks.0).remove(&hook.order.id);
        });
    }

    async fn earlier_ones_die(&self, order: &HookOrder) {
        let is_earlier = |hook: &&Arc<Hook>| {
            hook.order.resource == order.resource && order.resource.is_some() && hook.withdrawn.is_cancelled()
        };
        let deaths: Vec<_> = locked(&self.0).values().filter(is_earlier).map(|hook| hook.dead.clone()).collect();
        futures_util::future::join_all(deaths.iter().map(CancellationToken::cancelled)).await;
    }
}

struct Attempt<'a> {
    node: &'a Node,
    hook: &'a Hook,
    /// For its order, journal and output.
    folder: PathBuf,
}

impl Attempt<'_> {
    async fn carry_out(&self) -> HookReport {
        let mut end = self.run().await.unwrap_or_else(|fault| End::new(EndKind::Setup, fault));
        let mut env = Variables::new();
        if !end.is_failure() && !self.hook.withdrawn.is_cancelled() {
            match self.conclude().await {
                Ok(written) => env = written,
                Err(fault) => end = End::new(EndKind::Setup, fault),
            }
        }
        let output = String::from_utf8_lossy(&last_bytes(&self.log(), REPORTED_OUTPUT)).into_owned();
        HookReport { id: self.hook.order.id, end, output, env }
    }

    async fn run(&self) -> Result<End, String> {
        let (node, order) = (self.node, &self.hook.order);
        let mut supervised = Supervised::adopt(self.folder.join("journal"));
        if !supervised.has_begun().await && self.hook.boot == node.boot {
            let turn = async {
                node.confirmed_deadline().await;
                node.hooks.earlier_ones_die(order).await;
            };
            if self.hook.withdrawn.run_until_cancelled(turn).await.is_none() {
                return Ok(End::new(EndKind::Vanished, "was withdrawn"));
            }
            let place = self.place();
            self.make_folders().await.cannot(format_args!("make the folder {}", place.display()))?;
            let Some(script) = &order.script else { return Ok(End::new(EndKind::Clean, "has no script")) };
            supervised = node.launcher.launch(&self.plan(script)).await.cannot("start its supervisor")?;
        }
        Ok(self.watch(supervised).await)
    }

    async fn make_folders(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        fs::write(self.folder.join("order"), serde_json::to_vec(self.hook)?)?;
        fs::write(self.folder.join("variables"), "")?;
        if self.hook.order.fresh_folder {
            discard(self.place()).await?;
        }
        fs::create_dir_all(self.place())
    }

    fn plan(&self, script: &str) -> Plan {
        let (node, order) = (self.node, &self.hook.order);
        let mut env = node.base_env(&node.user);
        env.extend(order.env.clone());
        env.insert("BERTH_RESOURCE_DIR".to_owned(), self.place().display().to_string());
        env.insert("BERTH_OUTPUT".to_owned(), self.folder.join("variables").display().to_string());
        let rotation = LogRotation { max_files: 2, max_file_size: 1, disabled: false };
        let cgroup = node.cgroup_of(&order.id.to_string());
        Plan {
            journal: Some(self.folder.join("journal")),
            output: Output::Log { place: self.log(), rotation, merged: true },
            deadline: Some(*node.lease_deadline.borrow()),
            cgroup: cgroup.clone().map(|cgroup| (cgroup, 0)),
            work: Work::Program(Box::new(ProgramPlan {
                setting: Setting { env, folder: self.place(), cgroup, ..Setting::default() },
                command: ["/bin/sh", "-c", script].map(str::to_owned).into(),
                timeout: Some(order.timeout),
                stopping: STOPPING,
            })),
        }
    }

    async fn watch(&self, mut supervised: Supervised) -> End {
        let (mut deadlines, mut is_wanted) = (self.node.lease_deadline.subscribe(), true);
        deadlines.mark_changed();
        loop {
            tokio::select! {
                biased;
                () = self.hook.withdrawn.cancelled(), if is_wanted => {
                    is_wanted = false;
                    supervised.order(&Order::Stop(KILL));
                }
                Ok(()) = deadlines.changed(), if is_wanted => supervised.order(&Order::Deadline(*deadlines.borrow())),
                notice = supervised.next() => match notice.map(|notice| notice.news) {
                    Some(News::Ended(end)) => return end,
                    Some(_) => {}
                    None => break,
                },
            }
        }
        cgroup::clear(self.node.cgroup_of(&self.hook.order.id.to_string())).await;
        End::new(EndKind::Vanished, "vanished with its supervisor")
    }

    /// What follows a success.
    async fn conclude(&self) -> Result<Variables, String> {
        let written = read_text(&self.folder.join("variables")).unwrap_or_default();
        if written.len() > LARGEST_VARIABLES {
            return Err("it wrote more than the limit of 64 KiB to $BERTH_OUTPUT".to_owned());
        }
        let variables = berth_formats::parse_env(&written).cannot("read what it wrote to $BERTH_OUTPUT")?;
        if self.hook.order.remove_folder {
            discard(self.place()).await.cannot(format_args!("remove {}", self.place().display()))?;
        }
        Ok(variables)
    }

    /// Where it runs.
    fn place(&self) -> PathBuf {
        match &self.hook.order.resource {
            Some(resource) => resource_folder(&self.node.folder.resources(), resource).into(),
            None => self.folder.join("work"),
        }
    }

    fn log(&self) -> LogPlace {
        LogPlace { folder: self.folder.clone(), task: "hook".to_owned() }
    }
}
