//! Gathers evidence about one clock, in any order and in bounded memory.

use serde::{Deserialize, Serialize};

use super::segment::{Bracket, Segment};
use super::timebase::MAX_NS;
use super::wraps::{Wraps, slack_ns};
use super::{ClockMap, ClockSample, DriftLimit, HostTimestamps, Ticks, Timebase};

const MAX_SEGMENTS: usize = 256;
const MAX_SUSPENDS: usize = 4096;

/// A time during which the host slept, and its clock stood still.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspend {
    /// The last sample before it.
    pub after_ns: u64,
    /// The first sample after it.
    pub before_ns: u64,
    /// How long it lasted.
    pub slept_ns: u64,
}

/// Collects constraints on where a device's ticks lie on the host clock.
///
/// Every constraint is weighed, and the tightest of each stretch of time are kept.
/// [`map`](Self::map) can be called at any point of a live stream.
#[derive(Clone, Debug)]
pub struct Correlator {
    timebase: Timebase,
    limit: DriftLimit,
    segments: Vec<Segment>,
    /// Evidence that was impossible in itself, or was pushed out for agreeing with nothing.
    rejected: u64,
    /// The host clock and the system clock, in nanoseconds, at the last sample.
    last_system: Option<(u64, u64)>,
    suspends: Vec<Suspend>,
    /// `None` for a counter that is too wide to wrap.
    wraps: Option<Wraps>,
}

impl Correlator {
    /// For a clock that keeps to the default [`DriftLimit`].
    pub fn new(timebase: Timebase) -> Self {
        Self::with_limit(timebase, DriftLimit::default())
    }

    /// For a clock that keeps to `limit`.
    pub fn with_limit(timebase: Timebase, limit: DriftLimit) -> Self {
        let limit = limit.within_reason();
        let wraps = timebase.wrap_ns().map(|wrap_ns| {
            // Twice the drift, since it is a share of the true length. The nominal one is a tick short.
            Wraps::new(2 * (limit.drift_ns(wrap_ns as i64) as u64 + timebase.resolution_ns()))
        });
        Self {
            timebase,
            limit,
            segments: Vec::new(),
            rejected: 0,
            last_system: None,
            suspends: Vec::new(),
            wraps,
        }
    }

    /// Says when the profile began, which is taken to be no later than its commands.
    pub(crate) fn begin_at(&mut self, host_ns: u64) {
        if let Some(wraps) = self.wraps.as_mut().filter(|_| (1..MAX_NS).contains(&host_ns)) {
            wraps.add_time(host_ns as i64, host_ns as i64);
        }
    }

    /// Its counter, if that is narrow enough to wrap.
    pub(crate) fn wrapping_timebase(&self) -> Option<Timebase> {
        self.wraps.as_ref().map(|_| self.timebase)
    }

    /// Adds a reading of the counter itself.
    pub fn add_sample(&mut self, sample: &ClockSample) {
        let (earliest, latest) = sample.window();
        self.add(sample.device_ticks, earliest, latest, false);
        self.watch_for_suspend(sample);
    }

    /// Adds an event that carries `ticks` and happened between two host times.
    ///
    /// Where events and samples disagree, the events win: they are what gets converted.
    #[inline]
    pub fn add_bracket(&mut self, ticks: u64, earliest_ns: u64, latest_ns: u64) {
        self.add(ticks, earliest_ns, latest_ns, true);
    }

    /// Adds what a command proves: it was queued during its enqueue call, and it ran between
    /// that call and the moment that the host saw it finished.
    #[inline]
    pub fn add_command(&mut self, ticks: &Ticks, host: &HostTimestamps) {
        self.add_brackets_of(ticks, host);
        if self.wraps.is_some()
            && let Some(execute_ns) = self.timebase.measure(ticks, host).execute_ns
        {
            self.add_lag(ticks.ended, execute_ns, host, None);
        }
    }

    /// Whether some command has seemed to fit several wraps. If so it forgets all lags, which the
    /// caller must add again: they are shorter once all the other evidence is in.
    pub(crate) fn forget_long_lags(&mut self) -> bool {
        let wraps = self.wraps.as_mut().zip(self.timebase.wrap_ns());
        wraps.is_some_and(|(wraps, wrap_ns)| wraps.forget_long_lags(wrap_ns))
    }

    /// Notes how late a command on a wrapping counter was seen finished, at most, and returns its
    /// earliest start. `follows_ns` is the earliest start of one that ran before it.
    pub(crate) fn add_lag(
        &mut self,
        ended_ticks: u64,
        execute_ns: u64,
        host: &HostTimestamps,
        follows_ns: Option<i64>,
    ) -> Option<i64> {
        let (seen_ns, wrap_ns) = (host.seen_done_ns, self.timebase.wrap_ns()?);
        let execute_ns = execute_ns as i64;
        if !(1..MAX_NS).contains(&seen_ns) {
            return None;
        }
        let end_from =
            |floor_ns| self.earliest_ns(ended_ticks, floor_ns).filter(|&ns| ns <= seen_ns as i64);
        let floor_ns = self.wraps.as_ref()?.floor_ns(host, wrap_ns);
        let by_order_ns = follows_ns.map(|ns| ns - slack_ns(wrap_ns));
        // A command that fits no wrap after the one ahead of it was recorded out of its order.
        let end_ns = floor_ns.max(by_order_ns).and_then(end_from).or_else(|| end_from(floor_ns?));
        self.wraps.as_mut()?.add_lag(seen_ns, end_ns, wrap_ns);
        Some(end_ns? - execute_ns - self.limit.drift_ns(execute_ns))
    }

    /// A host time, from `floor_ns` on, before which the counter cannot have read `ticks`.
    fn earliest_ns(&self, ticks: u64, floor_ns: i64) -> Option<i64> {
        // A segment is over once another has begun.
        let beginnings = self.segments.iter().map(|segment| segment.began_by);
        let since_ns = beginnings.filter(|&ns| ns <= floor_ns).max().unwrap_or(i64::MIN);
        (self.segments.iter())
            .filter(|segment| segment.began_by.max(segment.lasted_until) >= since_ns)
            .filter_map(|segment| segment.earliest_ns(ticks, floor_ns, &self.timebase, &self.limit))
            .min()
    }

    /// [`add_command`](Self::add_command) is this and [`add_lag`](Self::add_lag).
    #[inline]
    pub(crate) fn add_brackets_of(&mut self, ticks: &Ticks, host: &HostTimestamps) {
        if host.enqueue_begin_ns == 0 || self.timebase.measure(ticks, host).execute_ns.is_none() {
            return;
        }
        let is_bracketed = ticks.queued != 0 && host.enqueue_end_ns != 0;
        if is_bracketed {
            self.add_bracket(ticks.queued, host.enqueue_begin_ns, host.enqueue_end_ns);
        }
        if host.seen_done_ns != 0 {
            if !is_bracketed {
                self.add_bracket(ticks.started, host.enqueue_begin_ns, host.seen_done_ns);
            }
            self.add_bracket(ticks.ended, host.enqueue_begin_ns, host.seen_done_ns);
        }
    }

    /// The same for a run of a zone, whose start can lie before its enqueue time.
    pub(crate) fn add_brackets_of_zone(&mut self, ticks: &Ticks, host: &HostTimestamps) {
        let around = self.timebase.around_zone(ticks, host);
        if self.timebase.measure(ticks, &around).execute_ns.is_some() {
            let end = Ticks { started: ticks.ended, submitted: 0, ..*ticks };
            self.add_brackets_of(&end, host);
        }
    }

    /// The mapping that all the evidence so far supports.
    pub fn map(&self) -> ClockMap {
        self.map_since(0)
    }

    /// A mapping for times from `host_ns` on. Its cost does not grow with the length of the
    /// stream, so it suits a caller that converts as it goes.
    pub fn map_since(&self, host_ns: u64) -> ClockMap {
        ClockMap::fit(
            self.timebase,
            &self.limit,
            &self.segments,
            host_ns,
            self.rejected,
            &self.suspends,
            self.wraps.clone(),
        )
    }

    #[inline]
    fn add(&mut self, ticks: u64, earliest_ns: u64, latest_ns: u64, from_event: bool) {
        if earliest_ns > latest_ns || latest_ns >= MAX_NS {
            self.rejected += 1;
            return;
        }
        // A window of half a wrap does not say which wrap the tick is from.
        if self.timebase.wrap_ns().is_some_and(|wrap| latest_ns - earliest_ns > wrap / 2) {
            return;
        }
        let earliest = earliest_ns as i64 - self.timebase.resolution_ns() as i64;
        let bracket = Bracket { ticks, earliest, latest: latest_ns as i64, from_event };
        if let Some(wraps) = &mut self.wraps {
            wraps.add_time(bracket.earliest, bracket.latest);
        }
        let agreeing = (self.segments.iter_mut())
            .filter_map(|segment| {
                Some((segment.admit(&bracket, &self.timebase, &self.limit)?, segment))
            })
            .min_by_key(|(_, segment)| segment.distance_to(&bracket));
        match agreeing {
            Some((position, segment)) => segment.add(position, &bracket, &self.limit),
            None => self.start_segment(&bracket),
        }
    }

    #[cold]
    fn start_segment(&mut self, bracket: &Bracket) {
        if self.segments.len() == MAX_SEGMENTS
            && let Some(weakest) =
                (0..MAX_SEGMENTS).min_by_key(|&index| self.segments[index].evidence())
        {
            self.rejected += self.segments.remove(weakest).evidence();
        }
        self.segments.push(Segment::new(bracket));
    }

    fn watch_for_suspend(&mut self, sample: &ClockSample) {
        let scaled = u128::from(sample.system_ticks) * 1_000_000_000;
        let Some(system_ns) =
            scaled.checked_div(sample.system_frequency.into()).filter(|&ns| ns > 0)
        else {
            return;
        };
        let now = (sample.cpu_ns, system_ns as u64);
        let Some(last) = self.last_system.replace(now) else { return };
        let Some(awake) = now.0.checked_sub(last.0) else { return };
        let slept_ns = now.1.saturating_sub(last.1).saturating_sub(awake);
        // Time daemons slew the system clock by up to a tenth, and a thread can stall between the reads.
        if slept_ns > awake / 10 + 500_000_000 && self.suspends.len() < MAX_SUSPENDS {
            self.suspends.push(Suspend { after_ns: last.0, before_ns: now.0, slept_ns });
        }
    }
}
