//! The room in a compute unit, and how work-groups fill it. Both vendors follow these rules.

use super::{Limit, Occupancy};
use crate::profile::KernelInfo;

pub(super) const MAX_GROUP_SIZE: u32 = 1024;

/// Something that is handed out in blocks.
#[derive(Clone, Copy)]
pub(super) struct Pool {
    pub size: u64,
    pub block: u64,
    /// What the driver adds to each request.
    pub reserved: u64,
}

impl Pool {
    pub const fn new(size: u64, block: u64) -> Self {
        Self { size, block, reserved: 0 }
    }

    pub fn taken_by(self, request: u64) -> u64 {
        request.saturating_add(self.reserved).div_ceil(self.block).saturating_mul(self.block)
    }

    /// How many equal requests it can meet.
    fn room_for(self, request: u64) -> u64 {
        self.size.checked_div(self.taken_by(request)).unwrap_or(u64::MAX)
    }
}

pub(super) struct Unit {
    pub wave_size: u32,
    /// A wave lives on one SIMD, and takes its registers from that one.
    pub simds: u32,
    pub slots_per_simd: u32,
    pub max_groups: u32,
    pub max_groups_of_one_wave: u32,
    /// For each lane of a SIMD.
    pub registers: Pool,
    /// For each SIMD, where they can run out.
    pub scalar_registers: Option<Pool>,
    pub shared_memory: Pool,
}

impl Unit {
    pub fn fill(&self, kernel: &KernelInfo, group_size: u32) -> Option<Occupancy> {
        if !(1..=MAX_GROUP_SIZE).contains(&group_size) {
            return None;
        }
        let group_waves = group_size.div_ceil(self.wave_size);
        let whole_groups = |waves_per_simd: u64| {
            waves_per_simd.saturating_mul(self.simds.into()) / u64::from(group_waves)
        };
        let registers = kernel.vgprs.max(kernel.placement.min_vgprs.map(u32::from))?;
        let waves_by_scalars = match self.scalar_registers {
            Some(pool) => {
                pool.room_for(kernel.sgprs.max(kernel.placement.min_sgprs.map(u32::from))?.into())
            }
            None => u64::MAX,
        };
        let places = if group_waves == 1 { self.max_groups_of_one_wave } else { self.max_groups };
        let room = [
            (Limit::Registers, whole_groups(self.registers.room_for(registers.into()))),
            (Limit::ScalarRegisters, whole_groups(waves_by_scalars)),
            (Limit::SharedMemory, self.shared_memory.room_for(kernel.local_bytes?)),
            (Limit::SmallGroups, places.into()),
            (Limit::GroupSize, whole_groups(self.slots_per_simd.into())),
        ];
        let groups = room.iter().map(|&(_, groups)| groups).min()?;
        let (waves, max_waves) = (groups as u32 * group_waves, self.simds * self.slots_per_simd);
        let limits = room.iter().filter(|&&(_, room)| room == groups && waves < max_waves);
        Some(Occupancy {
            group_size,
            groups: groups as u32,
            waves,
            max_waves,
            waves_per_simd: waves.div_ceil(self.simds),
            limited_by: limits.map(|&(limit, _)| limit).collect(),
        })
    }
}
