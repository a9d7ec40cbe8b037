//! One flat row for each command: the columns that JSONL and Parquet share.

use foldhash::HashMap;

use super::stack_text;
use crate::Result;
use crate::analysis::code::{Code, variants};
use crate::analysis::join::{Join, Layer, Locator, NodeId, ROOT, Thread};
use crate::analysis::{Names, Profile, ProfileCatalog, TimedCommand};
use crate::clock::{Faults, HostTime};
use crate::profile::{
    Command, CommandKind, KernelId, Outcome, ProcessId, ProgramInfo, QueueId, StackId, ZoneId,
};

/// The columns that hold text.
pub const TEXT_COLUMNS: [&str; 17] = [
    "name",
    "kind",
    "program",
    "host",
    "process",
    "device",
    "queue_name",
    "outcome",
    "faults",
    "variant",
    "short_name",
    "range",
    "range_path",
    "op",
    "module",
    "line",
    "shapes",
];

/// Further columns of text. JSONL has them only where they are known.
pub const RARE_COLUMNS: [&str; 2] = ["zone_path", "thread_name"];

/// The columns that hold whole numbers.
pub const NUMBER_COLUMNS: [&str; 25] = [
    "pid",
    "start_ns",
    "end_ns",
    "error_ns",
    "duration_ns",
    "rank",
    "thread",
    "queue",
    "id",
    "launch",
    "queued_at_ns",
    "submitted_at_ns",
    "enqueue_begin_ns",
    "enqueue_end_ns",
    "seen_done_ns",
    "alignment_error_ns",
    "start_unix_ns",
    "bytes",
    "global_x",
    "global_y",
    "global_z",
    "local_x",
    "local_y",
    "local_z",
    "simd_width",
];

/// Reads the spans that a row names.
pub fn join(profile: &Profile) -> Result<Join> {
    Join::of(profile, &[Layer::Range, Layer::Operator, Layer::Module, Layer::Line, Layer::Shapes])
}

/// A command. Each text is an index into [`Rows::texts`], and `None` is unknown.
pub struct Row {
    pub texts: [Option<u32>; TEXT_COLUMNS.len()],
    pub rare_texts: [Option<u32>; RARE_COLUMNS.len()],
    pub numbers: [Option<u64>; NUMBER_COLUMNS.len()],
}

/// Makes rows. Each text is encoded once, as a `T`.
pub struct Rows<'a, T> {
    catalog: &'a ProfileCatalog,
    names: &'a Names<'a>,
    join: &'a Join,
    /// Of ranges, operators, modules and shapes.
    locators: [Locator<'a>; 4],
    texts: Texts<T>,
    node_names: HashMap<(Layer, NodeId), Option<u32>>,
    range_paths: HashMap<NodeId, Option<u32>>,
    stacks: HashMap<StackId, Option<u32>>,
    variants: HashMap<KernelId, Option<String>>,
    works: HashMap<(u32, CommandKind), WorkCells>,
    zone_paths: HashMap<ZoneId, Option<u32>>,
    thread_names: HashMap<Thread, Option<u32>>,
    queues: HashMap<QueueId, QueueCells>,
    endings: HashMap<(Outcome, Faults), [Option<u32>; 2]>,
}

struct Texts<T> {
    encode: fn(&str) -> T,
    encoded: Vec<T>,
}

impl<T> Texts<T> {
    fn add(&mut self, text: Option<&str>) -> Option<u32> {
        self.encoded.push((self.encode)(text?));
        Some(self.encoded.len() as u32 - 1)
    }
}

#[derive(Clone, Copy)]
struct WorkCells {
    texts: [Option<u32>; 5],
    simd_width: Option<u64>,
}

#[derive(Clone, Copy)]
struct QueueCells {
    texts: [Option<u32>; 4],
    process: ProcessId,
    pid: Option<u64>,
    rank: Option<u64>,
    alignment_error_ns: Option<u64>,
    unix_offset_ns: Option<i64>,
}

impl<'a, T> Rows<'a, T> {
    pub fn new(
        profile: &'a Profile,
        names: &'a Names<'a>,
        join: &'a Join,
        encode: fn(&str) -> T,
    ) -> Self {
        let texts = Texts { encode, encoded: Vec::new() };
        let catalog = &profile.catalog;
        let kernels: Vec<_> = catalog
            .kernels
            .values()
            .map(|it| (it.name.as_str(), Code::of(it.id, catalog)))
            .collect();
        let variants = catalog.kernels.keys().copied().zip(variants(&kernels)).collect();
        Self {
            catalog,
            names,
            join,
            locators: [Layer::Range, Layer::Operator, Layer::Module, Layer::Shapes]
                .map(|it| join.locator(it)),
            texts,
            node_names: HashMap::default(),
            range_paths: HashMap::default(),
            stacks: HashMap::default(),
            variants,
            works: HashMap::default(),
            zone_paths: HashMap::default(),
            thread_names: HashMap::default(),
            queues: HashMap::default(),
            endings: HashMap::default(),
        }
    }

    pub fn texts(&self) -> &[T] {
        &self.texts.encoded
    }

    #[inline]
    pub fn row(&mut self, timed: &TimedCommand<'_>) -> Result<Row> {
        let TimedCommand { command, phases, placement } = timed;
        let (work, host) = (&command.work, &command.host);
        let WorkCells { texts: [name, kind, program, variant, short_name], simd_width } =
            self.work(command);
        let queue = self.queue(command.queue);
        let [host_name, process, device, queue_name] = queue.texts;
        let [outcome, faults] = self.ending(command.outcome, phases.faults);
        let [range, range_path, op, module, line, shapes] = self.place(command, queue.process)?;
        let known = |value: u64| (value != 0).then_some(value);
        let at = |time: Option<HostTime>| time.map(|time| time.ns);
        let start_ns = at(placement.started);
        Ok(Row {
            texts: [
                name, kind, program, host_name, process, device, queue_name, outcome, faults,
                variant, short_name, range, range_path, op, module, line, shapes,
            ],
            rare_texts: [
                self.zone_path(command.zone),
                self.thread_name(Thread { process: queue.process, id: command.thread }),
            ],
            numbers: [
                queue.pid,
                start_ns,
                at(placement.ended),
                placement.error_ns(),
                phases.execute_ns,
                queue.rank,
                known(command.thread.into()),
                Some(command.queue.0.into()),
                Some(command.id),
                known(command.launch),
                at(placement.queued),
                at(placement.submitted),
                known(host.enqueue_begin_ns),
                known(host.enqueue_end_ns),
                known(host.seen_done_ns),
                queue.alignment_error_ns,
                start_ns.zip(queue.unix_offset_ns).and_then(|(ns, by)| ns.checked_add_signed(by)),
                known(work.bytes),
                known(work.global[0]),
                known(work.global[1]),
                known(work.global[2]),
                known(work.local[0].into()),
                known(work.local[1].into()),
                known(work.local[2].into()),
                simd_width,
            ],
        })
    }

    /// A stack as one text. JSONL has no need of it, since it lists the frames.
    #[inline]
    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub fn stack(&mut self, stack: StackId) -> Option<u32> {
        if stack == StackId(0) {
            return None;
        }
        *self.stacks.entry(stack).or_insert_with(|| {
            self.texts.add(stack_text::stack(stack, self.catalog, self.join).as_deref())
        })
    }

    /// The range, its path, the operator, the module, the line and the shapes of a command's launch.
    #[inline]
    fn place(&mut self, command: &Command, process: ProcessId) -> Result<[Option<u32>; 6]> {
        let mut nodes = [ROOT; 4];
        for (node, locator) in nodes.iter_mut().zip(&mut self.locators) {
            *node = locator.node_of(command, Thread { process, id: command.thread })?;
        }
        let [range, operator, module, shapes] = nodes;
        Ok([
            self.node_name(Layer::Range, range),
            self.range_path(range),
            self.node_name(Layer::Operator, operator),
            self.node_name(Layer::Module, module),
            self.node_name(Layer::Line, self.join.line_of(command.stack)),
            self.node_name(Layer::Shapes, shapes),
        ])
    }

    #[inline]
    fn node_name(&mut self, layer: Layer, node: NodeId) -> Option<u32> {
        if node == ROOT {
            return None;
        }
        let name = self.node_names.entry((layer, node));
        *name.or_insert_with(|| self.texts.add(self.join.tree(layer).name(node)))
    }

    #[inline]
    fn range_path(&mut self, node: NodeId) -> Option<u32> {
        if node == ROOT {
            return None;
        }
        let path = self.range_paths.entry(node);
        *path.or_insert_with(|| self.texts.add(self.join.tree(Layer::Range).path(node).as_deref()))
    }

    #[inline]
    fn zone_path(&mut self, zone: ZoneId) -> Option<u32> {
        if zone == ZoneId(0) {
            return None;
        }
        let path = self.zone_paths.entry(zone);
        *path.or_insert_with(|| self.texts.add(Some(&self.catalog.zone_path(zone))))
    }

    #[inline]
    fn thread_name(&mut self, thread: Thread) -> Option<u32> {
        let name = self.catalog.thread_name(thread.process, thread.id)?;
        *self.thread_names.entry(thread).or_insert_with(|| self.texts.add(Some(name)))
    }

    fn work(&mut self, command: &Command) -> WorkCells {
        let work = &command.work;
        *self.works.entry((command.name_id(), work.kind)).or_insert_with(|| {
            let kernel = self.catalog.kernels.get(&work.kernel);
            let name = match work.kind {
                CommandKind::Zone => self.catalog.zone_name(command.zone),
                _ => self.catalog.name_of(work),
            };
            let program = self.catalog.program_of(work).map(ProgramInfo::identity);
            let variant = self.variants.get(&work.kernel).and_then(Option::as_deref);
            let short_name = self.names.short(&name, work.kind);
            let texts = [
                Some(&*name),
                Some(work.kind.name()),
                program.as_deref(),
                variant,
                Some(short_name),
            ];
            WorkCells {
                texts: texts.map(|text| self.texts.add(text)),
                simd_width: kernel.and_then(|kernel| kernel.simd_width).map(u64::from),
            }
        })
    }

    fn queue(&mut self, id: QueueId) -> QueueCells {
        *self.queues.entry(id).or_insert_with(|| {
            let (queue, process) = (self.catalog.queues.get(&id), self.catalog.process_of(id));
            let process_id = queue.map(|queue| queue.process).unwrap_or_default();
            let origin = self.names.origin(process_id);
            let texts = [
                origin.and_then(|origin| origin.host.as_deref()),
                process.map(|process| process.name.as_str()),
                queue.map(|queue| self.names.device(queue.device)),
                queue.map(|queue| queue.name.as_str()).filter(|name| !name.is_empty()),
            ];
            QueueCells {
                texts: texts.map(|text| self.texts.add(text)),
                process: process_id,
                pid: process.map(|process| process.pid.into()).filter(|&pid| pid != 0),
                rank: self.names.rank(process_id).map(u64::from),
                alignment_error_ns: origin.and_then(|origin| origin.alignment_error_ns),
                unix_offset_ns: origin.and_then(|origin| origin.unix_offset_ns),
            }
        })
    }

    fn ending(&mut self, outcome: Outcome, faults: Faults) -> [Option<u32>; 2] {
        *self.endings.entry((outcome, faults)).or_insert_with(|| {
            let names: Vec<_> = faults.iter_names().map(|(name, _)| name.to_lowercase()).collect();
            let faults = (!names.is_empty()).then(|| names.join(","));
            [Some(outcome.name()), faults.as_deref()].map(|text| self.texts.add(text))
        })
    }
}
