//! Keeps the number of totals from growing with each process and queue that comes and goes.
//!
//! Equal kernels and zones of different processes share a total. Once many queues have ended, one stands for
//! all those of a process and a device. Once many processes have, one stands for all those of a name
//! and a rank.

use foldhash::{HashMap, HashSet};

use crate::analysis::ProfileCatalog;
use crate::profile::*;

const MOST_ENDED_QUEUES: usize = 128;
const MOST_ENDED_PROCESSES: usize = 32;
/// The recorder counts its own ids from 1.
const FIRST_ID: u32 = 1 << 31;

/// A program's identity and its target.
type ProgramKey = (String, Option<String>);

pub struct StandIns<'a> {
    catalog: &'a ProfileCatalog,
    retired: &'a HashSet<AnyId>,
    merges_queues: bool,
    merges_processes: bool,
    /// By their descriptions with no ids, and their programs.
    kernels: HashMap<(KernelInfo, Option<ProgramKey>), KernelId>,
    /// By their names, innermost first.
    zones: HashMap<Vec<&'a str>, ZoneId>,
    queues: HashMap<(ProcessId, DeviceId), QueueId>,
    processes: HashMap<(String, Option<u32>), ProcessId>,
    last_id: u32,
    new: Vec<Definition>,
}

impl<'a> StandIns<'a> {
    pub fn new(catalog: &'a ProfileCatalog, retired: &'a HashSet<AnyId>) -> Self {
        let ended = |kind: IdKind| retired.iter().filter(|id| id.0 == kind).count();
        let queues = catalog.queues.range(QueueId(FIRST_ID)..).map(|(_, queue)| queue);
        let processes = catalog.processes.range(ProcessId(FIRST_ID)..).map(|(_, process)| process);
        let ids = queues.clone().map(|it| it.id.0).chain(processes.clone().map(|it| it.id.0));
        Self {
            catalog,
            retired,
            merges_queues: ended(IdKind::Queue) > MOST_ENDED_QUEUES,
            merges_processes: ended(IdKind::Process) > MOST_ENDED_PROCESSES,
            kernels: HashMap::default(),
            zones: HashMap::default(),
            queues: queues.map(|it| ((it.process, it.device), it.id)).collect(),
            processes: processes.map(|it| ((it.name.clone(), it.rank), it.id)).collect(),
            last_id: ids.max().unwrap_or(FIRST_ID),
            new: Vec::new(),
        }
    }

    pub fn kernel(&mut self, id: KernelId) -> KernelId {
        let Some(kernel) = self.catalog.kernels.get(&id) else { return id };
        let program = self.catalog.programs.get(&kernel.program);
        // A program with neither has only its id, and so would be new in every process.
        let is_known = |program: &&ProgramInfo| program.hash.is_some() || !program.name.is_empty();
        let program = program
            .filter(|program| is_known(program) || !self.merges_processes)
            .map(|program| (program.identity(), program.target.clone()));
        let description = KernelInfo { id: KernelId(0), program: ProgramId(0), ..kernel.clone() };
        *self.kernels.entry((description, program)).or_insert(id)
    }

    pub fn zone(&mut self, id: ZoneId) -> ZoneId {
        let names: Vec<_> = self.catalog.zone_lineage(id).map(|zone| zone.name.as_str()).collect();
        if names.is_empty() { id } else { *self.zones.entry(names).or_insert(id) }
    }

    pub fn queue(&mut self, id: QueueId) -> QueueId {
        let Some(queue) = self.catalog.queues.get(&id) else { return id };
        let process = self.process(queue.process);
        let is_merged = self.merges_queues && self.retired.contains(&(IdKind::Queue, id.0));
        if process == queue.process && !is_merged {
            return id;
        }
        *self.queues.entry((process, queue.device)).or_insert_with(|| {
            self.last_id += 1;
            let id = QueueId(self.last_id);
            let name = "ended queues".into();
            let queue =
                QueueInfo { id, process, device: queue.device, name, ..QueueInfo::default() };
            self.new.push(Definition::Queue(queue));
            id
        })
    }

    fn process(&mut self, id: ProcessId) -> ProcessId {
        let Some(process) = self.catalog.processes.get(&id) else { return id };
        if !self.merges_processes || !self.retired.contains(&(IdKind::Process, id.0)) {
            return id;
        }
        let name = format!("{} (ended processes)", process.name);
        *self.processes.entry((name.clone(), process.rank)).or_insert_with(|| {
            self.last_id += 1;
            let id = ProcessId(self.last_id);
            self.new.push(Definition::Process(Process { id, pid: 0, name, ..process.clone() }));
            id
        })
    }

    /// The stand-ins that it has made.
    pub fn into_definitions(self) -> Vec<Definition> {
        self.new
    }
}

/// Whether an id is that of a stand-in, which no record of the recorder's uses.
pub fn is_stand_in((kind, id): AnyId) -> bool {
    matches!(kind, IdKind::Queue | IdKind::Process) && id >= FIRST_ID
}
