//! One page that holds its own data, style and script, and stays under 5 MB.

mod coarse;
mod overview;

use std::cmp::Reverse;
use std::io::Write;

use serde_json::{Value, json};

use self::overview::Overview;
use crate::analysis::names::{shortened, shortened_path};
use crate::analysis::{
    Caveats, Grouping, Names, Profile, Readings, Report, ReportOptions, ReportRow, Selection,
    ZoneRow,
};
use crate::clock::{ClockMap, SegmentFit};
use crate::{Result, text};

/// The bytes that each part of the data may take. With the page itself they come to under 5 MB.
mod budget {
    pub const QUEUES: usize = 2_100_000;
    pub const KERNELS: usize = 1_000_000;
    pub const ZONES: usize = 140_000;
    pub const TOPOLOGY: usize = 600_000;
    pub const METRICS: usize = 450_000;
    pub const CLOCKS: usize = 250_000;
    /// For each of the other lists, such as devices, gaps and findings.
    pub const LIST: usize = 60_000;
}

const HISTOGRAM_BINS: usize = 32;
const IDLE_CAUSES: usize = 8;
/// Of lines, operators, modules and products.
const GROUPS: usize = 20;
const CLOCK_POINTS: usize = 240;
const NAME_CHARACTERS: usize = 4000;

pub fn write(profile: &Profile, selection: &Selection, output: &mut dyn Write) -> Result<Caveats> {
    // A report by line would leave out what a flight recorder has folded.
    let has_lines = !profile.catalog.frames.is_empty() && profile.catalog.command_totals.is_empty();
    let options = ReportOptions {
        group_by: has_lines.then_some(Grouping::Line),
        selection: selection.clone(),
        histogram_bins: HISTOGRAM_BINS,
        ..Default::default()
    };
    let report = Report::of(profile, &options)?;
    let by = |grouping| {
        if !profile.has_operators() {
            return Ok(Report::default());
        }
        Report::of(profile, &ReportOptions { group_by: Some(grouping), ..options.clone() })
    };
    let (operators, modules) = (by(Grouping::Op)?, by(Grouping::Module)?);
    let products = operators.products.iter().take(GROUPS).map(|it| {
        json!({
            "name": label(&format!("{} {}", it.name, it.shape)), "calls": it.calls, "gpu_ns": it.gpu_ns,
            "tflop_per_s": it.tflop_per_s,
        })
    });
    let mut overview = Overview::of(profile, selection, &report)?;
    let title =
        label(if profile.info.name.is_empty() { "GPU profile" } else { &profile.info.name });
    let since_start = |ns: u64| ns.wrapping_sub(profile.start_ns) as i64;

    let devices = report.devices.iter().map(|it| {
        json!({"name": label(&it.device), "busy_ns": it.busy_ns, "idle_ns": it.idle_ns, "unknown_ns": it.unknown_ns})
    });
    let gaps = report.gaps.iter().map(|gap| {
        json!({
            "after": label(&gap.short_after), "before": label(&gap.short_before), "device": label(&gap.device),
            "start_ns": since_start(gap.start_ns), "duration_ns": gap.duration_ns,
            "is_upper_limit": gap.is_upper_limit, "line": gap.line.as_deref().map(line_label),
        })
    });
    let sentence = |text: &str| json!(shortened(&text::printable(text), 500));
    let idle = report.steps.as_ref().map_or(&report.idle, |steps| &steps.idle);
    let idle = idle.iter().take(IDLE_CAUSES);
    let idle =
        idle.map(|it| json!({"cause": sentence(&it.describe(&report.queue_word)), "ns": it.ns}));
    let clocks = profile.clock_summaries()?;
    let bounds = clocks.iter().filter(|clock| clock.commands > 0).map(|clock| clock.max_error_ns);
    let bound_ns = bounds.collect::<Option<Vec<_>>>().and_then(|known| known.into_iter().max());
    // Times are shown on one clock, so a bound on them needs every session aligned with it.
    let bound_ns = bound_ns.zip(profile.alignment_error_ns()).map(|(a, b)| a.saturating_add(b));
    let clocks = clocks.iter().zip(profile.timeline.maps().values()).map(|(clock, map)| {
        json!({
            "device": label(&clock.device), "method": label(&clock.method), "frequency_hz": clock.frequency_hz,
            "drift": clock.drift, "median_error_ns": clock.median_error_ns, "max_error_ns": clock.max_error_ns,
            "contradictions": clock.contradictions, "segments": fit(map, profile.start_ns),
        })
    });
    let parts = [
        ("summary", encode(&summary(profile, &report, bound_ns))),
        ("remarks", listed(budget::LIST, report.remarks().iter().map(|remark| sentence(remark)))),
        ("findings", listed(budget::LIST, report.findings.iter().map(|it| sentence(&it.text)))),
        ("idle", listed(budget::LIST, idle)),
        ("lines", listed(budget::LIST, lines(&report).into_iter())),
        ("named_metrics", listed(budget::LIST, named_metrics(&report).into_iter())),
        ("operators", listed(budget::LIST, busiest(&operators).into_iter())),
        ("modules", listed(budget::LIST, busiest(&modules).into_iter())),
        ("products", listed(budget::LIST, products)),
        ("devices", listed(budget::LIST, devices)),
        ("gaps", listed(budget::LIST, gaps)),
        ("kernels", listed(budget::KERNELS, report.commands.iter().map(kernel))),
        ("zones", listed(budget::ZONES, report.zones.iter().map(zone))),
        ("numbers", listed(budget::LIST, numbers(&report).into_iter())),
        ("queues", overview.queues(&Names::of(profile), budget::QUEUES)),
        ("metrics", overview.metrics(budget::METRICS)),
        ("clocks", listed(budget::CLOCKS, clocks)),
        ("topology", listed(budget::TOPOLOGY, topology(profile).into_iter())),
    ];
    let data = parts.map(|(key, value)| format!("\"{key}\":{value}")).join(",\n");
    write!(
        output,
        include_str!("page.html"),
        title = text::markup(&title),
        style = include_str!("page.css"),
        data = format_args!("{{{data}}}"),
        script = [
            include_str!("common.js"),
            include_str!("timeline.js"),
            include_str!("roofline.js"),
            include_str!("page.js")
        ]
        .concat(),
    )?;
    Ok(report.caveats())
}

fn summary(profile: &Profile, report: &Report, bound_ns: Option<u64>) -> Value {
    let rows = || report.commands.iter().filter(|row| !row.encloses);
    let sum = |part: fn(&ReportRow) -> u64| rows().map(part).fold(0, u64::saturating_add);
    let first = report.devices.iter().map(|device| device.from_ns).min();
    let last = report.devices.iter().map(|device| device.to_ns).max();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "complete": report.complete,
        "abnormal_end": report.abnormal_ends.first().map(|text| label(text)),
        "is_aligned": profile.alignment_error_ns().is_some(),
        "processes": profile.catalog.processes.len(),
        "calls": sum(|row| row.calls),
        "timed": sum(|row| row.timed),
        "total_ns": report.gpu_ns(),
        "estimated": rows().any(|row| row.estimated),
        "bytes": sum(|row| row.bytes),
        "span_ns": first.zip(last).map(|(first, last)| last - first),
        "bound_ns": bound_ns,
        "steps": report.steps.as_ref().map(|it| json!({"count": it.count, "median_ns": it.median_ns, "mean_ns": it.mean_ns})),
    })
}

/// Those that cost most.
fn lines(report: &Report) -> Vec<Value> {
    let mut groups: Vec<_> = report.groups.iter().filter(|it| it.own_ns() > 0).collect();
    groups.sort_by_key(|group| Reverse(group.own_ns()));
    let lines = groups.iter().take(GROUPS).map(|it| {
        json!({
            "name": line_label(&it.name), "function": it.function.as_deref().map(label),
            "gpu_ns": it.self_gpu_ns, "estimated": it.estimated, "idle_ns": it.idle_ns,
        })
    });
    lines.collect()
}

/// The operators or modules with most GPU time of their own.
fn busiest(report: &Report) -> Vec<Value> {
    let mut groups: Vec<_> = report.groups.iter().filter(|it| it.self_gpu_ns > 0).collect();
    groups.sort_by_key(|group| Reverse(group.self_gpu_ns));
    let rows = groups.iter().take(GROUPS).map(|it| {
        json!({"name": label(&it.name), "calls": it.calls, "gpu_ns": it.self_gpu_ns, "estimated": it.estimated})
    });
    rows.collect()
}

fn kernel(row: &ReportRow) -> Value {
    json!({
        "name": text::printable(&row.short_name),
        "full_name": (row.name != row.short_name).then(|| shortened(&text::printable(&row.name), NAME_CHARACTERS)),
        "variant": row.variant.as_deref().map(label),
        "calls": row.calls, "timed": row.timed, "total_ns": row.total_ns, "estimated": row.estimated,
        "share": row.is_device_time().then_some(row.share as f32),
        "mean_ns": row.mean_ns, "min_ns": row.min_ns, "p50_ns": row.p50_ns, "p99_ns": row.p99_ns,
        "max_ns": row.max_ns, "gb_per_s": row.gb_per_s, "histogram": row.histogram,
        "counters": row.counters.as_deref().and_then(roofline_point),
        "no_verdict": row.counters.as_ref().and_then(|it| it.why.as_deref()).map(label),
    })
}

fn zone(zone: &ZoneRow) -> Value {
    let row = &zone.row;
    json!({
        "name": label(&row.short_name), "depth": zone.depth, "calls": row.calls, "total_ns": row.total_ns,
        "self_ns": (row.timed > 0).then_some(zone.self_ns), "self_is_lower_limit": zone.self_is_lower_limit,
        "share": row.share as f32,
        "mean_ns": row.mean_ns, "min_ns": row.min_ns, "p50_ns": row.p50_ns, "p99_ns": row.p99_ns,
        "max_ns": row.max_ns, "histogram": row.histogram,
    })
}

/// Those of the zones, and then those of the kernels.
fn numbers(report: &Report) -> Vec<Value> {
    let zones = report.zones.iter().map(|zone| (&zone.row.name, &zone.row));
    let mut rows = Vec::new();
    for (owner, row) in zones.chain(report.commands.iter().map(|row| (&row.short_name, row))) {
        for it in &row.numbers {
            let [owner, name, unit] = [owner, &it.name, &it.unit].map(|text| label(text));
            rows.push(json!({
                "owner": owner, "name": name, "unit": unit, "calls": it.count, "mean": it.mean,
                "not_finite": it.not_finite,
            }));
        }
    }
    rows
}

/// The cells of a table of the metrics that were asked for by name.
fn named_metrics(report: &Report) -> Vec<Value> {
    let mut rows = Vec::new();
    for row in &report.commands {
        for metric in row.counters.iter().flat_map(|it| &it.metrics).filter(|it| it.named) {
            let cells = [&row.short_name, &metric.name, &metric.remark(), &metric.shown_value()];
            rows.push(json!(cells.map(|cell| label(cell))));
        }
    }
    rows
}

fn roofline_point(readings: &Readings) -> Option<Value> {
    Some(json!({
        "verdict": readings.verdict.as_ref()?.to_string(), "dram_gb_per_s": readings.dram_gb_per_s,
        "dram_percent": readings.dram_percent?, "compute_percent": readings.compute_percent?,
    }))
}

/// For each segment, points of time, offset and bound. Each has the widest bound of its stretch.
fn fit(map: &ClockMap, start_ns: u64) -> Vec<Vec<[i64; 3]>> {
    let total: usize = map.segments().iter().map(|segment| segment.points().count()).sum();
    let thinned = |segment: &SegmentFit| {
        let points: Vec<_> = segment.points().collect();
        let stretches = points.chunks(total.div_ceil(CLOCK_POINTS).max(1));
        let widest =
            stretches.filter_map(|stretch| stretch.iter().max_by_key(|point| point.error_ns));
        let numbers = widest.map(|it| {
            [it.host_ns.wrapping_sub(start_ns) as i64, it.offset_ns as i64, it.error_ns as i64]
        });
        numbers.collect()
    };
    map.segments().iter().map(thinned).collect()
}

/// The picture of the machine, if the profile carries one.
fn topology(profile: &Profile) -> Option<Value> {
    let topology = serde::Deserialize::deserialize(
        profile.catalog.attachments.get(crate::profile::Attachment::TOPOLOGY)?,
    );
    Some(crate::topology::svg(&topology.ok()?).into())
}

fn label(name: &str) -> String {
    shortened(&text::printable(name), 120)
}

fn line_label(line: &str) -> String {
    shortened_path(&text::printable(line), 60)
}

/// JSON that can stand inside a script element.
fn encode(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

/// As many of `items` as fit in `bytes`, and how many do not.
fn listed(bytes: usize, items: impl ExactSizeIterator<Item = Value>) -> String {
    let (count, mut used) = (items.len(), 0);
    let fits = |item: &String| {
        used += item.len() + 1;
        used <= bytes
    };
    let kept: Vec<_> = items.map(|item| encode(&item)).take_while(fits).collect();
    format!(r#"{{"items":[{}],"omitted":{}}}"#, kept.join(","), count - kept.len())
}
