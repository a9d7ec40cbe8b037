//! Whether two sets of runs differ by more than their own variation explains.

use super::student::upper_tail;

/// One run's value. Noise scales with a duration, so it is kept as a logarithm.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub log_ns: f64,
    /// What sampling alone adds to it. Infinite if that is unknown.
    pub variance: f64,
    pub calls: f64,
}

/// The runs of one side.
#[derive(Clone, Default)]
pub(super) struct Side(pub Vec<Estimate>);

impl Side {
    fn count(&self) -> f64 {
        self.0.len() as f64
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|run| run.log_ns).sum::<f64>() / self.count()
    }

    /// The variance between runs.
    pub fn variance(&self) -> Option<f64> {
        let mean = self.mean();
        let squares: f64 = self.0.iter().map(|run| (run.log_ns - mean).powi(2)).sum();
        (self.0.len() > 1).then(|| squares / (self.count() - 1.0))
    }

    fn sampling_variance(&self) -> f64 {
        self.0.iter().map(|run| run.variance).sum::<f64>() / self.count()
    }

    /// The one-sided chance of so large a difference. `None` if the runs cannot tell.
    pub fn p_value(&self, other: &Self) -> Option<f64> {
        let (few, many) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        let (m, n) = (few.count(), many.count());
        if few.0.is_empty() || !(few.sampling_variance() + many.sampling_variance()).is_finite() {
            return None;
        }
        // Runs that agree better than their sampling allows have only been lucky.
        const LEAST: f64 = 1e-18;
        let many_variance = many.variance()?.max(many.sampling_variance()).max(LEAST);
        let few_variance =
            few.variance().unwrap_or(many_variance).max(few.sampling_variance()).max(LEAST);
        let distance = (few.mean() - many.mean()).abs();

        // Student's test errs when the smaller side is the noisier, and Welch's when that side
        // happens to show only one of several modes. The more cautious one decides.
        let pooled = ((m - 1.0) * few_variance + (n - 1.0) * many_variance) / (m + n - 2.0);
        let student =
            upper_tail(distance / (pooled / m + pooled / n).sqrt(), (m + n - 2.0) as usize);
        let (a, b) = (few_variance / m, many_variance / n);
        let freedom = match few.0.len() {
            1 => n - 1.0,
            _ if m == n => m + n - 2.0,
            _ => (a + b).powi(2) / (a * a / (m - 1.0) + b * b / (n - 1.0)),
        };
        let welch = upper_tail(distance / (a + b).sqrt(), (freedom as usize).max(1));
        Some(student.max(welch).max(few.chance_by_rank(many)))
    }

    /// A lone run among the others' values is no rarer than its rank says, whatever their shape.
    fn chance_by_rank(&self, others: &Self) -> f64 {
        let [lone] = self.0[..] else { return 0.0 };
        let direction = (lone.log_ns - others.mean()).signum();
        let beyond = others.0.iter().filter(|run| (run.log_ns - lone.log_ns) * direction >= 0.0);
        beyond.count() as f64 / others.count()
    }
}

/// Holm's adjustment: each becomes the chance that any of so many tests looks as rare.
pub(super) fn holm(mut p_values: Vec<&mut f64>) {
    p_values.sort_by(|a, b| a.total_cmp(b));
    let (count, mut floor) = (p_values.len(), 0.0f64);
    for (rank, p_value) in p_values.into_iter().enumerate() {
        floor = floor.max(*p_value * (count - rank) as f64).min(1.0);
        *p_value = floor;
    }
}
