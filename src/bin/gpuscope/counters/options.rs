//! The options that choose a catalog.

use std::path::PathBuf;

use gpuscope::Result;
use gpuscope::backends::{self, OpenOptions};
use gpuscope::counters::{
    self, Constants, Hardware, Normalization, Registry, Request, Sampling, Visibility,
};
use gpuscope::internals::{CatalogOptions, GpuName, NO_GPU};
use gpuscope::topology::Topology;

use crate::output::wrong_call;

/// Which GPU, and where its definitions are.
#[derive(clap::Args, Default)]
pub struct Source {
    /// The GPU by its PCI ids, in hexadecimal: [VENDOR:]DEVICE[:REVISION]
    #[arg(long, value_name = "744C:C8", group = "hardware")]
    device: Option<Hardware>,
    /// The GPU by its architecture, or an NVIDIA GPU by its chip, such as GH100
    #[arg(long, value_name = "gfx942", group = "hardware")]
    arch: Option<String>,
    /// The GPU by its name in `gpuscope topo`
    #[arg(long, value_name = "gpu0", group = "hardware")]
    gpu: Option<String>,
    /// A counter_defs.yaml, or a folder of GPUPerfAPI's text files; later ones override [default: the ROCm install's]
    #[arg(long, value_name = "PATH")]
    defs: Vec<PathBuf>,
    /// A folder of rocprofiler-compute's panels, whose rows become the metrics
    #[arg(long, value_name = "DIR")]
    panels: Option<PathBuf>,
    /// The API [default: vulkan for GPUPerfAPI's files, else rocm]
    #[arg(long, value_enum)]
    api: Option<Api>,
    /// What the counts in panels are divided by
    #[arg(long, value_enum, default_value_t)]
    per: Normalization,
    /// Give a constant of the machine, such as total_l2_chan=128
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment::<f64>)]
    set: Vec<(String, f64)>,
}

/// The options that the three subcommands share.
#[derive(clap::Args)]
pub struct CatalogArgs {
    #[command(flatten)]
    source: Source,
    /// Include the hardware counters
    #[arg(long = "hardware", id = "show_hardware")]
    show_hardware: bool,
    /// Leave out the derived metrics
    #[arg(long, requires = "show_hardware")]
    no_derived: bool,
    /// Use the streaming (SPM) counters and limits
    #[arg(long)]
    streaming: bool,
    /// Override the slots of a block
    #[arg(long, value_name = "BLOCK=SLOTS", value_parser = assignment::<u32>)]
    limit: Vec<(String, u32)>,
    /// Allow a pass more than GPUPerfAPI's 120 counters, which is untried on hardware
    #[arg(long)]
    pub no_pass_cap: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Api {
    Vulkan,
    Dx12,
    Dx11,
    Opengl,
    Rocm,
}

impl From<Api> for counters::Api {
    fn from(api: Api) -> Self {
        match api {
            Api::Vulkan => Self::Vulkan,
            Api::Dx12 => Self::DirectX12,
            Api::Dx11 => Self::DirectX11,
            Api::Opengl => Self::OpenGl,
            Api::Rocm => Self::Compute,
        }
    }
}

fn assignment<T: std::str::FromStr>(text: &str) -> Result<(String, T), String> {
    let parts = text
        .split_once('=')
        .and_then(|(name, value)| Some((name.trim().into(), value.trim().parse().ok()?)));
    parts.ok_or_else(|| "expected a name, `=` and a number".into())
}

impl Source {
    pub fn options(&self) -> CatalogOptions {
        let mut constants = Constants::default();
        for (name, value) in &self.set {
            constants.set(name, *value);
        }
        CatalogOptions {
            gpu: self.gpu_name(),
            api: self.api.map(Into::into),
            definitions: self.defs.clone(),
            panels: self.panels.clone(),
            normalization: self.per,
            constants,
            ..CatalogOptions::default()
        }
    }

    /// The parser allows only one of the three.
    fn gpu_name(&self) -> Option<GpuName> {
        if let Some(name) = self.gpu.clone() {
            return Some(GpuName::InTopology { name, discover: this_machine });
        }
        let architecture = self.arch.clone().map(Hardware::Architecture);
        self.device.clone().or(architecture).map(GpuName::Hardware)
    }
}

fn this_machine() -> Result<Topology> {
    let probe = backends::Registry::builtin().probe(&OpenOptions::default())?;
    Topology::discover(probe.topology()?.1.as_mut())
}

impl CatalogArgs {
    pub fn options(&self) -> CatalogOptions {
        let mut visibility = Visibility::empty();
        visibility.set(Visibility::SHOW_HARDWARE, self.show_hardware);
        visibility.set(Visibility::HIDE_DERIVED, self.no_derived);
        let sampling = if self.streaming { Sampling::Streaming } else { Sampling::Discrete };
        CatalogOptions { visibility, sampling, slots: self.limit.clone(), ..self.source.options() }
    }
}

/// The catalogs of every vendor.
pub fn registry() -> Registry {
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut, reason = "CUPTI needs Linux here"))]
    let mut registry = Registry::builtin();
    #[cfg(target_os = "linux")]
    backends::nvidia::counters::register(&mut registry);
    registry
}

/// The NVIDIA GPU of this machine, if the user has said nothing of another.
pub fn gpu_at_hand(options: &CatalogOptions) -> Option<String> {
    if options.is_given() {
        return None;
    }
    #[cfg(target_os = "linux")]
    return backends::nvidia::counters::gpu_at_hand();
    #[cfg(not(target_os = "linux"))]
    None
}

/// The request for a catalog. It is a wrong call if neither the user nor the results name a GPU.
pub fn request(options: &CatalogOptions, recorded: Option<&str>) -> Result<Request> {
    Ok(options.request(recorded)?.unwrap_or_else(|| wrong_call(NO_GPU)))
}
