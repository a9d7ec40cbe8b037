//! The rank that the others wait for.
//!
//! A collective ends on every rank at once, so the rank that comes last spends the least time in
//! it. That needs no clock that the ranks share.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::idle::Piece;
use super::interval::{Activity, Interval};
use super::join::Tree;
use super::sums::Sums;
use super::{Names, ProfileCatalog};
use crate::profile::ProcessId;

/// The rank that comes last to the collectives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Straggler {
    /// Its process.
    pub process: String,
    /// Its rank, where known.
    pub rank: Option<u32>,
    /// Other processes that come nearly as late. Mending one alone saves little.
    pub as_late: Vec<String>,
    /// How much longer the median other rank spends in collectives.
    pub waited_ns: u64,
    /// The range in which it takes the most time more than the others, if one explains the wait.
    pub range: Option<String>,
}

#[derive(Default)]
struct Rank {
    collectives: u64,
    /// Without the first, in which the ranks wait for each other to start.
    collective_ns: u64,
    /// Its other GPU time and its host's lateness since then, by range.
    own: Sums,
}

#[derive(Default)]
pub(super) struct Ranks {
    is_on: bool,
    ranks: HashMap<ProcessId, Rank>,
}

impl Ranks {
    pub fn new(catalog: &ProfileCatalog) -> Self {
        let mut kernels = catalog.kernels.values();
        let communicates = kernels.any(|kernel| {
            Activity::of(crate::profile::CommandKind::Kernel, &kernel.name)
                == Activity::Communication
        });
        Self { is_on: communicates && catalog.processes.len() > 1, ranks: HashMap::default() }
    }

    #[inline]
    pub fn add_command(&mut self, command: &Interval) {
        if !self.is_on || !command.is_timed() {
            return;
        }
        let rank = self.ranks.entry(command.launch.thread.process).or_default();
        let ns = if rank.collectives == 0 { 0 } else { command.end_ns - command.start_ns };
        if command.activity == Activity::Communication {
            rank.collectives += 1;
            rank.collective_ns = rank.collective_ns.saturating_add(ns);
        } else {
            rank.own.add(command.range, ns);
        }
    }

    #[inline]
    pub fn add_idle(&mut self, process: ProcessId, pieces: &[Piece]) {
        if self.is_on
            && let Some(rank) = self.ranks.get_mut(&process).filter(|rank| rank.collectives > 0)
        {
            for piece in pieces {
                if let Some(range) = piece.late_in {
                    rank.own.add(range, piece.ns);
                }
            }
        }
    }

    pub fn straggler(&self, names: &Names<'_>, ranges: &Tree) -> Option<Straggler> {
        let mut ranks: Vec<_> = self.ranks.iter().filter(|(_, it)| it.collectives > 1).collect();
        // Ranks with other roles, as in a pipeline, take part in other collectives.
        let most = ranks.iter().map(|(_, rank)| rank.collectives).max()?;
        ranks.retain(|(_, rank)| rank.collectives >= most - most / 50);
        ranks.sort_by_key(|&(process, rank)| (rank.collective_ns, process));
        let (&(&process, last), others) = ranks.split_first()?;
        let usual_ns = others.get(others.len() / 2)?.1.collective_ns;
        let waited_ns = usual_ns - last.collective_ns;
        // Ranks that take turns at coming last differ a little too.
        if waited_ns <= usual_ns / 5 {
            return None;
        }

        let mut excess: HashMap<&str, i128> = HashMap::default();
        let mut add = |rank: &Rank, weight: i128| {
            for (node, ns) in rank.own.iter() {
                if let Some(name) = ranges.family(node) {
                    *excess.entry(name).or_default() += weight * i128::from(ns);
                }
            }
        };
        let count = others.len() as i128;
        add(last, count);
        others.iter().for_each(|(_, rank)| add(rank, -1));
        let range = excess.into_iter().max_by_key(|&(name, ns)| (ns, Reverse(name)));
        let range = range.filter(|&(_, ns)| ns / count >= i128::from(waited_ns / 3));
        let as_late =
            others.iter().filter(|(_, it)| it.collective_ns - last.collective_ns < waited_ns / 4);
        Some(Straggler {
            as_late: as_late.map(|&(&process, _)| names.process(process).into()).collect(),
            process: names.process(process).into(),
            rank: names.rank(process),
            waited_ns,
            range: range.map(|(name, _)| name.into()),
        })
    }
}
