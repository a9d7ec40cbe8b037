//! What outputs call processes, devices, queues, commands and launch shapes.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Profile, ProfileCatalog, SessionOrigin};
use crate::profile::{CommandKind, DeviceId, ProcessId, QueueId, Work};
use crate::short_name::distinct_short_names;

/// A name for each process, device and queue of a profile. No two of a kind are equal.
pub struct Names<'a> {
    catalog: &'a ProfileCatalog,
    origins: &'a [SessionOrigin],
    process_origins: HashMap<ProcessId, &'a SessionOrigin>,
    processes: BTreeMap<ProcessId, String>,
    devices: BTreeMap<DeviceId, String>,
    queues: BTreeMap<QueueId, String>,
    /// By whole name.
    kernels: HashMap<&'a str, String>,
    speaks_cuda: bool,
}

impl<'a> Names<'a> {
    /// Names everything that `profile` defines.
    pub fn of(profile: &'a Profile) -> Self {
        let (catalog, origins) = (&profile.catalog, &profile.origins[..]);
        let process_origins = by_member(origins, |origin| &origin.processes);
        let label = |origin: Option<&&'a SessionOrigin>| {
            origin.map(|origin| origin.label.as_str()).filter(|label| !label.is_empty())
        };

        let processes = catalog.processes.values().map(|process| {
            let name = if process.name.is_empty() { "process" } else { &process.name };
            let pid = (process.pid != 0).then(|| format!("pid {}", process.pid));
            let origin = process_origins.get(&process.id);
            let origin_rank = origin.and_then(|origin| origin.rank);
            let is_labelled = label(origin).is_some() && process.rank == origin_rank;
            let rank = process.rank.filter(|_| !is_labelled).map(|rank| format!("rank {rank}"));
            (
                process.id,
                qualified(name, [pid.as_deref(), rank.as_deref(), label(origin)]),
                process.id.0,
            )
        });
        let processes = distinct(processes);

        let roots = root_names(catalog, origins);
        let mut devices = distinct(catalog.devices.keys().map(|&id| {
            let root = catalog.lineage(id).last().and_then(|root| roots.get(&root.id));
            (id, catalog.device_name_under(root.map(String::as_str), id), id.0)
        }));
        for (&id, same) in &catalog.same_devices {
            if let Some(name) = devices.get(same).cloned() {
                devices.insert(id, name);
            }
        }

        let queues = distinct(catalog.queues.values().map(|queue| {
            let name = match queue.name.as_str() {
                "" => format!("queue {}", queue.id.0),
                name => name.into(),
            };
            let name = match processes.get(&queue.process).filter(|_| processes.len() > 1) {
                Some(process) => format!("{name} of {process}"),
                None => name,
            };
            (queue.id, name, queue.id.0)
        }));
        let kernels = distinct_short_names(catalog.kernels.values().map(|it| it.name.as_str()));
        let speaks_cuda = catalog.speaks_cuda();
        Self { catalog, origins, process_origins, processes, devices, queues, kernels, speaks_cuda }
    }

    /// The short form of a name from [`ProfileCatalog::name_of`].
    pub fn short<'b>(&'b self, name: &'b str, kind: CommandKind) -> &'b str {
        if let Some(short) = self.kernels.get(name) {
            return short;
        }
        kind.cuda_name().filter(|_| self.speaks_cuda).unwrap_or(name)
    }

    /// What the profile's API calls a queue.
    pub fn queue_word(&self) -> &'static str {
        if self.speaks_cuda { "stream" } else { "queue" }
    }

    /// The executable and its pid, and in a merged profile its rank and host.
    pub fn process(&self, id: ProcessId) -> &str {
        self.processes.get(&id).map_or("unknown process", String::as_str)
    }

    /// The device's name, or its parent's name and its index.
    pub fn device(&self, id: DeviceId) -> &str {
        self.devices.get(&id).map_or("unknown device", String::as_str)
    }

    /// The queue's name, and its process if there are several.
    pub fn queue(&self, id: QueueId) -> &str {
        self.queues.get(&id).map_or("unknown queue", String::as_str)
    }

    /// A process's own rank, or else that of its session.
    pub fn rank(&self, id: ProcessId) -> Option<u32> {
        let own = self.catalog.processes.get(&id).and_then(|process| process.rank);
        own.or_else(|| self.origin(id)?.rank)
    }

    /// The session that a process belongs to.
    pub fn origin(&self, id: ProcessId) -> Option<&'a SessionOrigin> {
        match self.origins {
            [only] => Some(only),
            _ => self.process_origins.get(&id).copied(),
        }
    }
}

/// The names of the devices that are no part of another.
fn root_names(catalog: &ProfileCatalog, origins: &[SessionOrigin]) -> BTreeMap<DeviceId, String> {
    let mut owners = by_member(origins, |origin| &origin.devices);
    for (id, same) in &catalog.same_devices {
        if owners.get(id).map(|it| &it.label) != owners.get(same).map(|it| &it.label) {
            owners.remove(same);
        }
    }
    let hosts: HashMap<&str, &str> =
        origins.iter().filter_map(|it| Some((it.boot.as_deref()?, it.host.as_deref()?))).collect();
    let mut named = Vec::new();
    let mut uses: HashMap<(String, u32), u32> = HashMap::default();
    for device in catalog.devices.values().filter(|device| device.parent.is_none()) {
        let place = match owners.get(&device.id) {
            Some(owner) => Some(owner.label.as_str()).filter(|label| !label.is_empty()),
            None if hosts.len() > 1 => device.boot.as_deref().and_then(|it| hosts.get(it).copied()),
            None => None,
        };
        *uses.entry((qualified(&device.name, [place]), device.index)).or_default() += 1;
        named.push((device, place));
    }
    distinct(named.into_iter().map(|(device, place)| {
        // Ranks that each see one GPU all call it device 0.
        let shares_index = uses[&(qualified(&device.name, [place]), device.index)] > 1;
        let address = device.pci_address.as_deref().filter(|_| shares_index);
        (device.id, qualified(&device.name, [place, address]), device.index)
    }))
}

/// At most `characters` of a name, with a mark if it goes on.
pub fn shortened(name: &str, characters: usize) -> String {
    match name.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.into(),
    }
}

/// The end of a path or a line, which tells most.
pub fn shortened_path(path: &str, characters: usize) -> String {
    let Some((start, _)) = path.char_indices().nth_back(characters) else { return path.into() };
    let end = &path[start..];
    let folder = end.find('/').or_else(|| end.chars().next().map(char::len_utf8));
    format!("…{}", &end[folder.unwrap_or(0)..])
}

fn by_member<Id: Copy + Eq + std::hash::Hash>(
    origins: &[SessionOrigin],
    members: impl Fn(&SessionOrigin) -> &Vec<Id>,
) -> HashMap<Id, &SessionOrigin> {
    origins.iter().flat_map(|origin| members(origin).iter().map(move |&id| (id, origin))).collect()
}

fn qualified<const N: usize>(name: &str, details: [Option<&str>; N]) -> String {
    match details.into_iter().flatten().collect::<Vec<_>>().join(", ") {
        details if details.is_empty() => name.into(),
        details => format!("{name} ({details})"),
    }
}

/// Adds its number to each name that occurs twice, and a count where even that repeats.
fn distinct<Id: Ord>(named: impl Iterator<Item = (Id, String, u32)>) -> BTreeMap<Id, String> {
    let named: Vec<_> = named.collect();
    let mut uses: HashMap<String, u32> = HashMap::default();
    named.iter().for_each(|(_, name, _)| *uses.entry(name.clone()).or_default() += 1);
    let rename = |(id, name, number): (Id, String, u32)| {
        if uses[&name] == 1 {
            return (id, name);
        }
        let name = format!("{name} #{number}");
        let count = uses.entry(name.clone()).or_default();
        *count += 1;
        (id, if *count == 1 { name } else { format!("{name}.{count}") })
    };
    named.into_iter().map(rename).collect()
}

impl CommandKind {
    /// What CUDA and HIP call a transfer.
    pub(super) fn cuda_name(self) -> Option<&'static str> {
        match self {
            Self::CopyHostToDevice => Some("memcpy HtoD"),
            Self::CopyDeviceToHost => Some("memcpy DtoH"),
            Self::CopyBuffer => Some("memcpy DtoD"),
            Self::CopyPeer => Some("memcpy PtoP"),
            Self::CopyHostToHost => Some("memcpy HtoH"),
            Self::FillBuffer => Some("memset"),
            _ => None,
        }
    }
}

impl ProfileCatalog {
    /// Whether its users know streams, grids and blocks, and not queues and work-groups.
    pub(super) fn speaks_cuda(&self) -> bool {
        let mut apis = self.devices.values().map(|device| device.api.as_str());
        !self.devices.is_empty() && apis.all(|api| api == "cuda" || api == "hip")
    }

    /// A kernel's launch shape and SIMD width, or the size of a draw or a transfer.
    pub fn shape_of(&self, work: &Work) -> String {
        if work.kind == CommandKind::Draw {
            return format!("vertices {} instances {}", work.global[0], work.global[1]);
        }
        if work.kind != CommandKind::Kernel {
            return format!("{} bytes", work.bytes);
        }
        let sizes = |sizes: [u64; 3]| {
            let used = sizes.iter().take_while(|&&size| size > 0).map(u64::to_string);
            match used.collect::<Vec<_>>() {
                used if used.is_empty() => "auto".into(),
                used => used.join("x"),
            }
        };
        let block = work.local.map(u64::from);
        if self.speaks_cuda() && block[0] > 0 {
            let grid = std::array::from_fn(|axis| work.global[axis].div_ceil(block[axis].max(1)));
            return format!("grid {} block {}", sizes(grid), sizes(block));
        }
        let (global, local) = (sizes(work.global), sizes(block));
        match self.kernels.get(&work.kernel).and_then(|kernel| kernel.simd_width) {
            Some(width) => format!("global {global} local {local} simd {width}"),
            None => format!("global {global} local {local}"),
        }
    }
}
