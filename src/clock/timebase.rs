//! Arithmetic on ticks: their length, and counters that wrap.

use serde::{Deserialize, Serialize};

use super::ClockSample;
use crate::{Error, Result};

/// Host times and spans from here up (36 years) are not believed, which keeps sums in range.
pub(super) const MAX_NS: u64 = 1 << 60;

const FRACTION_BITS: u32 = 44;

/// The nominal rate and the width of a device's counter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timebase {
    frequency_hz: f64,
    /// Nanoseconds a tick, in fixed point, so that large counts keep their precision.
    period: u64,
    mask: u64,
    resolution_ns: u64,
}

impl Timebase {
    /// A 64-bit count of nanoseconds.
    pub const NANOSECONDS: Self =
        Self { frequency_hz: 1e9, period: 1 << FRACTION_BITS, mask: u64::MAX, resolution_ns: 1 };

    /// A counter that wraps at `valid_bits`, and moves in steps of `resolution_ns` or one tick.
    pub fn new(frequency_hz: f64, valid_bits: u8, resolution_ns: u64) -> Result<Self> {
        if !(1e3..=1e12).contains(&frequency_hz) {
            return Err(Error::out_of_range(format!(
                "a clock of {frequency_hz} Hz is outside 1 kHz to 1 THz"
            )));
        }
        if !(16..=64).contains(&valid_bits) {
            return Err(Error::out_of_range(format!(
                "a counter of {valid_bits} bits is outside 16 to 64"
            )));
        }
        let tick_ns = 1e9 / frequency_hz;
        Ok(Self {
            frequency_hz,
            period: (tick_ns * (1u64 << FRACTION_BITS) as f64).round() as u64,
            mask: u64::MAX >> (64 - valid_bits),
            resolution_ns: resolution_ns.clamp(tick_ns.ceil() as u64, 1_000_000_000),
        })
    }

    pub(super) fn is_sound(&self) -> bool {
        Self::new(self.frequency_hz, self.mask.count_ones() as u8, self.resolution_ns) == Ok(*self)
    }

    /// The nominal rate.
    pub fn frequency_hz(&self) -> f64 {
        self.frequency_hz
    }

    /// The step of the counter. An event can lie this long after the tick that it carries.
    pub fn resolution_ns(&self) -> u64 {
        self.resolution_ns
    }

    /// The nominal time from `from` forward to `to`, across one wrap. `None` if that is absurd,
    /// as when a 64-bit counter runs backwards.
    #[inline]
    pub fn elapsed_ns(&self, from: u64, to: u64) -> Option<u64> {
        let ticks = i64::try_from(to.wrapping_sub(from) & self.mask).ok()?;
        self.to_ns(ticks).map(|ns| ns as u64)
    }

    /// The time from one wrap to the next, for a counter that is narrow enough to wrap.
    #[inline]
    pub(super) fn wrap_ns(&self) -> Option<u64> {
        self.to_ns(i64::try_from(self.mask).ok()?).map(|ns| ns as u64)
    }

    /// The nominal time from `origin` to `ticks`. Of the values that wraps allow, it is the one
    /// nearest to `expected_ns`.
    #[inline]
    pub(super) fn position(&self, origin: u64, ticks: u64, expected_ns: i64) -> Option<i64> {
        let delta = ticks.wrapping_sub(origin);
        if self.mask == u64::MAX {
            return self.to_ns(delta as i64);
        }
        let expected = (expected_ns as f64 * self.frequency_hz / 1e9) as i64;
        let unused_bits = self.mask.leading_zeros();
        let nearest = ((delta.wrapping_sub(expected as u64) << unused_bits) as i64) >> unused_bits;
        self.to_ns(expected.checked_add(nearest)?)
    }

    #[inline]
    fn to_ns(self, ticks: i64) -> Option<i64> {
        if self.period == Self::NANOSECONDS.period {
            return (ticks.unsigned_abs() < MAX_NS).then_some(ticks);
        }
        let ns = (i128::from(ticks) * i128::from(self.period) + (1 << (FRACTION_BITS - 1)))
            >> FRACTION_BITS;
        i64::try_from(ns).ok().filter(|ns| ns.unsigned_abs() < MAX_NS)
    }
}

/// Measures the rate of a counter whose driver does not tell it, from its samples.
#[derive(Clone, Debug)]
pub struct FrequencyEstimator {
    mask: u64,
    samples: Vec<ClockSample>,
}

impl FrequencyEstimator {
    const MAX_SAMPLES: usize = 256;
    /// A rate that is known less well than this could break the drift limit by itself.
    const MAX_UNCERTAINTY: f64 = 400e-6;

    /// For a counter that wraps at `valid_bits`.
    pub fn new(valid_bits: u8) -> Self {
        Self { mask: u64::MAX >> (64 - valid_bits.clamp(1, 64)), samples: Vec::new() }
    }

    /// Adds a sample. The first few hundred are enough, and later ones are ignored.
    pub fn add_sample(&mut self, sample: &ClockSample) {
        if self.samples.len() < Self::MAX_SAMPLES {
            self.samples.push(*sample);
        }
    }

    /// The samples that it has kept.
    pub fn samples(&self) -> &[ClockSample] {
        &self.samples
    }

    /// The roundest rate that the best pair of samples allows. `None` if they are too few or too close.
    pub fn frequency_hz(&self) -> Option<f64> {
        // Neighbours vote, so that a pair across a reset or a suspend is outvoted.
        let mut votes: Vec<_> =
            self.samples.windows(2).filter_map(|pair| self.rate(&pair[0], &pair[1])).collect();
        votes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (voted, voted_uncertainty) = *votes.get(votes.len().saturating_sub(1) / 2)?;
        let (rate, uncertainty) = (self.samples.iter().enumerate())
            .flat_map(|(index, first)| {
                self.samples[index + 1..].iter().filter_map(|last| self.rate(first, last))
            })
            .filter(|(rate, uncertainty)| {
                (rate / voted - 1.0).abs() <= uncertainty + voted_uncertainty + 1e-5
            })
            .min_by(|a, b| a.1.total_cmp(&b.1))?;
        if uncertainty > Self::MAX_UNCERTAINTY {
            return None;
        }
        // Crystals have round rates, and are within 100 ppm of them.
        let tolerance = (uncertainty + 100e-6)
            .min(Self::MAX_UNCERTAINTY + 50e-6 - uncertainty)
            .max(uncertainty);
        let round = |digits| {
            let step = 10f64.powi(rate.log10().floor() as i32 + 1 - digits);
            (rate / step).round() * step
        };
        Some(
            (1..=3)
                .map(round)
                .find(|round| (round / rate - 1.0).abs() <= tolerance)
                .unwrap_or(rate),
        )
    }

    /// The rate between two samples, and its relative uncertainty.
    fn rate(&self, first: &ClockSample, last: &ClockSample) -> Option<(f64, f64)> {
        let middle = |sample: &ClockSample| sample.window().0.wrapping_add(sample.window_ns() / 2);
        let span = middle(last).checked_sub(middle(first)).filter(|&span| span > 0)? as f64;
        let ticks =
            i64::try_from(last.device_ticks.wrapping_sub(first.device_ticks) & self.mask).ok()?;
        let windows = (first.window_ns() as f64 + last.window_ns() as f64) / 2.0;
        (ticks > 0).then(|| (ticks as f64 * 1e9 / span, windows / span + 1.0 / ticks as f64))
    }
}
