//! The named numbers that a runtime attaches to its commands.

use super::{Numbering, Profiler};
use crate::profile::{Definition, Series, SeriesId};

/// The name and unit of a number that commands can carry, such as their triangles.
///
/// It is registered once, and lasts as long as its profiler. See
/// [`Queue::with_numbers`](super::Queue::with_numbers).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    id: SeriesId,
    profiler_key: u64,
}

impl Profiler {
    /// The number of that name and unit. The unit may be empty. Asking again gives the same.
    pub fn number(&self, name: &str, unit: &str) -> Number {
        let mut definitions = self.definitions();
        let key = (name.to_owned(), unit.to_owned());
        let id = definitions.numbers.get(&key).copied().unwrap_or_else(|| {
            let id = SeriesId(Numbering::next(&mut definitions.numbering.numbers));
            definitions.add(vec![Definition::Series(Series { id, ..Series::number(name, unit) })]);
            definitions.numbers.insert(key, id);
            id
        });
        Number { id, profiler_key: self.key() }
    }
}

/// As many numbers as fit in a slot of the ring. They belong to the next command in it.
#[derive(Clone, Copy, Default)]
pub(super) struct Numbers {
    count: usize,
    series: [SeriesId; Self::CAPACITY],
    values: [f64; Self::CAPACITY],
}

impl Numbers {
    pub const CAPACITY: usize = 8;

    /// Another profiler's id would name some other number, so that becomes zero.
    #[inline]
    pub fn new(numbers: &[(Number, f64)], profiler: &Profiler) -> Self {
        let mut packed = Self { count: numbers.len(), ..Self::default() };
        for (place, (number, value)) in numbers.iter().enumerate() {
            if number.profiler_key == profiler.key() {
                packed.series[place] = number.id;
            }
            packed.values[place] = *value;
        }
        packed
    }

    pub fn iter(&self) -> impl Iterator<Item = (SeriesId, f64)> {
        self.series.into_iter().zip(self.values).take(self.count)
    }
}
