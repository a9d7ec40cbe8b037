//! The counters in a rocpd database of schema 3, which rocprofv3 writes unless told otherwise.
//!
//! Each process has its own tables, whose names end in its UUID.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::Results;
use super::records::{Launch, Recorded, Symbol};
use super::sqlite::{Database, Row};
use crate::counters::expr::Fact;
use crate::{Error, Result};

const VALUES: &str = "rocpd_pmc_event";

fn other_schema(lack: &str) -> Error {
    Error::unimplemented(format!(
        "this SQLite database has no table {lack}, as rocpd's schema 3 has"
    ))
    .with_remedy("convert it with `rocpd convert -i FILE --output-format csv`")
}

pub(super) fn read(results: &mut Results, path: &Path) -> Result<()> {
    let mut database = Database::open(path)?;
    let uuids = database.table_names().filter_map(|name| name.strip_prefix(VALUES));
    let uuids = Vec::from_iter(uuids.map(String::from));
    if uuids.is_empty() {
        return Err(other_schema(VALUES));
    }
    for uuid in &uuids {
        let mut tables = Tables { database: &mut database, uuid };
        let mut recorded = tables.definitions()?;
        let streamed = tables.add_launches(&mut recorded, results)?;
        if streamed {
            results.note(format!("{}: its streamed (SPM) samples are left out", path.display()));
        }
        recorded.add_to(results, path)?;
    }
    Ok(())
}

/// The tables of one process.
struct Tables<'a> {
    database: &'a mut Database,
    uuid: &'a str,
}

impl Tables<'_> {
    fn scan(&mut self, table: &str, visit: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        let name = format!("{table}{}", self.uuid);
        self.database.scan(&name, visit).unwrap_or_else(|| Err(other_schema(table)))
    }

    fn definitions(&mut self) -> Result<Recorded> {
        let mut recorded = Recorded::default();
        self.scan("rocpd_info_agent", |row| {
            let mut properties: Map<String, Value> =
                serde_json::from_str(&row.text("extdata")).unwrap_or_default();
            properties.insert("name".into(), row.text("name").into());
            properties.insert("logical_node_id".into(), row.integer("logical_index").into());
            recorded.agents.insert(row.id, properties);
            Ok(())
        })?;
        self.scan("rocpd_info_kernel_symbol", |row| {
            let registers = ["arch_vgpr_count", "accum_vgpr_count", "sgpr_count"];
            let registers = registers.map(|column| row.integer(column));
            recorded
                .kernels
                .insert(row.id, Symbol { name: row.text("display_name").into(), registers });
            Ok(())
        })?;
        self.scan("rocpd_info_pmc", |row| {
            recorded.counters.insert(row.id, row.text("name").into());
            Ok(())
        })?;
        Ok(recorded)
    }

    /// Returns whether it passed over streamed samples.
    fn add_launches(&mut self, recorded: &mut Recorded, results: &Results) -> Result<bool> {
        let mut by_event = HashMap::default();
        self.scan("rocpd_kernel_dispatch", |row| {
            recorded.pid = row.integer("pid").unwrap_or_default();
            let Some(event) = row.integer("event_id") else { return Ok(()) };
            by_event.insert(event, recorded.launches.len());
            recorded.launches.push(launch(row));
            results.check_room(recorded.launches.len() * 4 * Fact::COUNT)
        })?;
        let (mut streamed, mut pending) = (false, 0);
        self.scan(VALUES, |row| {
            // The table also has the values of events that are no dispatches, such as page faults.
            let place = row.integer("event_id").and_then(|event| by_event.get(&event));
            if row.integer("sample_id").is_some() {
                streamed = true;
            } else if let Some((&place, counter)) = place.zip(row.integer("pmc_id")) {
                let sums = &mut recorded.launches[place].sums;
                pending += usize::from(!sums.contains_key(&counter));
                *sums.entry(counter).or_default() += row.number("value").unwrap_or(f64::NAN);
            }
            results.check_room(pending)
        })?;
        Ok(streamed)
    }
}

fn launch(row: &Row<'_>) -> Launch {
    let id = |column| row.integer(column).unwrap_or(-1);
    Launch {
        id: id("dispatch_id"),
        agent: id("agent_id"),
        kernel: id("kernel_id"),
        start_ns: row.integer("start"),
        end_ns: row.integer("end"),
        grid: ["grid_size_x", "grid_size_y", "grid_size_z"].map(|it| row.integer(it)),
        group: ["workgroup_size_x", "workgroup_size_y", "workgroup_size_z"]
            .map(|it| row.integer(it)),
        local_bytes: row.integer("group_segment_size"),
        scratch_bytes: row.integer("private_segment_size"),
        sums: BTreeMap::new(),
    }
}
