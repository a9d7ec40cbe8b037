//! Small catalogs and results for the tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuscope::Result;
use gpuscope::counters::*;

use crate::common::{gpuscope, repository};

pub fn fixture(path: &str) -> PathBuf {
    repository("fixtures/counters").join(path)
}

pub fn request(architecture: &str, definitions: &(impl AsRef<Path> + ?Sized)) -> Request {
    let mut request = Request::new(Hardware::Architecture(architecture.into()));
    request.definitions.push(fixture("").join(definitions));
    request
}

pub fn open(request: &Request) -> Result<Catalog> {
    Registry::builtin().open(request)
}

pub fn compute() -> Catalog {
    open(&request("gfx942", "counter_defs.yaml")).unwrap()
}

pub fn with_panels(architecture: &str, panels: &(impl AsRef<Path> + ?Sized)) -> Result<Catalog> {
    let mut request = request(architecture, "counter_defs.yaml");
    request.panels = Some(fixture("").join(panels));
    open(&request)
}

/// A panel of rows that each have one formula. The first is on line 6.
pub fn panel(rows: &[(&str, &str)]) -> String {
    let row = |(name, formula): &(&str, &str)| format!("        {name}: {{value: {formula:?}}}\n");
    let rows: String = rows.iter().map(row).collect();
    format!("Panel Config:\n  data source:\n  - metric_table:\n      id: 1\n      metric:\n{rows}")
}

pub fn with_rows(rows: &[(&str, &str)]) -> Result<Catalog> {
    with_panels("gfx942", &folder(&[("panel.yaml", panel(rows))]))
}

pub fn named(name: &str) -> MetricInfo {
    MetricInfo { name: name.into(), ..MetricInfo::default() }
}

pub fn names<'a>(metrics: impl IntoIterator<Item = &'a Metric>) -> Vec<&'a str> {
    metrics.into_iter().map(Metric::name).collect()
}

/// The catalog that a user's own generator makes, for a GPU of another vendor.
pub fn custom(
    sampling: Sampling,
    build: impl Fn() -> Result<CatalogBuilder> + Send + Sync + 'static,
) -> Result<Catalog> {
    let mut registry = Registry::default();
    registry.register(Api::Compute, 0x1234, &[], move |_: Api, _: &Gpu, _: &Request| build());
    let mut request = Request::new("1234:0001".parse()?);
    request.sampling = sampling;
    registry.open(&request)
}

/// A folder with these files in it.
pub fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

pub fn read_csv(content: impl AsRef<[u8]>) -> Result<Results> {
    Results::read(&[folder(&[("counter_collection.csv", content)])])
}

/// What one metric gave for one kernel.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub cells: Vec<Cell>,
    pub origin: ValueOrigin,
    pub dispatches: usize,
    pub notes: Vec<String>,
}

impl Outcome {
    pub fn numbers(&self) -> Vec<f64> {
        self.cells.iter().map(|cell| cell.number().unwrap()).collect()
    }
}

/// A metric of the first kernel, or why it has no value.
pub fn evaluate(
    catalog: &Catalog,
    results: &Results,
    name: &str,
    constants: &[(&str, f64)],
) -> Result<Outcome, String> {
    let mut given = Constants::default();
    constants.iter().for_each(|&(name, value)| given.set(name, value));
    let evaluator =
        Evaluator::new(catalog, results, &catalog.select(&[name]).unwrap(), &given).unwrap();
    let kernel = evaluator.kernels().next().unwrap();
    let value = kernel.metrics.first().ok_or_else(|| kernel.missing[0].1.clone())?;
    let cells = value.cells.iter().map(|(_, cell)| cell.clone()).collect();
    Ok(Outcome {
        cells,
        origin: value.origin,
        dispatches: value.dispatches,
        notes: value.notes.clone(),
    })
}

/// `gpuscope` in the folder of the fixtures, on a machine with no ROCm.
pub fn command(arguments: &str) -> Command {
    let mut command = gpuscope();
    command
        .current_dir(fixture(""))
        .env_remove("ROCPROFILER_METRICS_PATH")
        .env("ROCM_PATH", "absent");
    command.args(arguments.split_whitespace());
    command
}
