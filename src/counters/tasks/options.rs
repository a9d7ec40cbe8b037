//! From what a user says about a GPU to the request for its catalog.

use std::path::PathBuf;

use crate::Result;
use crate::counters::{Api, Constants, Hardware, Normalization, Request, Sampling, Visibility};
use crate::topology::Topology;

/// What to tell a user for whom [`CatalogOptions::request`] has no answer.
pub const NO_GPU: &str = "name the GPU with --device, --arch or --gpu";

/// A way to name the GPU.
pub enum GpuName {
    /// By its PCI ids or its architecture.
    Hardware(Hardware),
    /// By its name in a topology.
    InTopology {
        /// Such as `gpu0`.
        name: String,
        /// Is called only if a catalog is needed, since it opens drivers.
        discover: fn() -> Result<Topology>,
    },
}

/// What a user said about the catalog. Fields without a comment are those of [`Request`].
#[derive(Default)]
#[allow(missing_docs)]
pub struct CatalogOptions {
    /// By default, the GPU that the results name.
    pub gpu: Option<GpuName>,
    pub api: Option<Api>,
    pub sampling: Sampling,
    pub visibility: Visibility,
    pub definitions: Vec<PathBuf>,
    pub panels: Option<PathBuf>,
    pub normalization: Normalization,
    pub slots: Vec<(String, u32)>,
    /// These override the constants of the catalog and of the results.
    pub constants: Constants,
}

impl CatalogOptions {
    /// The request for the GPU that the user named, or else for the `recorded` architecture.
    pub fn request(&self, recorded: Option<&str>) -> Result<Option<Request>> {
        let request = match (&self.gpu, recorded) {
            (Some(GpuName::Hardware(hardware)), _) => Request::new(hardware.clone()),
            (Some(GpuName::InTopology { name, discover }), _) => {
                let topology = discover()?;
                Request::for_device(&topology.devices()[topology.find(name)?])?
            }
            (None, Some(architecture)) => Request::new(Hardware::Architecture(architecture.into())),
            (None, None) => return Ok(None),
        };
        Ok(Some(Request {
            api: self.api,
            sampling: self.sampling,
            visibility: self.visibility,
            definitions: self.definitions.clone(),
            panels: self.panels.clone(),
            normalization: self.normalization,
            slots: self.slots.clone(),
            ..request
        }))
    }

    /// Whether the user said anything about the GPU or its definitions.
    pub fn is_given(&self) -> bool {
        self.gpu.is_some() || !self.definitions.is_empty() || self.panels.is_some()
    }
}
