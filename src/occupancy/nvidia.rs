//! NVIDIA's multiprocessors, from Volta on.

use super::unit::{Pool, Unit};
use crate::profile::KernelInfo;

/// In KiB: the ways to split a multiprocessor's memory between shared memory and the L1 cache.
const CARVEOUTS: [u64; 10] = [0, 8, 16, 32, 64, 100, 132, 164, 196, 228];

/// `capability` is as in `sm_90` or `sm_100a`.
pub(super) fn multiprocessor(capability: &str, kernel: &KernelInfo) -> Option<Unit> {
    let capability: u32 = capability.trim_end_matches(['a', 'f']).parse().ok()?;
    let (warps, blocks, carveouts): (u32, u32, &[u64]) = match capability {
        70 | 72 => (64, 32, &[0, 8, 16, 32, 64, 96]),
        75 => (32, 16, &[32, 64]),
        80 => (64, 32, &CARVEOUTS[..8]),
        86 | 88 => (48, 16, &CARVEOUTS[..6]),
        87 => (48, 16, &CARVEOUTS[..8]),
        89 | 120 | 121 => (48, 24, &CARVEOUTS[..6]),
        90 | 100 | 103 => (64, 32, &CARVEOUTS),
        101 | 110 => (48, 24, &CARVEOUTS),
        107 => (32, 16, &CARVEOUTS),
        _ => return None,
    };
    let largest = carveouts.last()? * 1024;
    let mut shared_memory = match capability {
        ..80 => Pool::new(largest, 256),
        _ => Pool { size: largest, block: 128, reserved: 1024 },
    };
    if let Some(percent) = kernel.placement.carveout_percent {
        // The driver takes the next size up, and never less than one block needs.
        let wanted = largest * u64::from(percent) / 100;
        let needed = wanted.max(shared_memory.taken_by(kernel.local_bytes?));
        let mut sizes = carveouts.iter().map(|kib| kib * 1024);
        shared_memory.size = sizes.find(|&size| size >= needed).unwrap_or(largest);
    }
    Some(Unit {
        wave_size: 32,
        simds: 4,
        slots_per_simd: warps / 4,
        max_groups: blocks,
        max_groups_of_one_wave: blocks,
        registers: Pool::new(512, 8),
        scalar_registers: None,
        shared_memory,
    })
}
