//! rocprofiler-compute's panels: tables whose rows are metrics and whose cells are formulas.

use std::path::Path;

use foldhash::HashMap;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::yaml::{self, Entries, Scalar};
use crate::counters::catalog::{Field, Row};
use crate::counters::expr::infix::{self, Panel};
use crate::counters::expr::{Binary, Expr, Op, Statistic};
use crate::counters::input::{Place, list};
use crate::counters::symbols::{Meaning, Symbols, check_name};
use crate::counters::{CatalogBuilder, MetricInfo, Normalization};
use crate::{At, Error, ErrorKind, Result};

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
    ("hbmBandwidth", "$max_mclk / 1000 * 32 * $num_memory_channels"),
];

/// The release that turned its panels' means of ratios into ratios of sums did so here too.
const BUSY_SIMDS_BY_SUMS: &str =
    "ROUND(SUM(4 * SQ_BUSY_CU_CYCLES) / SUM($GRBM_GUI_ACTIVE_PER_XCD))";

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
    panel: Option<Config>,
}

#[derive(Deserialize)]
struct Config {
    title: Option<String>,
    metrics_description: Option<HashMap<String, Scalar>>,
    #[serde(rename = "data source")]
    sources: Vec<Source>,
}

#[derive(Deserialize)]
struct Source {
    metric_table: Option<Table>,
}

type Cells = Entries<Spanned<Scalar>>;

#[derive(Deserialize)]
struct Table {
    id: u32,
    title: Option<String>,
    header: Option<Entries<Scalar>>,
    metric: Option<Entries<Cells>>,
}

struct Reader<'a> {
    builder: &'a mut CatalogBuilder,
    /// What `$normUnit` reads as.
    per: &'static str,
    rows: usize,
    has_ratios_of_sums: bool,
}

/// Reads a panel file, a folder of them, or a folder that has such a folder for `architecture`.
pub(in crate::counters) fn read(
    builder: &mut CatalogBuilder,
    path: &Path,
    architecture: &str,
    normalization: Normalization,
) -> Result<()> {
    let (per, denominator) = match normalization {
        Normalization::PerKernel => ("per kernel", "Dispatch_Unit"),
        Normalization::PerWave => ("per wave", "SQ_WAVES"),
        Normalization::PerCycle => ("per cycle", "$GRBM_GUI_ACTIVE_PER_XCD"),
        Normalization::PerSecond => {
            ("per second", "(End_Timestamp - Start_Timestamp) / 1000000000")
        }
    };
    for (name, formula) in BUILT_IN.into_iter().chain([("denom", denominator)]) {
        define(&mut builder.symbols, name, formula)?;
    }
    // A family can share a folder, as in `gfx115x`.
    let mut family = architecture.to_string();
    family.pop();
    let names = [architecture.to_string(), family + "x"];
    let mut folders = names.iter().map(|name| path.join(name)).chain([path.into()]);
    let folder = folders.find(|folder| folder.is_dir());
    let mut files = folder.as_deref().map_or(Ok(vec![path.into()]), list)?;
    files.retain(|file| folder.is_none() || yaml::is_yaml(file));
    files.sort();
    let folder = folder.as_deref().or(path.parent()).unwrap_or(path);
    let collectables = names
        .iter()
        .map(|name| {
            Path::new(".").join(folder).join(format!("../collectables/{name}_collectables.yaml"))
        })
        .find(|file| file.is_file());
    if let Some(file) = collectables {
        read_collectables(builder, &file)?;
    }
    let mut reader = Reader { builder, per, rows: 0, has_ratios_of_sums: false };
    for file in &files {
        let panel = match yaml::read(file) {
            Ok(File { panel: Some(panel) }) => panel,
            Ok(File { panel: None }) => continue,
            // A file that is not understood costs only its rows. One that passes a limit is an error.
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                reader.builder.unread_panels.push(error);
                continue;
            }
            Err(error) => return Err(error),
        };
        for table in panel.sources.iter().filter_map(|source| source.metric_table.as_ref()) {
            reader.table(file, &panel, table)?;
        }
    }
    if reader.has_ratios_of_sums {
        define(&mut reader.builder.symbols, "busySimds", BUSY_SIMDS_BY_SUMS)?;
    }
    if reader.rows > 0 {
        return Ok(());
    }
    let nothing = format!("it holds no panel with metrics for {architecture}");
    let nothing = Error::invalid_argument(nothing).at(path.display());
    Err(builder.unread_panels.first().cloned().unwrap_or(nothing))
}

fn define(symbols: &mut Symbols, variable: &str, formula: &str) -> Result<()> {
    let expr = infix::parse(formula, symbols, Some(Panel::default()))?;
    let symbol = symbols.intern(&format!("${variable}"));
    symbols.meanings[symbol] = Meaning::Derived(expr);
    Ok(())
}

/// Formulas that the panels, and they themselves, use as `$name`. They replace the built-in ones.
fn read_collectables(builder: &mut CatalogBuilder, path: &Path) -> Result<()> {
    let Entries(collectables): Cells = yaml::read(path)?;
    let names = collectables.iter().map(|(name, _)| builder.symbols.intern(&format!("${name}")));
    for (symbol, (name, cell)) in Vec::from_iter(names).into_iter().zip(&collectables) {
        let symbols = &mut builder.symbols;
        let expr = RowParser { symbols, context: Panel::default(), path, name }.formula(cell)?;
        builder.symbols.meanings[symbol] = Meaning::Derived(expr);
    }
    Ok(())
}

fn text<'a>(cells: &'a Cells, key: &str) -> Option<&'a str> {
    Some(cells.get(key)?.value.0.as_ref()?.trim())
}

/// Parses the cells of one row.
struct RowParser<'a> {
    symbols: &'a mut Symbols,
    context: Panel<'a>,
    path: &'a Path,
    name: &'a str,
}

impl RowParser<'_> {
    fn fields(&mut self, cells: &Cells, table: &Table) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        let is_formula = |key: &str| !WORDS.contains(&key) && !key.starts_with('_');
        for (key, cell) in cells.0.iter().filter(|(key, _)| is_formula(key)) {
            let expr = match text(cells, key) {
                Some("true" | "True") => self.percent_of_peak(cells)?,
                Some("false" | "False") => Expr(vec![Op::Number(f64::NAN)]),
                _ => self.formula(cell)?,
            };
            let has_column = table.header.as_ref().is_none_or(|header| header.get(key).is_some());
            if expr.why_unreadable().is_some() && !has_column {
                continue;
            }
            let columns = match key.as_str() {
                "expr" => BOX_PLOT
                    .map(|(label, fraction)| (label.into(), Statistic::Quantile(fraction)))
                    .into(),
                _ => vec![(key.clone(), Statistic::Mean)],
            };
            fields.push(Field { expr, columns });
        }
        Ok(fields)
    }

    /// One that is not understood costs only its cell. One that passes a limit is an error.
    fn formula(&mut self, cell: &Spanned<Scalar>) -> Result<Expr> {
        let text =
            cell.value.0.as_deref().map(str::trim).filter(|text| !["", "N/A"].contains(text));
        let parsed = infix::parse(text.unwrap_or("None"), self.symbols, Some(self.context));
        match parsed.at(self.name).at(Place(self.path, cell.referenced.line())) {
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                Ok(Expr::unreadable(&error))
            }
            other => other,
        }
    }

    /// Newer panels ask for this column with `true`, in place of its formula.
    fn percent_of_peak(&mut self, cells: &Cells) -> Result<Expr> {
        let mut ops = vec![Op::Number(100.0)];
        let value = cells.get("value").or_else(|| cells.get("avg"));
        for (cell, operator) in [(value, Binary::Multiply), (cells.get("peak"), Binary::Divide)] {
            let Some(cell) = cell else { return Ok(Expr(vec![Op::Number(f64::NAN)])) };
            let expr = self.formula(cell)?;
            if expr.is_none() || expr.why_unreadable().is_some() {
                return Ok(expr);
            }
            ops.extend(expr.0);
            ops.extend([Op::Aggregate(Statistic::Mean), Op::Binary(operator)]);
        }
        Ok(Expr(ops))
    }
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
            let first_line = cells.0.first().map(|(_, cell)| cell.referenced.line());
            let place = Place(path, first_line.unwrap_or(1));
            let level = text(cells, "coll_level").filter(|level| !level.starts_with("pmc_perf"));
            let level = level.map(|level| level.trim_end_matches("_ACCUM"));
            level.map_or(Ok(()), check_name).at(place)?;
            self.has_ratios_of_sums |=
                text(cells, "avg").is_some_and(|formula| formula.contains("SUM($denom)"));

            let symbols = &mut self.builder.symbols;
            let anchor = level.map(|level| symbols.accumulator(level, true));
            let placeholder = range.map(|(placeholder, _)| placeholder.as_str());
            let mut parser =
                RowParser { symbols, context: Panel { level, placeholder }, path, name };
            let channels = range.map(|(_, count)| parser.formula(count)).transpose()?;
            let row = Row { fields: parser.fields(cells, table)?, channels, anchor };
            let name =
                if range.is_some() { titles.last().copied().unwrap_or("channel") } else { name };
            let described =
                panel.metrics_description.as_ref().and_then(|texts| texts.get(name)?.0.as_deref());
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
