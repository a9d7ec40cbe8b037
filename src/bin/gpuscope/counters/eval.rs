//! `gpuscope counters eval`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gpuscope::Result;
use gpuscope::counters::Registry;
use gpuscope::internals::{Evaluation, read_results};

use super::options::{CatalogArgs, request};
use super::values::{Json, print_csv, print_text};
use crate::output::{TableCsvOrJson as Format, print_json, wrong_call};

/// Compute metrics for each kernel from collected counters, each metric from its own run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope counters eval --arch gfx942 results/ FETCH_SIZE WRITE_SIZE
  gpuscope counters eval --panels analysis_configs workloads/app/MI300X --per wave '201:*'
  gpuscope counters eval pass1.gscope pass2.gscope --all --format json")]
pub struct Args {
    #[command(flatten)]
    catalog: CatalogArgs,
    /// Metrics or patterns, and the results: CSV files, profiles, or folders of them
    #[arg(value_name = "RESULTS|METRIC")]
    words: Vec<PathBuf>,
    /// Results whose path could be taken for a metric
    #[arg(short, long, value_name = "PATH")]
    results: Vec<PathBuf>,
    /// Every metric that the results have the counters for
    #[arg(long)]
    all: bool,
    /// Only the kernels whose names match, whole or short
    #[arg(long, value_name = "GLOB")]
    filter: Option<String>,
    /// Take the dispatches of all kernels together
    #[arg(long)]
    combine: bool,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

fn is_path(word: &Path) -> bool {
    word.exists()
        || word.is_absolute()
        || word.extension().is_some_and(|ending| {
            ["csv", "db", "gz", "gscope", "json"].iter().any(|known| ending == *known)
        })
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut paths, names): (Vec<_>, Vec<_>) =
        args.words.into_iter().partition(|word| is_path(word));
    let names: Vec<_> = names.iter().map(|name| name.to_string_lossy().into_owned()).collect();
    paths.extend(args.results);
    if paths.is_empty() {
        wrong_call("name results that exist: a CSV file, a profile, or a folder of them");
    }
    if args.all != names.is_empty() {
        wrong_call("give either --all or the names of metrics");
    }
    let results = read_results(&paths, args.filter.as_deref(), args.combine)?;
    let options = args.catalog.options();
    let catalog = Registry::builtin().open(&request(&options, results.architecture())?)?;
    let evaluation = Evaluation::new(&catalog, &results, &names, &options.constants)?;
    match args.format {
        Format::Table => print_text(&evaluation)?,
        Format::Csv => print_csv(&evaluation)?,
        Format::Json => print_json(&Json(&evaluation))?,
    }
    evaluation.require_values()?;
    Ok(ExitCode::SUCCESS)
}
