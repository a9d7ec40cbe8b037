//! Arithmetic in which NaN means "no value".

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::counters) enum Binary {
    Add,
    Subtract,
    Multiply,
    /// Dividing by zero gives no value.
    Divide,
    DivideOrZero,
    /// The remainder has the sign of the divisor.
    Modulo,
    FloorDivide,
    Power,
    /// Raises a negative left side to zero. The right side says only how large the noise may be.
    ClampNoise,
    Min,
    Max,
    /// Rounds half to even, at a number of decimals.
    Round,
    /// Drops the fraction of the left side.
    Truncate,
    Equal,
    NotEqual,
    /// Equality with `None`: both sides have a value, or neither has.
    EquallyPresent,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    BitAnd,
    BitOr,
    And,
    Or,
}

impl Binary {
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::EquallyPresent => f64::from(a.is_nan() == b.is_nan()),
            Self::ClampNoise if a < 0.0 => 0.0,
            Self::ClampNoise => a,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Divide if b == 0.0 => f64::NAN,
            Self::DivideOrZero if b == 0.0 => 0.0,
            Self::Divide | Self::DivideOrZero => a / b,
            Self::Modulo => a - b * (a / b).floor(),
            Self::FloorDivide => Self::Divide.apply(a, b).floor(),
            Self::Power => a.powf(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Round => (a * 10f64.powi(b as i32)).round_ties_even() / 10f64.powi(b as i32),
            Self::Truncate => a.trunc(),
            Self::Equal => f64::from(a == b),
            Self::NotEqual => f64::from(a != b),
            Self::Less => f64::from(a < b),
            Self::LessOrEqual => f64::from(a <= b),
            Self::Greater => f64::from(a > b),
            Self::GreaterOrEqual => f64::from(a >= b),
            Self::BitAnd => (a as i64 & b as i64) as f64,
            Self::BitOr => (a as i64 | b as i64) as f64,
            Self::And => f64::from(a != 0.0 && b != 0.0),
            Self::Or => f64::from(a != 0.0 || b != 0.0),
        }
    }
}

/// One number that stands for many.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::counters) enum Statistic {
    Sum,
    Mean,
    Min,
    Max,
    /// The standard deviation of a sample.
    Deviation,
    /// Interpolated between the two nearest values.
    Quantile(f64),
}

impl Statistic {
    /// The statistic of those numbers that are values.
    pub fn of(self, numbers: &[f64]) -> f64 {
        let values = || numbers.iter().copied().filter(|number| !number.is_nan());
        let count = values().count() as f64;
        match self {
            _ if count == 0.0 => f64::NAN,
            Self::Sum => values().sum(),
            Self::Mean => values().sum::<f64>() / count,
            Self::Min => values().fold(f64::INFINITY, f64::min),
            Self::Max => values().fold(f64::NEG_INFINITY, f64::max),
            Self::Deviation => {
                let mean = Self::Mean.of(numbers);
                (values().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt()
            }
            Self::Quantile(fraction) => {
                let mut sorted: Vec<_> = values().collect();
                sorted.sort_unstable_by(f64::total_cmp);
                let position = fraction * (count - 1.0);
                let (low, high) =
                    (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
                low + (high - low) * position.fract()
            }
        }
    }
}
