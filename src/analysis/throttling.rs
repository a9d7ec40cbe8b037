//! Whether a card held its clock down, from the metrics that were sampled during the run.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::ProfileCatalog;
use crate::Result;
use crate::profile::{DeviceId, MetricSample, Series, SeriesId};
use crate::store::scratch::{Scratch, Sorter};

/// The bits of `nvmlClocksEventReasons` that slow a busy card. The others tell of idleness or of
/// a setting.
const NVML_CAUSES: [(u64, &str); 4] = [
    (0x04, "its power cap"),
    (0x08, "a hardware slowdown"),
    (0x60, "heat"),
    (0x80, "its power brake"),
];

/// A card's throttling, between its first command and its last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Throttling {
    /// The part of the samples in which it was throttled, from 0 to 1.
    pub share: f64,
    /// By what, where the driver's bits are known.
    pub causes: Vec<String>,
    /// The highest compute clock of the profile, where clocks were sampled.
    pub highest_clock_hz: Option<f64>,
    /// The mean clock while it was throttled.
    pub mean_clock_hz: Option<f64>,
    /// The lowest.
    pub lowest_clock_hz: Option<f64>,
}

impl Throttling {
    /// Such as `throttled by heat for 40% of the time`, and what became of the clock.
    pub fn describe(&self) -> String {
        let mut words = "throttled".to_string();
        if !self.causes.is_empty() {
            words += &format!(" by {}", self.causes.join(" and "));
        }
        words += &format!(" for {:.0}% of the time", 100.0 * self.share);
        let clocks = [self.highest_clock_hz, self.mean_clock_hz, self.lowest_clock_hz];
        if let [Some(highest), Some(mean), Some(lowest)] = clocks.map(|hz| hz.map(megahertz)) {
            words += &format!(", from {highest} MHz to a mean of {mean} and a low of {lowest}");
        }
        words
    }

    /// The part of its time that the card would have saved at its highest clock, at most.
    pub fn loss(&self) -> f64 {
        match self.mean_clock_hz.zip(self.highest_clock_hz) {
            Some((mean, highest)) => self.share * (1.0 - mean / highest).max(0.0),
            None => 0.0,
        }
    }
}

fn megahertz(hz: f64) -> String {
    crate::text::count((hz / 1e6).round() as u64)
}

#[derive(Clone, Copy)]
enum Meaning {
    Clock,
    NvmlBits,
    OtherBits,
}

#[derive(Default)]
struct Card {
    clock_hz: Option<f64>,
    highest_hz: Option<f64>,
    samples: u64,
    throttled: u64,
    nvml_bits: u64,
    /// The clocks while throttled: how many, their sum and the lowest.
    clocks: u64,
    sum_hz: f64,
    lowest_hz: Option<f64>,
}

/// The samples that tell of throttling. They wait until each device's span is known.
pub(super) struct CardSamples {
    series: HashMap<SeriesId, (DeviceId, Meaning)>,
    scratch: Scratch,
    sorter: Sorter<3>,
}

impl CardSamples {
    pub fn new(catalog: &ProfileCatalog) -> Self {
        // Hosts can have cards at the same address, and then nothing says which was measured.
        let mut cards: HashMap<&str, Option<DeviceId>> = HashMap::default();
        for device in catalog.devices.values().filter(|device| device.parent.is_none()) {
            if let Some(address) = &device.pci_address {
                cards.entry(address).and_modify(|only| *only = None).or_insert(Some(device.id));
            }
        }
        let meaning_of = |series: &Series| {
            let device = (*cards.get(series.pci_address.as_deref()?)?)?;
            let bits = series.attributes.get("bits");
            let meaning = match series.name.as_str() {
                "compute_clock" => Meaning::Clock,
                "throttle" if bits.is_some_and(|it| it.starts_with("nvml")) => Meaning::NvmlBits,
                "throttle" => Meaning::OtherBits,
                _ => return None,
            };
            Some((series.id, (device, meaning)))
        };
        let series = catalog.series.values().filter_map(meaning_of).collect();
        Self { series, scratch: Scratch::default(), sorter: Sorter::default() }
    }

    pub fn add(&mut self, samples: &[MetricSample]) -> Result<()> {
        for sample in samples {
            if sample.value.is_finite() && self.series.contains_key(&sample.series) {
                let row = [sample.host_ns, sample.series.0.into(), sample.value as u64];
                self.sorter.add(row, &self.scratch)?;
            }
        }
        Ok(())
    }

    /// Each device that was throttled within its span.
    pub fn throttling(
        &mut self,
        spans: &HashMap<DeviceId, Range<u64>>,
    ) -> Result<HashMap<DeviceId, Throttling>> {
        let mut cards: HashMap<DeviceId, Card> = HashMap::default();
        self.sorter.for_each(&self.scratch, |[host_ns, series, value]| {
            let (device, meaning) = self.series[&SeriesId(series as u32)];
            let card = cards.entry(device).or_default();
            let is_in_span = spans.get(&device).is_some_and(|span| span.contains(&host_ns));
            match meaning {
                Meaning::Clock if value > 0 => {
                    card.clock_hz = Some(value as f64);
                    card.highest_hz = Some(card.highest_hz.unwrap_or(0.0).max(value as f64));
                }
                Meaning::NvmlBits if is_in_span => {
                    card.nvml_bits |= value;
                    card.add_sample(NVML_CAUSES.iter().any(|(bits, _)| value & bits != 0));
                }
                Meaning::OtherBits if is_in_span => card.add_sample(value != 0),
                _ => {}
            }
            Ok(())
        })?;
        let throttled = cards.into_iter().filter(|(_, card)| card.throttled > 0);
        Ok(throttled.map(|(device, card)| (device, card.summary())).collect())
    }
}

impl Card {
    fn add_sample(&mut self, is_throttled: bool) {
        self.samples += 1;
        if !is_throttled {
            return;
        }
        self.throttled += 1;
        if let Some(hz) = self.clock_hz {
            self.clocks += 1;
            self.sum_hz += hz;
            self.lowest_hz = Some(self.lowest_hz.unwrap_or(hz).min(hz));
        }
    }

    fn summary(&self) -> Throttling {
        let causes = NVML_CAUSES.iter().filter(|(bits, _)| self.nvml_bits & bits != 0);
        Throttling {
            share: self.throttled as f64 / self.samples as f64,
            causes: causes.map(|(_, cause)| cause.to_string()).collect(),
            highest_clock_hz: self.highest_hz,
            mean_clock_hz: (self.clocks > 0).then(|| self.sum_hz / self.clocks as f64),
            lowest_clock_hz: self.lowest_hz,
        }
    }
}
