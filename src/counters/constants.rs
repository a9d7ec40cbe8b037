//! The facts about a machine that formulas use.

use std::collections::BTreeMap;

/// The number of dies that count separately.
pub(super) const DIES: &str = "num_xcd";
/// The number of L2 channels, over all dies.
pub(super) const CHANNELS: &str = "total_l2_chan";

/// Each constant's name, then the other names that vendors' files give it.
const SYNONYMS: &[&[&str]] = &[
    &["cu_per_gpu", "numcu", "cu_num", "cu_count", "num_cus"],
    &["se_per_gpu", "numse", "se_num", "num_shader_banks", "num_shader_engines"],
    &["simd_count", "simd_num", "num_simds"],
    &["simd_per_cu", "numsimd"],
    &["array_count", "num_shader_arrays"],
    &["wave_size", "wavesize", "wave_front_size", "max_wave_size"],
    &["max_waves_per_cu", "maxwavespercu"],
    &["max_sclk", "sclk"],
    &["max_mclk", "mclk"],
    &["sqc_per_gpu", "numsqc"],
    &["num_memory_channels", "num_hbm_channels"],
    &["hbm_bw", "hbmbw"],
    &[CHANNELS, "l2banks"],
    &[DIES, "num_xcc"],
];

pub(super) fn canonical(name: &str) -> String {
    let name = name.trim().trim_start_matches('$').to_ascii_lowercase();
    SYNONYMS
        .iter()
        .find(|names| names.contains(&name.as_str()))
        .map_or(name, |names| names[0].into())
}

/// Named facts about a machine, such as its number of compute units.
///
/// Names ignore case, and the names that different vendor tools give one fact are one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Constants(BTreeMap<String, f64>);

impl Constants {
    /// Sets a constant.
    pub fn set(&mut self, name: &str, value: f64) {
        self.0.insert(canonical(name), value);
    }

    /// A constant, if it is known.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.get_canonical(&canonical(name))
    }

    /// Sets every constant of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn get_canonical(&self, name: &str) -> Option<f64> {
        self.0.get(name).copied().or_else(|| match name {
            "simd_count" => Some(self.0.get("cu_per_gpu")? * self.0.get("simd_per_cu")?),
            _ => None,
        })
    }

    /// A constant that counts something.
    pub(super) fn count(&self, name: &str) -> Option<u32> {
        self.get_canonical(name)
            .filter(|value| (1.0..=65_536.0).contains(value))
            .map(|value| value as u32)
    }

    /// Keeps only the constants on which both agree.
    pub(super) fn intersect(&mut self, other: &Self) {
        self.0.retain(|name, value| other.0.get(name) == Some(value));
    }
}
