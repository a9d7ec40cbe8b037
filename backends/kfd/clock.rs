//! GPU clocks: their samples and their rates.

use std::time::Duration;

use super::CHANNEL;
use super::ioctl::{self, Driver};
use super::nodes::Node;
use crate::backends::tape::Tape;
use crate::clock::{ClockSample, FrequencyEstimator, SampledDevice};
use crate::{ClockSource, Result};

/// A session finds the source of a clock by its driver uid and by this.
pub(crate) const CLOCK_METHOD: &str = "AMDKFD_IOC_GET_CLOCK_COUNTERS";

/// The pause before each round of samples that measures a rate. One early sample may stall.
const PAUSES_MS: [u64; 7] = [0, 0, 10, 10, 20, 40, 80];

pub(super) struct KfdClock {
    tape: Tape,
    driver: Driver,
    gpus: Vec<(u32, Node)>,
    /// Found when they are first asked for: asking for a rate wakes a GPU that sleeps.
    devices: Option<Vec<SampledDevice>>,
}

impl KfdClock {
    pub fn open<'a>(tape: &Tape, gpus: impl Iterator<Item = &'a Node>) -> Result<Self> {
        let mut driver = Driver::default();
        tape.ask_fact(CHANNEL, "open /dev/kfd", || driver.open().map(|_| true))?;
        let gpus = gpus.filter_map(|node| Some((node.gpu_id?, node.clone()))).collect();
        Ok(Self { tape: tape.clone(), driver, gpus, devices: None })
    }

    fn describe(&mut self) -> Vec<SampledDevice> {
        let describe = |(driver_uid, node): &(u32, Node)| SampledDevice {
            driver_uid: *driver_uid,
            name: node.gpu_name(),
            frequency_hz: self.stated_rate(node),
            method: CLOCK_METHOD.into(),
            ..SampledDevice::default()
        };
        let mut devices: Vec<_> = self.gpus.iter().map(describe).collect();
        self.measure_rates(&mut devices);
        devices
    }

    /// A fixture need not hold the queries about rates. The profile's samples then tell them.
    fn can_ask(&self, query: &str) -> bool {
        self.tape.origin().is_none() || self.tape.has_reply(CHANNEL, query)
    }

    /// Kernels have misstated the rates of APUs, by 0.19% and by a factor of four, which no bound
    /// would cover. So only a discrete card's is believed.
    fn stated_rate(&self, node: &Node) -> Option<f64> {
        let path = node.render_path();
        let query = format!("counter kHz of {path}");
        if node.identity().integrated() != Some(false) || !self.can_ask(&query) {
            return None;
        }
        let khz: u32 = self.tape.ask_fact(CHANNEL, &query, || ioctl::counter_khz(&path)).ok()?;
        (khz > 0).then(|| f64::from(khz) * 1e3)
    }

    /// Measures the missing rates side by side, so that a session of any length can be timed.
    fn measure_rates(&mut self, devices: &mut [SampledDevice]) {
        let unknown = devices.iter_mut().filter(|device| device.frequency_hz.is_none());
        let mut open: Vec<_> = unknown.map(|it| (it, FrequencyEstimator::new(64))).collect();
        for pause in PAUSES_MS {
            if !open.is_empty() && self.tape.origin().is_none() {
                std::thread::sleep(Duration::from_millis(pause));
            }
            open.retain_mut(|(device, estimator)| {
                let Some(sample) = self.sample_for_rate(device.driver_uid) else { return false };
                estimator.add_sample(&sample);
                device.frequency_hz = estimator.frequency_hz();
                device.frequency_hz.is_none()
            });
        }
    }

    fn sample_for_rate(&mut self, driver_uid: u32) -> Option<ClockSample> {
        let query = format!("clock counters of {driver_uid}, for its rate");
        if !self.can_ask(&query) {
            return None;
        }
        let sample = self.tape.ask(CHANNEL, &query, || self.driver.sample(driver_uid));
        sample.ok()?.validate(driver_uid).ok()
    }
}

impl ClockSource for KfdClock {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        let devices = self.devices.take().unwrap_or_else(|| self.describe());
        Ok(self.devices.insert(devices).clone())
    }

    fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
        let query = format!("clock counters of {driver_uid}");
        self.tape.ask(CHANNEL, &query, || self.driver.sample(driver_uid))
    }
}
