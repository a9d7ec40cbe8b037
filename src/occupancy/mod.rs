//! Theoretical occupancy: how many of a kernel's waves a compute unit has room for.
//!
//! NVIDIA's words for a wave, a work-group and a unit are warp, block and multiprocessor.
//!
//! ```
//! use gpuscope::occupancy::{Limit, Occupancy};
//! use gpuscope::profile::KernelInfo;
//!
//! let kernel = KernelInfo { vgprs: Some(64), local_bytes: Some(0), ..KernelInfo::default() };
//! let occupancy = Occupancy::of_launch("sm_90", &kernel, 256).unwrap();
//! assert_eq!((occupancy.share(), occupancy.limited_by), (0.5, vec![Limit::Registers]));
//! ```

mod amd;
mod nvidia;
mod unit;

use serde::{Deserialize, Serialize};

use self::unit::{MAX_GROUP_SIZE, Unit};
use crate::profile::{KernelInfo, processor_of};

/// What one compute unit holds of a kernel, if the grid is large enough and nothing else runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Occupancy {
    /// The work-items of each work-group.
    pub group_size: u32,
    /// How many work-groups fit.
    pub groups: u32,
    /// How many waves those have.
    pub waves: u32,
    /// How many waves the unit has slots for.
    pub max_waves: u32,
    /// The waves on its fullest SIMD, which is how AMD's compilers state occupancy.
    pub waves_per_simd: u32,
    /// Each thing that leaves no room for one more work-group. Empty if all slots are taken.
    pub limited_by: Vec<Limit>,
}

/// What keeps more work-groups from fitting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// The vector registers.
    Registers,
    /// The scalar registers.
    ScalarRegisters,
    /// Shared memory, or LDS.
    SharedMemory,
    /// The groups are so small that the unit's places for groups run out first.
    SmallGroups,
    /// The slots that are left are too few for a whole group.
    GroupSize,
}

impl Limit {
    /// What tables call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Registers => "registers",
            Self::ScalarRegisters => "scalar registers",
            Self::SharedMemory => "shared memory",
            Self::SmallGroups => "small groups",
            Self::GroupSize => "group size",
        }
    }
}

impl Occupancy {
    /// That of a launch on `target`, such as `sm_90` or `gfx942`. `None` if the target, the
    /// kernel's registers or its shared memory are unknown, or no GPU has groups of that size.
    pub fn of_launch(target: &str, kernel: &KernelInfo, group_size: u32) -> Option<Self> {
        unit_for(target, kernel)?.fill(kernel, group_size)
    }

    /// The highest of any group size that the kernel allows, at the largest size that gives it.
    pub fn at_best(target: &str, kernel: &KernelInfo) -> Option<Self> {
        let unit = unit_for(target, kernel)?;
        if let Some(size) = kernel.placement.fixed_group_size {
            return unit.fill(kernel, size.into());
        }
        let largest =
            kernel.placement.max_group_size.map_or(u32::MAX, u32::from).min(MAX_GROUP_SIZE);
        (1..=largest.div_ceil(unit.wave_size))
            .filter_map(|waves| unit.fill(kernel, largest.min(waves * unit.wave_size)))
            .max_by_key(|occupancy| occupancy.waves)
    }

    /// The part of the slots that is taken, from 0 to 1.
    pub fn share(&self) -> f64 {
        f64::from(self.waves) / f64::from(self.max_waves.max(1))
    }

    /// Its limits, as tables show them.
    pub fn limits(&self) -> String {
        self.limited_by.iter().map(|limit| limit.name()).collect::<Vec<_>>().join(", ")
    }
}

fn unit_for(target: &str, kernel: &KernelInfo) -> Option<Unit> {
    let processor = processor_of(target);
    match processor.strip_prefix("sm_") {
        Some(capability) => nvidia::multiprocessor(capability, kernel),
        None => amd::compute_unit(processor.strip_prefix("gfx")?, kernel),
    }
}
