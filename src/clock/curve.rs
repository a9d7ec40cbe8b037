//! One segment's mapping from ticks to host time, laid out for fast conversion.

use serde::{Deserialize, Serialize};

use super::corridor::Corridor;
use super::segment::Segment;
use super::{DriftLimit, HostTime, Timebase};

/// A live map looks this far back, for evidence about the slope.
const LOOK_BACK_NS: i64 = 4_000_000_000;
/// Covers the rounding of a position, an offset and an error to whole nanoseconds.
const ROUNDING_NS: f64 = 3.0;
/// In a corridor that is narrower than this, the middle is near the truth wherever that is.
const NARROW_NS: f64 = 20_000.0;
/// Times that are given are kept if that widens their bound by less than this.
const NEGLIGIBLE_NS: f64 = 1000.0;

/// How much faster than nominal a device's clock runs, on average.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Drift {
    /// Negative if the device is slow.
    pub ppm: f64,
    /// The true average lies within this of `ppm`.
    pub error_ppm: f64,
}

/// One point of a fit, for plotting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct FitPoint {
    /// When.
    pub host_ns: u64,
    /// How far the host clock has gained on the device's since the segment began.
    pub offset_ns: f64,
    /// The bound there.
    pub error_ns: u64,
}

/// The offset and its error from one position up to the next.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Piece {
    start: i64,
    end: i64,
    offset: f64,
    slope: f64,
    error: f64,
    error_slope: f64,
    bulge: f64,
}

impl Piece {
    #[inline]
    fn holds(&self, position: i64) -> bool {
        (self.start..self.end).contains(&position)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Curve {
    origin_ticks: u64,
    origin_host: i64,
    pieces: Vec<Piece>,
    observed: std::ops::Range<usize>,
    pub contradictions: u64,
}

impl Curve {
    pub fn fit(segment: &Segment, timebase: &Timebase, limit: &DriftLimit, since_ns: i64) -> Self {
        let is_old = |position: i64, offset: i64| {
            segment.origin_host + position + offset < since_ns - LOOK_BACK_NS
        };
        let old =
            segment.cells.partition_point(|cell| is_old(cell.upper.position, cell.upper.offset));
        let cells = &segment.cells[old.saturating_sub(8)..];
        let (lower, upper): (Vec<_>, Vec<_>) =
            cells.iter().map(|cell| (cell.lower, cell.upper)).unzip();
        let mut corridor = Corridor::prove(&lower, &upper, limit);
        // The corridor holds the moment of a tick; an event can lie up to one step after it.
        corridor.upper.iter_mut().for_each(|upper| *upper += timebase.resolution_ns() as f64);
        let Corridor { positions, lower, upper, doubt, observed, contradictions } = corridor;

        // Where one offset fits everything, using it keeps host intervals equal to durations.
        let highest_floor = lower.iter().copied().fold(f64::MIN, f64::max);
        let lowest_ceiling = upper.iter().copied().fold(f64::MAX, f64::min);
        let narrowest =
            lower.iter().zip(&upper).map(|(lower, upper)| upper - lower).fold(f64::MAX, f64::min);
        // One that only scrapes through is hiding a drift.
        let constant = (lowest_ceiling - highest_floor >= (0.75 * narrowest).max(2.0))
            .then(|| highest_floor.midpoint(lowest_ceiling).round());
        // Ticks that already claim to be host times are believed, as long as nothing rules that out.
        let as_given = (segment.origin_ticks as i64).wrapping_sub(segment.origin_host) as f64;
        let is_host_like =
            timebase.frequency_hz() == 1e9 && (highest_floor..=lowest_ceiling).contains(&as_given);
        let constant = if !is_host_like {
            constant
        } else if is_off_centre(as_given, &lower[observed.clone()], &upper[observed.clone()]) {
            None
        } else {
            Some(as_given)
        };
        let knot = |index: usize| {
            let offset = constant.unwrap_or(lower[index].midpoint(upper[index]));
            let error = (upper[index] - offset).abs().max((offset - lower[index]).abs());
            (offset, error + doubt[index] + ROUNDING_NS)
        };
        let pieces = (1..positions.len()).map(|index| {
            let (start, end) = (positions[index - 1], positions[index]);
            let ((offset, error), (next_offset, next_error)) = (knot(index - 1), knot(index));
            let span = (end - start) as f64;
            let (slope, error_slope) = ((next_offset - offset) / span, (next_error - error) / span);
            Piece {
                start,
                end,
                offset,
                slope,
                error,
                error_slope,
                bulge: limit.rate_range(span) / span,
            }
        });
        let (origin_ticks, origin_host) = (segment.origin_ticks, segment.origin_host);
        Self { origin_ticks, origin_host, pieces: pieces.collect(), observed, contradictions }
    }

    pub fn is_sound(&self) -> bool {
        let within = |limit: u64, pieces: &[Piece]| {
            let numbers = pieces.iter().flat_map(|it| [it.start, it.end, it.offset as i64]);
            numbers.chain([self.origin_host]).all(|ns| ns.unsigned_abs() <= limit)
        };
        let observed = self.pieces.get(self.observed.clone()).unwrap_or_default();
        !observed.is_empty() && within(1 << 61, observed) && within(6 << 60, &self.pieces)
    }

    /// Converts `ticks`. `near_ns` picks among wraps, and `cursor` remembers the last piece used.
    #[inline(always)]
    pub fn convert(
        &self,
        timebase: &Timebase,
        ticks: u64,
        near_ns: i64,
        cursor: &mut usize,
    ) -> Option<HostTime> {
        let expected = match timebase.wrap_ns() {
            None => 0,
            Some(_) => self.position_near(near_ns),
        };
        let position = timebase.position(self.origin_ticks, ticks, expected)?;
        let piece = match self.pieces.get(*cursor) {
            Some(piece) if piece.holds(position) => piece,
            _ => self.seek(position, cursor)?,
        };
        self.evaluate(piece, position)
    }

    /// The host time of the last evidence.
    pub fn last_observed_ns(&self) -> i64 {
        let piece = &self.pieces[self.observed.end - 1];
        self.origin_host + piece.start + piece.offset as i64
    }

    pub fn points(&self) -> impl Iterator<Item = FitPoint> {
        let pieces = &self.pieces[self.observed.clone()];
        pieces.iter().filter_map(|piece| {
            let time = self.evaluate(piece, piece.start)?;
            Some(FitPoint {
                host_ns: time.ns,
                offset_ns: piece.offset - pieces[0].offset,
                error_ns: time.error_ns,
            })
        })
    }

    pub fn drift(&self) -> Option<Drift> {
        let pieces = &self.pieces[self.observed.clone()];
        let (first, last) = (pieces.first()?.start, pieces.last()?.start);
        let best = |from: i64, to: i64| {
            pieces
                .iter()
                .filter(|piece| (from..=to).contains(&piece.start))
                .min_by(|a, b| a.error.total_cmp(&b.error))
        };
        let quarter = (last - first) / 4;
        let (early, late) = (best(first, first + quarter)?, best(last - quarter, last)?);
        let span = (late.start - early.start) as f64;
        (span > 0.0)
            .then(|| Drift {
                ppm: (early.offset - late.offset) / span * 1e6,
                error_ppm: (early.error + late.error) / span * 1e6,
            })
            .filter(|drift| drift.error_ppm < DriftLimit::default().rate_ppm)
    }

    #[inline(always)]
    fn evaluate(&self, piece: &Piece, position: i64) -> Option<HostTime> {
        let (behind, ahead) = ((position - piece.start) as f64, (piece.end - position) as f64);
        let offset = (piece.offset + piece.slope * behind) as i64;
        let error = piece.error + behind * (piece.error_slope + piece.bulge * ahead);
        let ns = u64::try_from((self.origin_host + position).wrapping_add(offset)).ok()?;
        Some(HostTime { ns, error_ns: error as i64 as u64 })
    }

    fn seek(&self, position: i64, cursor: &mut usize) -> Option<&Piece> {
        *cursor = match self.pieces.get(*cursor + 1) {
            Some(next) if next.holds(position) => *cursor + 1,
            _ => self.pieces.partition_point(|piece| piece.end <= position),
        };
        self.pieces.get(*cursor).filter(|piece| piece.holds(position))
    }

    fn position_near(&self, host_ns: i64) -> i64 {
        let since_origin = host_ns - self.origin_host;
        let pieces = &self.pieces[self.observed.clone()];
        let after =
            pieces.partition_point(|piece| piece.start + piece.offset as i64 <= since_origin);
        since_origin - pieces[after.saturating_sub(1)].offset as i64
    }
}

/// Whether the corridor is mostly narrow, with its middle well away from `offset`.
fn is_off_centre(offset: f64, lower: &[f64], upper: &[f64]) -> bool {
    let off_centre = lower.iter().zip(upper).filter(|&(&lower, &upper)| {
        upper - lower < NARROW_NS && (lower.midpoint(upper) - offset).abs() > NEGLIGIBLE_NS
    });
    2 * off_centre.count() > lower.len()
}
