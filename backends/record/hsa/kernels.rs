//! Kernels: their names, their resources and their code objects.

use foldhash::HashMap;

use super::messages::{HsaDispatch, HsaKernel};
use crate::backends::record::output::Output;
use crate::profile::{KernelId, KernelInfo, ProgramId, ProgramInfo};
use crate::text::demangle;

/// `ENABLE_WAVEFRONT_SIZE32`, among a descriptor's properties.
const WAVES_OF_32: u64 = 1 << 10;

#[derive(Default)]
pub(super) struct Kernels {
    described: HashMap<u64, HsaKernel>,
    /// By the agent's id, and by the LDS and scratch, which a launch can choose.
    launched: HashMap<(u64, u64, u64), KernelId>,
    /// The runtime loads a code object once for each GPU, and its kernels are still the same.
    defined: HashMap<KernelInfo, KernelId>,
    programs: HashMap<u64, ProgramId>,
}

impl Kernels {
    pub fn describe(&mut self, kernel: HsaKernel) {
        self.described.insert(kernel.id, kernel);
    }

    #[inline]
    pub fn launched_before(&self, dispatch: &HsaDispatch) -> Option<KernelId> {
        self.launched.get(&key_of(dispatch)).copied()
    }

    /// `target` is that of the GPU that runs it.
    pub fn define(&mut self, dispatch: &HsaDispatch, target: &str, output: &mut Output<'_>) -> KernelId {
        let mut kernel = KernelInfo {
            name: "unnamed kernel".into(),
            local_bytes: Some(dispatch.lds_bytes),
            scratch_bytes: Some(dispatch.scratch_bytes),
            ..KernelInfo::default()
        };
        if let Some(facts) = self.described.get(&dispatch.kernel) {
            kernel.name = demangle(&facts.name).into_owned();
            kernel.kernarg_bytes = Some(facts.kernarg_bytes);
            add_registers(&mut kernel, facts, target);
            if let Some(hash) = facts.code_hash {
                let program = self.programs.entry(hash);
                kernel.program = *program.or_insert_with(|| {
                    output.define_program(ProgramInfo {
                        name: facts.code_file.clone(),
                        hash: Some(format!("{hash:016x}")),
                        target: Some(target.into()),
                        ..ProgramInfo::default()
                    })
                });
            }
        }
        let id = *self.defined.entry(kernel).or_insert_with_key(|it| output.define_kernel(it.clone()));
        self.launched.insert(key_of(dispatch), id);
        id
    }
}

fn key_of(dispatch: &HsaDispatch) -> (u64, u64, u64) {
    (dispatch.kernel, dispatch.lds_bytes, dispatch.scratch_bytes)
}

/// The registers that the GPU sets aside, which a descriptor counts in blocks. An unknown family of
/// GPUs gets none.
fn add_registers(kernel: &mut KernelInfo, facts: &HsaKernel, target: &str) {
    let Some(resources) = facts.compute_pgm_rsrc1 else { return };
    let has_waves_of_32 = facts.code_properties & WAVES_OF_32 != 0;
    kernel.simd_width = Some(if has_waves_of_32 { 32 } else { 64 });
    let vector_blocks = (resources & 0x3f) as u32 + 1;
    let scalar_blocks = (resources >> 6 & 0xf) as u32 + 1;
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| target.starts_with(prefix));
    if is_among(&["gfx8", "gfx9"]) {
        // These have one file for vector and accumulation registers.
        let block = if is_among(&["gfx90a", "gfx94", "gfx95"]) { 8 } else { 4 };
        kernel.vgprs = Some(vector_blocks * block);
        kernel.sgprs = Some(scalar_blocks * 8);
    } else if is_among(&["gfx10", "gfx11", "gfx120"]) {
        // Every wave has all the scalar registers.
        kernel.vgprs = Some(vector_blocks * if has_waves_of_32 { 8 } else { 4 });
    }
}
