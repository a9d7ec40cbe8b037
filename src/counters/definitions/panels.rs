//! rocprofiler-compute's panels: tables whose rows are metrics and whose cells are formulas.

use std::path::Path;

use foldhash::HashMap;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::yaml::{self, Entries};
use crate::counters::catalog::{Field, Row};
use crate::counters::expr::Statistic;
use crate::counters::expr::infix::{self, Panel};
use crate::counters::input::{Place, list};
use crate::counters::symbols::{Meaning, check_name};
use crate::counters::{CatalogBuilder, MetricInfo, Normalization};
use crate::{At, Error, Result};

/// The variables that panels use and do not define. Each may use those above it.
const BUILT_IN: [(&str, &str); 7] = [
    ("GRBM_GUI_ACTIVE_PER_XCD", "GRBM_GUI_ACTIVE / $num_xcd"),
    ("GRBM_COUNT_PER_XCD", "GRBM_COUNT / $num_xcd"),
    ("GRBM_SPI_BUSY_PER_XCD", "GRBM_SPI_BUSY / $num_xcd"),
    ("busySimds", "ROUND(AVG(4 * SQ_BUSY_CU_CYCLES / $GRBM_GUI_ACTIVE_PER_XCD))"),
    (
        "numActiveCUs",
        "TO_INT(MIN($busySimds / $max_waves_per_cu * 8 + MIN($busySimds % $max_waves_per_cu, 8), $cu_per_gpu))",
    ),
    ("kernelBusyCycles", "ROUND(AVG((End_Timestamp - Start_Timestamp) / 1000 * $max_sclk))"),
    ("hbmBandwidth", "$max_mclk / 1000 * 32 * $num_hbm_channels"),
];

/// The cells that hold words. Every other cell holds a formula.
const WORDS: [&str; 9] =
    ["unit", "units", "tips", "alias", "coll_level", "xfer", "coherency", "type", "transaction"];

/// The columns of a cell that has a value for each dispatch.
const BOX_PLOT: [(&str, f64); 5] =
    [("min", 0.0), ("q1", 0.25), ("median", 0.5), ("q3", 0.75), ("max", 1.0)];

const PLACEHOLDER_RANGE: &str = "placeholder_range";

#[derive(Deserialize)]
struct File {
    #[serde(rename = "Panel Config")]
    panel: Config,
}

#[derive(Deserialize)]
struct Config {
    title: Option<String>,
    metrics_description: Option<HashMap<String, Option<String>>>,
    #[serde(rename = "data source")]
    sources: Vec<Source>,
}

#[derive(Deserialize)]
struct Source {
    metric_table: Option<Table>,
}

type Cells = Entries<Option<Spanned<String>>>;

#[derive(Deserialize)]
struct Table {
    id: u32,
    title: Option<String>,
    metric: Option<Entries<Cells>>,
}

struct Reader<'a> {
    builder: &'a mut CatalogBuilder,
    /// What `$normUnit` reads as.
    per: &'static str,
    rows: usize,
}

/// Reads a panel file, a folder of them, or a folder that has such a folder for `architecture`.
pub(in crate::counters) fn read(
    builder: &mut CatalogBuilder,
    path: &Path,
    architecture: &str,
    normalization: Normalization,
) -> Result<()> {
    let (per, denominator) = match normalization {
        Normalization::PerKernel => ("per kernel", "1"),
        Normalization::PerWave => ("per wave", "SQ_WAVES"),
        Normalization::PerCycle => ("per cycle", "$GRBM_GUI_ACTIVE_PER_XCD"),
        Normalization::PerSecond => {
            ("per second", "(End_Timestamp - Start_Timestamp) / 1000000000")
        }
    };
    for (name, formula) in BUILT_IN.into_iter().chain([("denom", denominator)]) {
        let expr = infix::parse(formula, &mut builder.symbols, Some(Panel::default()))?;
        let symbol = builder.symbols.intern(&format!("${name}"));
        builder.symbols.meanings[symbol] = Meaning::Derived(expr);
    }
    let own_folder = path.join(architecture);
    let files = match [&own_folder, path].into_iter().find(|folder| folder.is_dir()) {
        Some(folder) => {
            let mut files: Vec<_> =
                list(folder)?.into_iter().filter(|file| yaml::is_yaml(file)).collect();
            files.sort();
            files
        }
        None => vec![path.into()],
    };
    let mut reader = Reader { builder, per, rows: 0 };
    for file in &files {
        let File { panel } = yaml::read(file)?;
        for table in panel.sources.iter().filter_map(|source| source.metric_table.as_ref()) {
            reader.table(file, &panel, table)?;
        }
    }
    match reader.rows {
        0 => Err(Error::invalid_argument(format!(
            "it holds no panel with metrics for {architecture}"
        ))
        .at(path.display())),
        _ => Ok(()),
    }
}

fn text<'a>(cells: &'a Cells, key: &str) -> Option<&'a str> {
    Some(cells.get(key)?.as_ref()?.value.trim())
}

impl Reader<'_> {
    fn table(&mut self, path: &Path, panel: &Config, table: &Table) -> Result<()> {
        let Some(rows) = &table.metric else { return Ok(()) };
        let range = rows.get(PLACEHOLDER_RANGE).and_then(|range| range.0.first());
        let mut titles: Vec<_> =
            [&panel.title, &table.title].into_iter().flatten().map(String::as_str).collect();
        titles.dedup();
        for (name, cells) in rows.0.iter().filter(|(name, _)| name != PLACEHOLDER_RANGE) {
            let range = range.filter(|(placeholder, _)| name.contains(placeholder));
            let first_line =
                cells.0.iter().find_map(|(_, cell)| Some(cell.as_ref()?.referenced.line()));
            let place = Place(path, first_line.unwrap_or(1));
            let level = text(cells, "coll_level").filter(|level| *level != "pmc_perf");
            level.map_or(Ok(()), check_name).at(place)?;
            let context =
                Panel { level, placeholder: range.map(|(placeholder, _)| placeholder.as_str()) };
            let symbols = &mut self.builder.symbols;
            let mut row = Row {
                anchor: level.map(|level| symbols.accumulator(level, true)),
                ..Row::default()
            };
            let mut parse = |cell: &Option<Spanned<String>>| match cell {
                Some(cell) if !cell.value.trim().is_empty() => {
                    infix::parse(&cell.value, symbols, Some(context))
                        .at(name)
                        .at(Place(path, cell.referenced.line()))
                }
                _ => infix::parse("None", symbols, Some(context)),
            };
            row.channels = range.map(|(_, count)| parse(count)).transpose()?;
            for (key, cell) in cells.0.iter().filter(|(key, _)| !WORDS.contains(&key.as_str())) {
                let columns = match key.as_str() {
                    "expr" => BOX_PLOT
                        .map(|(label, fraction)| (label.into(), Statistic::Quantile(fraction)))
                        .into(),
                    _ => vec![(key.clone(), Statistic::Mean)],
                };
                row.fields.push(Field { expr: parse(cell)?, columns });
            }
            let name =
                if range.is_some() { titles.last().copied().unwrap_or("channel") } else { name };
            let described =
                panel.metrics_description.as_ref().and_then(|texts| texts.get(name)?.as_deref());
            let info = MetricInfo {
                name: format!("{}:{name}", table.id),
                group: titles.join(": "),
                description: described.or(text(cells, "tips")).unwrap_or_default().trim().into(),
                unit: self.unit(text(cells, "unit").or(text(cells, "units")).unwrap_or_default()),
                source: place.to_string(),
            };
            self.builder.add_row(info, row).at(place)?;
            self.rows += 1;
        }
        Ok(())
    }

    /// Turns `(Req + $normUnit)` into `Req per wave`.
    fn unit(&self, text: &str) -> String {
        match text.split_once("$normUnit") {
            Some((noun, _)) => {
                format!("{} {}", noun.trim_matches(['(', '+', ' ']), self.per).trim().into()
            }
            None => text.into(),
        }
    }
}
