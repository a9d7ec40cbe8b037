//! The hardware counters of some launches: of a row, a range or an operator.

use serde::{Deserialize, Serialize};

use super::bottleneck::{self, Bottleneck, COMPUTE_UNITS, DEFAULT_METRICS, MEMORY_UNITS, busiest};
use crate::text::count;

/// One metric over some launches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MetricReading {
    /// Its name, as the vendor has it.
    pub name: String,
    /// The unit of its value.
    pub unit: String,
    /// It was asked for by name, and not only for the verdict.
    pub named: bool,
    /// How many launches one value takes. Over one, its parts come from different launches.
    pub passes: u32,
    /// A count is the mean for one launch. A rate or a percentage is the mean over time.
    pub value: Option<f64>,
    /// The part of the kernel time for which it has one, from 0 to 1.
    pub share: f64,
    /// Why it has no value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(skip)]
    pub(super) weight: f64,
}

impl MetricReading {
    /// Its value with its unit, or a dash.
    pub fn shown_value(&self) -> String {
        let Some(value) = self.value else { return "-".into() };
        let is_whole = value >= 1000.0 || (value >= 0.0 && value.fract() == 0.0);
        let number = if is_whole { count(value.round() as u64) } else { format!("{value:.2}") };
        format!("{number} {}", self.unit).trim_end().into()
    }

    /// Why it has no value, or what its value rests on if that is not plain.
    pub fn remark(&self) -> String {
        if let Some(why) = &self.why {
            return why.clone();
        }
        let mut remarks = Vec::new();
        if self.passes > 1 {
            remarks.push(format!("from {} launches", self.passes));
        }
        if self.share < 0.95 {
            remarks.push(format!("{:.0}% of time", self.share * 100.0));
        }
        remarks.join(", ")
    }
}

/// What the counters say of some kernel launches. Each counted shape stands for all its launches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// What limits them for the most time.
    pub verdict: Option<Bottleneck>,
    /// Why there is no verdict, if one was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The part of the kernel time that has a verdict and these numbers, from 0 to 1.
    pub share: f64,
    /// The bytes that one launch reads from DRAM and writes to it.
    pub dram_bytes: Option<f64>,
    /// Their rate.
    pub dram_gb_per_s: Option<f64>,
    /// How near to its peak that is.
    pub dram_percent: Option<f64>,
    /// The same, of the busiest of DRAM and the caches.
    pub memory_percent: Option<f64>,
    /// The same, of the busiest of instruction issue and the arithmetic pipes.
    pub compute_percent: Option<f64>,
    /// The same, of the tensor cores.
    pub tensor_percent: Option<f64>,
    /// The same, of instruction issue.
    pub issue_percent: Option<f64>,
    /// The warps that an active multiprocessor held, of those that it can.
    pub achieved_occupancy_percent: Option<f64>,
    /// Every metric that was asked for.
    pub metrics: Vec<MetricReading>,
    /// Each verdict and unit, with the time for which it holds.
    #[serde(skip)]
    verdicts: Vec<(Bottleneck, f64)>,
    /// Why the launches that take the most time without a verdict have none, and that time.
    #[serde(skip)]
    gap: Option<(String, f64)>,
    #[serde(skip)]
    ns: f64,
}

impl Readings {
    /// For `calls` launches of one kernel and shape, which take `ns` in all.
    pub(super) fn of_shape(
        metrics: &[MetricReading],
        calls: u64,
        ns: f64,
        wants_verdict: bool,
    ) -> Self {
        let mut readings = Self { metrics: metrics.into(), ns, ..Self::default() };
        for metric in readings.metrics.iter_mut().filter(|metric| metric.value.is_some()) {
            let is_count =
                [".sum", ".avg", ".min", ".max"].iter().any(|it| metric.name.ends_with(it));
            metric.share = 1.0;
            metric.weight = if is_count { calls as f64 } else { ns };
        }
        // A few named metrics would miss the busiest unit.
        if wants_verdict {
            let mut needed = metrics.iter().filter(|it| DEFAULT_METRICS.contains(&&*it.name));
            let why = needed.find_map(|metric| metric.why.as_deref());
            match Bottleneck::of(|name| readings.value(name)) {
                Some(verdict) => readings.verdicts.push((verdict, ns)),
                None => readings.gap = Some((why.unwrap_or("the GPU lacks a metric").into(), ns)),
            }
        }
        readings.sum_up();
        readings
    }

    /// The value of the metric with this name.
    pub fn value(&self, name: &str) -> Option<f64> {
        self.metrics.iter().find(|metric| metric.name == name)?.value
    }

    /// Adds further launches of the same profile.
    pub(super) fn add_to(&self, sum: &mut Option<Box<Self>>) {
        let Some(sum) = sum else { return *sum = Some(Box::new(self.clone())) };
        sum.ns += self.ns;
        let gap_ns = |readings: &Self| readings.gap.as_ref().map_or(0.0, |gap| gap.1);
        if gap_ns(self) > gap_ns(sum) {
            sum.gap.clone_from(&self.gap);
        }
        for (mean, metric) in sum.metrics.iter_mut().zip(&self.metrics) {
            mean.share += (metric.share - mean.share) * (self.ns / sum.ns);
            let Some(value) = metric.value else { continue };
            let mut so_far = mean.value.unwrap_or(value);
            add_to_mean((&mut so_far, &mut mean.weight), (value, metric.weight));
            (mean.value, mean.why) = (Some(so_far), None);
        }
        for (verdict, ns) in &self.verdicts {
            let is_alike = |it: &Bottleneck| (it.bound, &it.unit) == (verdict.bound, &verdict.unit);
            match sum.verdicts.iter_mut().find(|(known, _)| is_alike(known)) {
                Some((mean, all_ns)) => {
                    add_to_mean((&mut mean.percent, all_ns), (verdict.percent, *ns))
                }
                None => sum.verdicts.push((verdict.clone(), *ns)),
            }
        }
        sum.sum_up();
    }

    fn sum_up(&mut self) {
        let bytes_of = |[read, written]: &[&str; 2]| Some(self.value(read)? + self.value(written)?);
        self.dram_bytes = bottleneck::DRAM_BYTES.iter().find_map(bytes_of);
        let duration_ns = self.value(bottleneck::DURATION).filter(|&ns| ns > 0.0);
        self.dram_gb_per_s = self.dram_bytes.zip(duration_ns).map(|(bytes, ns)| bytes / ns);
        self.dram_percent = self.value(bottleneck::DRAM);
        self.memory_percent = busiest(MEMORY_UNITS, |name| self.value(name)).map(|it| it.1);
        self.compute_percent = busiest(COMPUTE_UNITS, |name| self.value(name)).map(|it| it.1);
        self.tensor_percent = self.value(bottleneck::TENSOR);
        self.issue_percent = self.value(bottleneck::ISSUE);
        self.achieved_occupancy_percent = self.value(bottleneck::OCCUPANCY);
        self.verdict = Bottleneck::prevailing(&self.verdicts, self.ns);
        self.share = self.verdicts.iter().fold(0.0, |ns, it| ns + it.1) / self.ns;
        self.why = self.gap.as_ref().filter(|_| self.verdict.is_none()).map(|gap| gap.0.clone());
    }
}

/// Each is a value and its weight, which is above zero for the new one.
fn add_to_mean((mean, all_weight): (&mut f64, &mut f64), (value, weight): (f64, f64)) {
    *all_weight += weight;
    *mean += (value - *mean) * (weight / *all_weight);
}
