//! Every rule of a legal pass, in one form: a counter takes some slots, each slot belongs to a
//! limit, and a pass may hold only so many distinct slots of each limit.

use foldhash::{HashMap, HashSet};

use crate::counters::{Block, Counter, CounterId, Role, Sampling};

/// What a limit stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The counters of a whole pass.
    Cap,
    /// A pass counts events, or takes one kind of timestamp.
    Mode,
    /// A pass reads the texture units, or a single shader stage.
    Isolation,
    /// The shader blocks have one stage setting.
    Stage,
    ShaderEvents,
    Accumulators,
    Instance {
        block: usize,
        instance: u32,
    },
}

impl Kind {
    /// For a limit that makes a pass choose one of some settings, its place among such limits.
    pub fn choice(self) -> Option<usize> {
        [Self::Mode, Self::Isolation, Self::Stage].iter().position(|&kind| kind == self)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    pub kind: Kind,
    pub capacity: u32,
    /// A block that it applies to.
    pub block: usize,
}

#[derive(Clone, Debug, Default)]
pub(in crate::counters) struct Rules {
    pub(super) limits: Vec<Limit>,
    /// The limit of each slot.
    pub(super) limit_of: Vec<usize>,
    /// What the slots of the mode, isolation and stage limits mean.
    pub(super) labels: HashMap<usize, String>,
    /// The slots of every counter in turn, and where each counter's begin.
    slots: Vec<usize>,
    starts: Vec<usize>,
}

impl Rules {
    pub fn new(
        blocks: &[Block],
        counters: &[Counter],
        sampling: Sampling,
        shader_events: Option<u32>,
    ) -> Self {
        let mut rules = Self::default();
        let mut limits = HashMap::default();
        let mut shared: HashMap<(Kind, &str, u32), usize> = HashMap::default();
        for counter in counters {
            rules.starts.push(rules.slots.len());
            // Counters that give a slot the same label and number share it.
            let mut take = |kind: Kind, capacity: u32, sharing: Option<(_, u32)>| {
                let limit = *limits.entry(kind).or_insert_with(|| {
                    rules.limits.push(Limit { kind, capacity, block: counter.block });
                    rules.limits.len() - 1
                });
                let new = rules.limit_of.len();
                let slot = sharing.map_or(new, |(label, number)| {
                    *shared.entry((kind, label, number)).or_insert(new)
                });
                if slot == new {
                    rules.limit_of.push(limit);
                    rules.labels.extend(sharing.map(|(label, _)| match kind {
                        Kind::Stage => (slot, format!("shader stage {label}")),
                        _ => (slot, label.to_string()),
                    }));
                }
                rules.slots.push(slot);
            };
            let block = &blocks[counter.block];
            let instance = Kind::Instance { block: counter.block, instance: counter.instance };
            take(instance, block.slots(sampling).min(u32::MAX - 1), None);
            take(Kind::Cap, u32::MAX, None);
            take(
                Kind::Mode,
                1,
                Some(match block.role {
                    Role::Timestamps { events_per_kind } => {
                        ("timestamps", counter.event / events_per_kind.max(1))
                    }
                    _ => ("", 0),
                }),
            );
            if counter.accumulates.is_some() {
                take(Kind::Accumulators, 1, None);
            }
            match &block.role {
                Role::Texture => take(Kind::Isolation, 1, Some(("texture units", 0))),
                Role::Shader { stage } => {
                    take(Kind::Stage, 1, Some((stage.as_deref().unwrap_or("ALL"), 0)));
                    take(
                        Kind::ShaderEvents,
                        shader_events.unwrap_or(u32::MAX),
                        Some(("", counter.event)),
                    );
                    if stage.is_some() {
                        take(Kind::Isolation, 1, Some(("one shader stage", 0)));
                    }
                }
                Role::Plain | Role::Timestamps { .. } => {}
            }
        }
        rules.starts.push(rules.slots.len());
        rules
    }

    pub(super) fn slots(&self, counter: CounterId) -> &[usize] {
        &self.slots[self.starts[counter.0]..self.starts[counter.0 + 1]]
    }

    /// Whether one pass with no cap can hold all of these.
    pub fn fit(&self, counters: &[CounterId]) -> bool {
        let mut pass = Filling::default();
        counters.iter().all(|&counter| pass.add(self, &[counter]))
    }
}

/// A pass with no cap, filled a counter at a time.
#[derive(Default)]
pub(super) struct Filling {
    pub counters: Vec<CounterId>,
    slots: HashSet<usize>,
    loads: HashMap<usize, u32>,
    added: Vec<usize>,
}

impl Filling {
    /// Adds all of these counters if they fit, and else none.
    pub fn add(&mut self, rules: &Rules, counters: &[CounterId]) -> bool {
        let (count, mut fits) = (self.counters.len(), true);
        self.added.clear();
        for &counter in counters {
            let before = self.added.len();
            for &slot in rules.slots(counter) {
                let limit = rules.limit_of[slot];
                let capacity = rules.limits[limit].capacity;
                if capacity != u32::MAX && self.slots.insert(slot) {
                    let load = self.loads.entry(limit).or_default();
                    *load += 1;
                    fits &= *load <= capacity;
                    self.added.push(slot);
                }
            }
            if self.added.len() > before {
                self.counters.push(counter);
            }
        }
        if !fits {
            self.counters.truncate(count);
            for slot in &self.added {
                self.slots.remove(slot);
                self.loads.entry(rules.limit_of[*slot]).and_modify(|load| *load -= 1);
            }
        }
        fits
    }
}
