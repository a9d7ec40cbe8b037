//! Gathers the counters that `record --counters` has read, and spreads them over all launches.
//!
//! Only a few launches of each kernel and shape are counted. Their median stands for every launch of
//! that shape, in whichever row, range or operator it is. One shape can do any amount of work, as with
//! a grid-stride loop, so launches are sorted by their length and take only counted ones of like length.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::bottleneck::{DEFAULT_METRICS, DURATION};
use super::caveats::{RANGE, WINDOW};
use super::join::{NodeId, ROOT, Thread, Tree};
use super::readings::{MetricReading, Readings};
use super::{Profile, ProfileCatalog};
use crate::profile::{
    Command, CommandKind, CounterSample, DeviceId, KernelId, Notice, Outcome, ProcessId, QueueId,
    SeriesId, SpanKind, Work,
};
use crate::short_name::short_name;
use crate::text::duration;
use crate::{Error, Result};

/// The key in a series' attributes for how many launches one value takes. It marks these series.
pub(crate) const PASSES: &str = "passes";
/// The key that marks a series which the user has asked for by name.
pub(crate) const NAMED: &str = "named";
/// In a note, this stands between a kernel's short name and why it is never counted.
pub(crate) const REFUSED: &str = " has no hardware counters, since ";
/// The name of the spans in which counting held the program up.
pub(crate) const COUNTING_LABEL: &str = "gpuscope: hardware counters";

const MOST_METRICS: usize = 1 << 10;
const MOST_SAMPLES: usize = 1 << 24;
/// Rows and groups together hold at most this many values.
const MOST_VALUES: usize = 1 << 23;
/// Counting leaves the GPU with nothing queued, which shows as idle time for a while.
const AFTERMATH_NS: u64 = 20_000_000;
/// Launches are alike up to the first ratio of lengths, and different beyond the second.
const NEAR_RATIO: f64 = 1.15;
const FAR_RATIO: f64 = 2.0;
/// Counting and timing see a short kernel's length differently, by some microseconds.
const SLACK_NS: f64 = 10_000.0;

/// The spans in which counting held a thread up.
pub(super) fn hold_ups(profile: &Profile) -> Result<Vec<(Thread, Range<u64>)>> {
    let labels = &profile.catalog.labels;
    let mut times = Vec::new();
    if labels.values().any(|label| label.text == COUNTING_LABEL) {
        profile.for_each_span(|span| {
            let is_ours = || labels.get(&span.label).is_some_and(|it| it.text == COUNTING_LABEL);
            if span.kind == SpanKind::Call && is_ours() {
                let thread = Thread { process: span.process, id: span.thread };
                times.push((thread, span.begin_ns..span.end_ns.max(span.begin_ns)));
            }
            Ok(())
        })?;
    }
    Ok(times)
}

/// The times in which counting disturbed the program.
pub(super) fn disturbances(profile: &Profile) -> Result<Vec<Range<u64>>> {
    let times = hold_ups(profile)?.into_iter();
    Ok(times.map(|(_, time)| time.start..time.end.saturating_add(AFTERMATH_NS)).collect())
}

/// The launches of one kernel and shape in one process, on one device.
#[derive(Default)]
struct Shape {
    process: ProcessId,
    work: Work,
    calls: u64,
    calls_in_graphs: u64,
    is_counted: bool,
    /// By the binary logarithm of their nanoseconds. `None` has the untimed ones.
    lengths: BTreeMap<Option<u32>, Launches>,
}

/// Launches of one shape and of about one length.
#[derive(Default)]
struct Launches {
    timed: u64,
    timed_ns: f64,
    in_rows: BTreeMap<u32, u64>,
    in_groups: BTreeMap<NodeId, u64>,
}

/// A counted launch. It joins its shape once the counters have told its length.
struct Counted {
    shape: usize,
    row: Option<u32>,
    group: Option<NodeId>,
    ns: Option<f64>,
}

/// A metric's value over a counted launch.
struct Value {
    value: f64,
    launch_ns: Option<f64>,
}

pub(super) struct CountedLaunches<'a> {
    catalog: &'a ProfileCatalog,
    /// They have no values.
    metrics: Vec<MetricReading>,
    wants_verdicts: bool,
    /// An export has left out some of the profile's time, or its ranges.
    is_excerpt: bool,
    metric_of: HashMap<SeriesId, usize>,
    shapes: Vec<Shape>,
    shape_of_work: HashMap<(ProcessId, DeviceId, Work), usize>,
    shapes_of_kernel: HashMap<(ProcessId, KernelId), u64>,
    counting_processes: HashSet<ProcessId>,
    /// By short name, why a kernel is never counted.
    refusals: HashMap<&'a str, &'a str>,
    /// By queue and id.
    counted: BTreeMap<(QueueId, u64), Counted>,
    samples: Vec<CounterSample>,
}

/// By the number of a row, or by the node of a group.
pub(super) type ReadingsOf = HashMap<u32, Option<Box<Readings>>>;

impl<'a> CountedLaunches<'a> {
    /// `None` if the profile has no such counters.
    pub fn of(profile: &'a Profile) -> Option<Self> {
        let catalog = &profile.catalog;
        let mut metrics: Vec<MetricReading> = Vec::new();
        let mut places = HashMap::default();
        let mut metric_of = HashMap::default();
        let mut wants_verdicts = false;
        for (&id, series) in &catalog.series {
            let Some(Ok(passes)) = series.attributes.get(PASSES).map(|it| it.parse()) else {
                continue;
            };
            let place = *places.entry(&series.name).or_insert(metrics.len());
            if place == metrics.len() {
                let (name, unit) = (series.name.clone(), series.unit.clone());
                metrics.push(MetricReading { name, unit, passes, ..MetricReading::default() });
            }
            metrics[place].passes = passes.max(metrics[place].passes);
            let is_named = series.attributes.contains_key(NAMED);
            metrics[place].named |= is_named || !DEFAULT_METRICS.contains(&&*series.name);
            wants_verdicts |= !is_named;
            metric_of.insert(id, place);
        }
        if metrics.is_empty() {
            return None;
        }
        let is_cut = |notice: &Notice| matches!(notice, Notice::Excluded { cause, .. } if cause == WINDOW || cause == RANGE);
        Some(Self {
            catalog,
            metrics,
            wants_verdicts,
            is_excerpt: profile.notices.iter().any(is_cut),
            metric_of,
            shapes: Vec::new(),
            shape_of_work: HashMap::default(),
            shapes_of_kernel: HashMap::default(),
            counting_processes: HashSet::default(),
            refusals: profile.notices.iter().filter_map(refusal_in).collect(),
            counted: BTreeMap::new(),
            samples: Vec::new(),
        })
    }

    pub fn add_samples(&mut self, samples: &[CounterSample]) -> Result<()> {
        self.samples.extend(samples.iter().filter(|it| self.metric_of.contains_key(&it.series)));
        if self.samples.len() > MOST_SAMPLES {
            return Err(too_many(MOST_SAMPLES, "counter samples"));
        }
        Ok(())
    }

    /// Takes every command. One that the report leaves out has no row, and still lends its values.
    #[inline(never)]
    pub fn add(
        &mut self,
        command: &Command,
        ns: Option<u64>,
        row: Option<u32>,
        group: Option<NodeId>,
    ) {
        let work = command.work;
        if work.kind != CommandKind::Kernel {
            return;
        }
        let queue = self.catalog.queues.get(&command.queue);
        let (process, device) = queue.map(|it| (it.process, it.device)).unwrap_or_default();
        let place = *self.shape_of_work.entry((process, device, work)).or_insert(self.shapes.len());
        if place == self.shapes.len() {
            self.shapes.push(Shape { process, work, ..Shape::default() });
            *self.shapes_of_kernel.entry((process, work.kernel)).or_default() += 1;
        }
        let shape = &mut self.shapes[place];
        shape.calls += 1;
        shape.calls_in_graphs += u64::from(command.launch != 0);
        if command.outcome != Outcome::Counted {
            return shape.add(ns, row, group);
        }
        shape.is_counted = true;
        self.counting_processes.insert(process);
        let counted = Counted { shape: place, row, group, ns: None };
        self.counted.insert((command.queue, command.id), counted);
    }

    /// Those of the rows, and those of the groups of `tree` with all that is inside them. Its root
    /// has what lies outside every group.
    pub fn finish(mut self, tree: Option<&Tree>) -> Result<(ReadingsOf, ReadingsOf)> {
        let (mut rows, mut groups) = (ReadingsOf::default(), ReadingsOf::default());
        if self.metrics.len() > MOST_METRICS {
            return Err(too_many(MOST_METRICS, "hardware metrics"));
        }
        self.place_counted();
        let values = self.values_by_shape_and_metric();
        for (place, shape) in self.shapes.iter().enumerate() {
            let values_of = |index| values.get(&(place, index)).map_or(&[][..], Vec::as_slice);
            let is_mixed = shape.has_mixed_lengths();
            let name = self.catalog.name_of(&shape.work);
            let refusal = self.refusals.get(&*short_name(&name)).copied();
            for launches in shape.lengths.values() {
                // Nothing tells which kind an untimed launch is of, so the timed ones speak for it.
                if is_mixed && launches.timed == 0 {
                    continue;
                }
                let ns = mean_ns([launches]);
                let read = |(index, metric): (usize, &MetricReading)| {
                    let values = values_of(index);
                    let read = match refusal {
                        _ if !values.is_empty() => shape.value_for(ns, values, metric.passes),
                        Some(why) => Err(why.into()),
                        None => Err(self.why_not_counted(shape, metric.passes)),
                    };
                    match read {
                        Ok(value) => MetricReading { value: Some(value), ..metric.clone() },
                        Err(why) => MetricReading { why: Some(why), ..metric.clone() },
                    }
                };
                let metrics: Vec<_> = self.metrics.iter().enumerate().map(read).collect();
                // It is a weight, so it is never zero.
                let each_ns =
                    ns.or_else(|| mean_ns(shape.lengths.values())).unwrap_or(0.0).max(1.0);
                for (sums, parts) in
                    [(&mut rows, &launches.in_rows), (&mut groups, &launches.in_groups)]
                {
                    for (&key, &calls) in parts {
                        let readings = Readings::of_shape(
                            &metrics,
                            calls,
                            calls as f64 * each_ns,
                            self.wants_verdicts,
                        );
                        readings.add_to(sums.entry(key).or_default());
                    }
                }
                self.check_room(rows.len() + groups.len())?;
            }
        }
        let nodes = tree.map_or(&[][..], Tree::nodes);
        for (node, facts) in nodes.iter().enumerate().rev().filter(|(_, it)| it.parent != ROOT) {
            if let Some(inside) = groups.get(&(node as NodeId)).cloned().flatten() {
                inside.add_to(groups.entry(facts.parent).or_default());
                self.check_room(rows.len() + groups.len())?;
            }
        }
        Ok((rows, groups))
    }

    fn check_room(&self, readings: usize) -> Result<()> {
        if readings * self.metrics.len() > MOST_VALUES {
            return Err(too_many(MOST_VALUES, "values of hardware metrics in one report"));
        }
        Ok(())
    }

    /// Sorts the counted launches by the lengths that the counters give.
    fn place_counted(&mut self) {
        for sample in &self.samples {
            if self.metrics[self.metric_of[&sample.series]].name == DURATION
                && sample.value.is_finite()
                && let Some(counted) = self.counted.get_mut(&(sample.queue, sample.command))
            {
                counted.ns = Some(sample.value.max(0.0));
            }
        }
        for &Counted { shape, row, group, ns } in self.counted.values() {
            self.shapes[shape].add(ns.map(|ns| ns as u64), row, group);
        }
    }

    fn values_by_shape_and_metric(&self) -> HashMap<(usize, usize), Vec<Value>> {
        let mut values: HashMap<_, Vec<_>> = HashMap::default();
        for sample in &self.samples {
            if let Some(counted) = self.counted.get(&(sample.queue, sample.command)) {
                let key = (counted.shape, self.metric_of[&sample.series]);
                let value = Value { value: sample.value, launch_ns: counted.ns };
                values.entry(key).or_default().push(value);
            }
        }
        values
    }

    fn why_not_counted(&self, shape: &Shape, passes: u32) -> String {
        let outside_graphs = shape.calls - shape.calls_in_graphs;
        let has_other_shapes = self.shapes_of_kernel[&(shape.process, shape.work.kernel)] > 1;
        if outside_graphs == 0 {
            "it runs only in graphs".into()
        } else if self.is_excerpt && !shape.is_counted {
            "this excerpt has none of its counted launches".into()
        } else if outside_graphs == 1 && shape.calls > 1 {
            "a shape's first launch is not counted, and its others are in graphs".into()
        } else if outside_graphs == 1 && has_other_shapes {
            "a shape's first launch is not counted, and its others have other shapes".into()
        } else if outside_graphs == 1 {
            "a shape's first launch is not counted, and it had no other".into()
        } else if outside_graphs <= passes.into() {
            format!("it takes {passes} launches of one shape after the first")
        } else if !self.counting_processes.contains(&shape.process) {
            "its process read no counters: see the notes, if it was asked to".into()
        } else if passes == 1 {
            "none of its launches could be counted: see the notes".into()
        } else {
            format!("it takes {passes} launches of one shape, and too few could be counted")
        }
    }
}

impl Shape {
    /// A metric's value for the launches that take `ns`, or why it has none.
    fn value_for(&self, ns: Option<f64>, values: &[Value], passes: u32) -> Result<f64, String> {
        // Its passes may have come from launches that did different work.
        if passes > 1 && self.has_mixed_lengths() {
            return Err(format!(
                "it takes {passes} launches, and those of this shape differ in length"
            ));
        }
        let alike = of_like_length(values, ns);
        let counted_ns = values.iter().find_map(|value| value.launch_ns);
        if alike.is_empty()
            && let Some((ns, counted_ns)) = ns.zip(counted_ns)
        {
            let [own, counted] = [ns, counted_ns].map(|ns| duration(ns as u64));
            return Err(format!("its launches of {own} were not counted, but others of {counted}"));
        }
        median(alike).ok_or_else(|| "the GPU gave no value".into())
    }

    fn add(&mut self, ns: Option<u64>, row: Option<u32>, group: Option<NodeId>) {
        let launches = self.lengths.entry(ns.map(|ns| ns.max(1).ilog2())).or_default();
        launches.timed += u64::from(ns.is_some());
        launches.timed_ns += ns.unwrap_or(0) as f64;
        if let Some(row) = row {
            *launches.in_rows.entry(row).or_default() += 1;
        }
        if let Some(node) = group {
            *launches.in_groups.entry(node).or_default() += 1;
        }
    }

    /// Whether its launches often do different amounts of work. A rare outlier does not show that.
    fn has_mixed_lengths(&self) -> bool {
        let timed: u64 = self.lengths.values().map(|it| it.timed).sum();
        let usual = self.lengths.values().filter(|it| it.timed * 10 >= timed);
        let means: Vec<f64> = usual.filter_map(|it| mean_ns([it])).collect();
        match means[..] {
            [shortest, .., longest] => length_ratio(shortest, longest) > FAR_RATIO,
            _ => false,
        }
    }
}

fn refusal_in(notice: &Notice) -> Option<(&str, &str)> {
    let Notice::Note { text } = notice else { return None };
    text.split_once(REFUSED)
}

fn length_ratio(a_ns: f64, b_ns: f64) -> f64 {
    (a_ns.max(b_ns) + SLACK_NS) / (a_ns.min(b_ns) + SLACK_NS)
}

/// Of those that are numbers.
fn median(mut values: Vec<f64>) -> Option<f64> {
    values.retain(|value| value.is_finite());
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

fn mean_ns<'a>(launches: impl IntoIterator<Item = &'a Launches>) -> Option<f64> {
    let add = |(timed, ns), it: &Launches| (timed + it.timed, ns + it.timed_ns);
    let (timed, ns) = launches.into_iter().fold((0, 0.0), add);
    (timed > 0).then(|| ns / timed as f64)
}

/// The values of the counted launches whose length is nearest to `ns`, unless all are far from it.
fn of_like_length(values: &[Value], ns: Option<f64>) -> Vec<f64> {
    let ratio = |value: &Value| match (value.launch_ns, ns) {
        (Some(a), Some(b)) => length_ratio(a, b),
        _ => 1.0,
    };
    let nearest = values.iter().map(ratio).fold(f64::INFINITY, f64::min);
    let limit = (nearest * NEAR_RATIO).min(FAR_RATIO);
    values.iter().filter(|value| ratio(value) <= limit).map(|it| it.value).collect()
}

fn too_many(limit: usize, what: &str) -> Error {
    Error::out_of_range(format!("the profile has over {} {what}", crate::text::count(limit as u64)))
}
