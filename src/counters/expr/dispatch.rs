//! What formulas can ask about a dispatch besides its counters.

/// The names that each fact has had in panels and in results. The two times come first.
const NAMES: [&[&str]; Fact::COUNT] = [
    &["Start_Timestamp", "BeginNs"],
    &["End_Timestamp", "EndNs"],
    &["Grid_Size", "grd"],
    &["Workgroup_Size", "wgr"],
    &["LDS_Per_Workgroup", "LDS_Block_Size", "lds"],
    &["Scratch_Per_Workitem", "Scratch_Size", "scr"],
    &["Arch_VGPR", "VGPR_Count", "vgpr"],
    &["Accum_VGPR", "Accum_VGPR_Count"],
    &["SGPR", "SGPR_Count"],
];

/// A fact about a dispatch, as an index into an array of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::counters) struct Fact(pub usize);

impl Fact {
    pub const COUNT: usize = 9;
    pub const START: Self = Self(0);
    pub const END: Self = Self(1);
    pub const GRID_SIZE: Self = Self(2);
    pub const GROUP_SIZE: Self = Self(3);
    pub const LOCAL_BYTES: Self = Self(4);
    pub const VGPRS: Self = Self(6);
    pub const ACCUMULATION_VGPRS: Self = Self(7);

    pub fn named(name: &str) -> Option<Self> {
        NAMES
            .iter()
            .position(|names| names.iter().any(|known| known.eq_ignore_ascii_case(name)))
            .map(Self)
    }

    pub fn name(self) -> &'static str {
        NAMES[self.0][0]
    }
}
