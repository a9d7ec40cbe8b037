//! Devices, sub-devices and their timers.
//!
//! A device is described once, when its first queue is made. A sub-device is described when it is
//! made, since only then is its place in the partition known, and it may have a released one's address.

use std::ptr;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use opencl_sys::*;

use super::dispatch::Dispatch;
use super::messages::{ClDevice, ClTimer};
use super::pci;
use super::query::{Handle, info, info_text, platform_version};
use crate::os::{self, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;
use crate::stream::Stream;

static DEVICES: PerProcess<Devices> = PerProcess::new();

#[derive(Default)]
struct Devices(Mutex<HashMap<Handle, Arc<Device>>>);

impl ApiState for Devices {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self::default()
    }
}

pub struct Device {
    pub handle: Handle,
    pub parent: Option<Arc<Device>>,
    facts: ClDevice,
    dispatch: &'static Dispatch,
}

impl Device {
    pub fn id(&self) -> u64 {
        self.facts.id
    }

    /// Sends its definition, after those of the devices that it is part of.
    pub fn define(&self, stream: &mut Stream) {
        if let Some(parent) = &self.parent {
            parent.define(stream);
        }
        stream.send(&self.facts);
    }

    /// Sends the tightest of a few readings, since the first warms the caches.
    fn sample_timer(&self, process: &Process) {
        if self.facts.timer_ticks == 0 {
            return;
        }
        let readings = (0..3).filter_map(|_| self.timer_reading());
        if let Some(best) = readings.min_by_key(|reading| reading.after_ns - reading.before_ns) {
            process.send(&best);
        }
    }

    fn timer_reading(&self) -> Option<ClTimer> {
        let before_ns = os::now_ns();
        // SAFETY: only a whole device has a timer. It stays valid for ever, and has answered before.
        let ticks = unsafe { read_timer(self.dispatch, self.handle as cl_device_id) }.ok()?;
        let after_ns = os::now_ns();
        let boottime_ns = os::boottime_ns();
        Some(ClTimer { device: self.id(), ticks, before_ns, after_ns, boottime_ns })
    }
}

/// The device with this handle, which is described if it is new.
///
/// # Safety
/// `handle` is valid.
pub unsafe fn get(
    process: &'static Process,
    dispatch: &'static Dispatch,
    handle: cl_device_id,
) -> Arc<Device> {
    let devices = &DEVICES.get(process).0;
    if let Some(known) = lock(devices).get(&handle.addr()) {
        return known.clone();
    }
    // A forked child has not seen its parent's sub-devices made.
    // SAFETY: the caller vouches for the device.
    let parent = unsafe { info(dispatch.next.clGetDeviceInfo, handle, CL_DEVICE_PARENT_DEVICE) };
    let parent = parent.filter(|&parent: &cl_device_id| !parent.is_null() && parent != handle);
    // SAFETY: a sub-device keeps its parent.
    let parent = parent.map(|parent| unsafe { get(process, dispatch, parent) });
    // SAFETY: the caller vouches for the device.
    let new = unsafe { describe(process, dispatch, handle, parent) };
    let device = lock(devices).entry(handle.addr()).or_insert(Arc::new(new)).clone();
    process.with_stream(|stream| device.define(stream));
    device.sample_timer(process);
    device
}

/// # Safety
/// The devices are valid.
pub unsafe fn partitioned(
    process: &'static Process,
    dispatch: &'static Dispatch,
    parent: cl_device_id,
    parts: &[cl_device_id],
) {
    // SAFETY: the caller vouches for the devices.
    let parent = unsafe { get(process, dispatch, parent) };
    for (index, &part) in parts.iter().enumerate() {
        // SAFETY: as above.
        let mut device = unsafe { describe(process, dispatch, part, Some(parent.clone())) };
        device.facts.index = index as u64;
        process.with_stream(|stream| device.define(stream));
        lock(&DEVICES.get(process).0).insert(part.addr(), Arc::new(device));
    }
}

pub fn sample_timers(process: &'static Process) {
    let known = lock(&DEVICES.get(process).0);
    let mut devices = Vec::new();
    if devices.try_reserve(known.len()).is_err() {
        return;
    }
    devices.extend(known.values().cloned());
    drop(known);
    for device in devices {
        device.sample_timer(process);
    }
}

/// # Safety
/// `handle` is valid.
unsafe fn describe(
    process: &Process,
    dispatch: &'static Dispatch,
    handle: cl_device_id,
    parent: Option<Arc<Device>>,
) -> Device {
    let ask = dispatch.next.clGetDeviceInfo;
    let ask_platform = dispatch.next.clGetPlatformInfo;
    // SAFETY: the caller vouches for the device, and each type is the specification's.
    let platform = unsafe { info(ask, handle, CL_DEVICE_PLATFORM) }.unwrap_or(ptr::null_mut());
    // SAFETY: as above.
    let mut facts = unsafe {
        let compute_units: Option<cl_uint> = info(ask, handle, CL_DEVICE_MAX_COMPUTE_UNITS);
        let resolution: Option<usize> = info(ask, handle, CL_DEVICE_PROFILING_TIMER_RESOLUTION);
        ClDevice {
            id: process.new_id(),
            parent: parent.as_ref().map_or(0, |parent| parent.id()),
            index: index_in_platform(dispatch, platform, handle).unwrap_or(0) as u64,
            platform: info_text(ask_platform, platform, CL_PLATFORM_NAME).unwrap_or_default(),
            name: info_text(ask, handle, CL_DEVICE_NAME).unwrap_or_default(),
            pci_address: pci_address(dispatch, handle).unwrap_or_default(),
            compute_units: compute_units.unwrap_or(0).into(),
            timer_resolution_ns: resolution.unwrap_or(0) as u64,
            ..ClDevice::default()
        }
    };

    let mut timer = Err(CL_INVALID_OPERATION);
    // Older drivers' tables end before the timer, and loaders do not check.
    // SAFETY: the platform is the device's.
    if parent.is_none() && unsafe { platform_version(ask_platform, platform) } >= Some((2, 1)) {
        // SAFETY: the version has been checked.
        timer = unsafe { read_timer(dispatch, handle) };
    }
    match timer {
        Ok(ticks) => facts.timer_ticks = ticks,
        Err(error) => facts.timer_error = error.unsigned_abs().into(),
    }
    Device { handle: handle.addr(), parent, facts, dispatch }
}

/// # Safety
/// `device` is valid.
unsafe fn pci_address(dispatch: &Dispatch, device: cl_device_id) -> Option<String> {
    let ask = dispatch.next.clGetDeviceInfo?;
    let [domain, bus, slot, function] = pci::address(|name, words| {
        let size = size_of_val(words);
        // SAFETY: the caller vouches for the device, and the words have the size that is passed.
        unsafe { ask(device, name, size, words.as_mut_ptr().cast(), ptr::null_mut()) == CL_SUCCESS }
    })?;
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"))
}

/// # Safety
/// `platform` is valid.
unsafe fn index_in_platform(
    dispatch: &Dispatch,
    platform: cl_platform_id,
    device: cl_device_id,
) -> Option<usize> {
    const ROOM: cl_uint = 256;
    let list = dispatch.next.clGetDeviceIDs?;
    let mut devices = [ptr::null_mut(); ROOM as usize];
    // SAFETY: the array has the length that is passed.
    unsafe { list(platform, CL_DEVICE_TYPE_ALL, ROOM, devices.as_mut_ptr(), ptr::null_mut()) };
    devices.iter().position(|&listed| listed == device)
}

/// The runtime's host time is left unread: runtimes disagree about which clock it is.
///
/// # Safety
/// `device` is valid, and of OpenCL 2.1 or later.
unsafe fn read_timer(dispatch: &Dispatch, device: cl_device_id) -> Result<u64, cl_int> {
    let read = dispatch.next.clGetDeviceAndHostTimer.ok_or(CL_INVALID_OPERATION)?;
    let mut ticks = 0;
    // SAFETY: the caller vouches for the device.
    match unsafe { read(device, &mut ticks, &mut 0) } {
        CL_SUCCESS => Ok(ticks),
        error => Err(error),
    }
}
