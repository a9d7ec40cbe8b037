//! Student's t distribution.

use std::f64::consts::FRAC_2_PI;

/// The chance of a value above `t`, by the finite series for whole degrees of freedom.
pub(super) fn upper_tail(t: f64, freedom: usize) -> f64 {
    let angle = (t / (freedom as f64).sqrt()).atan();
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut term, mut sum) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom.saturating_sub(1)).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    let central = if is_odd { FRAC_2_PI * (angle + sine * sum) } else { sine * sum };
    ((1.0 - central) / 2.0).clamp(0.0, 1.0)
}

/// The two-sided 95% point of Student's t, to within 1%.
pub(super) fn point_95(freedom: f64) -> f64 {
    match freedom {
        ..1.5 => 12.71,
        ..2.5 => 4.303,
        _ => {
            1.96 + 2.372 / freedom
                + 2.823 / freedom.powi(2)
                + 2.556 / freedom.powi(3)
                + 1.59 / freedom.powi(4)
        }
    }
}
