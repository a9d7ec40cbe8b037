//! Devices, sub-devices and their timers.

use std::ptr;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use opencl_sys::*;

use super::route::{Handle, Route, info, platform_version, text};
use crate::opencl::messages::{ClDevice, ClTimer};
use crate::os::{self, lock};
use crate::process::Process;
use crate::stream::Stream;

pub struct Device {
    pub handle: Handle,
    facts: ClDevice,
    parent: Option<Arc<Device>>,
    route: &'static Route,
}

#[derive(Default)]
pub struct Devices(Mutex<HashMap<Handle, Arc<Device>>>);

impl Device {
    pub fn id(&self) -> u64 {
        self.facts.id
    }

    /// Sends its definition, after those of the devices that it is part of.
    pub fn introduce(&self, stream: &mut Stream) {
        if let Some(parent) = &self.parent {
            parent.introduce(stream);
        }
        stream.send(&self.facts);
    }

    fn has_timer(&self) -> bool {
        self.parent.is_none() && self.facts.timer_ticks != 0
    }
}

impl Devices {
    /// # Safety
    /// `device` is valid.
    pub unsafe fn get(
        &self,
        process: &'static Process,
        route: &'static Route,
        device: cl_device_id,
    ) -> Arc<Device> {
        if let Some(known) = lock(&self.0).get(&device.addr()) {
            return known.clone();
        }
        // SAFETY: the caller vouches for the device.
        let new = Arc::new(unsafe {
            // A forked child has not seen its parent's sub-devices made.
            let parent =
                info::<cl_device_id>(route.next.clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE);
            let parent = parent.filter(|&parent| !parent.is_null() && parent != device);
            describe(
                process,
                route,
                device,
                parent.map(|parent| self.get(process, route, parent)),
                None,
            )
        });
        let device = lock(&self.0).entry(device.addr()).or_insert(new).clone();
        process.with_stream(|stream| device.introduce(stream));
        sample_timer(process, &device);
        device
    }

    /// # Safety
    /// The devices are valid.
    pub unsafe fn partition(
        &self,
        process: &'static Process,
        route: &'static Route,
        parent: cl_device_id,
        parts: &[cl_device_id],
    ) {
        // SAFETY: the caller vouches for the devices.
        let parent = unsafe { self.get(process, route, parent) };
        for (index, &part) in parts.iter().enumerate() {
            // SAFETY: as above.
            let device = Arc::new(unsafe {
                describe(process, route, part, Some(parent.clone()), Some(index))
            });
            process.with_stream(|stream| device.introduce(stream));
            lock(&self.0).insert(part.addr(), device);
        }
    }

    pub fn sample_timers(&self, process: &'static Process) {
        let timed: Vec<_> =
            lock(&self.0).values().filter(|device| device.has_timer()).cloned().collect();
        timed.iter().for_each(|device| sample_timer(process, device));
    }
}

/// # Safety
/// `device` is valid.
unsafe fn describe(
    process: &'static Process,
    route: &'static Route,
    device: cl_device_id,
    parent: Option<Arc<Device>>,
    index: Option<usize>,
) -> Device {
    let (next, ask) = (&route.next, route.next.clGetDeviceInfo);
    // SAFETY: the caller vouches for the device, and each type is the one that the specification gives.
    unsafe {
        let platform = info(ask, device, CL_DEVICE_PLATFORM).unwrap_or(ptr::null_mut());
        let pci = info(ask, device, CL_DEVICE_PCI_BUS_INFO_KHR);
        // Older drivers' tables end before this call, and loaders do not check.
        let may_have_timer =
            parent.is_none() && platform_version(next.clGetPlatformInfo, platform) >= Some((2, 1));
        let timer =
            if may_have_timer { read_timer(route, device) } else { Err(CL_INVALID_OPERATION) };
        let facts = ClDevice {
            id: process.new_id(),
            parent: parent.as_ref().map_or(0, |parent| parent.id()),
            index: index.or_else(|| index_in_platform(route, platform, device)).unwrap_or(0) as u64,
            platform: text(next.clGetPlatformInfo, platform, CL_PLATFORM_NAME).unwrap_or_default(),
            name: text(ask, device, CL_DEVICE_NAME).unwrap_or_default(),
            pci_address: pci.map_or_else(
                String::new,
                |[domain, bus, slot, function]: [cl_uint; 4]| {
                    format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}")
                },
            ),
            compute_units: info::<cl_uint>(ask, device, CL_DEVICE_MAX_COMPUTE_UNITS)
                .unwrap_or(0)
                .into(),
            timer_resolution_ns: info::<usize>(ask, device, CL_DEVICE_PROFILING_TIMER_RESOLUTION)
                .unwrap_or(0) as u64,
            timer_ticks: timer.unwrap_or(0),
            timer_error: timer.err().unwrap_or(0).unsigned_abs().into(),
        };
        Device { handle: device.addr(), facts, parent, route }
    }
}

/// # Safety
/// `platform` is valid.
unsafe fn index_in_platform(
    route: &Route,
    platform: cl_platform_id,
    device: cl_device_id,
) -> Option<usize> {
    let mut devices = [ptr::null_mut(); 256];
    // SAFETY: the array has the length that is passed.
    unsafe {
        route.next.clGetDeviceIDs?(
            platform,
            CL_DEVICE_TYPE_ALL,
            256,
            devices.as_mut_ptr(),
            ptr::null_mut(),
        )
    };
    devices.iter().position(|&listed| listed == device)
}

/// The runtime's host time is left unread: runtimes disagree about which clock it is.
///
/// # Safety
/// `device` is valid, and of OpenCL 2.1 or later.
unsafe fn read_timer(route: &Route, device: cl_device_id) -> Result<u64, cl_int> {
    let (read, mut ticks, mut host) =
        (route.next.clGetDeviceAndHostTimer.ok_or(CL_INVALID_OPERATION)?, 0, 0);
    // SAFETY: the caller vouches for the device.
    match unsafe { read(device, &mut ticks, &mut host) } {
        CL_SUCCESS => Ok(ticks),
        error => Err(error),
    }
}

fn sample_timer(process: &'static Process, device: &Device) {
    let sample = |_| {
        let before_ns = os::now_ns();
        // SAFETY: a whole device stays valid for the life of the process, and this one has answered before.
        let ticks = unsafe { read_timer(device.route, device.handle as cl_device_id) }.ok()?;
        Some(ClTimer {
            device: device.id(),
            ticks,
            before_ns,
            after_ns: os::now_ns(),
            boottime_ns: os::boottime_ns(),
        })
    };
    // The first try warms the caches.
    let tries = if device.has_timer() { 0..3 } else { 0..0 };
    if let Some(best) =
        tries.filter_map(sample).min_by_key(|timer| timer.after_ns - timer.before_ns)
    {
        process.send(&best);
    }
}
