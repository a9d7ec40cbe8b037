//! How long before the host saw them finished the commands on a wrapping counter can have run.
//!
//! A tick recurs once a wrap, so a command fits each wrap between the earliest moment at which it
//! can have run and the one at which it was seen finished. Its enqueue gives such an earliest
//! moment. So do the beginning of the profile, and the commands ahead of it on its queue.

use serde::{Deserialize, Serialize};

use super::timebase::MAX_NS;
use super::{HostTime, HostTimestamps, Ticks, Timebase};

const MAX_STRETCHES: usize = 64;

/// How far a command may lie before the one ahead of it, or before the beginning of its profile.
///
/// Runtimes report a frame's zones in any order, and read back work from just before a profile.
pub(super) fn slack_ns(wrap_ns: u64) -> i64 {
    (wrap_ns / 8) as i64
}

/// What is known of the commands so far of one queue that runs them in order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct QueueOrder {
    last_id: u64,
    last_enqueue_ns: u64,
    /// The start of the last command that was no zone, and had no enqueue time.
    last_started_ticks: Option<u64>,
    /// A command has started no earlier than this.
    started_ns: Option<i64>,
    /// The same, of the commands that were enqueued before the last one.
    started_before_enqueue_ns: Option<i64>,
}

impl QueueOrder {
    /// Moves on to the next command, and returns a start that it follows, if it is in order.
    pub fn advance(&mut self, id: u64, host: &HostTimestamps) -> Option<i64> {
        let enqueue_ns = host.enqueue_begin_ns;
        if id <= self.last_id || (1..self.last_enqueue_ns).contains(&enqueue_ns) {
            return None;
        }
        self.last_id = id;
        if enqueue_ns == 0 {
            return self.started_ns;
        }
        // The commands of one submission share an enqueue time, and can come in any order.
        if enqueue_ns > self.last_enqueue_ns {
            self.last_enqueue_ns = enqueue_ns;
            self.started_before_enqueue_ns = self.started_ns;
        }
        self.started_before_enqueue_ns
    }

    /// Whether the next command, which is no zone, seems to end shortly before the last one began.
    /// Then it was held back, and with no enqueue time nothing says for how many wraps.
    pub fn is_held_back(
        &mut self,
        ticks: &Ticks,
        host: &HostTimestamps,
        timebase: &Timebase,
    ) -> bool {
        if host.enqueue_begin_ns != 0 || ticks.started == 0 {
            return false;
        }
        let slack = timebase.wrap_ns().map_or(0, slack_ns) as u64;
        let early_ns = self.last_started_ticks.and_then(|it| timebase.elapsed_ns(ticks.ended, it));
        if early_ns.is_some_and(|ns| (1..=slack).contains(&ns)) {
            return true;
        }
        self.last_started_ticks = Some(ticks.started);
        false
    }

    /// Notes the earliest start of the command that it has moved on to.
    pub fn add_start(&mut self, earliest_ns: i64) {
        self.started_ns = self.started_ns.max(Some(earliest_ns));
    }
}

/// What limits the wraps in which the commands of one clock can lie, beside their own host times.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Wraps {
    /// The beginning of the profile, or its first evidence if that is earlier.
    began_ns: Option<i64>,
    /// The host time of the last evidence.
    pub lasted_until_ns: i64,
    /// The most by which a wrap can be longer or shorter than nominal.
    drift_ns: u64,
    /// How late commands were seen finished, by when that was. Most profiles have one stretch.
    lags: Vec<Stretch>,
}

/// Commands that were seen finished from `from_ns` to `to_ns`, at most `lag_ns` after they ended.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Stretch {
    from_ns: u64,
    to_ns: u64,
    lag_ns: u64,
}

impl Stretch {
    fn cover(&mut self, other: Self) {
        self.from_ns = self.from_ns.min(other.from_ns);
        self.to_ns = self.to_ns.max(other.to_ns);
        self.lag_ns = self.lag_ns.max(other.lag_ns);
    }
}

impl Wraps {
    pub fn new(drift_ns: u64) -> Self {
        Self { drift_ns, ..Self::default() }
    }

    pub fn add_time(&mut self, earliest_ns: i64, latest_ns: i64) {
        self.began_ns = Some(self.began_ns.map_or(earliest_ns, |ns| ns.min(earliest_ns)));
        self.lasted_until_ns = self.lasted_until_ns.max(latest_ns);
    }

    /// The earliest moment of a command, by its enqueue or else by the beginning of its profile.
    pub fn floor_ns(&self, host: &HostTimestamps, wrap_ns: u64) -> Option<i64> {
        if (1..MAX_NS).contains(&host.enqueue_begin_ns) {
            return Some(host.enqueue_begin_ns as i64);
        }
        Some(self.began_ns?.saturating_sub(slack_ns(wrap_ns)))
    }

    /// Adds a command that was seen finished at `seen_ns`, and its earliest end if any is proved.
    pub fn add_lag(&mut self, seen_ns: u64, earliest_end_ns: Option<i64>, wrap_ns: u64) {
        let lag_ns = earliest_end_ns.map_or(u64::MAX, |ns| seen_ns.saturating_add_signed(-ns));
        let new = Stretch { from_ns: seen_ns, to_ns: seen_ns, lag_ns };
        // A long lag must not reach over other commands, or it would widen their bounds.
        let can_hold = |old: &&mut Stretch| {
            let gap_ns = old.from_ns.saturating_sub(seen_ns).max(seen_ns.saturating_sub(old.to_ns));
            old.lag_ns / wrap_ns == lag_ns / wrap_ns && (lag_ns < wrap_ns || gap_ns < wrap_ns / 8)
        };
        if let Some(old) = self.lags.iter_mut().rev().find(can_hold) {
            return old.cover(new);
        }
        self.lags.push(new);
        if self.lags.len() > MAX_STRETCHES {
            let mut long = (0..self.lags.len()).filter(|&index| self.lags[index].lag_ns >= wrap_ns);
            if let (Some(oldest), Some(next)) = (long.next(), long.next()) {
                let next = self.lags.remove(next);
                self.lags[oldest].cover(next);
            }
        }
    }

    /// Forgets all lags if any is a wrap or longer, and says whether it did.
    pub fn forget_long_lags(&mut self, wrap_ns: u64) -> bool {
        let has_long = self.lags.iter().any(|stretch| stretch.lag_ns >= wrap_ns);
        if has_long {
            self.lags.clear();
        }
        has_long
    }

    /// The earliest end of the commands that were seen finished at `seen_ns`, if any is proved.
    pub fn earliest_end_ns(&self, seen_ns: u64) -> Option<i64> {
        let holding = self.lags.iter().filter(|it| (it.from_ns..=it.to_ns).contains(&seen_ns));
        let lag_ns = holding.map(|stretch| stretch.lag_ns).max()?;
        i64::try_from(seen_ns).ok()?.checked_sub(i64::try_from(lag_ns).ok()?)
    }

    /// How far from `time` the other wraps of its tick lie, among those within two host times.
    pub fn doubt_ns(&self, time: HostTime, (earliest, latest): (i64, i64), wrap_ns: u64) -> u64 {
        let room_ns =
            latest.saturating_sub(time.earliest()).max(time.latest().saturating_sub(earliest));
        let others = room_ns.max(0) as u64 / wrap_ns.saturating_sub(self.drift_ns).max(1);
        others.saturating_mul(wrap_ns.saturating_add(self.drift_ns))
    }
}
