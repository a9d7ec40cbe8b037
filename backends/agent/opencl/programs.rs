//! What each program was built from, so that a kernel is known by its code.
//!
//! A program's hash covers its source, binary or IL, its headers and its specialization constants.
//! It holds no address and no path, so equal code has an equal hash in every process. A program can
//! have another binary or other options on each device, so all this is kept by device.
//!
//! Kernels keep their program alive, so its release tells us nothing. An entry stays until another
//! program is made at its address.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use opencl_sys::*;
use twox_hash::XxHash64;

use super::devices::Device;
use super::dispatch::Dispatch;
use super::includes;
use super::messages::{ClKernel, ClProgram};
use super::query::{Handle, info_bytes};
use crate::os::{escaped, lock};
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;

static PROGRAMS: PerProcess<Programs> = PerProcess::new();

/// Stands for the devices that a call did not name.
pub const ANY_DEVICE: Handle = 0;

pub type ByDevice<T> = BTreeMap<Handle, T>;

#[derive(Default)]
struct Programs(Mutex<HashMap<Handle, Program>>);

#[derive(Default)]
struct Program {
    recipe: Recipe,
    /// The builds whose kernels have been launched, with their ids.
    launched_builds: Vec<ClProgram>,
    /// By name and device.
    launched_kernels: HashMap<(String, Handle), Arc<Kernel>>,
}

/// How a program was made.
#[derive(Clone, Default)]
pub struct Recipe {
    /// The hash of its binary or IL. Empty if it has a source, which the runtime keeps.
    code: ByDevice<u64>,
    /// The specialization constants for its next build, by id.
    constants: BTreeMap<cl_uint, Vec<u8>>,
    /// Their ids are zero.
    builds: ByDevice<ClProgram>,
}

/// One function of one build, on one device. All its kernel objects share it.
pub struct Kernel {
    pub program: ClProgram,
    pub facts: ClKernel,
    /// The indices of the streams that have its definition.
    pub defined_in: Mutex<BTreeSet<usize>>,
}

/// The arguments of a call that builds, compiles or links.
pub struct Build<'a> {
    /// Empty for all of the program's devices.
    pub devices: &'a [cl_device_id],
    pub options: &'a [u8],
    /// `None` if the call returned before the build ended.
    pub build_ns: Option<u64>,
}

/// A header that is given to `clCompileProgram`.
pub struct Header<'a> {
    pub name: &'a [u8],
    pub program: cl_program,
}

impl ApiState for Programs {
    /// A forked child can go on using its parent's programs, under ids of its own.
    fn new(_: &'static Process, parent: Option<&Self>) -> Self {
        let mut programs = HashMap::default();
        if let Some(parent) = parent
            && let Ok(inherited) = parent.0.try_lock()
        {
            for (&handle, program) in inherited.iter() {
                let recipe = program.recipe.clone();
                programs.insert(handle, Program { recipe, ..Program::default() });
            }
        }
        Self(Mutex::new(programs))
    }
}

pub fn hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes)
}

impl Recipe {
    pub fn from_code(code: ByDevice<u64>) -> Self {
        Self { code, ..Self::default() }
    }

    pub fn of(process: &'static Process, program: cl_program) -> Self {
        let programs = lock(&PROGRAMS.get(process).0);
        programs.get(&program.addr()).map(|known| known.recipe.clone()).unwrap_or_default()
    }

    /// Makes this what is known of `program`, in place of all that was known of its address.
    pub fn store(self, process: &'static Process, program: cl_program) {
        if !program.is_null() {
            let entry = Program { recipe: self, ..Program::default() };
            lock(&PROGRAMS.get(process).0).insert(program.addr(), entry);
        }
    }

    /// Adds a build or a compilation of `program`.
    ///
    /// # Safety
    /// `program` and the headers are the program's own arguments to that call.
    pub unsafe fn add_build(
        &mut self,
        dispatch: &Dispatch,
        program: cl_program,
        headers: &[Header<'_>],
        build: &Build<'_>,
    ) {
        let mut code = self.code.clone();
        if code.is_empty()
            // SAFETY: the caller vouches for the handles.
            && let Some(hash) = unsafe { hash_source(dispatch, program, headers, build.options) }
        {
            code.insert(ANY_DEVICE, hash);
        }
        if build.devices.is_empty() {
            self.builds.clear();
        }
        for device in build.devices_among(code.keys().copied()) {
            let facts = ClProgram {
                id: 0,
                hash: for_device(&code, device).map(|&hash| self.specialized(hash)),
                options: escaped(build.options),
                build_ns: build.build_ns,
            };
            self.builds.insert(device, facts);
        }
    }

    /// A linked program's hash covers its inputs and their options, and its time includes theirs.
    pub fn linked_from(inputs: &[Self], link: &Build<'_>) -> Self {
        let known = inputs.iter().flat_map(|input| input.builds.keys().chain(input.code.keys()));
        let mut linked = Self::default();
        for device in link.devices_among(known.copied()) {
            let inputs: Vec<_> = inputs.iter().map(|input| input.build_for(device)).collect();
            let describe =
                |input: &ClProgram| Some(format!("{:x} {}\n", input.hash?, input.options));
            let description: Option<String> = inputs.iter().map(describe).collect();
            let facts = ClProgram {
                id: 0,
                hash: description.map(|description| hash(description.as_bytes())),
                options: escaped(link.options),
                build_ns: inputs.iter().map(|input| input.build_ns).chain([link.build_ns]).sum(),
            };
            linked.builds.insert(device, facts);
        }
        linked
    }

    fn specialized(&self, code_hash: u64) -> u64 {
        let constants = self.constants.iter().map(|(id, value)| (id.to_le_bytes(), hash(value)));
        combine(code_hash, constants)
    }

    /// A binary can be linked with no build of its own.
    fn build_for(&self, device: Handle) -> ClProgram {
        match for_device(&self.builds, device) {
            Some(build) => build.clone(),
            None => {
                ClProgram { hash: for_device(&self.code, device).copied(), ..Default::default() }
            }
        }
    }

    /// A build for a device serves its sub-devices too.
    fn build_running_on(&self, device: &Device) -> ClProgram {
        match &device.parent {
            Some(parent) if !self.builds.contains_key(&device.handle) => {
                self.build_running_on(parent)
            }
            _ => self.build_for(device.handle),
        }
    }
}

impl Build<'_> {
    /// The devices that it names, or else all that are `known`.
    fn devices_among(&self, known: impl Iterator<Item = Handle>) -> BTreeSet<Handle> {
        if self.devices.is_empty() {
            return known.chain([ANY_DEVICE]).collect();
        }
        self.devices.iter().map(|device| device.addr()).collect()
    }
}

/// Some runtimes let a build for one device serve its relatives, so any entry is better than none.
fn for_device<T>(values: &ByDevice<T>, device: Handle) -> Option<&T> {
    values.get(&device).or_else(|| values.get(&ANY_DEVICE)).or_else(|| values.values().next())
}

/// The hash of some code with its named additions. With none it is the code's own.
fn combine(code_hash: u64, additions: impl IntoIterator<Item = (impl AsRef<[u8]>, u64)>) -> u64 {
    let mut combined = code_hash;
    for (name, content_hash) in additions {
        let mut hasher = XxHash64::with_seed(combined);
        hasher.write(name.as_ref());
        hasher.write(&content_hash.to_le_bytes());
        combined = hasher.finish();
    }
    combined
}

/// # Safety
/// `program` and the headers are the program's own arguments to a build call.
unsafe fn hash_source(
    dispatch: &Dispatch,
    program: cl_program,
    headers: &[Header<'_>],
    options: &[u8],
) -> Option<u64> {
    // SAFETY: the runtime checks each handle as it would for the build.
    let source_of = |program| unsafe {
        info_bytes(dispatch.next.clGetProgramInfo, program, CL_PROGRAM_SOURCE).unwrap_or_default()
    };
    let source = source_of(program);
    if source.is_empty() {
        return None;
    }
    let source_hash = hash(&source);
    // In order of name, so that the order of finding does not matter.
    let mut included = BTreeSet::new();
    let mut texts = vec![source];
    for header in headers {
        let text = source_of(header.program);
        included.insert((header.name.to_vec(), hash(&text)));
        texts.push(text);
    }
    includes::for_each_file(&texts, options, |name, text| {
        included.insert((name.to_vec(), hash(text)));
    });
    Some(combine(source_hash, included))
}

pub fn set_constant(process: &'static Process, program: cl_program, id: cl_uint, value: &[u8]) {
    let mut programs = lock(&PROGRAMS.get(process).0);
    programs.entry(program.addr()).or_default().recipe.constants.insert(id, value.to_vec());
}

/// The kernel of this name in `program`. `describe` is called, with no lock held, if it is new.
pub fn kernel(
    process: &'static Process,
    program: cl_program,
    name: String,
    device: &Device,
    describe: impl FnOnce() -> ClKernel,
) -> Arc<Kernel> {
    let programs = &PROGRAMS.get(process).0;
    let key = (name.clone(), device.handle);
    if let Some(known) = lock(programs).get(&program.addr())
        && let Some(kernel) = known.launched_kernels.get(&key)
    {
        return kernel.clone();
    }
    let resources = describe();
    let mut programs = lock(programs);
    let known = programs.entry(program.addr()).or_default();
    let build = known.launched_build(process, device);
    let facts = ClKernel { id: process.new_id(), program: build.id, name, ..resources };
    let kernel = Kernel { program: build, facts, defined_in: Mutex::default() };
    known.launched_kernels.entry(key).or_insert(Arc::new(kernel)).clone()
}

impl Program {
    /// The build that runs on `device`, with an id. Devices that were built alike share one.
    fn launched_build(&mut self, process: &Process, device: &Device) -> ClProgram {
        let mut build = self.recipe.build_running_on(device);
        let is_alike =
            |known: &&ClProgram| known.hash == build.hash && known.options == build.options;
        if let Some(known) = self.launched_builds.iter().find(is_alike) {
            return known.clone();
        }
        build.id = process.new_id();
        self.launched_builds.push(build.clone());
        build
    }
}
