//! The catalog of an NVIDIA GPU's metrics. CUPTI lists them, and says which fit one pass.

#[path = "../agent/cuda/locate.rs"]
mod locate;
#[allow(dead_code, reason = "the agent uses the other half")]
#[path = "../agent/cuda/perf/mod.rs"]
mod perf;

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use libloading::Library;

use crate::counters::{Api, CatalogBuilder, Gpu, MetricInfo, PassOracle, Registry, Request};
use crate::{Error, Result};
use perf::calls::{Entry, Perf, Refusal};
use perf::host::{Config, Host, Kind};

const VENDOR: u16 = 0x10de;
const DRIVER: &str = "libcuda.so.1";
/// Each kind of metric, and the one of its forms that is listed. `--hardware` lists the others.
const KINDS: [(Kind, &str); 3] = [
    (Kind::Counter, ".sum"),
    (Kind::Ratio, ".pct"),
    (Kind::Throughput, ".avg.pct_of_peak_sustained_elapsed"),
];

/// Adds NVIDIA's GPUs. One is named by its chip, such as `GH100`, or as this machine's driver names it.
///
/// Opening a catalog starts CUDA in this process.
pub fn register(registry: &mut Registry) {
    registry.register(Api::Compute, VENDOR, &[], generate);
    registry.register_names(identify);
}

/// The name of CUDA's first GPU, if this machine has one.
pub fn gpu_at_hand() -> Option<String> {
    driver()?.gpus.first().cloned()
}

fn identify(name: &str) -> Result<Option<Gpu>> {
    let is_chip = matches!(
        name.to_ascii_uppercase().as_bytes(),
        [b'A'..=b'Z', b'A'..=b'Z', b'1' | b'2', b'0'..=b'9', _]
    );
    let chip = if is_chip {
        name.to_ascii_uppercase()
    } else if let Some(ordinal) = driver().and_then(|it| it.gpus.iter().position(|gpu| gpu == name))
    {
        cupti()?.chip_of(ordinal).map_err(unavailable)?
    } else if is_product(name) {
        let error = Error::unavailable(format!("NVIDIA's metrics go by chip, and {name} is none"));
        return Err(error.with_remedy("leave --arch out for this machine's GPU, or name one such as GH100 (H100, H200), GA100 (A100) or AD102 (L40)"));
    } else {
        return Ok(None);
    };
    Ok(Some(Gpu { vendor: VENDOR, architecture: chip, ..Gpu::default() }))
}

/// Such as `H100` or `sm_90`.
fn is_product(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_model =
        matches!(name.as_bytes(), [b'a' | b'b' | b'h' | b'l' | b't' | b'v', b'1'..=b'9', ..]);
    is_model || name.starts_with("sm_")
}

fn generate(_: Api, gpu: &Gpu, request: &Request) -> Result<CatalogBuilder> {
    let chip = &gpu.architecture;
    if chip.is_empty() {
        let error =
            Error::unavailable(format!("{} (NVIDIA) does not tell its chip", request.hardware));
        return Err(error.with_remedy("name it with --arch, as in GH100"));
    }
    let perf = cupti()?;
    let host = Host::open(perf, chip).map_err(|why| unavailable(why).at(chip))?;
    let mut builder = CatalogBuilder::with_oracle(Oracle { chip: chip.clone() });
    for (kind, listed_ending) in KINDS {
        for base in host.base_metrics(kind).map_err(unavailable)? {
            for ending in host.endings(kind, &base).map_err(unavailable)? {
                let name = format!("{base}{ending}");
                let Ok(facts) = host.describe(&name) else { continue };
                let (group, description, unit) = (facts.block, facts.text, facts.unit);
                let info = MetricInfo { name, group, description, unit, source: String::new() };
                builder.add_opaque_metric(info, ending == listed_ending)?;
            }
        }
    }
    Ok(builder)
}

#[derive(Debug)]
struct Oracle {
    chip: String,
}

impl PassOracle for Oracle {
    fn passes(&self, metrics: &[&str]) -> Result<usize> {
        let config = Config::new(cupti()?, &self.chip, metrics);
        Ok(config.map_err(|why| unavailable(why).at(metrics.join(", ")))?.passes.max(1))
    }
}

fn unavailable(why: Refusal) -> Error {
    Error::unavailable(why.to_string())
}

struct Driver {
    /// Such as 13.
    major_version: u32,
    /// By ordinal.
    gpus: Vec<String>,
    _library: Library,
}

fn driver() -> Option<&'static Driver> {
    static LOADED: OnceLock<Option<Driver>> = OnceLock::new();
    LOADED.get_or_init(load_driver).as_ref()
}

fn load_driver() -> Option<Driver> {
    type Ask = unsafe extern "C" fn(*mut c_int) -> c_int;
    let (mut version, mut count, mut gpus) = (0, 0, Vec::new());
    // SAFETY: it is NVIDIA's driver, each type is the function's in its header, and each call
    // writes at most the length that it is given.
    let library = unsafe {
        let library = Library::new(DRIVER).ok()?;
        library.get::<Ask>(b"cuDriverGetVersion").ok()?(&mut version);
        library.get::<unsafe extern "C" fn(u32) -> c_int>(b"cuInit").ok()?(0);
        library.get::<Ask>(b"cuDeviceGetCount").ok()?(&mut count);
        let get_device = *library
            .get::<unsafe extern "C" fn(*mut c_int, c_int) -> c_int>(b"cuDeviceGet")
            .ok()?;
        let get_name = *library
            .get::<unsafe extern "C" fn(*mut c_char, c_int, c_int) -> c_int>(b"cuDeviceGetName")
            .ok()?;
        for ordinal in 0..count {
            let (mut device, mut name) = (ordinal, [0u8; 256]);
            get_device(&mut device, ordinal);
            get_name(name.as_mut_ptr().cast(), 255, device);
            gpus.push(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned());
        }
        library
    };
    Some(Driver { major_version: version as u32 / 1000, gpus, _library: library })
}

fn cupti() -> Result<Perf> {
    static LOADED: OnceLock<Result<Perf>> = OnceLock::new();
    LOADED.get_or_init(load_cupti).clone()
}

fn load_cupti() -> Result<Perf> {
    let driver = driver().ok_or_else(|| {
        Error::unavailable(format!("NVIDIA's metrics need its driver, and {DRIVER} does not load"))
    })?;
    let paths =
        locate::required().map_or_else(|| locate::search(driver.major_version), |path| vec![path]);
    // SAFETY: it is NVIDIA's library, or the one that the user has named for it.
    let library =
        paths.iter().find_map(|path| unsafe { Library::new(path) }.ok()).ok_or_else(|| {
            let remedy = format!(
                "install CUPTI from CUDA 12.6 or later, or name it in {}",
                locate::OVERRIDE_VARIABLE
            );
            Error::unavailable("NVIDIA's metrics need libcupti, and none was found")
                .with_remedy(remedy)
        })?;
    // SAFETY: each function that is looked up takes one pointer, and the library stays loaded.
    let find = move |name: &CStr| unsafe { library.get::<Entry>(name) }.ok().map(|entry| *entry);
    let perf = Perf(Box::leak(Box::new(find)));
    // It fails without a GPU, and the lists of metrics are there all the same.
    let _ = perf.initialize();
    Ok(perf)
}
