//! How many passes no plan can beat, and why.

use std::fmt::{self, Display};

use super::packer::{Bin, Packer};
use super::problem::Problem;
use super::rules::{Kind, Limit};
use crate::counters::Block;

/// How many of the dearest items are tried against each other.
const MAX_RIVALS: usize = 256;

/// A number of passes that no plan can beat without splitting a metric that fits in one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bound {
    /// The number of passes.
    pub passes: usize,
    /// The block that needs the most of them, if a block's slots are the cause.
    pub block: Option<String>,
    /// The passes of each set of counters that can share none with the other sets, and why.
    pub reasons: Vec<(usize, String)>,
}

impl Display for Bound {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons: Vec<_> =
            self.reasons.iter().map(|(passes, why)| format!("{passes} for {why}")).collect();
        formatter.write_str(&reasons.join("; "))
    }
}

#[derive(Clone, Copy)]
enum Cause {
    Any,
    /// A limit, and the slots that are asked of it.
    Limit(Limit, u64),
    /// No two of some items fit one pass.
    Rivals,
}

struct Part<'a> {
    passes: usize,
    cause: Cause,
    label: &'a str,
}

pub(super) fn lower_bound(problem: &Problem, largest: &[usize], blocks: &[Block]) -> Bound {
    let mut parts = divide(problem, largest, 0, "");
    parts.sort_by_key(|part| std::cmp::Reverse(part.passes));
    let block = |part: &Part<'_>| match part.cause {
        Cause::Limit(limit, _) if limit.kind != Kind::Cap => Some(blocks[limit.block].name.clone()),
        _ => None,
    };
    let reason = |part: &Part<'_>| {
        let name = block(part).unwrap_or_default();
        let why = match part.cause {
            Cause::Any if part.label.is_empty() => return "the counters".into(),
            Cause::Any => return part.label.into(),
            Cause::Rivals => "metrics of which no two fit one pass".into(),
            Cause::Limit(Limit { kind, capacity, .. }, wanted) => match kind {
                Kind::Cap => {
                    format!("the cap, with {wanted} counters to read and {capacity} a pass")
                }
                Kind::ShaderEvents => format!(
                    "the shader blocks, with {wanted} events to count and {capacity} a pass"
                ),
                Kind::Accumulators => format!(
                    "block {name}, with {wanted} accumulators to read and {capacity} a pass"
                ),
                _ => format!("block {name}, with {wanted} slots to fill and {capacity} a pass"),
            },
        };
        if part.label.is_empty() { why } else { format!("{why} ({})", part.label) }
    };
    let mut reasons: Vec<(usize, String)> = Vec::new();
    for (passes, why) in parts.iter().map(|part| (part.passes, reason(part))) {
        match reasons.iter_mut().find(|(_, earlier)| *earlier == why) {
            Some((total, _)) => *total += passes,
            None => reasons.push((passes, why)),
        }
    }
    Bound { passes: total(&parts), block: parts.iter().find_map(block), reasons }
}

fn total(parts: &[Part<'_>]) -> usize {
    parts.iter().map(|part| part.passes).sum()
}

/// Items that make different choices share no pass, so their bounds add up.
fn divide<'a>(
    problem: &'a Problem,
    items: &[usize],
    level: usize,
    label: &'a str,
) -> Vec<Part<'a>> {
    if items.is_empty() {
        return Vec::new();
    }
    let Some(choice) = problem.choices.get(level) else {
        let (passes, cause) = by_slots(problem, items);
        let rivals = rivals(problem, items);
        return vec![if rivals > passes {
            Part { passes: rivals, cause: Cause::Rivals, label }
        } else {
            Part { passes, cause, label }
        }];
    };
    let mut apart = Vec::new();
    for (token, label) in choice {
        let holders: Vec<_> =
            items.iter().copied().filter(|&item| problem.items[item].contains(token)).collect();
        let parts = divide(problem, &holders, level + 1, label);
        if holders.len() == items.len() {
            return parts;
        }
        apart.extend(parts);
    }
    let together = divide(problem, items, level + 1, label);
    if total(&apart) >= total(&together) { apart } else { together }
}

/// Counts slots. A token whose partners do not all fit beside it must be in several passes.
fn by_slots(problem: &Problem, items: &[usize]) -> (usize, Cause) {
    let Problem { tokens, limits, .. } = problem;
    let (mut wanted, mut partners) = (vec![0_u64; limits.len()], vec![0_u32; limits.len()]);
    let mut last_seen = vec![usize::MAX; tokens.len()];
    for (token, holders) in
        problem.holders(items).iter().enumerate().filter(|(_, holders)| !holders.is_empty())
    {
        let mut copies = 1;
        if holders.len() > 1 {
            partners.fill(0);
            for &partner in holders.iter().flat_map(|&item| &problem.items[item]) {
                if partner != token && std::mem::replace(&mut last_seen[partner], token) != token {
                    tokens[partner]
                        .demands
                        .iter()
                        .for_each(|&(limit, weight)| partners[limit] += weight);
                }
            }
            for (limit, &partners) in
                partners.iter().enumerate().filter(|&(_, &partners)| partners > 0)
            {
                let own = tokens[token]
                    .demands
                    .iter()
                    .find(|demand| demand.0 == limit)
                    .map_or(0, |demand| demand.1);
                copies = copies.max(partners.div_ceil((limits[limit].capacity - own).max(1)));
            }
        }
        tokens[token]
            .demands
            .iter()
            .for_each(|&(limit, weight)| wanted[limit] += u64::from(weight) * u64::from(copies));
    }
    let mut best = (1, Cause::Any);
    for (&limit, wanted) in limits.iter().zip(wanted) {
        let passes = wanted.div_ceil(u64::from(limit.capacity)) as usize;
        // A choice has no slots of its own to blame, and `divide` has counted it.
        if passes > best.0 && limit.kind.choice().is_none() {
            best = (passes, Cause::Limit(limit, wanted));
        }
    }
    best
}

/// The size of a set of items of which no two fit one pass.
fn rivals(problem: &Problem, items: &[usize]) -> usize {
    let mut packer = Packer::new(problem);
    let mut alone: Vec<Bin> = Vec::new();
    for &item in items.iter().take(MAX_RIVALS) {
        if alone.iter().all(|bin| packer.cost(bin, item).is_none()) {
            let mut bin = packer.empty_bin();
            packer.add(&mut bin, item);
            alone.push(bin);
        }
    }
    alone.len()
}
