//! From an API and a GPU to the generator of its catalog.

use std::fmt::{self, Display};
use std::path::PathBuf;

use super::definitions::graphics;
use super::hardware::{TABLE_VENDOR, unsupported};
use super::{Catalog, CatalogBuilder, Constants, Gpu, Hardware, Sampling, Visibility, generators};
use crate::Result;
use crate::topology::{Device, DeviceKind};

/// The interface through which a program's counters are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Vulkan.
    Vulkan,
    /// DirectX 12.
    DirectX12,
    /// DirectX 11.
    DirectX11,
    /// OpenGL.
    OpenGl,
    /// The vendor's compute stack.
    Compute,
}

impl Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Vulkan => "Vulkan",
            Self::DirectX12 => "DirectX 12",
            Self::DirectX11 => "DirectX 11",
            Self::OpenGl => "OpenGL",
            Self::Compute => "compute",
        })
    }
}

/// What the counts in panels are divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[allow(missing_docs)]
pub enum Normalization {
    #[default]
    #[cfg_attr(feature = "cli", value(name = "kernel"))]
    PerKernel,
    #[cfg_attr(feature = "cli", value(name = "wave"))]
    PerWave,
    #[cfg_attr(feature = "cli", value(name = "cycle"))]
    PerCycle,
    #[cfg_attr(feature = "cli", value(name = "second"))]
    PerSecond,
}

/// Which catalog is wanted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The GPU.
    pub hardware: Hardware,
    /// The API. By default it is Vulkan if `definitions` are a graphics API's, and else compute.
    pub api: Option<Api>,
    /// How the counters will be read.
    pub sampling: Sampling,
    /// What [`Catalog::metrics`] lists.
    pub visibility: Visibility,
    /// Files and folders of definitions. A later definition replaces an earlier one.
    pub definitions: Vec<PathBuf>,
    /// A panel file, or a folder of them.
    pub panels: Option<PathBuf>,
    /// What the counts in panels are divided by.
    pub normalization: Normalization,
    /// Blocks whose number of slots is overridden.
    pub slots: Vec<(String, u32)>,
    /// Facts about the GPU that override those of the table of devices.
    pub constants: Constants,
}

impl Request {
    /// A request for the derived metrics of a GPU, sampled discretely.
    pub fn new(hardware: Hardware) -> Self {
        Self {
            hardware,
            api: None,
            sampling: Sampling::default(),
            visibility: Visibility::default(),
            definitions: Vec::new(),
            panels: None,
            normalization: Normalization::default(),
            slots: Vec::new(),
            constants: Constants::default(),
        }
    }

    /// A request for a device of the topology, which must be named by its compiler target.
    pub fn for_device(device: &Device) -> Result<Self> {
        if device.kind != DeviceKind::Gpu {
            return Err(unsupported(format!("{} is a CPU", device.name)));
        }
        let mut request = Self::new(Hardware::Architecture(device.name.clone()));
        // OpenCL counts pairs of compute units on some GPUs, so only the kernel's count is taken.
        if let Some(units) = device.compute_units.filter(|_| device.driver_uid.is_some()) {
            request.constants.set("cu_per_gpu", units.into());
        }
        Ok(request)
    }
}

/// Makes the catalogs of some GPUs. Any closure of the same signature is one.
pub trait Generator: Send + Sync {
    /// Gives the blocks, counters and metrics of `gpu`.
    fn generate(&self, api: Api, gpu: &Gpu, request: &Request) -> Result<CatalogBuilder>;
}

impl<F: Fn(Api, &Gpu, &Request) -> Result<CatalogBuilder> + Send + Sync> Generator for F {
    fn generate(&self, api: Api, gpu: &Gpu, request: &Request) -> Result<CatalogBuilder> {
        self(api, gpu, request)
    }
}

struct Entry {
    api: Api,
    vendor: u16,
    generations: Vec<String>,
    generator: Box<dyn Generator>,
}

/// The generators, by API, vendor and generation. The default one is empty.
#[derive(Default)]
pub struct Registry {
    entries: Vec<Entry>,
    namers: Vec<Namer>,
}

/// Gives the GPU of a name, or `None` if the name is not one of its vendor's.
type Namer = fn(&str) -> Result<Option<Gpu>>;

impl Registry {
    /// The generators that come with gpuscope.
    pub fn builtin() -> Self {
        let mut registry = Self::default();
        for api in [Api::Vulkan, Api::DirectX12, Api::DirectX11, Api::OpenGl] {
            registry.register(
                api,
                TABLE_VENDOR,
                &generators::graphics_generations(),
                generators::graphics,
            );
        }
        registry.register(
            Api::Compute,
            TABLE_VENDOR,
            &generators::compute_generations(),
            generators::compute,
        );
        registry
    }

    /// Adds a generator for these generations of a vendor, or for all if none is named.
    /// It takes the place of any earlier one.
    pub fn register(
        &mut self,
        api: Api,
        vendor: u16,
        generations: &[&str],
        generator: impl Generator + 'static,
    ) {
        let generations = generations.iter().map(|&name| name.into()).collect();
        self.entries.push(Entry { api, vendor, generations, generator: Box::new(generator) });
    }

    /// Adds a way to find the GPUs of another vendor by name. It is asked about names that the
    /// table of devices lacks.
    pub fn register_names(&mut self, namer: fn(&str) -> Result<Option<Gpu>>) {
        self.namers.push(namer);
    }

    fn identify(&self, hardware: &Hardware) -> Result<Gpu> {
        let known = hardware.identify();
        if let (Err(_), Hardware::Architecture(name)) = (&known, hardware) {
            for namer in &self.namers {
                if let Some(gpu) = namer(name)? {
                    return Ok(gpu);
                }
            }
        }
        known
    }

    /// Makes a catalog. Hardware that has none is an error of kind `Unavailable`.
    pub fn open(&self, request: &Request) -> Result<Catalog> {
        let mut gpu = self.identify(&request.hardware)?;
        gpu.constants.extend(&request.constants);
        let api = match request.api {
            Some(api) => api,
            None if graphics::recognises(&request.definitions)? => Api::Vulkan,
            None => Api::Compute,
        };
        let hardware = match (gpu.generation.as_str(), gpu.vendor) {
            ("", 0x10de) => format!("{} (NVIDIA)", request.hardware),
            ("", 0x8086) => format!("{} (Intel)", request.hardware),
            ("", _) => request.hardware.to_string(),
            (generation, _) => format!("{} (generation {generation})", request.hardware),
        };
        if matches!(api, Api::Vulkan | Api::DirectX12)
            && matches!(&*gpu.generation, "southernisland" | "seaisland")
        {
            return Err(unsupported(format!("{hardware} is too old for {api} counters")));
        }
        let entry = self.entries.iter().rfind(|entry| {
            (entry.api, entry.vendor) == (api, gpu.vendor)
                && (entry.generations.is_empty() || entry.generations.contains(&gpu.generation))
        });
        let entry = entry.ok_or_else(|| {
            unsupported(format!("there is no catalog of {api} counters for {hardware}"))
        })?;
        let mut builder = entry.generator.generate(api, &gpu, request)?;
        for (block, slots) in &request.slots {
            builder.blocks.set_slots(block, request.sampling, *slots)?;
        }
        builder.finish(api, gpu, request)
    }
}
