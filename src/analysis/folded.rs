//! Reads the totals that a flight recorder keeps in place of older commands.
//!
//! They count wherever commands are added up. They have no times of their own, so a time window
//! leaves them out, and the time in which they ran is unknown and not idle.

use std::ops::Range;

use super::caveats::Shortfalls;
use super::selection::Selector;
use super::{ProfileCatalog, Selection};
use crate::profile::{Command, CommandKind, CommandTotal, Notice, Work};

/// Far above what any job launches, and low enough that no count overflows.
const MOST_FOLDED: u64 = 1 << 52;

pub(super) fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A command that stands for those of a total. It has no times.
pub(super) fn example_of(total: &CommandTotal) -> Command {
    let kind = CommandKind::from_code(total.kind.into()).unwrap_or(CommandKind::Other);
    let work = Work { kind, kernel: total.kernel, ..Work::default() };
    Command {
        queue: total.queue,
        launch: total.encloses.into(),
        work,
        zone: total.zone,
        ..Command::default()
    }
}

/// Whether `selector` keeps the commands of a total. Either way they are counted in `shortfalls`.
pub(super) fn select(
    total: &CommandTotal,
    selector: &mut Selector<'_>,
    shortfalls: &mut Shortfalls,
) -> bool {
    if let Some(why) = selector.exclusion_of_folded(&example_of(total)) {
        shortfalls.exclude_total(total, why);
        return false;
    }
    shortfalls.keep_total(total);
    true
}

/// Whether the totals of ranges add up to those of commands, so that both can be shown together.
/// They know no kernel, so a choice of kernels leaves them out.
pub(super) fn has_ranges_for(catalog: &ProfileCatalog, selection: &Selection) -> bool {
    let in_ranges: u64 = catalog.range_totals.iter().map(|total| total.commands).sum();
    let commands = catalog.command_totals.iter().filter(|it| it.kind != CommandKind::Zone as u8);
    let calls: u64 = commands.map(|total| total.calls).sum();
    *selection == Selection::default() && in_ranges == calls
}

/// For each total, the time in which its commands ran.
pub(super) fn times(catalog: &ProfileCatalog) -> impl Iterator<Item = Range<u64>> {
    catalog.command_totals.iter().map(|total| total.first_ns..total.last_ns.max(total.first_ns))
}

/// Takes out the totals that contradict themselves, as only a damaged file's do, and tells of them.
pub(super) fn drop_unsound(catalog: &mut ProfileCatalog) -> Option<Notice> {
    let before = catalog.command_totals.len() + catalog.range_totals.len();
    let mut folded = 0;
    let mut fits = |count: u64| {
        folded = count.saturating_add(folded);
        folded <= MOST_FOLDED
    };
    catalog.command_totals.retain(|total| is_sound(total) && fits(total.calls));
    catalog.range_totals.retain(|total| fits(total.calls) && fits(total.commands));
    let count = (before - catalog.command_totals.len() - catalog.range_totals.len()) as u64;
    if count == 0 {
        return None;
    }
    Some(Notice::Dropped { count, cause: "they are totals whose counts do not add up".into() })
}

fn is_sound(total: &CommandTotal) -> bool {
    let durations = &total.durations;
    let timed = durations.histogram.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
    let faulty = total.faulty.iter().map(|&(_, _, count)| count).fold(0, u64::saturating_add);
    let phases = [total.execute, total.queued, total.submit];
    timed.saturating_add(total.not_sampled) <= total.calls
        && faulty <= total.calls
        && durations.min_ns <= durations.max_ns
        && phases.iter().all(|it| it.certain_count.saturating_add(it.sampled_count) <= timed)
}
