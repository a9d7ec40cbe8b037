//! The counters in a rocpd database.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashMap;

use super::Results;
use super::records::{Launch, Recorded, Symbol};
use crate::counters::expr::Fact;
use crate::rocpd::{Cell, Database, Process};
use crate::{Error, Result};

pub(super) fn read(results: &mut Results, path: &Path) -> Result<()> {
    for process in Database::open(path)?.processes() {
        let mut recorded = definitions(&process)?;
        let by_event = add_launches(&process, &mut recorded, results)?;
        let (mut has_streamed, mut pending) = (false, 0);
        let columns = ["event_id", "sample_id", "pmc_id", "value"];
        process.scan("rocpd_pmc_event", columns, |[event, sample, counter, value]| {
            // The table also has the values of events that are no dispatches, such as page faults.
            let place = event.integer().and_then(|event| by_event.get(&event));
            if sample.integer().is_some() {
                has_streamed = true;
            } else if let Some((&place, counter)) = place.zip(counter.integer()) {
                let instances = recorded.launches[place].values.entry(counter).or_default();
                instances.push(value.number().unwrap_or(f64::NAN));
                pending += 1;
            }
            results.check_room(pending)
        })?;
        if has_streamed {
            results.note(format!("{}: its streamed (SPM) samples are left out", path.display()));
        }
        recorded.add_to(results, path)?;
    }
    Ok(())
}

fn id(cell: Cell<'_>) -> i64 {
    cell.integer().unwrap_or(-1)
}

fn definitions(process: &Process<'_>) -> Result<Recorded> {
    let mut recorded = Recorded::default();
    if process.tables().any(|table| table == "rocpd_info_node") {
        process.scan("rocpd_info_node", ["hostname"], |[name]| {
            recorded.host = name.text().into();
            Ok(())
        })?;
    }
    let columns = ["id", "name", "logical_index", "extdata"];
    process.scan("rocpd_info_agent", columns, |[agent, name, index, properties]| {
        let mut properties = properties.members();
        properties.insert("name".into(), name.text().into());
        properties.insert("logical_node_id".into(), index.integer().into());
        recorded.agents.insert(id(agent), properties);
        Ok(())
    })?;
    let columns = ["id", "display_name", "arch_vgpr_count", "accum_vgpr_count", "sgpr_count"];
    process.scan("rocpd_info_kernel_symbol", columns, |[kernel, name, registers @ ..]| {
        let symbol = Symbol { name: name.text().into(), registers: registers.map(Cell::integer) };
        recorded.kernels.insert(id(kernel), symbol);
        Ok(())
    })?;
    process.scan("rocpd_info_pmc", ["id", "name"], |[counter, name]| {
        recorded.counters.insert(id(counter), name.text().into());
        Ok(())
    })?;
    Ok(recorded)
}

/// Returns the place of each launch, by the id of its event.
fn add_launches(
    process: &Process<'_>,
    recorded: &mut Recorded,
    results: &Results,
) -> Result<HashMap<i64, usize>> {
    let columns = [
        "pid",
        "event_id",
        "dispatch_id",
        "agent_id",
        "kernel_id",
        "start",
        "end",
        "group_segment_size",
        "private_segment_size",
        "grid_size_x",
        "grid_size_y",
        "grid_size_z",
        "workgroup_size_x",
        "workgroup_size_y",
        "workgroup_size_z",
    ];
    let mut by_event = HashMap::default();
    process.scan("rocpd_kernel_dispatch", columns, |row| {
        let [pid, event, dispatch, agent, kernel, start, end, local, scratch, sizes @ ..] = row;
        let [x, y, z, group @ ..] = sizes.map(Cell::integer);
        let Some(event) = event.integer() else { return Ok(()) };
        if !recorded.launches.is_empty() && recorded.pid != id(pid) {
            return Err(Error::invalid_argument("one table has dispatches of several processes"));
        }
        recorded.pid = id(pid);
        by_event.insert(event, recorded.launches.len());
        recorded.launches.push(Launch {
            id: id(dispatch),
            agent: id(agent),
            kernel: id(kernel),
            start_ns: start.integer(),
            end_ns: end.integer(),
            grid: [x, y, z],
            group,
            local_bytes: local.integer(),
            scratch_bytes: scratch.integer(),
            values: BTreeMap::new(),
        });
        results.check_room(recorded.launches.len() * 4 * Fact::COUNT)
    })?;
    Ok(by_event)
}
