//! A plan for the metrics that a user asked for, some of which may be impossible to collect.

use std::num::NonZeroUsize;

use crate::counters::{Catalog, Metric, Plan};
use crate::{Error, Result};

/// What to do about the number of passes.
#[derive(Clone, Copy)]
pub enum PassLimit {
    /// Fail if the metrics need more.
    AtMost(NonZeroUsize),
    /// Keep as many metrics as fit.
    Fit(NonZeroUsize),
}

/// What to plan for.
pub struct PlanOptions {
    /// Names or patterns. With none, every listed metric.
    pub metrics: Vec<String>,
    /// By default a plan has as many passes as it needs.
    pub limit: Option<PassLimit>,
    /// Lifts the limit on the counters of a whole pass.
    pub no_pass_cap: bool,
}

/// A plan, and the metrics that no plan can have.
pub struct Planned<'a> {
    /// The plan.
    pub plan: Plan<'a>,
    /// Each metric that cannot be collected, and why.
    pub unavailable: Vec<(&'a Metric, Error)>,
}

impl PlanOptions {
    /// A metric that cannot be collected is an error if it was named, and is left out if a pattern
    /// swept it in.
    pub fn plan<'a>(&self, catalog: &'a Catalog) -> Result<Planned<'a>> {
        let mut scheduler = catalog.scheduler();
        if self.no_pass_cap {
            scheduler = scheduler.without_pass_cap();
        }
        let selected = catalog.select_or_all(&self.metrics)?;
        let names: Vec<_> = self.metrics.iter().filter(|name| !name.contains(['*', '?'])).collect();
        for metric in catalog.select(&names)? {
            scheduler.check(metric)?;
        }

        let mut metrics = Vec::new();
        let mut unavailable = Vec::new();
        for metric in selected {
            match scheduler.check(metric) {
                Ok(()) => metrics.push(metric),
                Err(error) => unavailable.push((metric, error)),
            }
        }
        let collects_nothing = metrics.iter().all(|metric| metric.inputs().is_empty());
        if collects_nothing && let Some((_, error)) = unavailable.first() {
            return Err(error.clone());
        }

        let plan = match self.limit {
            Some(PassLimit::AtMost(passes)) => scheduler.plan_within(&metrics, passes.get())?,
            Some(PassLimit::Fit(passes)) => scheduler.plan_most(&metrics, passes.get())?,
            None => scheduler.plan(&metrics)?,
        };
        Ok(Planned { plan, unavailable })
    }
}
