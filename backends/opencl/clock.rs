//! OpenCL device clocks: `clGetDeviceAndHostTimer` where it works, or else the QUEUED time of a tiny write.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use opencl_sys::cl_function_types::*;
use opencl_sys::*;

use super::api::{Api, CHANNEL, Loader};
use crate::backends::host;
use crate::clock::{ClockSample, SampledDevice};
use crate::{ClockSource, Error, Result};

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
    methods: Vec<Option<Result<(), String>>>,
    queues: Vec<(usize, WriteQueue)>,
}

/// Looks up an entry point by the name of its type in `opencl-sys`.
macro_rules! entry {
    ($loader:expr, $name:literal, $type:ty) => {
        $loader.library.get::<$type>($name).ok().and_then(|entry| *entry)
    };
}

impl OpenClClock {
    pub fn new(api: Api) -> Self {
        Self { api, methods: Vec::new(), queues: Vec::new() }
    }

    fn method(&mut self, index: usize) -> Result<Result<(), String>> {
        if let Some(Some(method)) = self.methods.get(index) {
            return Ok(method.clone());
        }
        let query = format!("first timer answer of {index}");
        let method = timer_verdict(
            self.api.tape.ask_fact(CHANNEL, &query, || first_answer(self.api.loader()?, index))?,
        );
        self.methods.resize(self.methods.len().max(index + 1), None);
        self.methods[index] = Some(method.clone());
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
            if !self.queues.iter().any(|(known, _)| *known == index) {
                self.queues.push((index, WriteQueue::new(loader, index)?));
            }
            let queue = self.queues.iter().find(|(known, _)| *known == index);
            queue.and_then(|(_, queue)| queue.sample(loader)).ok_or_else(lacks_entry)?
        })
    }
}

fn failed(call: &str, status: cl_int) -> Error {
    Error::unavailable(format!("{call} fails with {status}"))
}

fn lacks_entry() -> Error {
    Error::unimplemented("the OpenCL loader lacks a call that reading a clock needs")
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

/// An object that is released when dropped.
struct Owned(*mut c_void, unsafe extern "C" fn(*mut c_void) -> cl_int);

// SAFETY: OpenCL objects can be used from any thread.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: this is our one reference, and the function is the release of its type.
            unsafe { self.1(self.0) };
        }
    }
}

/// A marker would be lighter, but some runtimes give markers no times.
struct WriteQueue {
    buffer: Owned,
    queue: Owned,
    _context: Owned,
}

impl WriteQueue {
    fn new(loader: &Loader, index: usize) -> Result<Self> {
        let (platform, device) = loader.device(index)?;
        let (properties, mut status) =
            ([CL_CONTEXT_PLATFORM, platform as cl_context_properties, 0], CL_SUCCESS);
        // SAFETY: each type is its entry point's, the properties end in zero, and a null context is refused.
        let mut create = || unsafe {
            let context = entry!(loader, "clCreateContext", clCreateContext_t)?(
                properties.as_ptr(),
                1,
                &device,
                None,
                null_mut(),
                &mut status,
            );
            let context = Owned(context, entry!(loader, "clReleaseContext", clReleaseContext_t)?);
            let queue = match context.0.is_null() {
                true => null_mut(),
                false => entry!(loader, "clCreateCommandQueue", clCreateCommandQueue_t)?(
                    context.0,
                    device,
                    CL_QUEUE_PROFILING_ENABLE,
                    &mut status,
                ),
            };
            let buffer = match queue.is_null() {
                true => null_mut(),
                false => entry!(loader, "clCreateBuffer", clCreateBuffer_t)?(
                    context.0,
                    CL_MEM_READ_WRITE,
                    4,
                    null_mut(),
                    &mut status,
                ),
            };
            Some(Self {
                buffer: Owned(buffer, entry!(loader, "clReleaseMemObject", clReleaseMemObject_t)?),
                queue: Owned(
                    queue,
                    entry!(loader, "clReleaseCommandQueue", clReleaseCommandQueue_t)?,
                ),
                _context: context,
            })
        };
        let created = create().ok_or_else(lacks_entry)?;
        if status == CL_SUCCESS {
            Ok(created)
        } else {
            Err(failed("making a profiling queue", status))
        }
    }

    /// `None` if the loader lacks a call.
    fn sample(&self, loader: &Loader) -> Option<Result<ClockSample>> {
        static ZEROS: [u8; 4] = [0; 4];
        // SAFETY: each type is its entry point's, the queue is ours, and the answer is a `cl_ulong`.
        unsafe {
            let enqueue = entry!(loader, "clEnqueueWriteBuffer", clEnqueueWriteBuffer_t)?;
            let wait = entry!(loader, "clWaitForEvents", clWaitForEvents_t)?;
            let read = entry!(loader, "clGetEventProfilingInfo", clGetEventProfilingInfo_t)?;
            let mut event = Owned(null_mut(), entry!(loader, "clReleaseEvent", clReleaseEvent_t)?);
            let check = |status| {
                if status == CL_SUCCESS { Ok(0) } else { Err(failed("timing a write", status)) }
            };
            Some(
                host::sample_around(|| {
                    check(enqueue(
                        self.queue.0,
                        self.buffer.0,
                        CL_FALSE,
                        0,
                        4,
                        ZEROS.as_ptr().cast(),
                        0,
                        null(),
                        &mut event.0,
                    ))
                })
                .and_then(|mut sample| {
                    check(wait(1, &event.0))?;
                    check(read(
                        event.0,
                        CL_PROFILING_COMMAND_QUEUED,
                        8,
                        (&raw mut sample.device_ticks).cast(),
                        null_mut(),
                    ))?;
                    Ok(sample)
                }),
            )
        }
    }
}
