//! Which of the nodes that fit is best. The scores are Nomad's.

use foldhash::HashMap;

use super::{Placer, floor, rule::resolve};
use crate::{Cell, Ids, Name, node::Node, spec::Spread};

/// In a cell of up to this many nodes all are scored; in a larger one, the fullest few and some at random.
const PLAIN: Sample = Sample { whole: 24, random: 8, fullest: 8 };
/// Affinities and spreads need a wider choice.
const CHOOSY: Sample = Sample { whole: 128, random: 100, fullest: 16 };

struct Sample {
    whole: usize,
    random: usize,
    fullest: usize,
}

impl Placer {
    /// None only if no node fits. `avoid` are those on which it has failed.
    pub(in crate::job) fn choose<'a>(&self, cell: &'a Cell, avoid: &[Name], ids: &mut Ids) -> Option<&'a Node> {
        let floor = &cell.scratch.scheduler.floor;
        let mut best: Option<(f64, &Node)> = None;
        let mut consider = |name: &str| {
            if let Some(node) = cell.nodes.get(name).filter(|node| self.obstacle(cell, node, None).is_none()) {
                let score = self.score(cell, node, avoid);
                if best.is_none_or(|(top, other)| score > top || (score == top && node.name < other.name)) {
                    best = Some((score, node));
                }
            }
            best.is_some()
        };
        let sample = if self.affinities.is_empty() && self.spreads.is_empty() { PLAIN } else { CHOOSY };
        if let Some(only) = self.only.as_deref().or_else(|| self.constraints.iter().find_map(|rule| rule.named_node()))
        {
            consider(only);
        } else if floor.nodes().len() <= sample.whole {
            floor.nodes().iter().for_each(|name| _ = consider(name));
        } else {
            (0..sample.random).for_each(|_| _ = consider(floor.any(ids)));
            for (rank, name) in floor.with_room(self.need).enumerate() {
                if consider(name) && rank + 1 >= sample.fullest {
                    break;
                }
            }
        }
        best.map(|(_, node)| node)
    }

    /// The mean of the scores that apply.
    fn score(&self, cell: &Cell, node: &Node, avoid: &[Name]) -> f64 {
        let (free, need) = (floor::free(cell, node), self.need_on(node));
        let left =
            |free: u64, need: u64, total: u32| 10_f64.powf(free.saturating_sub(need) as f64 / f64::from(total.max(1)));
        let packing =
            (20.0 - left(free.cpu, need.cpu, node.info.cpu) - left(free.memory, need.memory, node.info.memory)) / 18.0;
        let peers = self.peers_on(cell, node, false);
        let crowding = (peers > 0).then(|| -f64::from(peers + 1) / f64::from(self.group().count.max(1)));
        let scores = [
            Some(packing),
            crowding,
            avoid.contains(&node.name).then_some(-1.0),
            self.affinity(node),
            self.spread(node),
        ];
        scores.iter().flatten().sum::<f64>() / scores.iter().flatten().count() as f64
    }

    fn affinity(&self, node: &Node) -> Option<f64> {
        let all: f64 = self.affinities.iter().map(|(_, weight)| f64::from(*weight).abs()).sum();
        let matched: f64 =
            self.affinities.iter().filter(|(rule, _)| rule.holds(node)).map(|(_, weight)| f64::from(*weight)).sum();
        (matched != 0.0).then(|| matched / all)
    }

    fn spread(&self, node: &Node) -> Option<f64> {
        let spreads = || self.spec.spreads.iter().chain(&self.group().spreads);
        let all: f64 = spreads().map(|spread| f64::from(spread.weight)).sum();
        let weighed = |(spread, counts): (&Spread, _)| self.lack(spread, counts, node) * f64::from(spread.weight) / all;
        (!self.spreads.is_empty()).then(|| spreads().zip(&self.spreads).map(weighed).sum())
    }

    /// From 1, where the node's value is far under its share, to -1.
    fn lack(&self, spread: &Spread, counts: &HashMap<String, u32>, node: &Node) -> f64 {
        let Some(value) = resolve(&spread.attribute, node) else { return -1.0 };
        let has = f64::from(counts.get(value).copied().unwrap_or_default());
        if spread.targets.is_empty() {
            let most = f64::from(counts.values().copied().max().unwrap_or_default());
            return if has == 0.0 {
                1.0
            } else if has < most {
                0.5 + (most - has) / most / 2.0
            } else {
                -1.0
            };
        }
        let rest = || 100_u32.saturating_sub(spread.targets.values().map(|percent| u32::from(*percent)).sum());
        let others = || {
            counts.iter().filter(|(value, _)| !spread.targets.contains_key(*value)).map(|(_, count)| count).sum::<u32>()
        };
        let (percent, has) =
            spread.targets.get(value).map_or_else(|| (rest(), others().into()), |percent| ((*percent).into(), has));
        let due = f64::from(percent) / 100.0 * f64::from(self.group().count);
        if has + 0.5 <= due { 0.5 + (due - has) / due / 2.0 } else { -1.0 }
    }
}
