//! Sampling device clocks, and turning their ticks into host times.

use std::sync::Mutex;

use super::boundary::{answer, answer_list, call, fixed_text, required};
use super::{gpuscope_backends, gpuscope_status, handles, sized};
use crate::backends::host;
use crate::backends::plugin::abi::gpuscope_clock_device;
use crate::clock::{
    ClockMap, ClockSample, Correlator, HostTime, SampledDevice, Timebase, best_sample,
};
use crate::{ClockSource, Error, lock};

/// The device clocks of a backend.
pub struct gpuscope_clock {
    source: Mutex<Box<dyn ClockSource>>,
    devices: Vec<gpuscope_clock_device>,
}

/// Each device that has been listed with a width. Programs index arrays of `gpuscope_clock_device`,
/// so it cannot grow to hold one. They can also copy an item, and release its list.
static WITH_WIDTHS: Mutex<Vec<SampledDevice>> = Mutex::new(Vec::new());

/// What samples prove about one device clock.
pub struct gpuscope_correlator(Mutex<Correlation>);

struct Correlation {
    correlator: Correlator,
    /// Fitted when it is first needed after a sample.
    map: Option<ClockMap>,
}

/// One reading of a device's counter, with the host's clocks around it.
#[repr(C)]
pub struct gpuscope_clock_sample {
    /// The device's counter.
    pub device_ticks: u64,
    /// The host clock before the query.
    pub host_before_ns: u64,
    /// The host clock after the query.
    pub host_after_ns: u64,
}

/// A moment on the host clock. The truth lies within `error_ns` of `ns`. Both are zero if unknown.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gpuscope_time {
    /// The estimate.
    pub ns: u64,
    /// The bound.
    pub error_ns: u64,
}

impl From<Option<HostTime>> for gpuscope_time {
    fn from(time: Option<HostTime>) -> Self {
        let HostTime { ns, error_ns } = time.unwrap_or_default();
        Self { ns, error_ns }
    }
}

fn is_alike(a: &SampledDevice, b: &SampledDevice) -> bool {
    a.driver_uid == b.driver_uid && a.name == b.name && a.method == b.method
}

/// Describes a device to C, and remembers its width.
fn listed(device: SampledDevice) -> gpuscope_clock_device {
    let listed = gpuscope_clock_device {
        driver_uid: device.driver_uid,
        frequency_hz: device.frequency_hz.unwrap_or_default(),
        resolution_ns: device.resolution_ns,
        name: fixed_text(&device.name),
        method: fixed_text(&device.method),
    };
    // As it will come back from C, where long texts are cut.
    let device = SampledDevice { valid_bits: device.valid_bits, ..listed.into() };
    let mut remembered = lock(&WITH_WIDTHS);
    remembered.retain(|other| !is_alike(other, &device));
    if device.valid_bits.is_some() {
        remembered.push(device);
    }
    listed
}

/// Gives a device that came from C the width that it was listed with.
pub(super) fn with_its_width(device: SampledDevice) -> SampledDevice {
    let remembered = lock(&WITH_WIDTHS);
    let found = remembered.iter().find(|other| is_alike(other, &device));
    SampledDevice { valid_bits: found.and_then(|it| it.valid_bits), ..device }
}

/// The host clock that every profile uses: `CLOCK_MONOTONIC_RAW` on Linux.
#[unsafe(no_mangle)]
pub extern "C" fn gpuscope_now_ns() -> u64 {
    host::now_ns()
}

/// Opens the clocks of the first backend that has any. A session on `backends` samples these.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_clock_open(
    backends: *const gpuscope_backends,
    clock: *mut *mut gpuscope_clock,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(clock, || {
            let mut source = handles::get(backends)?.first(|backend| backend.clock())?;
            let devices = source.devices()?.into_iter().map(listed).collect();
            handles::create(gpuscope_clock { source: Mutex::new(source), devices })
        })
    }
}

/// Lists the devices that can be sampled. The list lasts as long as the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_clock_devices(
    clock: *const gpuscope_clock,
    devices: *mut *const gpuscope_clock_device,
    count: *mut usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe { answer_list(devices, count, || Ok(&handles::get(clock)?.devices[..])) }
}

/// The power of two at which the counter of an item of `gpuscope_clock_devices` wraps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_clock_valid_bits(
    device: *const gpuscope_clock_device,
    valid_bits: *mut u8,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(valid_bits, || {
            let device = *required(device, "the device")?;
            Ok(with_its_width(device.into()).valid_bits.unwrap_or(64))
        })
    }
}

/// Samples one device's counter. It gives the narrowest of a few validated tries.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_clock_read_sized(
    clock: *const gpuscope_clock,
    driver_uid: u32,
    sample: *mut gpuscope_clock_sample,
    sample_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        sized::answer(sample, sample_size, || {
            let best = best_sample(lock(&handles::get(clock)?.source).as_mut(), driver_uid)?;
            let (host_before_ns, host_after_ns) = best.window();
            Ok(gpuscope_clock_sample {
                device_ticks: best.device_ticks,
                host_before_ns,
                host_after_ns,
            })
        })
    }
}

/// Makes a correlator for a counter that wraps at `valid_bits`, and moves in steps of
/// `resolution_ns` or of one tick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_correlator_create(
    frequency_hz: f64,
    valid_bits: u8,
    resolution_ns: u64,
    correlator: *mut *mut gpuscope_correlator,
) -> gpuscope_status {
    let create = || {
        let correlator = Correlator::new(Timebase::new(frequency_hz, valid_bits, resolution_ns)?);
        handles::create(gpuscope_correlator(Mutex::new(Correlation { correlator, map: None })))
    };
    // SAFETY: the API's contract.
    unsafe { answer(correlator, create) }
}

/// Adds a sample, from `gpuscope_clock_read` or of the caller's own making.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_correlator_add_sized(
    correlator: *const gpuscope_correlator,
    sample: *const gpuscope_clock_sample,
    sample_size: usize,
) -> gpuscope_status {
    call(|| {
        // SAFETY: the API's contract.
        let (correlator, sample) =
            unsafe { (handles::get(correlator)?, sized::read(sample, sample_size, "the sample")?) };
        let gpuscope_clock_sample { device_ticks, host_before_ns, host_after_ns } = sample;
        if host_before_ns > host_after_ns {
            return Err(Error::invalid_argument("the sample's host times are out of order").into());
        }
        let (cpu_ns, mut correlation) = (host_after_ns, lock(&correlator.0));
        let sample = ClockSample {
            device_ticks,
            cpu_ns,
            host_before_ns,
            host_after_ns,
            ..Default::default()
        };
        correlation.correlator.add_sample(&sample);
        correlation.map = None;
        Ok(())
    })
}

/// The host time of `ticks`, with its bound. With no sample it is `GPUSCOPE_STATUS_UNAVAILABLE`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_correlator_convert(
    correlator: *const gpuscope_correlator,
    ticks: u64,
    time: *mut gpuscope_time,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(time, || {
            let Correlation { correlator, map } = &mut *lock(&handles::get(correlator)?.0);
            match map.get_or_insert_with(|| correlator.map()).convert(ticks) {
                None => Err(Error::unavailable(format!("no sample places tick {ticks}")).into()),
                time => Ok(time.into()),
            }
        })
    }
}
