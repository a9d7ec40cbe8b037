//! Whether two sets of runs differ by more than their own variation explains.
//!
//! It is Westfall and Young's permutation test. If both sides ran the same program, every way to
//! split the runs into two sides was as likely as the real one, whatever the shape of the noise.
//! So a subject's chance is the share of splits in which any subject looks as changed as it does.

use crate::analysis::student::upper_tail;

/// Where there are more splits than is worth trying, between these many are drawn at random.
const MIN_DRAWS: f64 = 2000.0;
const MAX_DRAWS: f64 = 1e6;
/// A change must exceed this many standard errors of sampling.
const SAMPLING_ERRORS: f64 = 2.5;
/// Scores that differ by less than this part are equal, but for rounding.
const ROUNDING: f64 = 1e-9;
/// Keeps the score of runs that agree exactly finite, and above what rounding can move.
const LEAST_VARIANCE: f64 = 1e-12;

/// One subject in one run. Noise scales with a duration, so it is kept as a logarithm.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    /// The run's place among all the runs. The base runs come first.
    pub run: usize,
    pub log_ns: f64,
    /// What sampling alone adds to it. Infinite if that is unknown.
    pub variance: f64,
}

/// The runs of one side, by Welford's method.
#[derive(Clone, Copy, Default)]
pub(super) struct Side {
    count: f64,
    pub mean: f64,
    squares: f64,
    sampling_variances: f64,
}

impl Side {
    pub fn add(&mut self, estimate: &Estimate) {
        self.count += 1.0;
        let step = estimate.log_ns - self.mean;
        self.mean += step / self.count;
        self.squares += step * (estimate.log_ns - self.mean);
        self.sampling_variances += estimate.variance;
    }

    /// The variance between runs.
    pub fn variance(&self) -> Option<f64> {
        (self.count > 1.0).then(|| self.squares / (self.count - 1.0))
    }

    /// What its mean varies by. Runs that agree better than their sampling allows were only lucky.
    fn variance_of_mean(&self, between_runs: f64) -> f64 {
        between_runs.max(self.sampling_variances / self.count).max(LEAST_VARIANCE) / self.count
    }
}

/// Student's t for how much slower `new` is, and its degrees of freedom.
fn student(base: &Side, new: &Side) -> Option<(f64, usize)> {
    let freedom = base.count + new.count - 2.0;
    if base.count == 0.0 || new.count == 0.0 || freedom < 1.0 {
        return None;
    }
    let pooled = (base.squares + new.squares) / freedom;
    let variance = base.variance_of_mean(pooled) + new.variance_of_mean(pooled);
    Some(((new.mean - base.mean) / variance.sqrt(), freedom as usize))
}

/// A cautious one-sided chance of so large a difference, for runs that are too few to permute.
pub(super) fn modelled_chance(base: &Side, new: &Side) -> f64 {
    /// Real noise has longer tails than either model. These factors come from simulation.
    const NORMAL_MARGIN: f64 = 20.0;
    const EXPONENTIAL_MARGIN: f64 = 3.0;
    let Some((t, freedom)) = student(base, new) else { return 1.0 };
    let normal = NORMAL_MARGIN * upper_tail(t.abs(), freedom);
    if base.count.min(new.count) > 2.0 {
        return normal;
    }
    // One or two runs do not average their noise, so its tail may be exponential.
    let freedom = freedom as f64;
    normal.max(EXPONENTIAL_MARGIN * (1.0 + t.abs() / freedom).powf(-freedom))
}

/// The test for one number of runs on each side.
pub(super) struct PermutationTest {
    base_runs: usize,
    new_runs: usize,
    threshold: f64,
    /// How many splits there are.
    splits: f64,
    /// How many it is worth trying.
    draws: f64,
}

impl PermutationTest {
    pub fn new(base_runs: usize, new_runs: usize, threshold: f64, alpha: f64) -> Self {
        let mut splits = 1.0;
        for chosen in 1..=new_runs {
            splits = splits * (base_runs + chosen) as f64 / chosen as f64;
        }
        let draws = (20.0 / alpha).clamp(MIN_DRAWS, MAX_DRAWS).ceil();
        Self { base_runs, new_runs, threshold, splits, draws }
    }

    /// No subject's chance can be lower than this, however much it has changed.
    pub fn least_chance(&self) -> f64 {
        1.0 / self.splits.min(self.draws)
    }

    /// For each subject, the chance that noise alone moves any of them this far in its direction.
    pub fn chances(&self, subjects: &[&[Estimate]]) -> Vec<f64> {
        let mut is_new = vec![false; self.base_runs];
        is_new.resize(self.base_runs + self.new_runs, true);
        let scores: Vec<_> = subjects.iter().map(|subject| self.score(subject, &is_new)).collect();
        if scores.iter().all(|&score| score == 0.0) {
            return vec![1.0; subjects.len()];
        }
        let varying: Vec<_> = subjects.iter().filter(|subject| self.can_score(subject)).collect();
        let mut slowest = Vec::new();
        let mut fastest = Vec::new();
        self.for_each_split(is_new, |is_new| {
            let scores = varying.iter().map(|subject| self.score(subject, is_new));
            let (low, high) =
                scores.fold((0.0, 0.0), |(low, high), it| (it.min(low), it.max(high)));
            slowest.push(high);
            fastest.push(-low);
        });
        slowest.sort_by(f64::total_cmp);
        fastest.sort_by(f64::total_cmp);
        let chance = |score: &f64| {
            let extremes = if *score > 0.0 { &slowest } else { &fastest };
            let milder = extremes.partition_point(|&it| it < score.abs() * (1.0 - ROUNDING));
            (extremes.len() - milder) as f64 / extremes.len() as f64
        };
        scores.iter().map(chance).collect()
    }

    /// Zero for a change within the threshold, so that such subjects cost the others no power.
    fn score(&self, subject: &[Estimate], is_new: &[bool]) -> f64 {
        let mut sides = [Side::default(); 2];
        for estimate in subject {
            sides[usize::from(is_new[estimate.run])].add(estimate);
        }
        let [base, new] = &sides;
        let shift = new.mean - base.mean;
        if shift.exp_m1().abs() <= self.threshold {
            return 0.0;
        }
        // A sampled run and a whole one differ even for one program, so no split can judge that.
        let sampling_variance = base.variance_of_mean(0.0) + new.variance_of_mean(0.0);
        if shift.abs() <= SAMPLING_ERRORS * sampling_variance.sqrt() {
            return 0.0;
        }
        student(base, new).map_or(0.0, |(t, _)| t)
    }

    fn can_score(&self, subject: &[Estimate]) -> bool {
        let logs = || subject.iter().map(|estimate| estimate.log_ns);
        let range = logs().fold(f64::MIN, f64::max) - logs().fold(f64::MAX, f64::min);
        range.exp_m1() > self.threshold
    }

    /// Visits the real split, and then every other or a random choice of them.
    fn for_each_split(&self, mut is_new: Vec<bool>, mut visit: impl FnMut(&[bool])) {
        visit(&is_new);
        if self.splits <= self.draws {
            while next_permutation(&mut is_new) {
                visit(&is_new);
            }
            return;
        }
        // The seed is fixed, so that the same files always get the same verdict.
        let mut state = 0;
        for _ in 1..self.draws as usize {
            for last in 1..is_new.len() {
                is_new.swap(last, (split_mix(&mut state) % (last as u64 + 1)) as usize);
            }
            visit(&is_new);
        }
    }
}

/// Steps to the next arrangement in lexical order, unless this is the last.
fn next_permutation(flags: &mut [bool]) -> bool {
    let Some(rise) = flags.windows(2).rposition(|pair| pair == [false, true]) else { return false };
    flags.swap(rise, rise + 1);
    flags[rise + 1..].sort_unstable();
    true
}

fn split_mix(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}
