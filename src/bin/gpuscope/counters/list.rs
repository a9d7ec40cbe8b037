//! `gpuscope counters list`

use std::process::ExitCode;

use gpuscope::counters::{Catalog, Metric};
use gpuscope::internals::Search;
use gpuscope::{Error, Result};
use serde_json::json;

use super::options::{CatalogArgs, gpu_at_hand, registry, request};
use super::values::trimmed_table;
use crate::output::{TableOrJson, print, print_json, tell};
use crate::table::table;

/// List a GPU's metrics, or search their names and descriptions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope counters list --arch gfx942 cache hit
  gpuscope counters list dram bytes
  gpuscope counters list --device 744C:C8 --defs gpa/ --hardware 'TA0_*'
  gpuscope counters list --arch gfx942 --blocks")]
pub struct Args {
    #[command(flatten)]
    catalog: CatalogArgs,
    /// Words that must all be in the name, group or description
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// List every metric, as when no word is given
    #[arg(long, conflicts_with = "words")]
    all: bool,
    /// List the hardware blocks and their slots instead
    #[arg(long, conflicts_with = "words")]
    blocks: bool,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: TableOrJson,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = args.catalog.options();
    let request = request(&options, gpu_at_hand(&options).as_deref())?;
    let search = Search::new(&registry(), request, &args.words)?;
    let catalog = &search.catalog;
    if args.blocks {
        return print_blocks(catalog, args.format).map(|()| ExitCode::SUCCESS);
    }
    let metrics = search.metrics()?;
    catalog.notes().iter().for_each(tell);
    let obstacle =
        |metric: &Metric| catalog.scheduler().check(metric).err().map(|error| error.to_string());
    match args.format {
        TableOrJson::Json => {
            let describe = |metric: &&Metric| {
                let info = metric.info();
                json!({
                    "name": info.name,
                    "kind": if metric.is_hardware() { "hardware" } else { "derived" },
                    "group": info.group,
                    "unit": info.unit,
                    "description": info.description,
                    "source": info.source,
                    "counters": Vec::from_iter(metric.inputs().iter().map(|&id| &catalog.counter(id).name)),
                    "unavailable": obstacle(metric),
                })
            };
            print_json(
                &json!({"architecture": catalog.gpu().architecture, "metrics": Vec::from_iter(metrics.iter().map(describe))}),
            )?;
        }
        TableOrJson::Table => {
            let row = |metric: &&Metric| {
                let info = metric.info();
                let obstacle =
                    obstacle(metric).map(|why| format!("Unavailable: {why}")).unwrap_or_default();
                let description = Vec::from_iter(
                    info.description.split_whitespace().chain(obstacle.split_whitespace()),
                )
                .join(" ");
                [info.name.clone(), info.group.clone(), info.unit.clone(), description]
            };
            print(trimmed_table(
                &["Metric", "Group", "Unit", "Description"],
                4,
                metrics.iter().map(row).map(Vec::from).collect(),
            ))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_blocks(catalog: &Catalog, format: TableOrJson) -> Result<()> {
    if !catalog.knows_slots() {
        return Err(Error::unavailable(
            "this GPU's vendor does not publish the slots of its blocks",
        )
        .with_remedy("`gpuscope counters plan` tells which metrics fit one pass"));
    }
    let blocks = catalog.blocks().iter();
    match format {
        TableOrJson::Json => {
            let blocks = blocks.map(|block| {
                json!({"name": block.name, "instances": block.instances, "discrete_slots": block.discrete_slots, "streaming_slots": block.streaming_slots})
            });
            print_json(&json!({"blocks": Vec::from_iter(blocks)}))
        }
        TableOrJson::Table => {
            let rows = blocks.map(|block| {
                let numbers = [block.instances, block.discrete_slots, block.streaming_slots];
                [block.name.clone()].into_iter().chain(numbers.map(|number| number.to_string()))
            });
            print(table(&["Block", "Instances", "Discrete slots", "Streaming slots"], 1, rows))
        }
    }
}
