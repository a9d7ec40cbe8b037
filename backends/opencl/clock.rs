//! OpenCL device clocks: `clGetDeviceAndHostTimer` where it works, or else the QUEUED time of a tiny write.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ptr::null_mut;

use opencl_sys::cl_function_types::*;
use opencl_sys::*;

use super::api::{Api, CHANNEL, Loader, entry, failed, lacks_entry};
use super::write_queue::WriteQueue;
use crate::backends::host;
use crate::clock::{ClockSample, SampledDevice};
use crate::embed::joined::agent::untraced;
use crate::{ClockSource, Result};

/// Whether to trust `clGetDeviceAndHostTimer`, by its first answer, and if not, why not.
pub(crate) fn timer_verdict(first_answer: Result<u64, cl_int>) -> Result<(), String> {
    match first_answer {
        Ok(0) => Err("clGetDeviceAndHostTimer gives 0".into()),
        Ok(_) => Ok(()),
        Err(status) => Err(format!("clGetDeviceAndHostTimer fails with {status}")),
    }
}

/// A driver uid is a device's index.
pub(super) struct OpenClClock {
    api: Api,
    /// By index, once a device has been asked about.
    methods: BTreeMap<usize, Result<(), String>>,
    queues: BTreeMap<usize, WriteQueue>,
}

impl OpenClClock {
    pub fn new(api: Api) -> Self {
        Self { api, methods: BTreeMap::new(), queues: BTreeMap::new() }
    }

    fn method(&mut self, index: usize) -> Result<Result<(), String>> {
        if let Some(method) = self.methods.get(&index) {
            return Ok(method.clone());
        }
        let query = format!("first timer answer of {index}");
        let method = timer_verdict(
            self.api.tape.ask_fact(CHANNEL, &query, || first_answer(self.api.loader()?, index))?,
        );
        self.methods.insert(index, method.clone());
        Ok(method)
    }
}

impl ClockSource for OpenClClock {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        let mut devices = Vec::new();
        for (index, device) in self.api.devices()?.into_iter().enumerate() {
            let resolution_ns =
                self.api.tape.ask_fact(CHANNEL, &format!("timer resolution of {index}"), || {
                    let loader = self.api.loader()?;
                    Ok(loader
                        .value::<usize>(
                            loader.device(index)?.1,
                            CL_DEVICE_PROFILING_TIMER_RESOLUTION,
                        )
                        .unwrap_or(0) as u64)
                })?;
            let method = match self.method(index)? {
                Ok(()) => "clGetDeviceAndHostTimer".into(),
                Err(why) => {
                    format!("the host clock around the enqueue of a tiny write, because {why}")
                }
            };
            devices.push(SampledDevice {
                driver_uid: index as u32,
                name: device.name,
                frequency_hz: Some(1e9),
                resolution_ns,
                method,
                valid_bits: None,
            });
        }
        Ok(devices)
    }

    fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
        let index = driver_uid as usize;
        let has_timer = self.method(index)?.is_ok();
        self.api.tape.ask(CHANNEL, &format!("clock of {index}"), || {
            let loader = self.api.loader()?;
            if has_timer {
                return sample_timer(loader, loader.device(index)?.1)
                    .map_err(|status| failed("clGetDeviceAndHostTimer", status));
            }
            let queue = match self.queues.entry(index) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(untraced(|| WriteQueue::new(loader, index))?),
            };
            untraced(|| queue.sample(loader)).ok_or_else(lacks_entry)?
        })
    }
}

fn first_answer(loader: &Loader, index: usize) -> Result<Result<u64, cl_int>> {
    let (platform, device) = loader.device(index)?;
    let mut resolution: cl_ulong = 0;
    // Only a driver of OpenCL 2.1 or later answers this. An older one's table ends before the timer.
    // SAFETY: the type is the entry point's, and the answer is a `cl_ulong`.
    let is_recent = unsafe {
        let ask =
            entry!(loader, "clGetPlatformInfo", clGetPlatformInfo_t).ok_or_else(lacks_entry)?;
        ask(
            platform,
            CL_PLATFORM_HOST_TIMER_RESOLUTION,
            8,
            (&raw mut resolution).cast(),
            null_mut(),
        ) == CL_SUCCESS
    };
    Ok(if is_recent {
        sample_timer(loader, device).map(|sample| sample.device_ticks)
    } else {
        Err(CL_INVALID_OPERATION)
    })
}

/// The runtime's host time is left unread: runtimes disagree about which clock it is.
fn sample_timer(loader: &Loader, device: cl_device_id) -> Result<ClockSample, cl_int> {
    // SAFETY: the type is the entry point's.
    let read = unsafe { entry!(loader, "clGetDeviceAndHostTimer", clGetDeviceAndHostTimer_t) }
        .ok_or(CL_INVALID_OPERATION)?;
    host::sample_around(|| {
        let (mut ticks, mut host_time) = (0, 0);
        // SAFETY: the device is a root device of a driver that has this call.
        match unsafe { read(device, &mut ticks, &mut host_time) } {
            CL_SUCCESS => Ok(ticks),
            status => Err(status),
        }
    })
}
