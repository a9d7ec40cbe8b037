//! CSV files of counters: long, with a row for each dispatch and counter, or wide, with a row for
//! each dispatch and a column for each counter.

use std::path::Path;

use foldhash::{HashMap, HashSet};

use super::{Facts, Order, Part, Results};
use crate::counters::expr::Fact;
use crate::counters::input::open;
use crate::counters::symbols::{check_name, split_instance};
use crate::sheet::Sheet;
use crate::{At, Error, Result};

const KERNEL: &[&str] = &["Kernel_Name"];
const DISPATCH: &[&str] = &["Dispatch_Id", "Index", "Correlation_Id"];
const PROCESS: &[&str] = &["Process_Id", "PID"];
const AGENT: &[&str] = &["Agent_Id", "GPU_ID"];
/// The columns of a wide file that are neither counters nor facts. Joining files numbers them.
const LABELS: [&str; 22] = [
    "kernel_name",
    "kernelname",
    "kernel_id",
    "dispatch_id",
    "index",
    "correlation_id",
    "process_id",
    "pid",
    "thread_id",
    "tid",
    "agent_id",
    "gpu_id",
    "queue_id",
    "node",
    "guid",
    "wave_size",
    "xcc_index",
    "fbar",
    "sig",
    "obj",
    "dispatchns",
    "completens",
];

/// A run that a joined file holds: its name, and its counters in upper case, with no instances.
/// Its values are taken from the file unless it has no name.
pub(super) type Share = (Option<String>, HashSet<String>);

/// The columns that describe a dispatch.
struct Layout {
    kernel: usize,
    dispatch: Option<usize>,
    process: Option<usize>,
    facts: [Option<usize>; Fact::COUNT],
    processes: HashMap<Vec<u8>, usize>,
    /// Times count from the first one, so that a float holds them exactly.
    epoch: Option<i64>,
    has_lost_times: bool,
    has_blank_values: bool,
}

impl Layout {
    fn kernel(&self, results: &mut Results, sheet: &Sheet<'_>) -> Result<usize> {
        match &*sheet.text(self.kernel) {
            "" => Err(Error::invalid_argument("the row has no kernel name").at(sheet.place())),
            name => Ok(results.kernel(name)),
        }
    }

    fn value(&mut self, sheet: &Sheet<'_>, column: usize) -> Result<f64> {
        sheet.number(column).inspect(|value| self.has_blank_values |= value.is_nan())
    }

    fn order(&mut self, results: &mut Results, sheet: &Sheet<'_>) -> Result<Order> {
        let process = self.process.map_or(&[][..], |column| sheet.bytes(column));
        let process = match self.processes.get(process) {
            Some(&known) => known,
            None => *self.processes.entry(process.into()).or_insert(results.new_process()),
        };
        Ok((process, self.dispatch.map_or(Ok(0.0), |column| sheet.number(column))? as u64))
    }

    fn facts(&mut self, sheet: &Sheet<'_>) -> Result<Facts> {
        let mut facts = [f64::NAN; Fact::COUNT];
        for (fact, column) in
            self.facts.iter().enumerate().filter_map(|(fact, &column)| Some((fact, column?)))
        {
            if fact > Fact::END.0 {
                facts[fact] = sheet.number(column)?;
            } else if let Some((whole, fraction)) = sheet.nanoseconds(column)? {
                facts[fact] =
                    whole.saturating_sub(*self.epoch.get_or_insert(whole)) as f64 + fraction;
            } else {
                self.has_lost_times = true;
            }
        }
        Ok(facts)
    }
}

/// Reads a file. If it is known to join several runs, `shares` has what is known of them.
pub(super) fn read(results: &mut Results, path: &Path, shares: Option<&[Share]>) -> Result<()> {
    let mut sheet = Sheet::new(path, open(path)?, KERNEL)?;
    let fact = |fact| {
        sheet
            .header
            .iter()
            .position(|heading| Fact::named(&heading.replace([' ', '-'], "_")) == Some(Fact(fact)))
    };
    let mut layout = Layout {
        kernel: sheet.column(KERNEL).unwrap_or_default(),
        dispatch: sheet.column(DISPATCH),
        process: sheet.column(PROCESS),
        facts: std::array::from_fn(fact),
        processes: HashMap::default(),
        epoch: None,
        has_lost_times: false,
        has_blank_values: false,
    };
    let source = path.display().to_string();
    match (sheet.column(&["Counter_Name"]), sheet.column(&["Counter_Value"]), layout.dispatch) {
        (None, None, _) => read_wide(results, &source, &mut sheet, &mut layout, shares)?,
        (Some(name), Some(value), Some(_)) => {
            read_long(results, &source, &mut sheet, &mut layout, (name, value))?
        }
        _ => {
            return Err(Error::invalid_argument(
                "it needs all of the columns Dispatch_Id, Counter_Name and Counter_Value",
            )
            .at(source));
        }
    }
    if layout.has_blank_values {
        results.note(format!("{source} has blank values, and their dispatches are left out of the metrics that need them"));
    }
    if layout.has_lost_times {
        results.note("some timestamps are blank or were rounded by a spreadsheet, so metrics that need a duration have no value there".into());
    }
    Ok(())
}

fn counter_column(results: &mut Results, name: &str) -> Result<usize> {
    check_name(name)?;
    let (name, instance) = split_instance(name);
    results.column(name, instance.map_or(Part::Total, Part::Picked))
}

fn is_counter(heading: &str) -> bool {
    let name = heading
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .trim_end_matches('_')
        .to_ascii_lowercase();
    check_name(heading).is_ok() && Fact::named(&name).is_none() && !LABELS.contains(&name.as_str())
}

fn read_wide(
    results: &mut Results,
    source: &str,
    sheet: &mut Sheet<'_>,
    layout: &mut Layout,
    shares: Option<&[Share]>,
) -> Result<()> {
    if !sheet.advance()? {
        return Ok(());
    }
    // The columns of each share, then those of none.
    let listed = shares.unwrap_or_default();
    let mut groups = vec![Vec::new(); listed.len() + 1];
    for (cell, heading) in sheet.header.iter().enumerate() {
        let is_words =
            || !sheet.bytes(cell).iter().any(u8::is_ascii_digit) && sheet.number(cell).is_err();
        if is_counter(heading) && !is_words() {
            let name = split_instance(heading).0.to_ascii_uppercase();
            let share = listed.iter().position(|(_, names)| names.contains(&name));
            groups[share.unwrap_or(listed.len())]
                .push((counter_column(results, heading).at(source)?, cell));
        }
    }
    if groups.iter().all(Vec::is_empty) {
        return Err(Error::invalid_argument("it has no column of counters").at(source));
    }
    let mut runs = Vec::new();
    for (index, mut group) in groups.into_iter().enumerate() {
        let name = listed.get(index).map_or(Some(source), |(name, _)| name.as_deref());
        let Some(name) = name.filter(|_| !group.is_empty()) else { continue };
        group.sort_unstable();
        if let Some(pair) = group.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::invalid_argument(format!(
                "it has two columns {}",
                sheet.header[pair[0].1]
            ))
            .at(source));
        }
        let (columns, cells): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        runs.push((
            results.run(name, &columns, shares.is_some() && index == listed.len()).at(source)?,
            cells,
        ));
    }
    if shares.is_some() && runs.len() > 1 {
        results.note(format!("{source} joins several runs and keeps one duration for all of them"));
    }
    let mut row = Vec::new();
    loop {
        if !runs.is_empty() {
            let (kernel, order, facts) = (
                layout.kernel(results, sheet)?,
                layout.order(results, sheet)?,
                layout.facts(sheet)?,
            );
            for (run, cells) in &runs {
                row.clear();
                for &cell in cells {
                    row.push(layout.value(sheet, cell)?);
                }
                results
                    .push(kernel, *run, order, facts.iter().chain(&row).copied())
                    .at(sheet.place())?;
            }
        }
        if !sheet.advance()? {
            return Ok(());
        }
    }
}

struct Dispatch {
    kernel: usize,
    order: Order,
    facts: Facts,
    values: Vec<(usize, f64)>,
}

fn read_long(
    results: &mut Results,
    source: &str,
    sheet: &mut Sheet<'_>,
    layout: &mut Layout,
    (name, value): (usize, usize),
) -> Result<()> {
    // One file can hold several runs. Their dispatches have the same ids, and differ in their times.
    let identity =
        [layout.dispatch, layout.process, sheet.column(AGENT), layout.facts[Fact::START.0]];
    let mut dispatches: Vec<Dispatch> = Vec::new();
    let (mut dispatch_ids, mut columns) =
        (HashMap::<Vec<u8>, usize>::default(), HashMap::<Vec<u8>, usize>::default());
    let (mut key, mut pending) = (Vec::new(), 0);
    while sheet.advance()? {
        let kernel = match dispatches.last() {
            Some(last)
                if results.kernels[last.kernel].name.as_bytes() == sheet.bytes(layout.kernel) =>
            {
                last.kernel
            }
            _ => layout.kernel(results, sheet)?,
        };
        key.clear();
        key.extend(kernel.to_le_bytes());
        for &column in identity.iter().flatten() {
            key.extend_from_slice(sheet.bytes(column));
            key.push(0);
        }
        let dispatch = match dispatch_ids.get(&key) {
            Some(&known) => known,
            None => {
                dispatches.push(Dispatch {
                    kernel,
                    order: layout.order(results, sheet)?,
                    facts: layout.facts(sheet)?,
                    values: Vec::new(),
                });
                pending += 2 * Fact::COUNT + key.len() / 8;
                *dispatch_ids.entry(key.clone()).or_insert(dispatches.len() - 1)
            }
        };
        let column = match columns.get(sheet.bytes(name)) {
            Some(&known) => known,
            None => *columns
                .entry(sheet.bytes(name).into())
                .or_insert(counter_column(results, &sheet.text(name)).at(sheet.place())?),
        };
        dispatches[dispatch].values.push((column, layout.value(sheet, value)?));
        pending += 1;
        results.check_room(pending).at(sheet.place())?;
    }
    drop(dispatch_ids);
    let mut instance_columns = HashMap::default();
    for Dispatch { kernel, order, facts, mut values } in dispatches {
        values.sort_by_key(|&(column, _)| column);
        // Early versions of rocprofv3 wrote a row for each instance.
        for same in values.chunk_by_mut(|a, b| a.0 == b.0).filter(|same| same.len() > 1) {
            for (instance, (column, _)) in (0..).zip(same) {
                *column = match instance_columns.get(&(*column, instance)) {
                    Some(&known) => known,
                    None => {
                        let new = results
                            .column(&results.columns[*column].0.clone(), Part::Instance(instance))
                            .at(source)?;
                        *instance_columns.entry((*column, instance)).or_insert(new)
                    }
                };
            }
        }
        values.sort_by_key(|&(column, _)| column);
        results.push_dispatch(source, kernel, order, facts, &values).at(source)?;
    }
    Ok(())
}
