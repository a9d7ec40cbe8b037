//! Puts the sessions of several hosts on one clock, through their wall clocks.

use foldhash::HashMap;

use super::SessionOrigin;
use crate::profile::{HostInfo, SessionInfo};

/// A host clock runs within one part in this many of true time: the 500 ppm that NTP can correct.
const DRIFT_DIVISOR: u64 = 2000;

/// How one session's host times reach the common clock.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Alignment {
    /// Its clock is the common one.
    Reference { shift_ns: u64 },
    /// Both hosts state how wrong their wall clocks may be.
    Bounded { shift_ns: u64, error_ns: u64, anchors_ns: [u64; 2] },
    /// Its wall clock is all that there is to go by.
    Guessed { shift_ns: u64 },
    /// It recorded no wall clock, and keeps its own times.
    Unknown,
}

impl Alignment {
    /// Aligns each session, and gives the index of the one whose clock they share.
    pub fn of(sessions: &[SessionInfo]) -> (usize, Vec<Self>) {
        let offset = |index: usize| SessionOrigin::of(&sessions[index]).unix_offset_ns;
        let host = |index: usize| sessions[index].host.as_ref();
        let boot = |index| host(index).map(|host| &host.boot).filter(|boot| !boot.is_empty());
        // Sessions that share a clock must move together, so one speaks for them all.
        let mut speakers = HashMap::default();
        let speakers: Vec<usize> = (0..sessions.len())
            .map(|index| boot(index).map_or(index, |boot| *speakers.entry(boot).or_insert(index)))
            .collect();
        // The clock that began first holds every other's times without going below zero.
        let earliest = |keep: &dyn Fn(&HostInfo) -> bool| {
            let known = speakers.iter().copied().filter(|&index| host(index).is_some_and(keep));
            known.filter_map(|index| Some((offset(index)?, index))).min()
        };
        let (zero, first) = earliest(&|_| true).unwrap_or((0, 0));
        let reference = earliest(&|host| host.unix_error_ns.is_some()).map_or(first, |it| it.1);
        let shift = |index: usize| Some(offset(index)?.abs_diff(zero));
        let align = |&speaker: &usize| {
            let (Some(shift_ns), Some(own), Some(common)) =
                (shift(speaker), host(speaker), host(reference))
            else {
                let is_reference = speaker == reference;
                return if is_reference { Self::Reference { shift_ns: 0 } } else { Self::Unknown };
            };
            let anchors_ns = [(own, speaker), (common, reference)]
                .map(|(host, index)| host.host_ns.saturating_add(shift(index).unwrap_or(0)));
            match own.unix_error_ns.zip(common.unix_error_ns) {
                _ if speaker == reference => Self::Reference { shift_ns },
                Some((a, b)) => {
                    Self::Bounded { shift_ns, error_ns: a.saturating_add(b), anchors_ns }
                }
                None => Self::Guessed { shift_ns },
            }
        };
        (reference, speakers.iter().map(align).collect())
    }

    /// What is added to its host times.
    pub fn shift_ns(&self) -> u64 {
        match *self {
            Self::Reference { shift_ns }
            | Self::Bounded { shift_ns, .. }
            | Self::Guessed { shift_ns } => shift_ns,
            Self::Unknown => 0,
        }
    }

    /// A bound for all its times up to `last_ns` on the common clock. `None` is unaligned.
    pub fn error_ns(&self, last_ns: u64) -> Option<u64> {
        match *self {
            Self::Reference { .. } => Some(0),
            Self::Bounded { error_ns, anchors_ns, .. } => {
                // Each clock drifts away from the moment at which it was read beside its wall clock.
                let drift_at = |ns: u64| -> u64 {
                    anchors_ns.iter().map(|at| at.abs_diff(ns).div_ceil(DRIFT_DIVISOR)).sum()
                };
                let drift = drift_at(anchors_ns[0]).max(drift_at(last_ns.max(anchors_ns[0])));
                Some(error_ns.saturating_add(drift))
            }
            Self::Guessed { .. } | Self::Unknown => None,
        }
    }
}
