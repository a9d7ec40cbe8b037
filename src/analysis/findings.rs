//! What stands out in a report, in plain words.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::sweep::SHORT_GAP_NS;
use super::{DeviceUse, Report, ReportRow};
use crate::profile::CommandKind;
use crate::text::{count, duration};

/// At most this many findings of each kind are given.
const MOST: usize = 3;

/// Something that stands out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// Its kind.
    pub kind: FindingKind,
    /// The evidence, and what may help.
    pub text: String,
}

/// A kind of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A device spends longer in short gaps between commands than in the commands.
    LaunchBound,
    /// Transfers take longer than kernels.
    TransferBound,
    /// One call took far longer than the others of its kernel.
    Outlier,
}

pub(super) fn of(report: &Report) -> Vec<Finding> {
    // With commands missing, the gaps and the balance of the rest say nothing about the run.
    let is_whole = !report.notices.iter().any(super::unknown::hides_commands);
    let launches = report.devices.iter().filter_map(launch_bound).take(MOST);
    let balance = launches.chain(transfer_bound(&report.commands)).filter(|_| is_whole);
    let mut outliers: Vec<_> = report.commands.iter().filter(|row| has_outlier(row)).collect();
    outliers.sort_by_key(|row| Reverse(row.max_ns));
    let outliers = outliers.into_iter().take(MOST).filter_map(|row| outlier(row, report.start_ns));
    balance.chain(outliers).collect()
}

fn launch_bound(device: &DeviceUse) -> Option<Finding> {
    let &DeviceUse { commands, unplaced, busy_ns, idle_ns, short_gaps_ns, .. } = device;
    let is_known = commands >= 100 && unplaced <= commands / 100;
    (is_known && short_gaps_ns > busy_ns && short_gaps_ns >= idle_ns / 4).then(|| Finding {
        kind: FindingKind::LaunchBound,
        text: format!(
            "Launch-bound: {} ran {} commands in {}, and waited {} in gaps of under {} between \
             them. Fewer, larger launches would help.",
            device.device,
            count(commands),
            duration(busy_ns),
            duration(short_gaps_ns),
            duration(SHORT_GAP_NS),
        ),
    })
}

fn transfer_bound(rows: &[ReportRow]) -> Option<Finding> {
    use CommandKind::*;
    let total = |keep: fn(CommandKind) -> bool| {
        let rows = rows.iter().filter(|row| row.is_device_time() && keep(row.kind));
        rows.map(|row| row.total_ns).fold(0, u64::saturating_add)
    };
    let kernels = total(|kind| kind == Kernel);
    let transfers = total(|kind| {
        !matches!(kind, Kernel | HostFunction | Barrier | CommandBuffer | SvmFree | Other)
    });
    (kernels > 0 && transfers > kernels).then(|| Finding {
        kind: FindingKind::TransferBound,
        text: format!(
            "Transfer-bound: transfers took {} and kernels {}. Keeping data on the device would help.",
            duration(transfers),
            duration(kernels),
        ),
    })
}

/// The slowest call is far above nearly all the others, and is a part of the total worth a look.
fn has_outlier(row: &ReportRow) -> bool {
    let (Some(max), Some(p90)) = (row.max_ns, row.p90_ns) else { return false };
    row.timed >= 10 && p90 > 0 && max / 10 >= p90 && max >= row.total_ns / 100
}

fn outlier(row: &ReportRow, start_ns: u64) -> Option<Finding> {
    let place = row.group.as_ref().map_or(String::new(), |group| format!(" on {group}"));
    let when = row.slowest_at_ns.map(|ns| format!(" at {}", duration(ns.saturating_sub(start_ns))));
    let text = format!(
        "Outlier: one call of {}{place} took {}{}; its median is {}.",
        super::names::abbreviated(&row.name, 80),
        duration(row.max_ns?),
        when.unwrap_or_default(),
        duration(row.p50_ns?),
    );
    Some(Finding { kind: FindingKind::Outlier, text })
}
