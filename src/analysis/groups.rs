//! GPU time by range, operator, module or line.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::counted::ReadingsOf;
use super::join::{Join, Layer, Locator, NodeId, ROOT, Thread, Tree, launch_ns};
use super::readings::Readings;
use crate::Result;
use crate::profile::{Command, CommandKind, Outcome, RangeTotal};

/// The ranges, operators, modules or lines of one name, or in a tree those of one path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// The name. A line is `FILE:NUMBER`.
    pub name: String,
    /// In a tree, how many groups lie around it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depth: Option<u32>,
    /// How often the host entered it.
    pub calls: u64,
    /// How long the host was in it.
    pub host_ns: u64,
    /// How many commands were launched anywhere inside it.
    pub commands: u64,
    /// The sum of their durations.
    pub gpu_ns: u64,
    /// The same, of the commands for which it is the innermost.
    pub self_gpu_ns: u64,
    /// Of a line, the function that holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// Of a line, the devices' idle time that is put on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_ns: Option<u64>,
    /// Some commands were not sampled, and count with their kernel's mean.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// What the hardware counters say of the kernels inside it, under `record --counters`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counters: Option<Box<Readings>>,
}

impl Group {
    /// The time for which it answers itself: its own commands, and a line's idle time.
    pub fn own_ns(&self) -> u64 {
        self.self_gpu_ns.saturating_add(self.idle_ns.unwrap_or(0))
    }

    fn add_own(&mut self, other: &Self) {
        self.calls += other.calls;
        self.self_gpu_ns = self.self_gpu_ns.saturating_add(other.self_gpu_ns);
    }

    fn add_inside(&mut self, other: &Self) {
        self.host_ns = self.host_ns.saturating_add(other.host_ns);
        self.commands += other.commands;
        self.gpu_ns = self.gpu_ns.saturating_add(other.gpu_ns);
        self.estimated |= other.estimated;
        if let Some(counters) = &other.counters {
            counters.add_to(&mut self.counters);
        }
    }
}

/// The matrix products, convolutions or attention of one operator and shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MatrixProduct {
    /// The operator, such as `aten::addmm`.
    pub name: String,
    /// Its sizes and its type.
    pub shape: String,
    /// How many of them ran on a device.
    pub calls: u64,
    /// The sum of the durations of their commands.
    pub gpu_ns: u64,
    /// The floating-point operations of one.
    pub flops: u64,
    /// Their rate.
    pub tflop_per_s: f64,
}

#[derive(Clone, Copy, Default)]
struct Work {
    commands: u64,
    gpu_ns: u64,
    estimated: bool,
}

impl Work {
    fn add(&mut self, other: Self) {
        self.commands += other.commands;
        self.gpu_ns = self.gpu_ns.saturating_add(other.gpu_ns);
        self.estimated |= other.estimated;
    }
}

/// Adds up each path's own commands, as they go by.
pub(super) struct GroupSums<'a> {
    join: &'a Join,
    layer: Layer,
    locator: Locator<'a>,
    own: Vec<Work>,
    /// How often a graph has run each path.
    replays: HashMap<NodeId, u64>,
    /// For how long hardware counters held the host up in each path.
    held_up_ns: HashMap<NodeId, u64>,
    /// How many commands of each row were only counted.
    not_sampled: HashMap<(NodeId, u32), u64>,
}

impl<'a> GroupSums<'a> {
    pub fn new(join: &'a Join, layer: Layer) -> Self {
        let own = vec![Work::default(); join.tree(layer).nodes().len()];
        let (replays, held_up_ns, not_sampled) = Default::default();
        Self { join, layer, locator: join.locator(layer), own, replays, held_up_ns, not_sampled }
    }

    /// Returns the command's path.
    #[inline]
    pub fn add(
        &mut self,
        command: &Command,
        thread: Thread,
        row: u32,
        gpu_ns: u64,
    ) -> Result<NodeId> {
        let node = match self.layer {
            Layer::Line => self.join.line_of(command.stack),
            _ => self.locator.node_of(command, thread)?,
        };
        let commands = (command.work.kind != CommandKind::Zone).into();
        self.own[node as usize].add(Work { commands, gpu_ns, estimated: false });
        if let Some(origin) = self.join.origin_of(command) {
            for begun in self.join.tree(self.layer).lineage(node).take(origin.begun(self.layer)) {
                *self.replays.entry(begun).or_default() += 1;
            }
        }
        if command.outcome == Outcome::NotSampled {
            *self.not_sampled.entry((node, row)).or_default() += 1;
        }
        Ok(node)
    }

    /// Takes a time in which hardware counters held `thread` up out of the host time of its spans.
    pub fn add_hold_up(&mut self, thread: Thread, time: Range<u64>) -> Result<()> {
        if self.layer == Layer::Line {
            return Ok(());
        }
        let innermost = self.locator.at(thread, time.start)?.node;
        for node in self.join.tree(self.layer).lineage(innermost) {
            let ns = self.held_up_ns.entry(node).or_default();
            *ns = ns.saturating_add(time.end - time.start);
        }
        Ok(())
    }

    /// Adds the commands of a path that a flight recorder has folded.
    pub fn add_total(&mut self, node: NodeId, total: &RangeTotal) {
        let &RangeTotal { commands, gpu_ns, estimated, .. } = total;
        self.own[node as usize].add(Work { commands, gpu_ns, estimated });
    }

    /// Returns the groups by name, their tree, and what lies outside them all.
    ///
    /// `unsampled_ns` is what a row's unsampled launch is taken to last. A path without commands
    /// is kept if `is_shown`.
    pub fn finish(
        mut self,
        unsampled_ns: impl Fn(u32) -> f64,
        is_shown: impl Fn(NodeId) -> bool,
        counters: &ReadingsOf,
    ) -> (Vec<Group>, Vec<Group>, Group) {
        for (&(node, row), &count) in &self.not_sampled {
            let gpu_ns = (unsampled_ns(row) * count as f64).round() as u64;
            self.own[node as usize].add(Work { commands: 0, gpu_ns, estimated: true });
        }
        let tree = self.join.tree(self.layer);
        let mut inside = self.own.clone();
        let mut is_kept = vec![false; inside.len()];
        for node in (1..inside.len()).rev() {
            let (work, facts) = (inside[node], &tree.nodes()[node]);
            is_kept[node] |=
                work.commands > 0 || work.gpu_ns > 0 || facts.calls > 0 && is_shown(node as NodeId);
            inside[facts.parent as usize].add(work);
            is_kept[facts.parent as usize] |= is_kept[node];
        }
        let counters_of = |node| counters.get(&node).cloned().flatten();
        let group_of = |node: NodeId| {
            let (facts, work) = (tree.node(node), inside[node as usize]);
            Group {
                name: tree.name(node).unwrap_or_default().into(),
                depth: Some(facts.depth.saturating_sub(1)),
                calls: facts.calls + self.replays.get(&node).unwrap_or(&0),
                host_ns: facts.host_ns.saturating_sub(*self.held_up_ns.get(&node).unwrap_or(&0)),
                commands: work.commands,
                gpu_ns: work.gpu_ns,
                self_gpu_ns: self.own[node as usize].gpu_ns,
                estimated: work.estimated,
                counters: counters_of(node),
                ..Group::default()
            }
        };
        let nodes = depth_first(tree, &is_kept);
        let paths: Vec<_> = nodes.iter().map(|&node| group_of(node)).collect();
        let Work { commands, gpu_ns, estimated } = self.own[ROOT as usize];
        let outside = Group {
            commands,
            gpu_ns,
            self_gpu_ns: gpu_ns,
            estimated,
            counters: counters_of(ROOT),
            ..Group::default()
        };
        (by_name(tree, &nodes, &paths), paths, outside)
    }
}

/// The kept nodes, each before its children. Siblings are in the order of their first calls.
fn depth_first(tree: &Tree, is_kept: &[bool]) -> Vec<NodeId> {
    let mut children: HashMap<NodeId, Vec<NodeId>> = HashMap::default();
    for node in (1..is_kept.len() as NodeId).rev().filter(|&node| is_kept[node as usize]) {
        children.entry(tree.node(node).parent).or_default().push(node);
    }
    let mut order = Vec::new();
    let mut pending = children.remove(&ROOT).unwrap_or_default();
    while let Some(node) = pending.pop() {
        order.push(node);
        pending.append(&mut children.remove(&node).unwrap_or_default());
    }
    order
}

/// Makes one of the paths that differ only in the numbers of their ranges, such as `step 7`.
pub(super) fn merge_families(paths: Vec<Group>, ranges: &Tree) -> Vec<Group> {
    // Each has the places of those around it and its own, which sort depth first.
    let mut merged: Vec<(Vec<usize>, Group)> = Vec::new();
    let mut places: HashMap<(Option<usize>, &str), usize> = HashMap::default();
    let mut around: Vec<usize> = Vec::new();
    for path in &paths {
        around.truncate(path.depth.unwrap_or(0) as usize);
        let name = ranges.family_of(&path.name);
        let place = *places.entry((around.last().copied(), name)).or_insert(merged.len());
        around.push(place);
        if place == merged.len() {
            merged.push((
                around.clone(),
                Group { name: name.into(), depth: path.depth, ..Group::default() },
            ));
        }
        let group = &mut merged[place].1;
        group.add_own(path);
        group.add_inside(path);
    }
    merged.sort_by(|a, b| a.0.cmp(&b.0));
    merged.into_iter().map(|(_, group)| group).collect()
}

/// Adds up the paths of each name. Most GPU time first.
fn by_name(tree: &Tree, nodes: &[NodeId], paths: &[Group]) -> Vec<Group> {
    let mut groups: HashMap<&str, Group> = HashMap::default();
    for (&node, path) in nodes.iter().zip(paths) {
        let group = groups.entry(&path.name).or_default();
        group.add_own(path);
        // What lies inside a name twice counts once.
        if tree.is_outermost_of_its_name(node) {
            group.add_inside(path);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(name, group)| (Reverse(group.gpu_ns), Reverse(group.host_ns), *name));
    groups.into_iter().map(|(name, group)| Group { name: name.into(), ..group }).collect()
}

/// Adds up the products that launched something, all of which was timed. Others ran on the host, or
/// past the end of the trace, or partly unsampled, and would inflate the rate.
pub(super) struct ProductSums<'a> {
    join: &'a Join,
    locator: Locator<'a>,
    /// The commands of one call can be on several queues, and then come apart.
    newer: HashMap<CallKey, ProductCalls>,
    older: HashMap<CallKey, ProductCalls>,
    /// Calls and GPU time.
    sums: HashMap<&'a str, (u64, u64)>,
}

/// At least this many calls wait for further commands.
const OPEN_CALLS: usize = 1 << 14;

/// A thread, a product, and when its call began or its graph was launched.
type CallKey = (Thread, NodeId, u64);

/// One call, or those in one launch of a graph.
struct ProductCalls {
    count: u64,
    /// `None` if one of the commands has no time.
    gpu_ns: Option<u64>,
}

impl<'a> ProductSums<'a> {
    pub fn new(join: &'a Join) -> Self {
        let (newer, older, sums) = Default::default();
        Self { join, locator: join.locator(Layer::Product), newer, older, sums }
    }

    pub fn add(&mut self, command: &Command, thread: Thread, gpu_ns: Option<u64>) -> Result<()> {
        let Some(ns) = launch_ns(command) else { return Ok(()) };
        let origin = self.join.origin_of(command);
        let (node, begin_ns) = match origin {
            Some(origin) => (origin.product, ns),
            None => self.locator.at(thread, ns).map(|call| (call.node, call.begin_ns))?,
        };
        if node == ROOT {
            return Ok(());
        }
        if self.newer.len() == OPEN_CALLS {
            self.count_older();
        }
        let key = (thread, node, begin_ns);
        let new = ProductCalls { count: origin.is_none().into(), gpu_ns: Some(0) };
        let calls = self.newer.entry(key).or_insert_with(|| self.older.remove(&key).unwrap_or(new));
        calls.count += u64::from(origin.is_some_and(|origin| origin.begins_product));
        calls.gpu_ns = calls.gpu_ns.zip(gpu_ns).map(|(sum, ns)| sum.saturating_add(ns));
        Ok(())
    }

    /// Adds the older calls to the sums. The newer ones take their place.
    fn count_older(&mut self) {
        for ((_, node, _), calls) in self.older.drain() {
            let Some(gpu_ns) = calls.gpu_ns.filter(|&ns| ns > 0 && calls.count > 0) else {
                continue;
            };
            let Some(name) = self.join.tree(Layer::Product).name(node) else { continue };
            let (count, total_ns) = self.sums.entry(name).or_default();
            *count += calls.count;
            *total_ns = total_ns.saturating_add(gpu_ns);
        }
        std::mem::swap(&mut self.older, &mut self.newer);
    }

    /// Most GPU time first.
    pub fn finish(mut self) -> Vec<MatrixProduct> {
        self.older.extend(self.newer.drain());
        self.count_older();
        let mut sums: Vec<_> = self.sums.into_iter().collect();
        sums.sort_by_key(|&(name, (_, gpu_ns))| (Reverse(gpu_ns), name));
        let products = sums.into_iter().filter_map(|(name, (calls, gpu_ns))| {
            let (operator, product) = self.join.products.get(name)?;
            Some(MatrixProduct {
                name: operator.clone(),
                shape: product.shape.clone(),
                calls,
                gpu_ns,
                flops: product.flops,
                tflop_per_s: product.flops as f64 * calls as f64 / gpu_ns as f64 / 1e3,
            })
        });
        products.collect()
    }
}
