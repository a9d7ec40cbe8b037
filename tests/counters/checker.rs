//! An independent check of plans. It knows the rules of a legal pass and shares no code with the
//! scheduler.

use std::collections::{BTreeMap, BTreeSet};

use gpuscope::counters::{Catalog, Plan, Role};

/// What the rules need to know of a counter.
#[derive(Clone, Debug, Default)]
pub struct Fact {
    /// A block and one of its instances.
    pub group: (String, u32),
    pub slots: usize,
    pub event: u32,
    /// For a shader counter, its stage or `all`.
    pub stage: Option<String>,
    pub is_texture: bool,
    pub timestamp_kind: Option<u32>,
    pub accumulates: Option<String>,
}

#[derive(Default)]
pub struct Checker {
    pub facts: BTreeMap<String, Fact>,
    pub shader_events: Option<usize>,
}

impl Checker {
    /// Takes the facts from a catalog that a test has built itself.
    pub fn of(catalog: &Catalog, shader_events: Option<usize>) -> Self {
        let ids = catalog.metrics().flat_map(|metric| metric.inputs());
        let facts = ids.map(|&id| {
            let counter = catalog.counter(id);
            let block = &catalog.blocks()[counter.block];
            let mut fact = Fact {
                group: (block.name.clone(), counter.instance),
                slots: block.slots(catalog.sampling()) as usize,
                event: counter.event,
                accumulates: counter.accumulates.map(|level| catalog.counter(level).name.clone()),
                ..Fact::default()
            };
            match &block.role {
                Role::Plain => {}
                Role::Texture => fact.is_texture = true,
                Role::Shader { stage } => fact.stage = Some(stage.clone().unwrap_or("all".into())),
                Role::Timestamps { events_per_kind } => {
                    fact.timestamp_kind = Some(counter.event / events_per_kind)
                }
            }
            (counter.name.clone(), fact)
        });
        Self { facts: facts.collect(), shader_events }
    }

    /// The rule that a pass of these counters breaks, if any.
    pub fn fault(&self, pass: &BTreeSet<&str>) -> Option<&'static str> {
        let facts: Vec<_> = pass.iter().map(|name| &self.facts[*name]).collect();
        let mut used = BTreeMap::new();
        facts.iter().for_each(|fact| *used.entry(&fact.group).or_insert(0) += 1);
        let stages: BTreeSet<_> = facts.iter().filter_map(|fact| fact.stage.as_deref()).collect();
        let events: BTreeSet<_> =
            facts.iter().filter(|fact| fact.stage.is_some()).map(|fact| fact.event).collect();
        let kinds: BTreeSet<_> = facts.iter().map(|fact| fact.timestamp_kind).collect();
        let levels: Vec<_> = facts.iter().filter_map(|fact| fact.accumulates.as_deref()).collect();
        let rules = [
            (facts.iter().any(|fact| used[&fact.group] > fact.slots), "a group is over its limit"),
            (stages.len() > 1, "two shader stages"),
            (self.shader_events.is_some_and(|most| events.len() > most), "too many shader events"),
            (
                stages.iter().any(|&stage| stage != "all")
                    && facts.iter().any(|fact| fact.is_texture),
                "a stage beside a texture unit",
            ),
            (kinds.len() > 1, "timestamps are not alone"),
            (levels.len() > 1, "two accumulators"),
            (levels.iter().any(|level| !pass.contains(level)), "an accumulator without its level"),
        ];
        rules.into_iter().find(|(is_broken, _)| *is_broken).map(|(_, rule)| rule)
    }

    /// Every pass is legal, every input is collected, and only what cannot fit is split.
    #[track_caller]
    pub fn check(&self, catalog: &Catalog, plan: &Plan<'_>, cap: Option<usize>) {
        let names = |ids: &[_]| {
            ids.iter().map(|&id| catalog.counter(id).name.as_str()).collect::<BTreeSet<_>>()
        };
        let passes: Vec<_> = plan.passes.iter().map(|pass| names(&pass.counters)).collect();
        for pass in &passes {
            assert_eq!(self.fault(pass), None, "{pass:?}");
            assert!(
                !pass.is_empty() && pass.len() <= cap.unwrap_or(usize::MAX),
                "a pass of {}",
                pass.len()
            );
        }
        for placement in &plan.metrics {
            let (name, inputs) = (placement.metric.name(), names(placement.metric.inputs()));
            let collected: BTreeSet<_> =
                placement.passes.iter().flat_map(|&pass| &passes[pass]).copied().collect();
            assert!(inputs.is_subset(&collected), "{name} lacks inputs");
            assert_eq!(
                placement.passes.len() > 1,
                self.fault(&inputs).is_some(),
                "{name} is in {:?}",
                placement.passes
            );
        }
        assert!(
            !plan.left_out.is_empty() || plan.lower_bound.passes <= passes.len(),
            "{:?}",
            plan.lower_bound
        );
    }
}
