//! An AMDGPU kernel's descriptor, from which the GPU learns what to set aside for it.

/// The two words of a descriptor that tell of registers.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    pub compute_pgm_rsrc1: u32,
    pub code_properties: u16,
}

/// How a family of GPUs reads a descriptor.
#[derive(PartialEq)]
enum Family {
    Gcn,
    /// It has one file for vector and accumulation registers.
    Cdna,
    Rdna,
    Gfx125,
}

impl Descriptor {
    pub fn wave_size(self) -> u32 {
        const WAVES_OF_32: u16 = 1 << 10;
        if self.code_properties & WAVES_OF_32 != 0 { 32 } else { 64 }
    }

    /// They are counted in blocks. An unknown family of GPUs gets none.
    pub fn vgprs(self, processor: &str) -> Option<u16> {
        let block = match family_of(processor)? {
            Family::Rdna if self.wave_size() == 32 => 8,
            Family::Gcn | Family::Rdna => 4,
            Family::Cdna => 8,
            Family::Gfx125 => 16,
        };
        Some(((self.compute_pgm_rsrc1 as u16 & 0x3f) + 1) * block)
    }

    /// From gfx10 on, every wave has all of them.
    pub fn sgprs(self, processor: &str) -> Option<u16> {
        let is_counted = matches!(family_of(processor)?, Family::Gcn | Family::Cdna);
        is_counted.then_some(((self.compute_pgm_rsrc1 as u16 >> 6 & 0xf) + 1) * 8)
    }

    pub fn is_cu_mode(self, processor: &str) -> bool {
        const WGP_MODE: u32 = 1 << 29;
        family_of(processor) == Some(Family::Rdna) && self.compute_pgm_rsrc1 & WGP_MODE == 0
    }
}

fn family_of(processor: &str) -> Option<Family> {
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| processor.starts_with(prefix));
    if is_among(&["gfx90a", "gfx94", "gfx95", "gfx9-4-"]) {
        Some(Family::Cdna)
    } else if is_among(&["gfx8", "gfx9"]) {
        Some(Family::Gcn)
    } else if is_among(&["gfx10", "gfx11", "gfx120", "gfx12-generic"]) {
        Some(Family::Rdna)
    } else if is_among(&["gfx125", "gfx12-5-"]) {
        Some(Family::Gfx125)
    } else {
        None
    }
}
