//! The proof: from bounds on the offset at some positions, and a limit on drift, bounds at all.
//!
//! Three rules each turn true bounds into true bounds, so they can be applied in any order.
//! `docs/clocks.md` derives them.

use serde::Serialize;

use super::timebase::MAX_NS;

/// How far a device's clock may stray from the host's. Every error bound rests on this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct DriftLimit {
    /// The rate stays within this of nominal.
    pub rate_ppm: f64,
    /// The rates at any two moments differ by at most this...
    pub step_ppm: f64,
    /// ...and by this much more for each second between them.
    pub wander_ppm_per_s: f64,
}

impl Default for DriftLimit {
    fn default() -> Self {
        Self { rate_ppm: 500.0, step_ppm: 4.0, wander_ppm_per_s: 1.0 }
    }
}

impl DriftLimit {
    /// Evidence that misses by less than this widens the bound. More is a jump of the counter.
    pub const SMALLEST_JUMP_NS: u64 = 50_000;

    /// Keeps the mapping increasing and the arithmetic finite, whatever the caller asked for.
    pub(super) fn within_reason(self) -> Self {
        let within = |ppm: f64| if ppm.is_nan() { 1e5 } else { ppm.clamp(0.0, 1e5) };
        Self {
            rate_ppm: within(self.rate_ppm),
            step_ppm: within(self.step_ppm),
            wander_ppm_per_s: within(self.wander_ppm_per_s),
        }
    }

    #[inline]
    pub(super) fn rate(&self) -> f64 {
        self.rate_ppm * 1e-6
    }

    /// The most that the offset can move over `distance`.
    #[inline]
    pub(super) fn drift_ns(&self, distance: i64) -> i64 {
        (distance.abs() as f64 * self.rate()) as i64
    }

    /// The most that two rates can differ within `span`.
    pub(super) fn rate_range(&self, span: f64) -> f64 {
        (self.step_ppm * 1e-6 + self.wander_ppm_per_s * 1e-15 * span).min(2.0 * self.rate())
    }
}

/// A bound on the offset at a position.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub position: i64,
    pub offset: i64,
}

/// Bounds on the offset at increasing positions, which reach far beyond the evidence.
pub(super) struct Corridor {
    pub positions: Vec<i64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    /// How much wider each bound must be, because evidence near it contradicts itself.
    pub doubt: Vec<f64>,
    /// The indices from the first evidence to the last.
    pub observed: std::ops::Range<usize>,
    /// How many of the given bounds the others rule out.
    pub contradictions: u64,
}

impl Corridor {
    /// Neither list may be empty.
    pub fn prove(lower: &[Point], upper: &[Point], limit: &DriftLimit) -> Self {
        let mut observed: Vec<i64> =
            lower.iter().chain(upper).map(|point| point.position).collect();
        observed.sort_unstable();
        observed.dedup();
        let positions = with_gaps_filled(&observed);
        let index = |position: i64| positions.partition_point(|&other| other < position);

        // Lower bounds are negated, so that one routine tightens both sides.
        let ceilings = |points: &[Point], sign: f64| {
            let mut ceilings = vec![f64::INFINITY; positions.len()];
            for point in points {
                ceilings[index(point.position)] = sign * point.offset as f64;
            }
            ceilings
        };
        let given = [ceilings(lower, -1.0), ceilings(upper, 1.0)];
        let mut sides = given.clone();
        for side in &mut sides {
            spread(&positions, side, limit.rate());
            tighten_by_chords(&positions, side, limit);
        }
        let interpolated = sides.clone();
        for (side, opposite) in sides.iter_mut().zip(interpolated.iter().rev()) {
            tighten_by_extension(&positions, side, opposite, limit);
            spread(&positions, side, limit.rate());
        }

        let ruled_out = |given: &[f64], opposite: &[f64]| {
            given.iter().zip(opposite).filter(|(a, b)| *a + *b < -1.0).count()
        };
        let contradictions =
            (ruled_out(&given[0], &sides[1]) + ruled_out(&given[1], &sides[0])) as u64;
        // Doubt fades at the pace at which the two sides can part.
        let mut overlap: Vec<f64> =
            sides[0].iter().zip(&sides[1]).map(|(a, b)| (a + b).min(0.0)).collect();
        spread(&positions, &mut overlap, limit.rate_range(0.0).max(1e-6));
        let [lower, upper] = sides;
        Self {
            lower: lower.into_iter().map(|ceiling| -ceiling).collect(),
            upper,
            doubt: overlap.into_iter().map(|overlap| -overlap).collect(),
            observed: index(observed[0])..index(observed[observed.len() - 1]) + 1,
            contradictions,
            positions,
        }
    }
}

/// Adds positions at growing distances into each long gap and beyond both ends, so that a time
/// near evidence gets a bound from that evidence and not from the whole gap.
fn with_gaps_filled(observed: &[i64]) -> Vec<i64> {
    const LONG_GAP_NS: i64 = 2_000_000_000;
    let distances = |first: u32, below: i64| {
        (first..62)
            .step_by(3)
            .map(|shift| 1i64 << shift)
            .take_while(move |&distance| distance < below)
    };

    let mut positions = observed.to_vec();
    for pair in observed.windows(2).filter(|pair| pair[1] - pair[0] > LONG_GAP_NS) {
        positions.extend(
            distances(26, (pair[1] - pair[0]) / 2)
                .flat_map(|distance| [pair[0] + distance, pair[1] - distance]),
        );
    }
    let (first, last) = (observed[0], observed[observed.len() - 1]);
    positions.extend(
        distances(19, 4 * MAX_NS as i64).flat_map(|distance| [first - distance, last + distance]),
    );
    positions.sort_unstable();
    positions
}

/// Rule 1: a ceiling rises by at most `rate` with distance.
fn spread(positions: &[i64], ceilings: &mut [f64], rate: f64) {
    let rise = |index: usize| rate * (positions[index] - positions[index - 1]) as f64;
    for index in 1..positions.len() {
        ceilings[index] = ceilings[index].min(ceilings[index - 1] + rise(index));
    }
    for index in (1..positions.len()).rev() {
        ceilings[index - 1] = ceilings[index - 1].min(ceilings[index] + rise(index));
    }
}

/// Rule 2: between two ceilings the offset stays under their chord, plus what a change of rate adds.
///
/// The best pairs are edges of a convex hull. Long chords reach narrower evidence but allow more
/// change, so hulls are taken over windows of every size.
fn tighten_by_chords(positions: &[i64], ceilings: &mut [f64], limit: &DriftLimit) {
    let distance = |from: usize, to: usize| (positions[to] - positions[from]) as f64;
    let mut hull: Vec<usize> = Vec::new();
    let mut half_window = 2;
    while half_window < 4 * positions.len() {
        for start in (0..positions.len()).step_by(half_window) {
            hull.clear();
            for next in start..positions.len().min(start + 2 * half_window + 1) {
                while let [.., before, last] = hull[..]
                    && (ceilings[last] - ceilings[before]) * distance(before, next)
                        >= (ceilings[next] - ceilings[before]) * distance(before, last)
                {
                    hull.pop();
                }
                hull.push(next);
            }
            for edge in hull.windows(2) {
                let (from, to) = (edge[0], edge[1]);
                let span = distance(from, to);
                let (slope, bulge) =
                    ((ceilings[to] - ceilings[from]) / span, limit.rate_range(span) / span);
                for index in from + 1..to {
                    let (behind, ahead) = (distance(from, index), distance(index, to));
                    // Far ceilings are huge, so the chord is measured from the nearer end.
                    let chord = if behind < ahead {
                        ceilings[from] + slope * behind
                    } else {
                        ceilings[to] - slope * ahead
                    };
                    ceilings[index] = ceilings[index].min(chord + bulge * behind * ahead);
                }
            }
        }
        half_window *= 4;
    }
}

/// Rule 3: a floor behind a ceiling limits the slope between them, and so the slope beyond them.
fn tighten_by_extension(
    positions: &[i64],
    ceilings: &mut [f64],
    negated_floors: &[f64],
    limit: &DriftLimit,
) {
    let count = positions.len();
    for forwards in [true, false] {
        let at = |step: usize| if forwards { step } else { count - 1 - step };
        for step in 2..count {
            let (from, to) = (at(step - 1), at(step));
            let ahead = positions[to].abs_diff(positions[from]) as f64;
            for back in (0..usize::BITS).map(|shift| 1 << shift).take_while(|&back| back < step) {
                let floor = at(step - 1 - back);
                let behind = positions[from].abs_diff(positions[floor]) as f64;
                // Sides that cross prove nothing about the slope, so they count as touching.
                let ceiling = ceilings[from].max(-negated_floors[from]);
                let slope = (ceiling + negated_floors[floor].max(-ceilings[floor])) / behind
                    + limit.rate_range(behind + ahead);
                ceilings[to] = ceilings[to].min(ceiling + slope.max(-limit.rate()) * ahead);
            }
        }
    }
}
