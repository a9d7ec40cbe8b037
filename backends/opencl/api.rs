//! The OpenCL transport: the loader's entry points, and the raw answers about devices.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

use libloading::Library;
use opencl_sys::*;
use serde::{Deserialize, Serialize};

use super::pci;
use crate::backends::library;
use crate::backends::tape::Tape;
use crate::embed::joined::agent::untraced;
use crate::{Error, Result};

pub(super) const CHANNEL: &str = "opencl";

/// The most platforms, devices of one platform, or sub-devices of one device that are listed.
const MAX_HANDLES: usize = 512;
const MAX_TEXT_BYTES: usize = 1024;

type GetInfo = unsafe extern "C" fn(*mut c_void, cl_uint, usize, *mut c_void, *mut usize) -> cl_int;
type GetPlatforms = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
type GetDevices = unsafe extern "C" fn(
    cl_platform_id,
    cl_device_type,
    cl_uint,
    *mut cl_device_id,
    *mut cl_uint,
) -> cl_int;

/// Looks up an entry point by the name of its type in `opencl-sys`.
macro_rules! entry {
    ($loader:expr, $name:literal, $type:ty) => {
        $loader.library.get::<$type>($name).ok().and_then(|entry| *entry)
    };
}
pub(super) use entry;

/// What a driver says of one device or sub-device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DeviceInfo {
    pub platform: String,
    pub name: String,
    pub device_type: cl_device_type,
    pub compute_units: Option<u32>,
    pub global_memory_bytes: Option<u64>,
    pub host_unified_memory: Option<bool>,
    /// Domain, bus, device and function.
    pub pci: Option<[u32; 4]>,
}

#[derive(Clone, Copy)]
struct Handle(*mut c_void);

// SAFETY: platforms and root devices are never freed, and OpenCL's queries are thread safe.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// The loader, for use inside [`Tape::ask`].
pub(super) struct Loader {
    /// For entry points that an older loader may lack.
    pub library: &'static Library,
    get_platforms: GetPlatforms,
    get_platform_info: GetInfo,
    get_devices: GetDevices,
    get_device_info: GetInfo,
    /// Each root device, after its platform.
    roots: OnceLock<Result<Vec<(Handle, Handle)>>>,
}

/// The queries of the backend, each through the tape. Devices go by their index.
#[derive(Clone)]
pub(super) struct Api {
    pub tape: Tape,
    loader: Option<Arc<Loader>>,
}

impl Api {
    pub fn load(tape: &Tape) -> Result<Self> {
        let remedy = "install an OpenCL loader (ocl-icd-libopencl1) and your GPU's OpenCL driver";
        let loader = library::load(tape, CHANNEL, "libOpenCL.so.1", remedy, |library| {
            // SAFETY: each type is the entry point's signature in the OpenCL specification.
            unsafe {
                Ok(Arc::new(Loader {
                    library,
                    get_platforms: *library.get("clGetPlatformIDs")?,
                    get_platform_info: *library.get("clGetPlatformInfo")?,
                    get_devices: *library.get("clGetDeviceIDs")?,
                    get_device_info: *library.get("clGetDeviceInfo")?,
                    roots: OnceLock::new(),
                }))
            }
        })?;
        Ok(Self { tape: tape.clone(), loader })
    }

    pub fn loader(&self) -> Result<&Loader> {
        self.loader.as_deref().ok_or_else(library::not_loaded)
    }

    /// The root devices of every platform. Having none is an error.
    pub fn devices(&self) -> Result<Vec<DeviceInfo>> {
        self.tape.ask_fact(CHANNEL, "devices", || {
            let loader = self.loader()?;
            let roots = loader.roots()?.iter();
            Ok(roots.map(|&(platform, device)| loader.describe(platform, device)).collect())
        })
    }

    /// The parts that a root device splits into: its affinity domains, or else its compute units.
    pub fn sub_devices(&self, index: usize) -> Result<Vec<DeviceInfo>> {
        let query = format!("sub-devices of {index}");
        // They are made only to be described, so a recording must not take them for the program's.
        self.tape.ask_fact(CHANNEL, &query, || untraced(|| self.loader()?.sub_devices(index)))
    }
}

impl Loader {
    /// The platform and the handle of the root device `index`.
    pub fn device(&self, index: usize) -> Result<(cl_platform_id, cl_device_id)> {
        let root = self.roots()?.get(index).map(|(platform, device)| (platform.0, device.0));
        root.ok_or_else(|| Error::out_of_range(format!("there is no OpenCL device {index}")))
    }

    fn roots(&self) -> Result<&[(Handle, Handle)]> {
        self.roots.get_or_init(|| self.find_roots()).as_deref().map_err(Error::clone)
    }

    fn find_roots(&self) -> Result<Vec<(Handle, Handle)>> {
        let mut roots = Vec::new();
        // SAFETY: `handles` passes a buffer of the length that it states.
        let platforms =
            handles(|room, out, count| unsafe { (self.get_platforms)(room, out, count) });
        let mut status = platforms.as_ref().err().copied();
        for platform in platforms.unwrap_or_default() {
            // SAFETY: as above, on a platform that the loader gave.
            let devices = handles(|room, out, count| unsafe {
                (self.get_devices)(platform.0, CL_DEVICE_TYPE_ALL, room, out, count)
            });
            match devices {
                Ok(devices) => roots.extend(devices.into_iter().map(|device| (platform, device))),
                Err(code) => status = Some(code),
            }
        }
        if roots.is_empty() {
            let status = status.map_or(String::new(), |code| format!(" (status {code})"));
            return Err(Error::unavailable(format!("the OpenCL loader finds no device{status}"))
                .with_remedy("install your GPU's OpenCL driver, or PoCL for the CPU"));
        }
        Ok(roots)
    }

    fn sub_devices(&self, index: usize) -> Result<Vec<DeviceInfo>> {
        let (platform, device) = self.device(index)?;
        // SAFETY: the types are opencl-sys's for these entry points.
        let entries = unsafe {
            (
                entry!(self, "clCreateSubDevices", cl_function_types::clCreateSubDevices_t),
                entry!(self, "clReleaseDevice", cl_function_types::clReleaseDevice_t),
            )
        };
        // Only a driver of OpenCL 1.2 or later answers this, and so has the entry points.
        let most = self.value::<u32>(device, CL_DEVICE_PARTITION_MAX_SUB_DEVICES).unwrap_or(0);
        let (2.., (Some(create), Some(release))) = (most, entries) else {
            return Ok(Vec::new());
        };
        let units = self.value::<u32>(device, CL_DEVICE_MAX_COMPUTE_UNITS).unwrap_or(1);
        let units_each = units.div_ceil(most.min(MAX_HANDLES as u32));
        let schemes: [[cl_device_partition_property; 3]; 2] = [
            [
                CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN as _,
                CL_DEVICE_AFFINITY_DOMAIN_NEXT_PARTITIONABLE as _,
                0,
            ],
            [CL_DEVICE_PARTITION_EQUALLY as _, units_each as _, 0],
        ];
        let parts = schemes.iter().find_map(|scheme| {
            // SAFETY: the scheme ends in zero, and `handles` passes a buffer of the stated length.
            handles(|room, out, count| unsafe { create(device, scheme.as_ptr(), room, out, count) })
                .ok()
        });
        let describe_and_release = |part: Handle| {
            let info = self.describe(Handle(platform), part);
            // SAFETY: this is the only reference to a sub-device that was just created.
            unsafe { release(part.0) };
            info
        };
        Ok(parts.into_iter().flatten().map(describe_and_release).collect())
    }

    fn describe(&self, platform: Handle, device: Handle) -> DeviceInfo {
        let unified = self.value::<cl_bool>(device.0, CL_DEVICE_HOST_UNIFIED_MEMORY);
        DeviceInfo {
            platform: text(self.get_platform_info, platform, CL_PLATFORM_NAME),
            name: text(self.get_device_info, device, CL_DEVICE_NAME),
            device_type: self.value(device.0, CL_DEVICE_TYPE).unwrap_or(0),
            compute_units: self.value(device.0, CL_DEVICE_MAX_COMPUTE_UNITS),
            global_memory_bytes: self.value(device.0, CL_DEVICE_GLOBAL_MEM_SIZE),
            host_unified_memory: unified.map(|unified| unified != CL_FALSE),
            pci: pci::address(|name, words| self.fill(device.0, name, words)),
        }
    }

    /// A property of fixed size, if the device has it. `T` is an integer or an array of them.
    pub fn value<T: Copy + Default>(&self, device: cl_device_id, name: cl_uint) -> Option<T> {
        let mut value = [T::default()];
        self.fill(device, name, &mut value).then_some(value[0])
    }

    /// Returns whether the device has the property. `T` is an integer or an array of them.
    fn fill<T: Copy>(&self, device: cl_device_id, name: cl_uint, values: &mut [T]) -> bool {
        let size = size_of_val(values);
        let output = values.as_mut_ptr().cast();
        // SAFETY: the driver writes at most the stated size, and any bits are a valid `T`.
        unsafe { (self.get_device_info)(device, name, size, output, null_mut()) == CL_SUCCESS }
    }
}

pub(super) fn failed(call: &str, status: cl_int) -> Error {
    Error::unavailable(format!("{call} fails with {status}"))
}

pub(super) fn lacks_entry() -> Error {
    Error::unimplemented("the OpenCL loader lacks a call that reading a clock needs")
}

/// Calls a query that lists handles: once for their number, once for the list.
fn handles(
    query: impl Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> cl_int,
) -> Result<Vec<Handle>, cl_int> {
    let check = |status| if status == CL_SUCCESS { Ok(()) } else { Err(status) };
    let mut count = 0;
    check(query(0, null_mut(), &mut count))?;
    let mut list = vec![null_mut(); (count as usize).min(MAX_HANDLES)];
    if !list.is_empty() {
        check(query(list.len() as cl_uint, list.as_mut_ptr(), null_mut()))?;
    }
    Ok(list.into_iter().filter(|handle| !handle.is_null()).map(Handle).collect())
}

fn text(get_info: GetInfo, object: Handle, name: cl_uint) -> String {
    let mut bytes = [0u8; MAX_TEXT_BYTES];
    // SAFETY: the driver writes at most the stated size.
    unsafe { get_info(object.0, name, bytes.len(), bytes.as_mut_ptr().cast(), null_mut()) };
    library::c_text(&bytes)
}
