//! The things that events refer to. Each is defined once, before its first use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::topology::Topology;

macro_rules! ids {
    ($($name:ident names $what:literal),* $(,)?) => {$(
        #[doc = concat!("Names ", $what, " within one profile. Zero means none.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[repr(transparent)]
        pub struct $name(pub u32);
    )*};
}

ids! {
    ProcessId names "a [`Process`]",
    DeviceId names "a [`DeviceInfo`]",
    ClockId names "a [`Clock`]",
    QueueId names "a [`QueueInfo`]",
    ProgramId names "a [`ProgramInfo`]",
    KernelId names "a [`KernelInfo`]",
    LabelId names "a [`LabelInfo`]",
    SeriesId names "a [`Series`]",
    FrameId names "a [`Frame`]",
    StackId names "a [`Stack`]",
    ZoneId names "a [`ZoneInfo`]",
}

/// Anything that an event can refer to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Definition {
    Process(Process),
    Device(DeviceInfo),
    Clock(Clock),
    Queue(QueueInfo),
    Program(ProgramInfo),
    Kernel(KernelInfo),
    Label(LabelInfo),
    Series(Series),
    Attachment(Attachment),
    Frame(Frame),
    Stack(Stack),
    InFlight(InFlight),
    CommandTotal(Box<CommandTotal>),
    RangeTotal(RangeTotal),
    Zone(ZoneInfo),
    Thread(ThreadInfo),
}

/// A process that submitted work. An `exec` starts a new one under the same pid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    /// Its id in the profile.
    pub id: ProcessId,
    /// Its id in the operating system.
    pub pid: u32,
    /// The name of its executable. Arguments are left out: they can hold secrets.
    pub name: String,
    /// Its rank, in a profile that holds several. Otherwise the session's applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// How many ranks its launcher started. The profile may hold only one machine's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// Equal for the ranks of one launch, as [`SessionInfo::job`](super::SessionInfo::job) is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
}

/// The name of a thread. A later one for the same thread renames it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadInfo {
    /// Its process.
    pub process: ProcessId,
    /// Its id in the operating system.
    pub thread: u32,
    /// Its name.
    pub name: String,
}

/// A device, or a part of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeviceInfo {
    /// Its id in the profile.
    pub id: DeviceId,
    /// The name that its driver gives it.
    pub name: String,
    /// The API that drives it, such as `opencl`.
    pub api: String,
    /// What compilers call it, such as `sm_90` or `gfx942`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<String>,
    /// Its PCI address, as `0000:03:00.0`.
    pub pci_address: Option<String>,
    /// Tells apart the parts of a card that share its address, such as MIG instances. It is equal
    /// in all profiles of one machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// In a merged profile, the [`boot`](super::HostInfo::boot) of the machine that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<String>,
    /// For a sub-device, the device that it is part of.
    pub parent: Option<DeviceId>,
    /// Its place among its parent's sub-devices, or among the devices of its API.
    pub index: u32,
}

impl DeviceInfo {
    /// Whether its name is that of one of NVIDIA's MIG instances, which have their card's address.
    pub fn is_mig_instance(&self) -> bool {
        self.name.split_whitespace().any(|word| word == "MIG")
    }
}

/// A timer domain. One device can have several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    /// Its id in the profile.
    pub id: ClockId,
    /// The device that it belongs to.
    pub device: DeviceId,
    /// Its nominal rate. If unknown, it is measured from the samples.
    pub frequency_hz: Option<f64>,
    /// The counter wraps at two to this power.
    pub valid_bits: u8,
    /// The counter's step, where it is coarser than one tick.
    pub resolution_ns: u64,
    /// If set, the session samples this clock from its [`ClockSource`](crate::ClockSource).
    pub driver_uid: Option<u32>,
    /// The ticks are already nanoseconds of the host clock.
    pub is_host_clock: bool,
    /// With `is_host_clock`: another tool put the ticks on the host clock, and gave no bound.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_unknown_error: bool,
    /// Where the evidence about it comes from. A fallback names what it replaces.
    pub method: String,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            id: ClockId(0),
            device: DeviceId(0),
            frequency_hz: None,
            valid_bits: 64,
            resolution_ns: 0,
            driver_uid: None,
            is_host_clock: false,
            has_unknown_error: false,
            method: String::new(),
        }
    }
}

/// A command queue or stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueInfo {
    /// Its id in the profile.
    pub id: QueueId,
    /// The process that owns it.
    pub process: ProcessId,
    /// The device that runs its commands.
    pub device: DeviceId,
    /// The clock whose ticks its commands carry.
    pub clock: ClockId,
    /// Its name, if it has one.
    pub name: String,
    /// Its commands can run in any order.
    pub out_of_order: bool,
    /// If it is not zero, sampling drew whole stretches of the host clock, and not single launches.
    /// Each begins at a multiple of this length.
    #[serde(skip_serializing_if = "super::events::is_default")]
    pub stretch_ns: u64,
}

/// A program or module that kernels come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgramInfo {
    /// Its id in the profile.
    pub id: ProgramId,
    /// Its name, if it has one.
    pub name: String,
    /// A hash of its source or binary, in hexadecimal.
    pub hash: Option<String>,
    /// The options that it was built with.
    pub build_options: Option<String>,
    /// How long the build took.
    pub build_ns: Option<u64>,
    /// The architecture that it was built for.
    pub target: Option<String>,
}

impl ProgramInfo {
    /// A short text that is equal for builds of one source with the same options, in any process.
    pub fn identity(&self) -> String {
        let options = self.build_options.as_deref().unwrap_or_default();
        match &self.hash {
            Some(hash) => {
                format!("{:08x}", crc32fast::hash(format!("{hash}\n{options}").as_bytes()))
            }
            None if self.name.is_empty() => self.id.0.to_string(),
            None => self.name.clone(),
        }
    }
}

/// A kernel and the resources that it uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelInfo {
    /// Its id in the profile.
    pub id: KernelId,
    /// The program that it came from.
    pub program: ProgramId,
    /// Its name, demangled.
    pub name: String,
    /// The work-items that run in lock step.
    pub simd_width: Option<u32>,
    /// Vector registers for each work-item.
    pub vgprs: Option<u32>,
    /// Scalar registers for each wave.
    pub sgprs: Option<u32>,
    /// Local (shared) memory for each work-group.
    pub local_bytes: Option<u64>,
    /// Private (scratch) memory for each work-item.
    pub scratch_bytes: Option<u64>,
    /// The size of its arguments.
    pub kernarg_bytes: Option<u64>,
    /// What else decides its occupancy.
    #[serde(skip_serializing_if = "super::events::is_default")]
    pub placement: Placement,
}

/// What a kernel asks of the compute unit that runs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The largest work-group that it was compiled for.
    pub max_group_size: Option<u16>,
    /// The size of its work-groups, if it allows only one.
    pub fixed_group_size: Option<u16>,
    /// The vector registers that are set aside even if it uses fewer.
    pub min_vgprs: Option<u16>,
    /// The scalar registers, likewise.
    pub min_sgprs: Option<u16>,
    /// On RDNA: a work-group stays on one of a work-group processor's two compute units.
    pub is_cu_mode: bool,
    /// On NVIDIA: how much of the largest shared memory it prefers. The rest serves as cache.
    pub carveout_percent: Option<u8>,
}

/// An interned text: the name of a [`Span`](super::Span), an argument, a function or a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LabelInfo {
    /// Its id in the profile.
    pub id: LabelId,
    /// The text.
    pub text: String,
}

/// A place in a program's source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// Its id in the profile.
    pub id: FrameId,
    /// The function's name.
    pub function: LabelId,
    /// The file's path.
    pub file: LabelId,
    /// The line, from 1. Zero if it is unknown.
    pub line: u32,
}

/// A call stack: its innermost frame, and the stack that called it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// Its id in the profile.
    pub id: StackId,
    /// The innermost frame.
    pub frame: FrameId,
    /// The rest of the stack, which is defined earlier. Zero if `frame` is the outermost.
    pub prefix: StackId,
}

/// A named part of a device's work, such as a frame or a pass, at one place in the tree of zones.
///
/// Each time that it runs is a command of the kind [`Zone`](super::CommandKind::Zone).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ZoneInfo {
    /// Its id in the profile.
    pub id: ZoneId,
    /// Its own name, without those of the zones around it.
    pub name: String,
    /// The zone that holds it, which is defined earlier. Zero at the top.
    pub parent: ZoneId,
}

/// A quantity that is measured again and again: a device metric, a hardware counter, or a
/// [number](Self::number) that a program attaches to commands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// Its id in the profile.
    pub id: SeriesId,
    /// The device that is measured, as people would name it.
    pub device: String,
    /// That device's PCI address, which joins it to a [`DeviceInfo`].
    pub pci_address: Option<String>,
    /// The quantity, such as `socket_power` or `SQ_WAVES`.
    pub name: String,
    /// The unit of its values, such as `W`.
    pub unit: String,
    /// Further facts, such as a counter's architecture.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
}

impl Series {
    /// The attribute that marks a number.
    const NUMBER: &str = "number";

    /// A number that a program attaches to commands, such as their triangles. It has no id yet.
    ///
    /// Its values are [`CounterSample`](super::CounterSample)s, in the batch of their command.
    pub fn number(name: impl Into<String>, unit: impl Into<String>) -> Self {
        let attributes = BTreeMap::from([(Self::NUMBER.into(), "true".into())]);
        Self { name: name.into(), unit: unit.into(), attributes, ..Self::default() }
    }

    /// Whether it is a [number](Self::number), and so no hardware counter.
    pub fn is_number(&self) -> bool {
        self.attributes.contains_key(Self::NUMBER)
    }
}

/// A document that travels with a profile, such as the machine's topology.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    /// What it is.
    pub name: String,
    /// The document.
    pub content: serde_json::Value,
}

impl Attachment {
    /// The name of the one that holds the machine's topology.
    pub(crate) const TOPOLOGY: &str = "topology";

    pub(crate) fn of_topology(topology: &Topology) -> Self {
        Self { name: Self::TOPOLOGY.into(), content: serde_json::json!(topology) }
    }
}

/// The last sight of a process: at its end, or at a snapshot. Its unfinished commands had not been
/// seen to finish by then.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InFlight {
    /// The process.
    pub process: ProcessId,
    /// When it was last seen running.
    pub host_ns: u64,
    /// False in a snapshot.
    pub has_ended: bool,
    /// Only some runtimes tell these, and only of the oldest commands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<CommandState>,
    /// When it learnt that a GPU had faulted. Commands that had just finished may then lack their times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faulted_ns: Option<u64>,
}

/// What its runtime last said of an unfinished command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandState {
    /// The queue of the command.
    pub queue: QueueId,
    /// The [`Command::id`](super::Command::id) of the command.
    pub command: u64,
    /// Whether it had started.
    pub is_running: bool,
    /// When the runtime first said so.
    pub since_ns: u64,
}

/// The commands of one kernel, or one kind of transfer, on one queue, whose own records a flight
/// recorder has given up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandTotal {
    /// Their queue. Where many queues have ended, one stands for those of a process and a device.
    pub queue: QueueId,
    /// The number of their [`CommandKind`](super::CommandKind).
    pub kind: u8,
    /// Their kernel, if any.
    pub kernel: KernelId,
    /// Their [zone](super::Command::zone), if any.
    #[serde(skip_serializing_if = "super::events::is_default")]
    pub zone: ZoneId,
    /// They are command buffers whose contents are counted too.
    pub encloses: bool,
    /// The host time at which the first was launched.
    pub first_ns: u64,
    /// The host time by which the last had finished, as far as was seen.
    pub last_ns: u64,
    /// How many there were.
    pub calls: u64,
    /// How many were only counted, under sampling.
    pub not_sampled: u64,
    /// For those that lack a time: the number of their [`Outcome`](super::Outcome), the bits of
    /// their [`Faults`](crate::clock::Faults), and how many they are.
    pub faulty: Vec<(u8, u8, u64)>,
    /// The bytes that they moved.
    pub bytes: u64,
    /// The bytes that the timed ones moved.
    pub timed_bytes: u64,
    /// How long the timed ones ran.
    pub durations: DurationTotal,
    /// The same, for estimates under sampling.
    pub execute: PhaseTotal,
    /// From queued to submitted.
    pub queued: PhaseTotal,
    /// From submitted to started.
    pub submit: PhaseTotal,
}

/// A distribution of durations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DurationTotal {
    /// Their exact sum.
    pub total_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// Pairs of a duration, and how many lie within 1% of it.
    pub histogram: Vec<(u64, u64)>,
}

/// The sum of one phase over launches, of which some were only counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PhaseTotal {
    /// The sum of the nanoseconds that stand for themselves alone.
    pub certain: u64,
    /// How many those are.
    pub certain_count: u64,
    /// The sum of those that were chosen at random.
    pub sampled: f64,
    /// How many those are.
    pub sampled_count: u64,
    /// In how many draws. A draw chooses one launch, or all in a stretch of time.
    pub draws: u64,
    /// Over the draws, the sum of the squares of their nanoseconds.
    pub squared_sums: f64,
    /// The same of their counts of launches.
    pub squared_counts: f64,
    /// The same of the one times the other.
    pub products: f64,
    /// The most nanoseconds of one draw.
    pub largest_draw: u64,
}

/// The ranges of one path, and the commands for which they were innermost, whose own records a
/// flight recorder has given up.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RangeTotal {
    /// The names, outermost first. Empty for the commands outside every range.
    pub path: Vec<String>,
    /// How many such ranges there were.
    pub calls: u64,
    /// How long they lasted.
    pub host_ns: u64,
    /// How many commands.
    pub commands: u64,
    /// The sum of their durations.
    pub gpu_ns: u64,
    /// Some were not sampled, and count with their kernel's mean.
    pub estimated: bool,
}
