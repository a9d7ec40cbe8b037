//! A report as tables for people. It opens with where a step goes and what to try.

use gpuscope::analysis::{Grouping, Report};
use gpuscope::profile::Notice;

use super::{devices, groups, kernels, steps, zones};
use crate::output::{marked, marked_paragraphs};
use crate::table::Stream;

/// How many rows a table shows unless it is told otherwise.
pub const USUAL_ROWS: usize = 15;

const ONLY_RECENT: &str = "this covers only the recent work that record --last has kept in full";

const NO_ZONE: &str =
    "The profile holds no GPU zone. A program that embeds gpuscope can mark them.";

/// What the tables show.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub by: Option<Grouping>,
    /// The most rows of a table. One more sums the rest.
    pub top: Option<usize>,
}

/// The whole report for people.
pub fn tables(report: &Report, layout: Layout, stream: Stream) -> String {
    let findings = marked_paragraphs("*", report.findings.iter().map(|it| &it.text), stream);
    let mut sections = vec![marked("!", &report.opening())];
    match layout.by.filter(|_| report.ungrouped.is_some()) {
        // Who asks for groups wants them first.
        Some(by) => {
            if report.omits_folded_work() {
                sections.push(marked("!", &[ONLY_RECENT.to_string()]));
            }
            sections.extend(groups::sections(report, by, layout.top, stream));
            sections.push(findings);
        }
        None if layout.by == Some(Grouping::Zone) => {
            sections.extend(zones::sections(report, layout.top.unwrap_or(usize::MAX), stream));
            if report.zones.is_empty() && !report.commands.is_empty() {
                sections.push(NO_ZONE.into());
            }
            sections.push(findings);
        }
        None => {
            sections.extend(steps::overview(report, stream));
            sections.push(findings);
            sections.extend(steps::slow_steps(report, stream));
            sections.extend(zones::sections(
                report,
                layout.top.unwrap_or(zones::USUAL_ROWS),
                stream,
            ));
            sections.extend(kernels::sections(report, layout.top.unwrap_or(USUAL_ROWS), stream));
        }
    }
    if report.commands.is_empty() && report.zones.is_empty() {
        let is_selection = report.notices.iter().any(|it| matches!(it, Notice::Excluded { .. }));
        let text =
            if is_selection { "No command is selected." } else { "The profile holds no command." };
        sections.push(text.into());
    }
    sections.extend(devices::sections(report, layout.top.unwrap_or(USUAL_ROWS), stream));
    sections.push(marked("!", &report.caveats().shortfalls()));
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}
