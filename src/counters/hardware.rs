//! Which GPU an id or a name stands for.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::Constants;
use super::constants::DIES;
use crate::profile::processor_of;
use crate::{Error, Result};

/// The PCI vendor whose devices are in the table.
pub(super) const TABLE_VENDOR: u16 = 0x1002;
/// The generation of a processor that is not in the table. Its definitions can be listed and
/// evaluated, and planning needs the user's limits.
pub(super) const UNLISTED: &str = "unlisted";
const DEVICES: &str = include_str!("tables/devices.txt");

/// A way to name a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hardware {
    /// By its PCI ids. Parsed from hexadecimal `[VENDOR:]DEVICE[:REVISION]`, such as `744C:C8`.
    Pci {
        /// The vendor id.
        vendor: u16,
        /// The device id.
        device: u16,
        /// The revision, which tells apart the models that share a device id.
        revision: Option<u8>,
    },
    /// By its architecture or generation, such as `gfx942` or `gfx11`.
    Architecture(String),
}

impl FromStr for Hardware {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts: Vec<_> =
            text.trim().split(':').map(|part| part.trim_start_matches("0x")).collect();
        let id = |text| u16::from_str_radix(text, 16).ok();
        let revision = |text| u8::from_str_radix(text, 16).ok().map(Some);
        let ids = match parts[..] {
            [device] => (Some(TABLE_VENDOR), id(device), Some(None)),
            [device, last] if last.len() <= 2 => (Some(TABLE_VENDOR), id(device), revision(last)),
            [vendor, device] => (id(vendor), id(device), Some(None)),
            [vendor, device, last] => (id(vendor), id(device), revision(last)),
            _ => (None, None, None),
        };
        match ids {
            (Some(vendor), Some(device), Some(revision)) => {
                Ok(Self::Pci { vendor, device, revision })
            }
            _ => Err(Error::invalid_argument(
                "expected [VENDOR:]DEVICE[:REVISION] in hexadecimal, such as 744C:C8",
            )),
        }
    }
}

impl Display for Hardware {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Architecture(name) => formatter.write_str(name),
            Self::Pci { vendor, device, revision } => {
                write!(formatter, "device {vendor:04X}:{device:04X}")?;
                revision.map_or(Ok(()), |revision| write!(formatter, ":{revision:02X}"))
            }
        }
    }
}

/// What is known about a GPU before any definition is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpu {
    /// Its PCI vendor id.
    pub vendor: u16,
    /// Its generation, such as `gfx11` or `cdna3`. Empty for a vendor whose devices are not listed.
    pub generation: String,
    /// Its architecture, such as `gfx1100`.
    pub architecture: String,
    /// The constants that hold for every model that it may be.
    pub constants: Constants,
}

pub(super) fn unsupported(why: impl Display) -> Error {
    Error::unavailable(format!("hardware not supported: {why}"))
}

/// From gfx9 on, since no ROCm counts on older ones.
fn is_amd_processor(name: &str) -> bool {
    let Some(version) = name.strip_prefix("gfx") else { return false };
    version.bytes().all(|byte| byte.is_ascii_hexdigit())
        && matches!(version.as_bytes(), [b'9', _, _] | [b'1', _, _, _])
}

/// One line of the table.
struct Model(Vec<&'static str>);

impl Model {
    /// The revisions of `device` that are this model. An empty list means any.
    fn revisions(&self, device: &str) -> Option<&'static str> {
        self.0[10..]
            .iter()
            .find_map(|id| id.strip_prefix(device))
            .map(|rest| rest.trim_start_matches(':'))
    }

    fn gpu(&self) -> Gpu {
        let [engines, arrays, units, simds, waves, pipes, clocks, events] =
            std::array::from_fn(|column| self.0[column + 2].parse().unwrap_or(f64::NAN));
        let dies = if matches!(self.0[0], "cdna3" | "cdna4" | "gfx125") { f64::NAN } else { 1.0 };
        let mut constants = Constants::default();
        for (name, value) in [
            ("num_shader_engines", engines),
            ("num_shader_arrays", engines * arrays),
            ("num_cus", units),
            ("simd_per_cu", simds),
            ("max_waves", units * simds * waves),
            ("num_prim_pipes", pipes),
            ("su_clocks_prim", clocks),
            ("max_sq_events", events),
            (DIES, dies),
        ] {
            if !value.is_nan() {
                constants.set(name, value);
            }
        }
        Gpu {
            vendor: TABLE_VENDOR,
            generation: self.0[0].into(),
            architecture: self.0[1].into(),
            constants,
        }
    }
}

impl Hardware {
    /// Looks the GPU up in the table of devices.
    pub fn identify(&self) -> Result<Gpu> {
        let mut models: Vec<_> = DEVICES
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(|line| Model(line.split(' ').collect()))
            .collect();
        let mut architecture = None;
        match *self {
            Self::Pci { vendor, .. } if vendor != TABLE_VENDOR => {
                return Ok(Gpu { vendor, ..Gpu::default() });
            }
            Self::Pci { device, revision, .. } => {
                let device = format!("{device:04X}");
                let known: Vec<_> =
                    models.iter().filter_map(|model| model.revisions(&device)).collect();
                let revision = revision.map(|revision| format!("{revision:02X}"));
                models.retain(|model| match (model.revisions(&device), &revision) {
                    (Some(listed), Some(revision)) => {
                        listed.is_empty() || listed.contains(revision)
                    }
                    (listed, _) => listed.is_some(),
                });
                if models.is_empty() && !known.is_empty() {
                    return Err(unsupported(format!("{self} is an unknown revision")).with_remedy(
                        format!("name one of {}, or leave the revision out", known.join(",")),
                    ));
                }
            }
            Self::Architecture(ref name) => {
                let name = processor_of(name);
                models.retain(|model| model.0[..2].contains(&name.as_str()));
                if models.is_empty() && is_amd_processor(&name) {
                    let generation = UNLISTED.into();
                    return Ok(Gpu {
                        vendor: TABLE_VENDOR,
                        generation,
                        architecture: name,
                        ..Gpu::default()
                    });
                }
                architecture = Some(name);
            }
        }
        let mut gpus = models.iter().map(Model::gpu);
        let mut gpu = gpus.next().ok_or_else(|| {
            unsupported(format!("{self} is not a known GPU with counters"))
                .with_remedy("name its architecture, such as gfx942 for an MI300X")
        })?;
        for other in gpus {
            gpu.constants.intersect(&other.constants);
            if other.architecture != gpu.architecture {
                gpu.architecture.clone_from(&gpu.generation);
            }
        }
        gpu.architecture = architecture.unwrap_or(gpu.architecture);
        Ok(gpu)
    }
}
