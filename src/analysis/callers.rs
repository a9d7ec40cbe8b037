//! The operator, module and line behind a finding.
//!
//! Few reports have a finding that asks for them, so the spans of operators are read only then.

use foldhash::HashMap;

use super::join::{Join, Layer, NodeId, Thread};
use super::{IdleTime, Profile};
use crate::Result;
use crate::profile::{Command, SpanKind};

/// How PyTorch's own operators begin, unlike the autograd engine's wrappers around them.
const ATEN: &str = "aten::";

impl Profile {
    /// Whether it has PyTorch's operators, told without a pass over its spans.
    pub(crate) fn has_operators(&self) -> bool {
        self.catalog.labels.values().any(|label| label.text.starts_with(ATEN))
    }
}

pub(super) struct Callers<'a> {
    profile: &'a Profile,
    /// The report's own, which has ranges and lines.
    join: &'a Join,
    operators: Option<Join>,
}

impl<'a> Callers<'a> {
    pub fn new(profile: &'a Profile, join: &'a Join) -> Self {
        Self { profile, join, operators: None }
    }

    /// `None` if the profile has no operators.
    fn operators(&mut self) -> Result<Option<&Join>> {
        if self.operators.is_none() && self.profile.has_operators() {
            let layers = [Layer::Operator, Layer::Shapes, Layer::Module];
            self.operators = Some(Join::of(self.profile, &layers)?);
        }
        Ok(self.operators.as_ref())
    }

    /// Such as ` by aten::mm [[8,4],[4,16]] in head at train.py:9`, or nothing.
    pub fn of_command(&mut self, command: &Command) -> Result<String> {
        let process = self.profile.catalog.queues.get(&command.queue).map(|queue| queue.process);
        let thread = Thread { process: process.unwrap_or_default(), id: command.thread };
        let mut text = String::new();
        if let Some(join) = self.operators()? {
            let parts = [(" by ", Layer::Operator), (" ", Layer::Shapes), (" in ", Layer::Module)];
            for (word, layer) in parts {
                let node = join.locator(layer).node_of(command, thread)?;
                text += &named(word, join, layer, node);
            }
        }
        Ok(text + &named(" at ", self.join, Layer::Line, self.join.line_of(command.stack)))
    }

    /// Such as `aten::item in head`, if that has most of the waiting at `place` since `from_ns`.
    pub fn of_waits(&mut self, place: &IdleTime, from_ns: u64) -> Result<Option<String>> {
        let (profile, places) = (self.profile, self.join);
        let Some(join) = self.operators()? else { return Ok(None) };
        let [mut ranges, mut lines] = [Layer::Range, Layer::Line].map(|it| places.locator(it));
        let [mut operators, mut modules] =
            [Layer::Operator, Layer::Module].map(|it| join.locator(it));
        let mut times: HashMap<[NodeId; 2], u64> = HashMap::default();
        profile.for_each_span(|span| {
            if span.kind != SpanKind::Wait || span.end_ns < from_ns {
                return Ok(());
            }
            let (thread, ns) = (Thread { process: span.process, id: span.thread }, span.begin_ns);
            let range = places.tree(Layer::Range).family(ranges.at(thread, ns)?.node);
            let line = places.tree(Layer::Line).name(lines.at(thread, ns)?.node);
            if range == place.range.as_deref() && line == place.line.as_deref() {
                let caller = [operators.at(thread, ns)?.node, modules.at(thread, ns)?.node];
                let time = times.entry(caller).or_default();
                *time = time.saturating_add(span.end_ns.saturating_sub(ns));
            }
            Ok(())
        })?;

        let total_ns = times.values().copied().fold(0, u64::saturating_add);
        let most = times.into_iter().find(|&(_, ns)| ns > total_ns / 2);
        let Some(([operator, module], _)) = most else { return Ok(None) };
        // The outermost is the one that the program calls.
        let tree = join.tree(Layer::Operator);
        let names = tree.lineage(operator).filter_map(|node| tree.name(node));
        let called = names.filter(|name| name.starts_with(ATEN)).last().or(tree.name(operator));
        Ok(called.map(|name| name.to_owned() + &named(" in ", join, Layer::Module, module)))
    }
}

/// `word` and the innermost name of a path, or nothing.
fn named(word: &str, join: &Join, layer: Layer, node: NodeId) -> String {
    join.tree(layer).name(node).map(|name| format!("{word}{name}")).unwrap_or_default()
}
