//! Plans for a GPU whose vendor keeps the rules of a pass to itself, and only answers whether some
//! metrics fit one. Each metric is then a counter of its own.

use std::fmt::Debug;

use super::{Bound, MetricPasses, Pass, Plan};
use crate::Result;
use crate::counters::Metric;
use crate::counters::input::too_many;

/// Each question takes milliseconds, and a metric can take one for each pass.
const MAX_METRICS: usize = 256;

/// Says how many passes a vendor's driver needs.
pub trait PassOracle: Debug + Send + Sync {
    /// The passes that these metrics take when they are read together.
    fn passes(&self, metrics: &[&str]) -> Result<usize>;
}

/// Metrics that take these same passes, each alone and all together.
struct Bin<'a> {
    metrics: Vec<&'a Metric>,
    passes: usize,
}

/// First fit, into at most `most_passes`. No metric is spread over more passes than it needs alone.
pub(super) fn plan<'a>(
    oracle: &dyn PassOracle,
    metrics: &[&'a Metric],
    most_passes: usize,
) -> Result<Plan<'a>> {
    if metrics.len() > MAX_METRICS {
        return Err(too_many("metrics in one plan for this GPU", MAX_METRICS));
    }
    let mut bins: Vec<Bin<'a>> = Vec::new();
    let mut left_out = Vec::new();
    let mut lower_bound = Bound::default();
    for &metric in metrics {
        let passes = oracle.passes(&[metric.name()])?;
        if passes > lower_bound.passes {
            let reasons = vec![(passes, format!("{} alone", metric.name()))];
            lower_bound = Bound { passes, block: None, reasons };
        }
        let fits = |bin: &&mut Bin<'_>| {
            let names = bin.metrics.iter().chain([&metric]).map(|it| it.name());
            bin.passes == passes
                && oracle.passes(&Vec::from_iter(names)).is_ok_and(|it| it == passes)
        };
        if let Some(bin) = bins.iter_mut().find(fits) {
            bin.metrics.push(metric);
        } else if bins.iter().map(|bin| bin.passes).sum::<usize>() + passes <= most_passes {
            bins.push(Bin { metrics: vec![metric], passes });
        } else {
            left_out.push(metric);
        }
    }
    // Where a kernel has few launches, the cheap metrics get them.
    bins.sort_by_key(|bin| bin.passes);

    let mut passes = Vec::new();
    for bin in &bins {
        let mut counters: Vec<_> = bin.metrics.iter().flat_map(|it| it.inputs()).copied().collect();
        counters.sort_unstable();
        passes.extend(vec![Pass { counters }; bin.passes]);
    }
    let place = |&metric: &&'a Metric| {
        let holds = |&pass: &usize| metric.inputs().iter().any(|&id| passes[pass].has(id));
        MetricPasses { metric, passes: (0..passes.len()).filter(holds).collect() }
    };
    let metrics = metrics.iter().map(place).filter(|it| !it.passes.is_empty()).collect();
    Ok(Plan { passes, metrics, left_out, lower_bound, pass_cap: None })
}
