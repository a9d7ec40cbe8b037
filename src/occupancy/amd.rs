//! AMD's compute units, from gfx8 on. RDNA joins two into a work-group processor.

use super::unit::{Pool, Unit};
use crate::profile::KernelInfo;

const KIB: u64 = 1024;

/// `processor` is what follows `gfx`. A generic one is taken as the smallest that it runs on.
pub(super) fn compute_unit(processor: &str, kernel: &KernelInfo) -> Option<Unit> {
    let gcn = Unit {
        wave_size: 64,
        simds: 4,
        slots_per_simd: 10,
        // A group takes one of the unit's barriers, unless it is a single wave.
        max_groups: 16,
        max_groups_of_one_wave: u32::MAX,
        registers: Pool::new(256, 4),
        // The trap handler has registers of its own in each wave.
        scalar_registers: Some(Pool { size: 800, block: 16, reserved: 16 }),
        shared_memory: Pool::new(64 * KIB, 512),
    };
    let cdna = Unit { slots_per_simd: 8, registers: Pool::new(512, 8), ..gcn };
    match processor {
        "801" | "802" | "803" | "805" | "810" => Some(gcn),
        "900" | "902" | "904" | "906" | "908" | "909" | "90c" | "9-generic" => Some(gcn),
        "90a" | "940" | "941" | "942" | "9-4-generic" => Some(cdna),
        "950" => Some(Unit { shared_memory: Pool::new(160 * KIB, 1280), ..cdna }),
        "1250" | "1251" | "12-5-generic" => Some(Unit {
            wave_size: 32,
            slots_per_simd: 16,
            registers: Pool::new(1024, 16),
            scalar_registers: None,
            shared_memory: Pool::new(320 * KIB, 2048),
            ..gcn
        }),
        _ => rdna(processor, kernel),
    }
}

fn rdna(processor: &str, kernel: &KernelInfo) -> Option<Unit> {
    // The registers are for waves of 32.
    let (slots_per_simd, registers, register_block, lds_block) = match processor {
        "1010" | "1011" | "1012" | "1013" | "10-1-generic" => (20, 1024, 8, 512),
        "1100" | "1101" | "1151" | "1200" | "1201" | "12-generic" => (16, 1536, 24, 1024),
        "1030" | "1031" | "1032" | "1033" | "1034" | "1035" | "1036" | "10-3-generic" | "1102"
        | "1103" | "1150" | "1152" | "1153" | "1154" | "11-generic" | "1170" | "1171" | "1172"
        | "11-7-generic" => (16, 1024, 16, 1024),
        _ => return None,
    };
    let wave_size = kernel.simd_width.filter(|width| [32, 64].contains(width))?;
    let halves = u64::from(wave_size / 32);
    let units = if kernel.placement.is_cu_mode { 1 } else { 2 };
    Some(Unit {
        wave_size,
        simds: 2 * units,
        slots_per_simd,
        max_groups: 16 * units,
        max_groups_of_one_wave: u32::MAX,
        registers: Pool::new(registers / halves, register_block / halves),
        scalar_registers: None,
        shared_memory: Pool::new(64 * KIB * u64::from(units), lds_block),
    })
}
