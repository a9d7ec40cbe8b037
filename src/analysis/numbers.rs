//! Joins the numbers that a program attaches to commands to those commands.
//!
//! A file keeps the two in blocks of their own, in no fixed order. So both are sorted by command,
//! and the numbers are then sorted back into the order in which the commands come.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Profile, ProfileCatalog};
use crate::Result;
use crate::profile::{Chunk, Command, CounterSample, Series, SeriesId};
use crate::store::scratch::{Merge, Scratch, Sorter};

/// A number that a program has attached to the commands of a row.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NumberMean {
    /// Its name.
    pub name: String,
    /// Its unit, which can be empty.
    pub unit: String,
    /// How many finite values it has.
    pub count: u64,
    /// Their mean, if there are any.
    pub mean: Option<f64>,
    /// How many further values are infinite or no number.
    #[serde(default, skip_serializing_if = "super::folded::is_zero")]
    pub not_finite: u64,
}

impl NumberMean {
    fn named(name: &str, unit: &str) -> Self {
        Self { name: name.into(), unit: unit.into(), ..Self::default() }
    }

    /// Adds `count` values with this mean. A sum could overflow.
    fn add(&mut self, count: u64, mean: f64) {
        self.count += count;
        let (weight, old) = (count as f64 / self.count as f64, self.mean.unwrap_or(0.0));
        self.mean = Some(old + (mean * weight - old * weight));
    }
}

/// The means of one row.
#[derive(Default)]
pub(super) struct Means(BTreeMap<SeriesId, NumberMean>);

impl Means {
    pub fn add(&mut self, series: &Series, value: f64) {
        let new = || NumberMean::named(&series.name, &series.unit);
        let mean = self.0.entry(series.id).or_insert_with(new);
        if value.is_finite() {
            mean.add(1, value);
        } else {
            mean.not_finite += 1;
        }
    }

    /// By name and unit, since each process has series of its own.
    pub fn to_vec(&self) -> Vec<NumberMean> {
        let mut means: BTreeMap<_, NumberMean> = BTreeMap::new();
        for it in self.0.values() {
            let new = || NumberMean::named(&it.name, &it.unit);
            let all = means.entry((&it.name, &it.unit)).or_insert_with(new);
            all.not_finite += it.not_finite;
            if let Some(mean) = it.mean {
                all.add(it.count, mean);
            }
        }
        means.into_values().collect()
    }
}

impl ProfileCatalog {
    /// The series of a sample, if that is a [number](Series::number) and no hardware counter.
    pub fn number_of(&self, sample: &CounterSample) -> Option<&Series> {
        self.series.get(&sample.series).filter(|series| series.is_number())
    }

    pub(super) fn has_numbers(&self) -> bool {
        self.series.values().any(Series::is_number)
    }
}

pub(super) struct Numbers {
    scratch: Scratch,
    /// The command's place in the profile, the series and the bits of the value.
    values: Sorter<3>,
}

impl Numbers {
    /// `None` if the profile has no number.
    pub fn of(profile: &Profile) -> Result<Option<Self>> {
        let catalog = &profile.catalog;
        if !catalog.has_numbers() {
            return Ok(None);
        }
        let scratch = Scratch::default();
        // The queue, the command's id, the series and the value. A command has no series, so it
        // sorts before its numbers, and its value is its place.
        let mut rows = Sorter::default();
        let mut place = 0;
        profile.for_each_chunk_but_spans(|chunk| {
            if let Chunk::Commands(commands) = chunk {
                for command in commands {
                    place += 1;
                    rows.add([command.queue.0.into(), command.id, 0, place], &scratch)?;
                }
            } else if let Chunk::Counters(samples) = chunk {
                for sample in samples.iter().filter(|it| catalog.number_of(it).is_some()) {
                    let (queue, series) = (sample.queue.0.into(), u64::from(sample.series.0) + 1);
                    rows.add([queue, sample.command, series, sample.value.to_bits()], &scratch)?;
                }
            }
            Ok(())
        })?;

        let mut values = Sorter::default();
        let mut latest = None;
        rows.for_each(&scratch, |[queue, id, series, value]| {
            if series == 0 {
                latest = Some(((queue, id), value));
            } else if let Some((_, place)) = latest.filter(|(command, _)| *command == (queue, id)) {
                values.add([place, series - 1, value], &scratch)?;
            }
            Ok(())
        })?;
        values.store(&scratch)?;
        Ok(Some(Self { scratch, values }))
    }

    pub fn reader(&self) -> NumberReader<'_> {
        let values = self.values.merge_stored();
        NumberReader { scratch: &self.scratch, values, waiting: None, place: 0, own: Vec::new() }
    }
}

pub(super) struct NumberReader<'a> {
    scratch: &'a Scratch,
    values: Merge<3>,
    /// A value of a later command.
    waiting: Option<[u64; 3]>,
    place: u64,
    own: Vec<CounterSample>,
}

impl NumberReader<'_> {
    /// Call it for every command, in the order of the profile.
    pub fn next(&mut self, command: &Command) -> Result<&[CounterSample]> {
        self.place += 1;
        self.own.clear();
        loop {
            if self.waiting.is_none() {
                self.waiting = self.values.next(self.scratch)?;
            }
            let Some([_, series, value]) = self.waiting.take_if(|row| row[0] <= self.place) else {
                return Ok(&self.own);
            };
            self.own.push(CounterSample {
                series: SeriesId(series as u32),
                queue: command.queue,
                command: command.id,
                instance: 0,
                value: f64::from_bits(value),
            });
        }
    }
}
