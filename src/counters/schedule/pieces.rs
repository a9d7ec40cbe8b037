//! The parts of a metric that must each be counted in one pass.

use super::rules::Filling;
use crate::counters::{Catalog, CounterId, Metric, Role, Sampling};
use crate::{Error, Result};

pub(super) struct Pieces {
    /// As few pieces as first fit finds: one, if the metric fits one pass.
    pub whole: Vec<Vec<CounterId>>,
    /// Where its events need several passes anyway, each event on its own.
    crumbs: Option<Vec<Vec<CounterId>>>,
}

impl Pieces {
    pub fn of(catalog: &Catalog, metric: &Metric) -> Result<Self> {
        if let Some(reason) = &metric.unreadable {
            return Err(Error::unavailable(reason.as_str()).at(metric.name()));
        }
        if let Some(name) = &metric.undefined {
            return Err(Error::unavailable(format!(
                "it needs {name}, which is not defined for {}",
                catalog.gpu.architecture
            ))
            .with_remedy("give --defs a file that defines it")
            .at(metric.place()));
        }
        let mut passes: Vec<Filling> = Vec::new();
        for &id in &metric.inputs {
            let pair = [catalog.counter(id).accumulates.unwrap_or(id), id];
            let counters = if pair[0] == id { &pair[1..] } else { &pair[..] };
            if !passes.iter_mut().any(|pass| pass.add(&catalog.rules, counters)) {
                let mut pass = Filling::default();
                if !pass.add(&catalog.rules, counters) {
                    return Err(no_slot(catalog, id).at(metric.place()));
                }
                passes.push(pass);
            }
        }
        let whole: Vec<_> = passes.into_iter().map(|pass| pass.counters).collect();
        let is_timestamp = |id| {
            matches!(catalog.blocks()[catalog.counter(id).block].role, Role::Timestamps { .. })
        };
        let crumbs =
            (whole.iter().filter(|piece| !is_timestamp(piece[0])).count() > 1).then(|| {
                // An accumulator has the event of its level, so they stay together.
                let event =
                    |id: &CounterId| (catalog.counter(*id).block, catalog.counter(*id).event);
                let mut crumbs = Vec::new();
                for mut piece in whole.iter().cloned() {
                    piece.sort_by_key(event);
                    crumbs.extend(piece.chunk_by(|a, b| event(a) == event(b)).map(<[_]>::to_vec));
                }
                crumbs
            });
        Ok(Self { whole, crumbs })
    }

    /// The smallest parts that are worth keeping together.
    pub fn loose(&self) -> &[Vec<CounterId>] {
        self.crumbs.as_deref().unwrap_or(&self.whole)
    }
}

fn no_slot(catalog: &Catalog, id: CounterId) -> Error {
    let counter = catalog.counter(id);
    let block = &catalog.blocks()[counter.block];
    let amount = if block.slots(catalog.sampling) == 0 { "no" } else { "too few" };
    let kind = if catalog.sampling == Sampling::Streaming { "streaming " } else { "" };
    Error::unavailable(format!(
        "counter {} cannot be collected: block {} has {amount} {kind}slots",
        counter.name, block.name
    ))
}
