//! Each node's orders, as the changes since what its agent has seen.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use berth_domain::{
    AllocationId, Cell, IncarnationId, Name, Position, Record,
    protocol::{Orders, OrdersMark},
};

/// How long a request for orders waits for some.
pub(super) const PATIENCE: Duration = Duration::from_secs(25);
/// An agent that falls further behind gets complete orders.
const MOST_CHANGES: usize = 10_000;

pub(super) struct Feeds {
    /// Tells this writer's marks from those of any other.
    stream: u64,
    /// Only for nodes whose agents have asked.
    feeds: HashMap<Name, Feed>,
}

#[derive(Default)]
struct Feed {
    /// All that changed after this position is listed.
    since: Position,
    allocations: BTreeMap<AllocationId, (IncarnationId, Position)>,
    hooks: Position,
    collect: bool,
}

impl Feeds {
    pub(super) fn new(stream: u64) -> Self {
        Self { stream, feeds: HashMap::new() }
    }

    /// Gives the nodes that have new orders.
    pub(super) fn note(&mut self, cell: &Cell, record: &Record) -> Vec<Name> {
        let mut nodes = Vec::new();
        if self.feeds.is_empty() {
            return nodes;
        }
        for (node, change) in cell.changed_orders(record) {
            let Some(feed) = self.feeds.get_mut(&node) else { continue };
            match change {
                Some((job, allocation)) => drop(feed.allocations.insert(allocation, (job, record.position))),
                None => feed.hooks = record.position,
            }
            if feed.allocations.len() > MOST_CHANGES {
                self.forget(&node);
            }
            nodes.push(node);
        }
        nodes
    }

    /// Gives the nodes that are to remove their garbage.
    pub(super) fn collect(&mut self) -> Vec<Name> {
        self.feeds.values_mut().for_each(|feed| feed.collect = true);
        self.feeds.keys().cloned().collect()
    }

    pub(super) fn forget(&mut self, node: &Name) {
        self.feeds.remove(node);
    }

    pub(super) fn has_news(&mut self, node: &Name, seen: Option<OrdersMark>) -> bool {
        self.unseen(node, seen)
            .is_none_or(|feed| !feed.allocations.is_empty() || feed.hooks > feed.since || feed.collect)
    }

    pub(super) fn orders(&mut self, cell: &Cell, node: &Name, seen: Option<OrdersMark>) -> Orders {
        let mut orders = Orders {
            cell: cell.id().expect("a writer founds its cell before it takes requests"),
            mark: OrdersMark { stream: self.stream, position: cell.position() },
            complete: false,
            assignments: Vec::new(),
            withdrawn: Vec::new(),
            hooks: None,
            collect: false,
        };
        let Some(feed) = self.unseen(node, seen) else {
            self.feeds.insert(node.clone(), Feed { since: cell.position(), ..Feed::default() });
            let (assignments, hooks) = (cell.assignments(node), Some(cell.hook_orders(node)));
            return Orders { complete: true, assignments, hooks, ..orders };
        };
        for (allocation, (job, _)) in &feed.allocations {
            match cell.assignment(*job, *allocation) {
                Some(assignment) => orders.assignments.push(assignment),
                None => orders.withdrawn.push(*allocation),
            }
        }
        orders.hooks = (feed.hooks > feed.since).then(|| cell.hook_orders(node));
        orders.collect = std::mem::take(&mut feed.collect);
        orders
    }

    /// The feed without what the agent has seen, or None if that cannot be told.
    fn unseen(&mut self, node: &Name, seen: Option<OrdersMark>) -> Option<&mut Feed> {
        let seen = seen.filter(|seen| seen.stream == self.stream)?.position;
        let feed = self.feeds.get_mut(node).filter(|feed| feed.since <= seen)?;
        feed.allocations.retain(|_, (_, changed)| *changed > seen);
        feed.since = seen;
        Some(feed)
    }
}
