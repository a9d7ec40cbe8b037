//! Reads the trace in a rocpd database. An event's `stack_id` is what the other formats call its
//! correlation id.

use std::path::Path;

use foldhash::HashMap;

use super::allocations::{Allocation, Allocations};
use super::records::{self, Direction, Lane, narrow};
use super::registers;
use crate::import::trace::{Device, DeviceEvent, HostEvent, Trace, limits};
use crate::profile::{CommandKind, KernelInfo};
use crate::rocpd::{Cell, Database, Process};
use crate::{Error, Result};

/// These and the `rocpd_info_` ones are read, or only describe the rows of others.
const KNOWN_TABLES: [&str; 10] = [
    "rocpd_arg",
    "rocpd_event",
    "rocpd_kernel_dispatch",
    "rocpd_memory_allocate",
    "rocpd_memory_copy",
    "rocpd_metadata",
    "rocpd_region",
    "rocpd_sample",
    "rocpd_string",
    "rocpd_track",
];

pub fn read(path: &Path) -> Result<Trace> {
    let mut trace = Trace::default();
    let mut allocations = Allocations::default();
    for (run, process) in (0..).zip(Database::open(path)?.processes()) {
        limits::check(run as usize + 1, limits::MAX_THREADS, "processes")?;
        let reader = Reader { process, run };
        reader.describe_process(&mut trace)?;
        reader.describe_agents(&mut trace)?;
        reader.add_dispatches(&mut trace)?;
        reader.add_copies(&mut trace)?;
        reader.add_calls(&mut trace)?;
        reader.add_allocations(&mut allocations, &mut trace)?;
        reader.count_other_rows(&mut trace)?;
    }
    records::finish(&mut trace)?;
    allocations.finish(&mut trace)?;
    Ok(trace)
}

struct Reader<'a> {
    process: Process<'a>,
    run: u32,
}

impl Reader<'_> {
    fn describe_process(&self, trace: &mut Trace) -> Result<()> {
        self.process.scan("rocpd_info_process", ["pid", "command"], |[pid, command]| {
            // Each process numbers its calls from 1.
            if trace.facts.run_pids.contains_key(&self.run) {
                return Err(Error::invalid_argument("one table has several processes"));
            }
            let command = command.text();
            let program = command.split(' ').next().unwrap_or_default();
            records::describe_process(trace, self.run, narrow(pid.unsigned()), program)
        })?;
        self.process.scan("rocpd_info_node", ["hostname"], |[name]| {
            if self.run == 0 {
                trace.facts.host_name = name.text().into();
            }
            Ok(())
        })
    }

    fn agent(&self, id: Cell<'_>) -> u64 {
        records::agent_key(self.run, narrow(id.unsigned()).unwrap_or(u32::MAX), false)
    }

    fn describe_agents(&self, trace: &mut Trace) -> Result<()> {
        let columns = ["id", "type", "type_index", "name", "product_name", "extdata"];
        self.process.scan("rocpd_info_agent", columns, |row| {
            let [id, kind, index, target, product, properties] = row;
            if kind.text() != "GPU" {
                return Ok(());
            }
            let properties = properties.members();
            let property = |name: &str| properties.get(name)?.as_u64();
            let device = Device {
                name: if product.text().is_empty() { target } else { product }.text().into(),
                architecture: records::architecture(&target.text()),
                index: narrow(index.unsigned()).unwrap_or(0),
                pci_address: records::pci_address(property("domain"), property("location_id")),
                simd_width: narrow(property("wave_front_size")),
            };
            trace.describe_device(self.agent(id), device)
        })
    }

    fn symbols(&self, trace: &mut Trace) -> Result<HashMap<Option<i64>, KernelInfo>> {
        let columns = [
            "id",
            "display_name",
            "kernarg_segment_size",
            "sgpr_count",
            "arch_vgpr_count",
            "accum_vgpr_count",
        ];
        let mut symbols = HashMap::default();
        self.process.scan("rocpd_info_kernel_symbol", columns, |[id, name, numbers @ ..]| {
            let [kernarg_bytes, scalar, vector, accumulation] = numbers.map(Cell::unsigned);
            let symbol = KernelInfo {
                name: name.text().into(),
                vgprs: registers::add_up(trace, vector, accumulation),
                sgprs: narrow(scalar),
                kernarg_bytes,
                ..KernelInfo::default()
            };
            trace.texts.budget.spend(symbol.name.len() + 2 * limits::ENTRY_BYTES)?;
            symbols.insert(id.integer(), symbol);
            Ok(())
        })?;
        Ok(symbols)
    }

    fn add_dispatches(&self, trace: &mut Trace) -> Result<()> {
        let columns = [
            "start",
            "end",
            "event.stack_id",
            "agent_id",
            "kernel_id",
            "stream_id",
            "queue_id",
            "group_segment_size",
            "private_segment_size",
            "grid_size_x",
            "grid_size_y",
            "grid_size_z",
            "workgroup_size_x",
            "workgroup_size_y",
            "workgroup_size_z",
        ];
        let symbols = self.symbols(trace)?;
        let mut kernels = HashMap::default();
        self.process.scan("rocpd_kernel_dispatch", columns, |row| {
            let [start, end, correlation, agent, symbol, numbers @ ..] = row;
            let [stream, queue, local_bytes, scratch_bytes, sizes @ ..] =
                numbers.map(Cell::unsigned);
            let [x, y, z, block @ ..] = sizes.map(|size| narrow(size).unwrap_or(0));
            let key = (symbol.integer(), local_bytes, scratch_bytes);
            let kernel = match kernels.get(&key) {
                Some(&kernel) => kernel,
                None => {
                    let symbol = symbols.get(&key.0).cloned().unwrap_or_default();
                    let kernel = KernelInfo { local_bytes, scratch_bytes, ..symbol };
                    *kernels.entry(key).or_insert(trace.add_kernel(kernel)?)
                }
            };
            let lane = Lane {
                run: self.run,
                agent: self.agent(agent),
                stream: stream.unwrap_or(0),
                queue,
            };
            let stream = lane.number(trace)?;
            trace.add_device(DeviceEvent {
                kind: CommandKind::Kernel as u32,
                kernel,
                stream,
                grid: [x, y, z],
                block,
                ..self.timed([start, end], correlation)
            })
        })
    }

    fn add_copies(&self, trace: &mut Trace) -> Result<()> {
        let columns = [
            "start",
            "end",
            "event.stack_id",
            "name.string",
            "src_agent_id",
            "dst_agent_id",
            "stream_id",
            "size",
        ];
        self.process.scan("rocpd_memory_copy", columns, |row| {
            let [start, end, correlation, name, source, destination, stream, bytes] = row;
            let stream = stream.unsigned().unwrap_or(0);
            let source = Lane { run: self.run, agent: self.agent(source), stream, queue: None };
            let bytes = bytes.unsigned().unwrap_or(0);
            let copy = DeviceEvent { bytes, ..self.timed([start, end], correlation) };
            let direction = Direction::named(&name.text());
            records::add_copy(trace, direction, source, self.agent(destination), copy)
        })
    }

    fn timed(&self, [start, end]: [Cell<'_>; 2], correlation: Cell<'_>) -> DeviceEvent {
        let (start_ns, end_ns) = start.unsigned().zip(end.unsigned()).unwrap_or((0, 0));
        let correlation = correlation.unsigned().unwrap_or(0);
        let run = self.run.into();
        DeviceEvent { start_ns, end_ns, correlation, run, ..DeviceEvent::default() }
    }

    fn add_calls(&self, trace: &mut Trace) -> Result<()> {
        let [correlation, category, data] = ["event.stack_id", "category.string", "event.extdata"];
        let regions = ["start", "end", "tid", "name.string", correlation, category, data];
        self.process.scan("rocpd_region", regions, |row| self.add_call(row, trace))?;
        // One that took no time, such as a mark, is a sample. It has lost its function's name.
        let samples =
            ["timestamp", "timestamp", "track.tid", category, correlation, category, data];
        self.process.scan("rocpd_sample", samples, |row| self.add_call(row, trace))
    }

    fn add_call(&self, row: [Cell<'_>; 7], trace: &mut Trace) -> Result<()> {
        let [start, end, thread, function, correlation, category, data] = row;
        let category = category.text();
        // The driver's events, such as page faults, are regions too, and SPM has samples.
        if !category.to_ascii_uppercase().contains("_API") {
            records::add_other(trace, &category, false);
            return Ok(());
        }
        let Some((begin_ns, end_ns)) = start.unsigned().zip(end.unsigned()) else {
            trace.drop_untimed_host_event();
            return Ok(());
        };
        let is_range = records::is_range(&category);
        let mut name = function.text();
        if is_range && let Some(message) = data.members().get("message").and_then(|it| it.as_str())
        {
            name = message.to_owned().into();
        }
        let (name, shapes) = records::range_name(&name, trace)?;
        let call = HostEvent {
            begin_ns,
            end_ns,
            name,
            shapes,
            number: correlation.unsigned().unwrap_or(0),
            thread: records::thread(trace, self.run, narrow(thread.unsigned()).unwrap_or(0))?,
            ..HostEvent::default()
        };
        records::add_call(trace, is_range, call)
    }

    fn add_allocations(&self, allocations: &mut Allocations, trace: &mut Trace) -> Result<()> {
        let columns = ["start", "type", "level", "agent_id", "address", "size"];
        self.process.scan("rocpd_memory_allocate", columns, |row| {
            let [start, operation, level, agent, address, bytes] = row;
            if level.text() == "SCRATCH" {
                records::add_other(trace, "scratch_memory", true);
                return Ok(());
            }
            let record = Allocation {
                run: self.run,
                is_release: records::is_release(&operation.text()),
                ns: start.unsigned(),
                // SQLite's integers have a sign.
                address: address.integer().map(i64::cast_unsigned),
                agent: Some(self.agent(agent)),
                bytes: bytes.unsigned(),
            };
            allocations.add(record, trace)
        })
    }

    fn count_other_rows(&self, trace: &mut Trace) -> Result<()> {
        let is_other =
            |table: &&str| !KNOWN_TABLES.contains(table) && !table.starts_with("rocpd_info_");
        for table in self.process.tables().filter(is_other) {
            self.process.scan(table, [], |[]| {
                records::add_other(trace, table, false);
                Ok(())
            })?;
        }
        Ok(())
    }
}
