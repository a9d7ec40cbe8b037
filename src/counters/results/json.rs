//! The counters in rocprofv3's JSON.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Results;
use super::records::{Launch, Recorded, Symbol};
use crate::counters::input::{open, too_many};
use crate::{Error, Result};

const MAX_GIB: u64 = 2;

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "rocprofiler-sdk-tool")]
    processes: Vec<Process>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Process {
    metadata: Metadata,
    agents: Vec<Agent>,
    counters: Vec<Counter>,
    kernel_symbols: Vec<Kernel>,
    callback_records: Callbacks,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    pid: i64,
    node: Node,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    hostname: String,
}

#[derive(Deserialize)]
struct Handle {
    handle: u64,
}

#[derive(Deserialize)]
struct Agent {
    id: Handle,
    #[serde(flatten)]
    properties: Map<String, Value>,
}

#[derive(Deserialize)]
struct Counter {
    id: Handle,
    name: String,
}

#[derive(Deserialize)]
struct Kernel {
    kernel_id: i64,
    #[serde(default)]
    formatted_kernel_name: String,
    arch_vgpr_count: Option<i64>,
    accum_vgpr_count: Option<i64>,
    sgpr_count: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Callbacks {
    counter_collection: Vec<Collection>,
}

#[derive(Deserialize)]
struct Collection {
    dispatch_data: DispatchData,
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct DispatchData {
    start_timestamp: Option<i64>,
    end_timestamp: Option<i64>,
    dispatch_info: DispatchInfo,
}

#[derive(Deserialize)]
struct DispatchInfo {
    dispatch_id: i64,
    agent_id: Handle,
    kernel_id: i64,
    #[serde(default)]
    grid_size: Sides,
    #[serde(default)]
    workgroup_size: Sides,
    group_segment_size: Option<i64>,
    private_segment_size: Option<i64>,
}

#[derive(Default, Deserialize)]
struct Sides {
    x: Option<i64>,
    y: Option<i64>,
    z: Option<i64>,
}

#[derive(Deserialize)]
struct Record {
    counter_id: Handle,
    value: f64,
}

pub(super) fn is_rocprof(path: &Path) -> bool {
    let mut start = Vec::new();
    // Reading from a pipe would take the bytes away.
    path.is_file()
        && open(path).is_ok_and(|text| text.take(256).read_to_end(&mut start).is_ok())
        && String::from_utf8_lossy(&start).contains("\"rocprofiler-sdk-tool\"")
}

pub(super) fn read(results: &mut Results, path: &Path) -> Result<()> {
    let mut text = open(path)?.take(MAX_GIB << 30);
    let document = serde_json::from_reader::<_, Document>(BufReader::new(&mut text));
    if text.limit() == 0 {
        return Err(too_many("GiB of JSON", MAX_GIB as usize));
    }
    let document = document.map_err(|error| Error::invalid_argument(error.to_string()))?;
    document.processes.into_iter().try_for_each(|it| recorded(it).add_to(results, path))
}

fn recorded(process: Process) -> Recorded {
    let symbol = |kernel: Kernel| {
        let registers = [kernel.arch_vgpr_count, kernel.accum_vgpr_count, kernel.sgpr_count];
        (kernel.kernel_id, Symbol { name: kernel.formatted_kernel_name, registers })
    };
    Recorded {
        pid: process.metadata.pid,
        host: process.metadata.node.hostname,
        agents: process.agents.into_iter().map(|it| (it.id.handle as i64, it.properties)).collect(),
        kernels: process.kernel_symbols.into_iter().map(symbol).collect(),
        counters: process.counters.into_iter().map(|it| (it.id.handle as i64, it.name)).collect(),
        launches: process.callback_records.counter_collection.into_iter().map(launch).collect(),
    }
}

fn launch(Collection { dispatch_data: data, records }: Collection) -> Launch {
    let mut values: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for record in records {
        values.entry(record.counter_id.handle as i64).or_default().push(record.value);
    }
    let info = data.dispatch_info;
    let sides = |Sides { x, y, z }| [x, y, z];
    Launch {
        id: info.dispatch_id,
        agent: info.agent_id.handle as i64,
        kernel: info.kernel_id,
        start_ns: data.start_timestamp,
        end_ns: data.end_timestamp,
        grid: sides(info.grid_size),
        group: sides(info.workgroup_size),
        local_bytes: info.group_segment_size,
        scratch_bytes: info.private_segment_size,
        values,
    }
}
