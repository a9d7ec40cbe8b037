//! The profiler, and the devices, queues, labels, zones and numbers that a runtime registers with it.

use std::ffi::c_char;

use super::boundary::{self, answer, call};
use super::{clocks, gpuscope_status, gpuscope_tape, gpuscope_topology, handles, sized};
use crate::backends::plugin::abi::gpuscope_clock_device;
use crate::backends::plugin::stated_clock;
use crate::embed::{Device, DeviceClock, Label, Number, Profiler, ProfilerOptions, Queue, Zone};
use crate::profile;

/// A runtime's way into gpuscope. It records nothing until a session starts.
pub struct gpuscope_profiler(pub(super) Profiler);

/// A device of the runtime.
pub struct gpuscope_device(pub(super) Device);

/// A queue or stream of the runtime.
pub struct gpuscope_queue(pub(super) Queue);

/// The name of a range or of an argument.
pub struct gpuscope_label(pub(super) Label);

/// A named part of the work on a GPU, such as a frame or a pass, at its place among the others.
pub struct gpuscope_zone(pub(super) Zone);

/// The name and unit of a number that commands can carry, such as their triangles.
pub struct gpuscope_number(pub(super) Number);

/// A device, and the counter whose raw ticks its commands carry. Unset fields are zero.
#[repr(C)]
pub struct gpuscope_device_info {
    /// Its name.
    pub name: *const c_char,
    /// The API that drives it, such as `opencl`.
    pub api: *const c_char,
    /// Its PCI address, as `0000:03:00.0`.
    pub pci_address: *const c_char,
    /// Its place among the devices of its API.
    pub index: u32,
    /// An item of `gpuscope_clock_devices`, which sessions then sample. It gives the rate, the step
    /// and the width.
    pub sampled_clock: *const gpuscope_clock_device,
    /// The counter's nominal rate. With zero it is measured from the samples.
    pub frequency_hz: f64,
    /// The counter's step, where it is coarser than one tick.
    pub resolution_ns: u64,
    /// The counter wraps at two to this power. Zero means that of `sampled_clock`, or else 64.
    pub valid_bits: u8,
    /// The ticks are already nanoseconds of the host clock.
    pub is_host_clock: bool,
}

/// Makes a profiler whose threads each get a ring of `ring_records`, or with zero, of 65,536.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_profiler_create(
    ring_records: usize,
    profiler: *mut *mut gpuscope_profiler,
) -> gpuscope_status {
    let create = || {
        let mut options = ProfilerOptions::default();
        if ring_records != 0 {
            options.ring_records = ring_records;
        }
        handles::create(gpuscope_profiler(Profiler::with_options(options)))
    };
    // SAFETY: the API's contract.
    unsafe { answer(profiler, create) }
}

/// Makes a profiler whose replay of `tape` writes the same profile as its capture, byte for byte.
/// Its sessions start no thread. With a null tape it is an ordinary profiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_tape_profiler(
    tape: *const gpuscope_tape,
    profiler: *mut *mut gpuscope_profiler,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(profiler, || {
            let made = handles::get_optional(tape)?.map(|tape| tape.0.profiler());
            handles::create(gpuscope_profiler(made.unwrap_or_default()))
        })
    }
}

/// Gives the word that `gpuscope_is_recording` reads. It lasts as long as the profiler's handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_profiler_switch(
    profiler: *const gpuscope_profiler,
    profiler_switch: *mut *const u32,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(profiler_switch, || Ok(handles::get(profiler)?.0.switch().as_ptr().cast_const()))
    }
}

/// Gives the calling thread its ring now. Otherwise its first record does, which is the only time
/// that recording allocates or locks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_profiler_attach_thread(
    profiler: *const gpuscope_profiler,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| unsafe { handles::get(profiler) }.map(|profiler| profiler.0.attach_thread()))
}

/// Names the calling thread, in this profile and in those that begin while the thread runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_profiler_name_thread(
    profiler: *const gpuscope_profiler,
    name: *const c_char,
) -> gpuscope_status {
    call(|| {
        // SAFETY: the API's contract.
        unsafe { handles::get(profiler)?.0.name_thread(&boundary::text(name, "the name")?) };
        Ok(())
    })
}

/// Adds the machine's topology to this profile and to later ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_profiler_add_topology(
    profiler: *const gpuscope_profiler,
    topology: *const gpuscope_topology,
) -> gpuscope_status {
    call(|| {
        // SAFETY: the API's contract.
        unsafe { handles::get(profiler)?.0.add_topology(&handles::get(topology)?.topology) };
        Ok(())
    })
}

/// Registers a device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_device_create_sized(
    profiler: *const gpuscope_profiler,
    info: *const gpuscope_device_info,
    device: *mut *mut gpuscope_device,
    info_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(device, || {
            let profiler = handles::get(profiler)?;
            let info = sized::read(info, info_size, "the device's info")?;
            let clock = match info.sampled_clock.as_ref() {
                Some(listed) => {
                    let mut sampled = clocks::with_its_width((*listed).into());
                    if info.valid_bits != 0 {
                        sampled.valid_bits = Some(info.valid_bits);
                    }
                    DeviceClock::sampled(&sampled)
                }
                None => stated_clock(
                    info.is_host_clock,
                    info.frequency_hz,
                    info.valid_bits,
                    info.resolution_ns,
                )?,
            };
            let described = profile::DeviceInfo {
                name: boundary::text(info.name, "the device's name")?,
                api: boundary::optional_text(info.api).unwrap_or_default(),
                pci_address: boundary::optional_text(info.pci_address),
                index: info.index,
                ..Default::default()
            };
            handles::create(gpuscope_device(profiler.0.device_with(described, clock)))
        })
    }
}

/// Registers a queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_queue_create(
    device: *const gpuscope_device,
    name: *const c_char,
    out_of_order: bool,
    queue: *mut *mut gpuscope_queue,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(queue, || {
            let (device, name) = (&handles::get(device)?.0, boundary::text(name, "the name")?);
            let register = if out_of_order { Device::out_of_order_queue } else { Device::queue };
            handles::create(gpuscope_queue(register(device, &name)))
        })
    }
}

/// The number that profiles and callbacks know a queue by.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_queue_id(
    queue: *const gpuscope_queue,
    id: *mut u32,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe { answer(id, || Ok(handles::get(queue)?.0.id().0)) }
}

/// Registers a name for ranges or arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_label_create(
    profiler: *const gpuscope_profiler,
    text: *const c_char,
    label: *mut *mut gpuscope_label,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(label, || {
            let profiler = &handles::get(profiler)?.0;
            handles::create(gpuscope_label(profiler.label(&boundary::text(text, "the text")?)))
        })
    }
}

/// Registers an outermost zone. A second handle of the same name is the same zone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_zone_create(
    profiler: *const gpuscope_profiler,
    name: *const c_char,
    zone: *mut *mut gpuscope_zone,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(zone, || {
            let profiler = &handles::get(profiler)?.0;
            handles::create(gpuscope_zone(profiler.zone(&boundary::text(name, "the name")?)))
        })
    }
}

/// Registers a zone inside another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_zone_create_inside(
    parent: *const gpuscope_zone,
    name: *const c_char,
    zone: *mut *mut gpuscope_zone,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(zone, || {
            let parent = &handles::get(parent)?.0;
            handles::create(gpuscope_zone(parent.zone(&boundary::text(name, "the name")?)))
        })
    }
}

/// Registers the name of a number. `unit` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_number_create(
    profiler: *const gpuscope_profiler,
    name: *const c_char,
    unit: *const c_char,
    number: *mut *mut gpuscope_number,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(number, || {
            let (profiler, name) = (&handles::get(profiler)?.0, boundary::text(name, "the name")?);
            let unit = boundary::optional_text(unit).unwrap_or_default();
            handles::create(gpuscope_number(profiler.number(&name, &unit)))
        })
    }
}
