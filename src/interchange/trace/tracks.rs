//! Declares each track and text of a trace when it is first needed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::{HashMap, HashSet};

use super::canvas::{Canvas, TextId, Track, TrackId};
use crate::analysis::join::{Join, Layer, NodeId};
use crate::analysis::{Names, ProfileCatalog};
use crate::interchange::stack_text;
use crate::profile::*;

/// Above every pid that Linux gives out.
const FIRST_SPARE_ID: u32 = (1 << 22) + 1;
/// Past this many texts they are all forgotten, so that endless shapes take bounded memory.
const MAX_TEXTS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Process(ProcessId),
    Thread(ProcessId, u32),
    Device(DeviceId),
    Metric(SeriesId),
    Memory(ProcessId, DeviceId),
}

/// Something whose slices can overlap, and so take several lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Strip {
    Queue(QueueId),
    Calls(ProcessId, u32),
    Ranges(ProcessId, u32),
    /// Samples cross the edges of spans, so they would tear the nest of those apart.
    Samples(ProcessId, u32),
    QueueRanges(QueueId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Text {
    Launch(KernelId, CommandKind),
    Zone(ZoneId),
    ZoneLaunch(ZoneId),
    GraphLaunch,
    Label(LabelId),
    Range(NodeId),
    /// The innermost line of the user's own code.
    Line(StackId),
    /// The innermost name of a path, as a value.
    Value(Layer, NodeId),
}

#[derive(Clone, Copy)]
pub struct CommandTexts {
    pub short_name: TextId,
    /// The whole name, where it is another.
    pub full_name: Option<TextId>,
}

struct Lanes {
    /// The first lane is tried first, so that a queue without overlaps fills only that.
    first: (u64, TrackId),
    /// The others, by the time from which each is free.
    others: BinaryHeap<Reverse<(u64, TrackId)>>,
}

pub struct Tracks<'a, C> {
    pub canvas: C,
    catalog: &'a ProfileCatalog,
    names: &'a Names<'a>,
    join: &'a Join,
    tracks: u32,
    owners: HashMap<Owner, TrackId>,
    lanes: Vec<Lanes>,
    /// The place of each strip in `lanes`, and that of the last one used.
    strips: HashMap<Strip, usize>,
    last_strip: Option<(Strip, usize)>,
    /// The device at each PCI address, or `None` if several have it.
    cards: HashMap<&'a str, Option<DeviceId>>,
    named_groups: HashMap<&'a str, TrackId>,
    pids: HashMap<ProcessId, u32>,
    /// The pids, and apart from them the thread ids, that the trace has used.
    taken: HashSet<(bool, u32)>,
    spare_id: u32,
    text_count: u32,
    texts: HashMap<Text, TextId>,
    commands: HashMap<(KernelId, CommandKind), CommandTexts>,
    shapes: HashMap<Work, TextId>,
    stacks: HashMap<StackId, [Option<TextId>; 2]>,
}

impl<'a, C: Canvas> Tracks<'a, C> {
    pub fn new(
        canvas: C,
        catalog: &'a ProfileCatalog,
        names: &'a Names<'a>,
        join: &'a Join,
    ) -> Self {
        let (strips, last_strip) = Default::default();
        let (owners, lanes, named_groups, pids, taken, texts, shapes) = Default::default();
        let (tracks, text_count, spare_id) = (0, 0, FIRST_SPARE_ID);
        let mut cards = HashMap::default();
        for device in catalog.devices.values().filter(|device| device.parent.is_none()) {
            if let Some(address) = device.pci_address.as_deref() {
                cards.entry(address).and_modify(|only| *only = None).or_insert(Some(device.id));
            }
        }
        Self {
            cards,
            canvas,
            catalog,
            names,
            join,
            stacks: HashMap::default(),
            commands: HashMap::default(),
            tracks,
            owners,
            lanes,
            strips,
            last_strip,
            named_groups,
            pids,
            taken,
            spare_id,
            text_count,
            texts,
            shapes,
        }
    }

    pub fn declare(&mut self, name: &str, track: Track<'_>) -> TrackId {
        self.tracks += 1;
        self.canvas.track(self.tracks, name, track);
        self.tracks
    }

    /// A lane of `strip` that is free from `begin_ns`, and is then taken until `end_ns`.
    #[inline]
    pub fn lane(&mut self, strip: Strip, begin_ns: u64, end_ns: u64) -> TrackId {
        if self.last_strip.is_none_or(|(last, _)| last != strip) {
            self.last_strip = self.strips.get(&strip).map(|&place| (strip, place));
        }
        if let Some((_, place)) = self.last_strip {
            let Lanes { first, others } = &mut self.lanes[place];
            if first.0 <= begin_ns {
                first.0 = end_ns;
                return first.1;
            }
            if let Some(mut lane) = others.peek_mut().filter(|lane| lane.0.0 <= begin_ns) {
                lane.0.0 = end_ns;
                return lane.0.1;
            }
        }
        self.add_lane(strip, end_ns)
    }

    /// A further lane of `strip`, which [`lane`](Self::lane) never gives out.
    pub fn separate_lane(&mut self, strip: Strip) -> TrackId {
        let (name, parent) = self.name_and_parent(strip);
        self.declare(&name, Track::Lane { parent })
    }

    fn name_and_parent(&mut self, strip: Strip) -> (String, TrackId) {
        let device_of = |id| {
            Owner::Device(self.catalog.queues.get(&id).map(|it| it.device).unwrap_or_default())
        };
        let of_thread = |what: &str, process, thread| {
            (
                format!("{what} of {}", self.thread_name(process, thread)),
                Owner::Thread(process, thread),
            )
        };
        let (name, owner) = match strip {
            Strip::Queue(id) => (self.names.queue(id).into(), device_of(id)),
            Strip::QueueRanges(id) => (format!("{}: ranges", self.names.queue(id)), device_of(id)),
            Strip::Calls(process, thread) => of_thread("calls", process, thread),
            Strip::Ranges(process, thread) => of_thread("ranges", process, thread),
            Strip::Samples(process, thread) => of_thread("samples", process, thread),
        };
        (name, self.track(owner))
    }

    fn thread_name(&self, process: ProcessId, thread: u32) -> String {
        self.catalog
            .thread_name(process, thread)
            .map_or_else(|| format!("thread {thread}"), String::from)
    }

    /// Perfetto shows the lanes of one name and parent as one track.
    #[cold]
    fn add_lane(&mut self, strip: Strip, end_ns: u64) -> TrackId {
        let track = match strip {
            Strip::Calls(process, thread) if !self.strips.contains_key(&strip) => {
                self.track(Owner::Thread(process, thread))
            }
            _ => self.separate_lane(strip),
        };
        match self.strips.get(&strip) {
            Some(&place) => self.lanes[place].others.push(Reverse((end_ns, track))),
            None => {
                self.strips.insert(strip, self.lanes.len());
                self.lanes.push(Lanes { first: (end_ns, track), others: BinaryHeap::new() });
            }
        }
        track
    }

    pub fn track(&mut self, owner: Owner) -> TrackId {
        if let Some(&track) = self.owners.get(&owner) {
            return track;
        }
        let (catalog, names) = (self.catalog, self.names);
        let track = match owner {
            Owner::Process(id) => {
                let pid = self.unused(false, catalog.processes.get(&id).map_or(0, |it| it.pid));
                self.pids.insert(id, pid);
                self.declare(names.process(id), Track::Process { pid })
            }
            Owner::Thread(id, thread) => {
                self.track(Owner::Process(id));
                let (pid, tid) = (self.pids[&id], self.unused(true, thread));
                self.declare(&self.thread_name(id, thread), Track::Thread { pid, tid })
            }
            Owner::Device(id) => {
                // From the top down, and bounded, because a damaged file can hold a cycle.
                let above: Vec<_> = catalog.lineage(id).skip(1).map(|device| device.id).collect();
                let mut parent = None;
                for id in above.into_iter().rev().chain([id]) {
                    let known = self.owners.get(&Owner::Device(id)).copied();
                    let track = known
                        .unwrap_or_else(|| self.declare(names.device(id), Track::Group { parent }));
                    self.owners.insert(Owner::Device(id), track);
                    parent = Some(track);
                }
                self.owners[&owner]
            }
            Owner::Metric(id) => {
                let series = catalog.series.get(&id);
                let parent = self.home_of(series);
                let (name, unit) = series.map_or(("unknown metric", ""), |it| (&it.name, &it.unit));
                self.declare(name, Track::Counter { parent, unit })
            }
            Owner::Memory(process, device) => {
                let name = match device {
                    DeviceId(0) => "device memory".into(),
                    device => format!("memory on {}", names.device(device)),
                };
                let parent = self.track(Owner::Process(process));
                self.declare(&name, Track::Counter { parent, unit: "B" })
            }
        };
        self.owners.insert(owner, track);
        track
    }

    /// The device that a metric measures, if its address names exactly one.
    fn home_of(&mut self, series: Option<&'a Series>) -> TrackId {
        let address = series.and_then(|series| series.pci_address.as_deref());
        if let Some(&Some(device)) = address.and_then(|address| self.cards.get(address)) {
            return self.track(Owner::Device(device));
        }
        let name = series.map_or("unknown device", |series| &series.device);
        let known = self.named_groups.get(name).copied();
        let track = known.unwrap_or_else(|| self.declare(name, Track::Group { parent: None }));
        self.named_groups.insert(name, track);
        track
    }

    /// `id`, unless another host or an `exec` has used it: viewers would take the two for one.
    fn unused(&mut self, is_thread: bool, id: u32) -> u32 {
        if (1..FIRST_SPARE_ID).contains(&id) && self.taken.insert((is_thread, id)) {
            return id;
        }
        self.spare_id += 1;
        self.spare_id
    }

    /// Call it between slices: it invalidates every [`TextId`].
    #[inline]
    pub fn bound_texts(&mut self) {
        if self.shapes.len() + self.stacks.len() > MAX_TEXTS {
            self.canvas.forget_texts();
            (self.text_count, self.texts, self.commands, self.shapes, self.stacks) =
                Default::default();
        }
    }

    pub fn declare_text(&mut self, text: &str, is_value: bool) -> TextId {
        self.text_count += 1;
        self.canvas.text(self.text_count, text, is_value);
        self.text_count
    }

    #[inline]
    pub fn text(&mut self, text: Text) -> TextId {
        self.texts.get(&text).copied().unwrap_or_else(|| self.add_text(text))
    }

    #[cold]
    fn add_text(&mut self, text: Text) -> TextId {
        let catalog = self.catalog;
        let words: Cow<'_, str> = match text {
            Text::Launch(kernel, kind) => {
                let name = catalog.name_of(&Work { kernel, kind, ..Work::default() });
                let verb = if self.names.queue_word() == "stream" { "launch" } else { "enqueue" };
                format!("{verb} {}", self.names.short(&name, kind)).into()
            }
            Text::Zone(zone) => catalog.zone_name(zone),
            Text::ZoneLaunch(zone) => format!("enqueue {}", catalog.zone_name(zone)).into(),
            Text::Range(node) => self.join.tree(Layer::Range).name(node).unwrap_or_default().into(),
            Text::Line(stack) => stack_text::line(stack, self.join).unwrap_or_default().into(),
            Text::Value(layer, node) => self.join.tree(layer).name(node).unwrap_or_default().into(),
            Text::GraphLaunch => "launch graph".into(),
            Text::Label(id) => catalog.labels.get(&id).map_or("unnamed", |it| &it.text).into(),
        };
        let id = self.declare_text(&words, matches!(text, Text::Value(..)));
        self.texts.insert(text, id);
        id
    }

    #[inline]
    pub fn command_texts(&mut self, work: &Work) -> CommandTexts {
        let known = self.commands.get(&(work.kernel, work.kind)).copied();
        known.unwrap_or_else(|| self.add_command_texts(work))
    }

    #[cold]
    fn add_command_texts(&mut self, work: &Work) -> CommandTexts {
        let name = self.catalog.name_of(work);
        let short = self.names.short(&name, work.kind);
        let texts = CommandTexts {
            short_name: self.declare_text(short, false),
            full_name: (short != name).then(|| self.declare_text(&name, true)),
        };
        self.commands.insert((work.kernel, work.kind), texts);
        texts
    }

    /// The values of `line` and `stack`.
    #[inline]
    pub fn stack_texts(&mut self, stack: StackId) -> [Option<TextId>; 2] {
        if stack == StackId(0) {
            return [None; 2];
        }
        self.stacks.get(&stack).copied().unwrap_or_else(|| self.add_stack_texts(stack))
    }

    #[cold]
    fn add_stack_texts(&mut self, stack: StackId) -> [Option<TextId>; 2] {
        let frames = stack_text::stack(stack, self.catalog, self.join);
        let texts = [stack_text::line(stack, self.join), frames.as_deref()];
        let ids = texts.map(|text| Some(self.declare_text(text?, true)));
        self.stacks.insert(stack, ids);
        ids
    }

    #[inline]
    pub fn shape(&mut self, work: &Work) -> TextId {
        self.shapes.get(work).copied().unwrap_or_else(|| {
            let id = self.declare_text(&self.catalog.shape_of(work), true);
            self.shapes.insert(*work, id);
            id
        })
    }
}
