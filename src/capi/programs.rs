//! Programs and kernels.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::boundary::{self, answer, non_null};
use super::handles::{self, Held};
use super::{gpuscope_profiler, gpuscope_status, sized};
use crate::profile::{KernelInfo, ProgramInfo};
use crate::program::CodeFile;
use crate::{Kernel, Program, text};

/// A program or module. Its handle stays valid for as long as any of its kernels does.
pub struct gpuscope_program(pub(super) Program);

/// A kernel of a program.
pub struct gpuscope_kernel {
    pub(super) kernel: Kernel,
    pub(super) program: Arc<Held<gpuscope_program>>,
}

/// What is known of a program. Unset fields are zero.
#[repr(C)]
pub struct gpuscope_program_info {
    /// Its name.
    pub name: *const c_char,
    /// A hash of its source or binary. Reports add up programs with one hash and the same options.
    pub hash: *const c_char,
    /// The options that it was built with.
    pub build_options: *const c_char,
    /// The architecture that it was built for.
    pub target: *const c_char,
    /// How long the build took.
    pub build_ns: u64,
}

/// What a kernel uses. A negative number means unknown.
#[repr(C)]
pub struct gpuscope_kernel_resources {
    /// Vector registers for each work-item.
    pub vgprs: i32,
    /// Scalar registers for each wave.
    pub sgprs: i32,
    /// The work-items that run in lock step.
    pub simd_width: i32,
    /// Local (shared) memory for each work-group.
    pub local_bytes: i64,
    /// Private (scratch) memory for each work-item.
    pub scratch_bytes: i64,
    /// The size of its arguments.
    pub kernarg_bytes: i64,
}

/// Registers a program, whose kernels are whichever are asked for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_program_create_sized(
    profiler: *const gpuscope_profiler,
    info: *const gpuscope_program_info,
    program: *mut *mut gpuscope_program,
    info_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(program, || {
            let profiler = &handles::get(profiler)?.0;
            let info = sized::read(info, info_size, "the program's info")?;
            handles::create(gpuscope_program(profiler.program_with(ProgramInfo {
                name: boundary::optional_text(info.name).unwrap_or_default(),
                hash: boundary::optional_text(info.hash),
                build_options: boundary::optional_text(info.build_options),
                target: boundary::optional_text(info.target),
                build_ns: Some(info.build_ns).filter(|&ns| ns > 0),
                ..ProgramInfo::default()
            })))
        })
    }
}

/// Registers a program from an AMDGPU code object, a clang offload bundle or PTX.
///
/// `target`, such as `gfx942`, chooses within a bundle, and may be null. `code` is not kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_program_load(
    profiler: *const gpuscope_profiler,
    name: *const c_char,
    code: *const c_void,
    size: usize,
    target: *const c_char,
    program: *mut *mut gpuscope_program,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(program, || {
            let (profiler, name) = (&handles::get(profiler)?.0, boundary::text(name, "the name")?);
            let code =
                std::slice::from_raw_parts(non_null(code.cast_mut(), "the code")?.cast(), size);
            let object =
                CodeFile::parse(&name, code)?.select(boundary::optional_text(target).as_deref())?;
            handles::create(gpuscope_program(profiler.load(object)))
        })
    }
}

/// Makes a handle for the kernel `name`, which may be a mangled symbol.
///
/// A program that was loaded has only the kernels in its code, and knows their resources. For any
/// other, `resources` gives them, and may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_kernel_create_sized(
    program: *const gpuscope_program,
    name: *const c_char,
    resources: *const gpuscope_kernel_resources,
    kernel: *mut *mut gpuscope_kernel,
    resources_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(kernel, || {
            let (program, name) = (handles::retain(program)?, boundary::text(name, "the name")?);
            let resources = sized::read_optional(resources, resources_size)?;
            let kernel = match &program.object.0 {
                loaded if loaded.symbols().is_some() => loaded.kernel(&name)?,
                described => described.kernel_with(KernelInfo {
                    name: text::demangle(&name).into_owned(),
                    ..resources.as_ref().map(gpuscope_kernel_resources::to_info).unwrap_or_default()
                }),
            };
            handles::create(gpuscope_kernel { kernel, program })
        })
    }
}

impl gpuscope_kernel_resources {
    fn to_info(&self) -> KernelInfo {
        KernelInfo {
            vgprs: self.vgprs.try_into().ok(),
            sgprs: self.sgprs.try_into().ok(),
            simd_width: self.simd_width.try_into().ok(),
            local_bytes: self.local_bytes.try_into().ok(),
            scratch_bytes: self.scratch_bytes.try_into().ok(),
            kernarg_bytes: self.kernarg_bytes.try_into().ok(),
            ..KernelInfo::default()
        }
    }
}
