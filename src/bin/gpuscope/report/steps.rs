//! Where a step goes, and which steps were slow.

use gpuscope::analysis::{Report, Steps};
use gpuscope::text::{count, counted, duration, printable};

use super::cells::{others, part_of, sum, top_and_rest};
use crate::output::paragraph;
use crate::table::{Stream, Table};

const MOST_PARTS: usize = 5;

pub fn overview(report: &Report, stream: Stream) -> Option<String> {
    let steps = report.steps.as_ref()?;
    let unknown_ns = steps.mean_ns.saturating_sub(steps.busy_ns).saturating_sub(steps.idle_ns);
    let has_unknown = unknown_ns > steps.mean_ns / 100;
    let at_least = if has_unknown { "≥" } else { "" };
    let row = |name: String, ns: u64| {
        [name, format!("{at_least}{}", duration(ns)), part_of(ns, steps.mean_ns)]
    };
    let mut rows = Vec::new();
    let mut add = |name: &str, ns: u64, parts: Vec<(String, u64)>| {
        rows.push(row(name.into(), ns));
        let (top, rest) = top_and_rest(&parts, MOST_PARTS);
        rows.extend(top.iter().map(|(name, ns)| row(format!("  {name}"), *ns)));
        if !rest.is_empty() {
            rows.push(row(format!("  {}", others(rest.len())), sum(rest.iter().map(|it| it.1))));
        }
    };
    add("GPU busy", steps.busy_ns, steps.gpu.iter().map(|it| (it.name.clone(), it.ns)).collect());
    let causes = steps.idle.iter().map(|it| (it.describe(&report.queue_word), it.ns));
    add("GPU idle", steps.idle_ns, causes.collect());
    if has_unknown {
        rows.push(["Unknown".into(), duration(unknown_ns), part_of(unknown_ns, steps.mean_ns)]);
    }
    let table = Table::new(&["A mean step", "Time", "Share"], 1, rows).fitted_to(stream);
    Some(format!("{}\n\n{table}", paragraph("", &printable(&summary(report, steps)), stream)))
}

fn summary(report: &Report, steps: &Steps) -> String {
    let mut text = format!(
        "{} steps of {}",
        count(steps.count),
        counted(steps.commands as usize, "command", "commands"),
    );
    if report.devices.len() > 1 {
        text += &format!(" on {}", steps.device);
    }
    text += &format!(": median {}, mean {}", duration(steps.median_ns), duration(steps.mean_ns));
    if steps.start_up_steps > 0 {
        let (length, first) = (duration(steps.start_up_ns), count(steps.start_up_steps));
        text += &format!(", after a start-up of {length} that holds {first} of the steps");
    } else if steps.start_up_ns > steps.median_ns {
        text += &format!(", after a start-up of {}", duration(steps.start_up_ns));
    }
    text + "."
}

pub fn slow_steps(report: &Report, stream: Stream) -> Option<String> {
    let steps = report.steps.as_ref().filter(|steps| !steps.slow.is_empty())?;
    let rows = steps.slow.iter().map(|step| {
        [
            format!("step {}: {}", count(step.number), step.difference),
            duration(step.start_ns.saturating_sub(report.start_ns)),
            duration(step.duration_ns),
        ]
    });
    let mut title = "Slow steps".to_string();
    if steps.slow_count > steps.slow.len() as u64 {
        title += &format!(" ({} of {})", steps.slow.len(), count(steps.slow_count));
    }
    Some(Table::new(&[&title, "At", "Took"], 1, rows).fitted_to(stream))
}
