//! Kernels: their names, their resources and their modules.

use foldhash::HashMap;

use super::protocol::layout::{function, kernel};
use crate::backends::record::output::Output;
use crate::profile::{KernelId, KernelInfo, ProgramId, ProgramInfo};
use crate::text::demangle;

const WARP_SIZE: u32 = 32;

/// A kernel as it is launched: dynamic shared memory can differ from launch to launch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    /// An index into [`Names::names`].
    name: Option<u32>,
    registers: u32,
    shared_bytes: u64,
    local_bytes: u64,
}

struct Name {
    text: String,
    held_by: Modules,
}

/// The modules that are known to hold a kernel of some name.
#[derive(Clone, Copy)]
enum Modules {
    None,
    One(u64),
    Several,
}

#[derive(Default)]
pub(super) struct Names {
    names: Vec<Name>,
    by_text: HashMap<String, u32>,
    by_address: HashMap<u64, u32>,
    kernels: HashMap<Variant, KernelId>,
    programs: HashMap<u64, ProgramId>,
}

impl Names {
    /// Notes what a pointer in the following records points to.
    pub fn add_text(&mut self, address: u64, text: String) {
        let name = *self.by_text.entry(text).or_insert_with_key(|text| {
            self.names.push(Name { text: text.clone(), held_by: Modules::None });
            self.names.len() as u32 - 1
        });
        self.by_address.insert(address, name);
    }

    pub fn add_function(&mut self, record: &[u8]) {
        let Some(&name) = self.by_address.get(&function::NAME.of(record)) else { return };
        let module = function::MODULE.of(record);
        let name = &mut self.names[name as usize];
        name.held_by = match name.held_by {
            Modules::None => Modules::One(module),
            Modules::One(known) if known == module => Modules::One(module),
            Modules::One(_) | Modules::Several => Modules::Several,
        };
    }

    /// The name is looked up now, while its address still means it.
    #[inline]
    pub fn variant_of(&self, record: &[u8]) -> Variant {
        Variant {
            name: self.by_address.get(&kernel::NAME.of(record)).copied(),
            registers: kernel::REGISTERS.of(record) as u32,
            shared_bytes: kernel::STATIC_SHARED.of(record) + kernel::DYNAMIC_SHARED.of(record),
            local_bytes: kernel::LOCAL.of(record),
        }
    }

    /// The id of a variant, which is defined if it is new.
    #[inline]
    pub fn kernel(&mut self, variant: Variant, output: &mut Output<'_>) -> KernelId {
        if let Some(&id) = self.kernels.get(&variant) {
            return id;
        }
        let mut kernel = KernelInfo {
            name: "unnamed kernel".into(),
            simd_width: Some(WARP_SIZE),
            vgprs: Some(variant.registers),
            local_bytes: Some(variant.shared_bytes),
            // CUPTI gives zero even for a kernel that has a stack frame.
            scratch_bytes: Some(variant.local_bytes).filter(|&bytes| bytes > 0),
            ..KernelInfo::default()
        };
        if let Some(name) = variant.name {
            let name = &self.names[name as usize];
            kernel.name = demangle(&name.text).into_owned();
            // A launch record does not name its module, so a name that several hold gets none.
            if let Modules::One(module) = name.held_by {
                kernel.program = self.program(module, output);
            }
        }
        let id = output.define_kernel(kernel);
        self.kernels.insert(variant, id);
        id
    }

    fn program(&mut self, module: u64, output: &mut Output<'_>) -> ProgramId {
        *self.programs.entry(module).or_insert_with(|| {
            let name = format!("module {module}");
            output.define_program(ProgramInfo { name, ..ProgramInfo::default() })
        })
    }
}
