//! Programs, and the names and resources of their kernels.

use std::ffi::{CStr, c_char};
use std::hash::Hasher;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use opencl_sys::*;
use twox_hash::XxHash64;

use super::route::{Handle, Route, bytes, info, text};
use crate::opencl::messages::{ClKernel, ClProgram};
use crate::os::{escaped, lock};
use crate::process::Process;

#[derive(Default)]
pub struct Programs {
    /// An entry outlives its program, until another program takes the address.
    by_handle: Mutex<HashMap<Handle, Program>>,
    /// Grows with each new kernel, which can have the address of one that was released.
    generation: AtomicU64,
}

#[derive(Clone, Default)]
struct Program {
    /// Its id is zero until one of its kernels is launched.
    facts: ClProgram,
    /// The id of each kernel on each device.
    kernels: HashMap<(String, Handle), u64>,
}

/// XXH64 of the parts, one after the other.
pub fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = XxHash64::with_seed(0);
    parts.into_iter().for_each(|part| hasher.write(part));
    hasher.finish()
}

impl Programs {
    pub fn inherited(&self) -> Self {
        let fresh = |(handle, program): (&Handle, &Program)| {
            (
                *handle,
                Program {
                    facts: ClProgram { id: 0, ..program.facts.clone() },
                    ..Program::default()
                },
            )
        };
        let by_handle =
            self.by_handle.try_lock().map(|programs| programs.iter().map(fresh).collect());
        Self { by_handle: Mutex::new(by_handle.unwrap_or_default()), ..Self::default() }
    }

    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn kernel_created(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    pub fn created(&self, program: cl_program, facts: ClProgram) {
        if !program.is_null() {
            lock(&self.by_handle).insert(program.addr(), Program { facts, ..Program::default() });
        }
    }

    /// What is known of a program, as it stands before a build with `options`.
    ///
    /// # Safety
    /// The arguments are the program's own to a build call.
    pub unsafe fn before_build(
        &self,
        route: &Route,
        program: cl_program,
        options: *const c_char,
    ) -> ClProgram {
        // SAFETY: the runtime checks the handle as it would for the build, and the options are a C string.
        let (source, options) = unsafe {
            (bytes(route.next.clGetProgramInfo, program, CL_PROGRAM_SOURCE), options_of(options))
        };
        let of_source =
            source.filter(|source| !source.is_empty()).map(|source| hash([&source[..]]));
        ClProgram {
            hash: of_source.or_else(|| self.facts_of(program).hash),
            options,
            ..ClProgram::default()
        }
    }

    /// A linked program's hash covers its inputs and their options, and its time includes theirs.
    ///
    /// # Safety
    /// `options` is null or a C string.
    pub unsafe fn linked_from(
        &self,
        inputs: &[cl_program],
        options: *const c_char,
        link_ns: Option<u64>,
    ) -> ClProgram {
        let inputs: Vec<_> = inputs.iter().map(|&input| self.facts_of(input)).collect();
        let described: Option<String> = inputs
            .iter()
            .map(|input| Some(format!("{:x} {}\n", input.hash?, input.options)))
            .collect();
        ClProgram {
            id: 0,
            hash: described.map(|described| hash([described.as_bytes()])),
            // SAFETY: the caller vouches for the options.
            options: unsafe { options_of(options) },
            build_ns: inputs.iter().map(|input| input.build_ns).chain([link_ns]).sum(),
        }
    }

    fn facts_of(&self, program: cl_program) -> ClProgram {
        lock(&self.by_handle)
            .get(&program.addr())
            .map(|program| program.facts.clone())
            .unwrap_or_default()
    }

    /// A kernel's id, which is the same for every kernel object of that name in that build.
    ///
    /// # Safety
    /// `kernel` is the program's own argument to an enqueue.
    pub unsafe fn identify(
        &self,
        process: &'static Process,
        route: &Route,
        kernel: cl_kernel,
        device: Handle,
    ) -> Option<Identity> {
        // SAFETY: the runtime checks the handle as it would for the enqueue.
        let (name, program) = unsafe {
            let ask = route.next.clGetKernelInfo;
            (
                text(ask, kernel, CL_KERNEL_FUNCTION_NAME)?,
                info::<cl_program>(ask, kernel, CL_KERNEL_PROGRAM)?,
            )
        };
        let mut programs = lock(&self.by_handle);
        let known = programs.entry(program.addr()).or_default();
        if known.facts.id == 0 {
            known.facts.id = process.new_id();
        }
        let id = *known.kernels.entry((name.clone(), device)).or_insert_with(|| process.new_id());
        Some(Identity { id, name, program })
    }

    /// # Safety
    /// `kernel` and `device` are valid.
    pub unsafe fn describe(
        &self,
        route: &Route,
        identity: Identity,
        kernel: cl_kernel,
        device: Handle,
    ) -> (ClProgram, ClKernel) {
        let ask = |name| {
            // Each is a `size_t` or a `cl_ulong`, and `value` has room for either.
            let (ask, mut value) = (route.next.clGetKernelWorkGroupInfo?, 0u64);
            // SAFETY: the caller vouches for the handles.
            let status = unsafe {
                ask(
                    kernel,
                    device as cl_device_id,
                    name,
                    8,
                    (&raw mut value).cast(),
                    ptr::null_mut(),
                )
            };
            (status == CL_SUCCESS).then_some(value)
        };
        let program = self.facts_of(identity.program);
        let kernel = ClKernel {
            id: identity.id,
            program: program.id,
            name: identity.name,
            preferred_multiple: ask(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
            local_bytes: ask(CL_KERNEL_LOCAL_MEM_SIZE),
            private_bytes: ask(CL_KERNEL_PRIVATE_MEM_SIZE),
        };
        (program, kernel)
    }
}

pub struct Identity {
    pub id: u64,
    name: String,
    program: cl_program,
}

/// # Safety
/// `options` is null or a C string.
unsafe fn options_of(options: *const c_char) -> String {
    if options.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for the string.
    escaped(unsafe { CStr::from_ptr(options) }.to_bytes())
}
