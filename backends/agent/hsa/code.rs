//! The loaded kernels, by the address with which a packet names each.
//!
//! A code object is hashed as it is loaded, since the program may free it right after. Its kernels
//! get their addresses when the executable is frozen.

use std::ops::Range;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use foldhash::HashMap;
use twox_hash::XxHash64;

use super::abi::*;
use super::messages::HsaKernel;
use super::table::{attribute, text};
use crate::os::lock;
use crate::process::Process;

struct CodeObject {
    addresses: Range<u64>,
    hash: u64,
    file: String,
}

#[derive(Default)]
struct Executable {
    code_objects: Vec<CodeObject>,
    kernels: Vec<u64>,
}

#[derive(Default)]
struct Loaded {
    executables: HashMap<Handle, Executable>,
    kernels: HashMap<u64, HsaKernel>,
}

pub struct Code {
    loader: Loader,
    loaded: Mutex<Loaded>,
    /// Grows whenever an address may have come to mean another kernel.
    generation: AtomicU64,
}

impl Code {
    /// # Safety
    /// The runtime has started. It must stay so for as long as the result is used.
    pub unsafe fn new() -> Self {
        let mut loader = Loader::default();
        let table = (&raw mut loader).cast();
        // SAFETY: it writes no more than the size that it is given.
        unsafe { EXTENSION_TABLE.original()(LOADER_EXTENSION, 1, size_of::<Loader>(), table) };
        Self { loader, loaded: Mutex::default(), generation: AtomicU64::new(0) }
    }

    #[inline(always)]
    pub fn generation(&self) -> u64 {
        self.generation.load(Acquire)
    }

    pub fn kernel_at(&self, address: u64) -> Option<HsaKernel> {
        lock(&self.loaded).kernels.get(&address).cloned()
    }

    /// # Safety
    /// The runtime has just loaded `code`, in a call that has not returned to the program.
    pub unsafe fn add_code_object(&self, executable: Handle, code: Handle) {
        // SAFETY: the caller vouches for it.
        let Some(code) = (unsafe { self.describe_code_object(code) }) else { return };
        lock(&self.loaded).executables.entry(executable).or_default().code_objects.push(code);
    }

    /// # Safety
    /// The executable is alive and frozen.
    pub unsafe fn add_kernels(&self, process: &Process, executable: Handle) {
        unsafe extern "C" fn push(_: Handle, symbol: Handle, list: Pointer) -> Status {
            // SAFETY: it is the list below.
            unsafe { &mut *list.cast::<Vec<Handle>>() }.push(symbol);
            SUCCESS
        }
        let mut symbols = Vec::<Handle>::new();
        // SAFETY: the caller vouches for the executable.
        unsafe { ITERATE_SYMBOLS.original()(executable, push, (&raw mut symbols).cast()) };
        // SAFETY: its symbols live as long.
        let describe = |symbol| unsafe { self.describe_kernel(process, symbol) };
        let found: Vec<_> = symbols.into_iter().filter_map(describe).collect();

        let Loaded { executables, kernels } = &mut *lock(&self.loaded);
        let executable = executables.entry(executable).or_default();
        for (address, mut kernel) in found {
            let mut code_objects = executable.code_objects.iter();
            if let Some(code) = code_objects.find(|code| code.addresses.contains(&address)) {
                kernel.code_hash = Some(code.hash);
                kernel.code_file.clone_from(&code.file);
            }
            executable.kernels.push(address);
            kernels.insert(address, kernel);
        }
    }

    pub fn forget(&self, executable: Handle) {
        let mut loaded = lock(&self.loaded);
        for address in loaded.executables.remove(&executable).unwrap_or_default().kernels {
            loaded.kernels.remove(&address);
        }
        self.generation.fetch_add(1, Release);
    }

    unsafe fn describe_code_object(&self, code: Handle) -> Option<CodeObject> {
        let get = self.loader.code_info?;
        // SAFETY: the caller vouches for the object, and these attributes are words.
        let word = |name| unsafe { attribute::<u64>(get, code, name) }.filter(|&word| word != 0);
        let (start, length) = (word(CODE_BASE)?, word(CODE_BYTES)?);
        // SAFETY: these are the bytes that the runtime has just read.
        let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, length as usize) };
        // SAFETY: the runtime says how long the text is.
        let uri = unsafe { text(get, code, CODE_URI, attribute(get, code, CODE_URI_LENGTH)?) };
        let base = word(CODE_LOAD_BASE)?;
        Some(CodeObject {
            addresses: base..base.saturating_add(word(CODE_LOAD_BYTES)?),
            hash: XxHash64::oneshot(0, bytes),
            file: file_name(&uri).unwrap_or_default().into(),
        })
    }

    unsafe fn describe_kernel(
        &self,
        process: &Process,
        symbol: Handle,
    ) -> Option<(u64, HsaKernel)> {
        // SAFETY: the caller vouches for the symbol, and the types are those of the headers.
        unsafe {
            let get = SYMBOL_INFO.original();
            if attribute(get, symbol, SYMBOL_KIND) != Some(KERNEL_SYMBOL) {
                return None;
            }
            let address = attribute(get, symbol, SYMBOL_KERNEL_OBJECT)?;
            let name = text(get, symbol, SYMBOL_NAME, attribute(get, symbol, SYMBOL_NAME_LENGTH)?);
            let descriptor = self.descriptor_at(address);
            let kernel = HsaKernel {
                id: process.new_id(),
                name: name.strip_suffix(".kd").unwrap_or(&name).into(),
                kernarg_bytes: attribute::<u32>(get, symbol, SYMBOL_KERNARG_BYTES)?.into(),
                compute_pgm_rsrc1: descriptor.as_ref().map(|it| it.resources.into()),
                code_properties: descriptor.map_or(0, |it| it.properties.into()),
                ..HsaKernel::default()
            };
            Some((address, kernel))
        }
    }

    /// The descriptor itself can lie in video memory that the host cannot read.
    fn descriptor_at(&self, address: u64) -> Option<KernelDescriptor> {
        let mut on_host = ptr::null();
        // SAFETY: the loader only looks the address up.
        if unsafe { self.loader.host_address?(address, &mut on_host) } != SUCCESS
            || on_host.is_null()
        {
            return None;
        }
        // SAFETY: it is the loader's own copy of a descriptor.
        Some(unsafe { on_host.read_unaligned() })
    }
}

/// Of a URI such as `file:///opt/app#offset=4096&size=80`.
fn file_name(uri: &str) -> Option<&str> {
    uri.strip_prefix("file://")?.split(['#', '?']).next()?.rsplit('/').next()
}
