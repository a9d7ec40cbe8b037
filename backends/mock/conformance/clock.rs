//! The contract of [`ClockSource`].

use std::time::Duration;

use super::{Conformance, HostTimes, require, require_distinct};
use crate::backends::host;
use crate::clock::{ClockSample, Correlator, SampledDevice, Timebase};
use crate::{At, ClockSource, Result};

const ROUNDS: usize = 3;
/// Long enough for a rate that is 1% off to show.
const PAUSE: Duration = Duration::from_millis(10);

impl Conformance {
    /// Checks a clock source. A fixture needs three samples of each device.
    pub fn clock(&mut self, source: &mut dyn ClockSource) -> &mut Self {
        let Some(devices) =
            self.ask("clock: it lists its devices, or says why not", || source.devices())
        else {
            return self;
        };
        self.check("clock: its devices stay the same", || {
            require(source.devices()? == devices, || "a second list differs".into())
        });
        self.check("clock: driver uids are distinct", || {
            require_distinct(devices.iter().map(|it| it.driver_uid))
        });

        let (since_ns, host_times) = (host::now_ns(), self.host_times);
        let sampled = self.check("clock: each device gives valid samples", || {
            sample_all(source, &devices, host_times)
        });
        if let Some(samples) = sampled {
            let each = |test: fn(&SampledDevice, &[ClockSample]) -> Result<()>| {
                let mut pairs = devices.iter().zip(&samples);
                pairs.try_for_each(|(device, samples)| {
                    test(device, samples).at(format_args!("driver uid {}", device.driver_uid))
                })
            };
            self.check("clock: host times are in order", || {
                each(|_, samples| are_in_order(samples))
            });
            let times =
                samples.iter().flatten().flat_map(|it| [it.host_before_ns, it.host_after_ns]);
            self.check_host_times("clock: host times are the host clock's", since_ns, times);
            self.check("clock: the counter advances at its stated rate", || each(keeps_its_rate));
        }
        self.check("clock: an unknown device gives no valid sample", || {
            let is_unknown = |uid: &u32| devices.iter().all(|device| device.driver_uid != *uid);
            let uid = (0x7fff_0000..u32::MAX).find(is_unknown).unwrap_or_default();
            let sample = source.sample(uid).and_then(|sample| sample.validate(uid));
            require(sample.is_err(), || format!("driver uid {uid} gives one"))
        });
        self
    }
}

fn sample_all(
    source: &mut dyn ClockSource,
    devices: &[SampledDevice],
    host_times: HostTimes,
) -> Result<Vec<Vec<ClockSample>>> {
    let mut all = vec![Vec::new(); devices.len()];
    for round in 0..ROUNDS {
        if round > 0 && host_times == HostTimes::Live {
            std::thread::sleep(PAUSE);
        }
        for (device, samples) in devices.iter().zip(&mut all) {
            samples.push(source.sample(device.driver_uid)?.validate(device.driver_uid)?);
        }
    }
    Ok(all)
}

fn are_in_order(samples: &[ClockSample]) -> Result<()> {
    let times: Vec<_> =
        samples.iter().flat_map(|it| [it.host_before_ns, it.host_after_ns]).collect();
    require(times.is_sorted(), || format!("they are {times:?}"))
}

fn keeps_its_rate(device: &SampledDevice, samples: &[ClockSample]) -> Result<()> {
    let ticks: Vec<_> = samples.iter().map(|sample| sample.device_ticks).collect();
    let valid_bits = device.valid_bits.unwrap_or(64);
    let Some(frequency_hz) = device.frequency_hz else {
        // Any rate would do to check the width.
        let may_wrap = Timebase::new(1e9, valid_bits, 0).map(|_| valid_bits < 64)?;
        let moves = ticks.iter().any(|tick| Some(tick) != ticks.first());
        return require(moves && (may_wrap || ticks.is_sorted()), || {
            format!("it reads {ticks:?}{}", advice(valid_bits, &ticks))
        });
    };
    let timebase = Timebase::new(frequency_hz, valid_bits, device.resolution_ns)?;
    let mut correlator = Correlator::new(timebase);
    samples.iter().for_each(|sample| correlator.add_sample(sample));
    let map = correlator.map();
    require(map.segments().len() == 1 && map.contradictions() == 0, || {
        let times: Vec<_> = samples.iter().map(|sample| sample.host_after_ns).collect();
        let advice = advice(valid_bits, &ticks);
        format!("at {frequency_hz} Hz it reads {ticks:?} at {times:?} ns{advice}")
    })
}

fn advice(valid_bits: u8, ticks: &[u64]) -> &'static str {
    if valid_bits == 64 && !ticks.is_sorted() {
        return "; if it wraps, state its width in `valid_bits`";
    }
    ""
}
