//! Whether the sessions of a merged profile are all the ranks of one launch.
//!
//! This is worked out on every reading and is never stored, because a later merge can bring the
//! ranks that are missing now.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{ProfileCatalog, SessionOrigin};
use crate::fnv::fnv1a;
use crate::profile::Notice;
use crate::text;

const SECOND: u64 = 1_000_000_000;
/// How long after the last record of all the others a rank may begin, on one host.
const LOCAL_SKEW_NS: u64 = SECOND;
/// The same between hosts, which a launcher reaches one after another.
const REMOTE_SKEW_NS: u64 = 5 * SECOND;
/// The same for ranks whose token is made for one launch. Those come from process ids, which do
/// come round again.
const SAME_LAUNCH_SKEW_NS: u64 = 3600 * SECOND;
/// How wrong a wall clock is taken to be when its host does not say.
const UNKNOWN_CLOCK_ERROR_NS: u64 = 60 * SECOND;
const MAX_LISTED_RANGES: usize = 8;

/// One rank, and the session that holds it.
struct Rank<'a> {
    number: u32,
    count: Option<u32>,
    job: Option<&'a str>,
    session: usize,
    origin: &'a SessionOrigin,
}

/// A notice for missing ranks, and one for ranks of different runs.
pub(crate) fn faults(origins: &[SessionOrigin], catalog: &ProfileCatalog) -> Vec<Notice> {
    // One file is what it says it is: one rank, or one machine's share.
    if origins.len() < 2 {
        return Vec::new();
    }
    let ranks = ranks(origins, catalog);
    let evidence = other_job(&ranks)
        .or_else(|| other_count(&ranks))
        .or_else(|| repeated(&ranks))
        .or_else(|| other_time(&ranks));
    let mixed = evidence.map(|why| format!("these ranks are not of one run: {why}"));
    [mixed, missing(&ranks)]
        .into_iter()
        .flatten()
        .map(|cause| Notice::Incomplete { cause })
        .collect()
}

/// The ranks that a profile holds.
pub(super) fn numbers(origins: &[SessionOrigin], catalog: &ProfileCatalog) -> BTreeSet<u32> {
    ranks(origins, catalog).iter().map(|rank| rank.number).collect()
}

/// In order of their numbers.
fn ranks<'a>(origins: &'a [SessionOrigin], catalog: &'a ProfileCatalog) -> Vec<Rank<'a>> {
    let mut ranks = Vec::new();
    for (session, origin) in origins.iter().enumerate() {
        let mut held = BTreeMap::new();
        for process in origin.processes.iter().filter_map(|id| catalog.processes.get(id)) {
            let Some(number) = process.rank else { continue };
            let count = process.ranks.or(origin.ranks);
            let job = process.job.as_deref().or(origin.job.as_deref());
            held.insert(number, Rank { number, count, job, session, origin });
        }
        if held.is_empty()
            && let Some(number) = origin.rank
        {
            let job = origin.job.as_deref();
            ranks.push(Rank { number, count: origin.ranks, job, session, origin });
        }
        ranks.extend(held.into_values());
    }
    ranks.sort_by_key(|rank| rank.number);
    ranks
}

fn other_job(ranks: &[Rank<'_>]) -> Option<String> {
    let mut known = ranks.iter().filter(|rank| rank.job.is_some());
    let first = known.next()?;
    let other = known.find(|rank| rank.job != first.job)?;
    Some(format!("{} and {} come from different launches", first.origin.label, other.origin.label))
}

fn other_count(ranks: &[Rank<'_>]) -> Option<String> {
    let mut counts = ranks.iter().filter_map(|rank| Some((&rank.origin.label, rank.count?)));
    let (first, count) = counts.next()?;
    let (other, other_count) = counts.find(|(_, other_count)| *other_count != count)?;
    Some(format!("{first} is one of {count}, and {other} is one of {other_count}"))
}

fn repeated(ranks: &[Rank<'_>]) -> Option<String> {
    let [first, second] = ranks.array_windows().find(|[a, b]| a.number == b.number)?;
    let (first_label, second_label) = (&first.origin.label, &second.origin.label);
    Some(format!("{first_label} and {second_label} both hold rank {}", first.number))
}

/// A launcher can reuse its token or give none, but it starts its ranks together.
fn other_time(ranks: &[Rank<'_>]) -> Option<String> {
    let mut sessions: Vec<_> = ranks
        .iter()
        .filter_map(|rank| Some((rank.origin.lasted_ns?, rank.session, rank.origin)))
        .collect();
    sessions.sort_by_key(|&(lasted_ns, session, _)| (lasted_ns, session));
    let &([_, mut ended_ns], _, mut last) = sessions.first()?;
    let launch_gap_ns =
        LazyCell::new(|| if is_one_launch(ranks) { SAME_LAUNCH_SKEW_NS } else { 0 });
    for ([began_ns, last_ns], _, origin) in sessions {
        let gap_ns = began_ns.saturating_sub(ended_ns);
        if gap_ns > allowed_gap_ns(last, origin) && gap_ns > *launch_gap_ns {
            let gap = text::duration(gap_ns);
            return Some(format!("{} began {gap} after {} had ended", origin.label, last.label));
        }
        if last_ns > ended_ns {
            (ended_ns, last) = (last_ns, origin);
        }
    }
    None
}

/// Whether all ranks have one token, which another launch would not have had.
fn is_one_launch(ranks: &[Rank<'_>]) -> bool {
    let Some(job) = ranks.first().and_then(|rank| rank.job) else { return false };
    ranks.iter().all(|rank| rank.job == Some(job)) && !is_only_a_port(job)
}

/// Some launches are known only by a port, which stays the same from run to run. `torchrun` puts
/// the run's id before it, and that is `none` by default. A token is a hash, so each port is tried.
fn is_only_a_port(job: &str) -> bool {
    let Ok(token) = u32::from_str_radix(job, 16) else { return false };
    (1024..=u16::MAX)
        .any(|port| token == fnv1a(&port.to_string()) || token == fnv1a(&format!("none\n{port}")))
}

fn allowed_gap_ns(a: &SessionOrigin, b: &SessionOrigin) -> u64 {
    if a.boot.is_some() && a.boot == b.boot {
        return LOCAL_SKEW_NS;
    }
    let errors = [a, b].map(|origin| origin.alignment_error_ns.unwrap_or(UNKNOWN_CLOCK_ERROR_NS));
    errors.into_iter().fold(REMOTE_SKEW_NS, u64::saturating_add)
}

/// Where no session says how many there were, only the ranks below the highest can be missed.
fn missing(ranks: &[Rank<'_>]) -> Option<String> {
    let count = ranks.iter().filter_map(|rank| rank.count).max();
    let present = ranks.iter().map(|rank| u64::from(rank.number));
    let mut absent = Vec::new();
    let mut expected = 0;
    for number in present.chain([count.map_or(0, u64::from)]) {
        if number > expected {
            absent.push(expected..number);
        }
        expected = number + 1;
    }
    let total: u64 = absent.iter().map(|range| range.end - range.start).sum();
    let mut listed = Vec::new();
    for range in absent.iter().take(MAX_LISTED_RANGES) {
        listed.push(match range.end - range.start {
            1 => range.start.to_string(),
            _ => format!("{} to {}", range.start, range.end - 1),
        });
    }
    if absent.len() > MAX_LISTED_RANGES {
        listed.push("and more".into());
    }
    let listed = listed.join(", ");
    let of = count.map_or(String::new(), |count| format!(" of {count}"));
    match total {
        0 => None,
        1 => Some(format!("rank {listed}{of} is missing")),
        _ => Some(format!("{} ranks{of} are missing: {listed}", text::count(total))),
    }
}
