//! Accounts for every process of the program: one that uses a GPU and is not traced is named.
//!
//! A thread looks at the tree of processes, and at the files that each has mapped. A process with
//! the footprint of a traced API is a suspect until the agent in it says that it has attached.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use nix::unistd::{Pid, geteuid};

use super::apis::{Entry, TracedApis};
use super::footprints::{Footprint, UNTRACED_APIS};
use super::procfs::{self, Stat};
use super::protocol::wire::kind_of;
use super::tree::Tree;
use crate::profile::Notice;
use crate::text;

/// Reading a process's mappings holds up its own `mmap` calls. So they are read when it has loaded
/// a library, and otherwise only this often, for a device that it may have mapped.
const LOOK_FOR_DEVICES_EVERY: Duration = Duration::from_millis(100);
const MOST_NAMED: usize = 4;

/// Why a process's work is missing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    /// It uses an API that gpuscope does not trace.
    UntracedApi(&'static str),
    /// It uses a traced API, whose runtime has not loaded the agent.
    Unreached { api: &'static str, why: String },
    /// Its mappings cannot be read.
    Hidden,
    /// It is running when the recording ends.
    StillRunning,
}

struct Member {
    name: String,
    parent: Pid,
    gaps: Vec<Gap>,
    /// Whether it has the agent among its libraries.
    has_agent: bool,
    /// What it was like when its mappings were last read.
    virtual_bytes: u64,
    library_kilobytes: Option<u64>,
    read_at: Instant,
    refused_reads: u32,
}

/// The processes that share one gap. Only the first few are named.
#[derive(Default)]
struct Tally {
    count: u64,
    names: Vec<String>,
}

pub(super) struct Census {
    tree: Tree,
    apis: TracedApis,
    agent: PathBuf,
    members: BTreeMap<Pid, Member>,
    /// Members that have ended. An announcement can still be on its way.
    ended: BTreeMap<Pid, Member>,
    /// The APIs to which the agent has attached, in each process.
    attached: HashMap<Pid, HashSet<u32>>,
    tallies: BTreeMap<Gap, Tally>,
}

impl Census {
    pub fn new(tree: Tree, apis: TracedApis, agent: PathBuf) -> Self {
        Self {
            tree,
            apis,
            agent,
            members: BTreeMap::new(),
            ended: BTreeMap::new(),
            attached: HashMap::default(),
            tallies: BTreeMap::new(),
        }
    }

    /// Looks at every process of the tree, and returns whether any is running.
    pub fn look(&mut self) -> bool {
        let mut before = std::mem::take(&mut self.members);
        for (pid, stat) in self.tree.running() {
            let mut member = before.remove(&pid).unwrap_or_else(|| Member::new(&stat));
            if member.has_changed(pid, &stat) {
                self.inspect(pid, &stat, &mut member);
            }
            self.members.insert(pid, member);
        }
        self.ended.extend(before);
        !self.members.is_empty()
    }

    /// Takes the APIs that agents have announced, and then counts the processes that have ended.
    pub fn take_announcements(&mut self, announcements: Vec<(Pid, u32)>) {
        for (pid, api) in announcements {
            self.attached.entry(pid).or_default().insert(api);
            if let Some(member) = self.members.get_mut(&pid).or(self.ended.get_mut(&pid)) {
                member.clear_suspicion(api);
            }
        }
        for (pid, member) in std::mem::take(&mut self.ended) {
            self.attached.remove(&pid);
            self.count(pid, &member);
        }
    }

    /// Ends the census. The profile has already named the traced processes that are `still_running`.
    pub fn finish(&mut self, still_running: &[Pid]) -> Vec<Notice> {
        for (pid, mut member) in std::mem::take(&mut self.members) {
            if member.gaps.is_empty() && !still_running.contains(&pid) {
                member.gaps.push(Gap::StillRunning);
            }
            self.count(pid, &member);
        }
        let tallies = std::mem::take(&mut self.tallies);
        let notice = |(gap, tally): (Gap, Tally)| Notice::Incomplete { cause: cause(&gap, &tally) };
        tallies.into_iter().map(notice).collect()
    }

    fn count(&mut self, pid: Pid, member: &Member) {
        for gap in &member.gaps {
            let tally = self.tallies.entry(gap.clone()).or_default();
            tally.count += 1;
            if tally.names.len() < MOST_NAMED {
                tally.names.push(format!("{} {pid}", member.name));
            }
        }
    }

    fn inspect(&self, pid: Pid, stat: &Stat, member: &mut Member) {
        let paths = match procfs::mapped_files(pid) {
            Ok(paths) => paths,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return member.note_refusal(stat, self.attached.contains_key(&pid));
            }
            Err(_) => return,
        };
        if paths.is_empty() {
            // It is on its way out.
            return;
        }
        member.refused_reads = 0;
        member.has_agent = paths.iter().any(|path| Path::new(path) == self.agent);
        let file_names: Vec<_> = paths.iter().filter_map(|path| path.rsplit('/').next()).collect();
        let shows = |ways: &[Footprint]| ways.iter().any(|way| way.is_among(&file_names));

        let mut gaps = Vec::new();
        for (api, footprints) in UNTRACED_APIS {
            if shows(footprints) {
                gaps.push(Gap::UntracedApi(api));
            }
        }
        for api in self.apis.entries() {
            let has_attached =
                self.attached.get(&pid).is_some_and(|it| it.contains(&kind_of(api.name)));
            // A forked child goes on with the hooks that its parent's agent put in.
            let is_traced = member.has_agent && (has_attached || stat.is_only_forked);
            if !is_traced && !member.is_suspected_of(api.name) && shows(api.footprints) {
                gaps.push(Gap::Unreached { api: api.name, why: self.why_unreached(pid, api) });
            }
        }
        // A forked child has its parent's libraries, whether or not it uses them.
        if stat.is_only_forked
            && let Some(parent) = self.members.get(&member.parent)
        {
            gaps.retain(|gap| !parent.gaps.contains(gap));
        }
        if !gaps.is_empty() || member.gaps.is_empty() {
            member.name.clone_from(&stat.name);
        }
        gaps.retain(|gap| !member.gaps.contains(gap));
        member.gaps.append(&mut gaps);
    }

    fn why_unreached(&self, pid: Pid, api: &Entry) -> String {
        if procfs::user(pid).is_some_and(|user| user != geteuid().as_raw()) {
            return "it runs as another user".into();
        }
        let agent = self.agent.to_string_lossy();
        let variables = procfs::environment(pid).unwrap_or_default();
        let names_agent = |name: &str| {
            let assignment = format!("{name}=");
            variables.iter().any(|it| it.starts_with(&assignment) && it.contains(&*agent))
        };
        let mut names = api.injection.iter().map(|injection| injection.name());
        if let Some(name) = names.find(|name| !names_agent(name)) {
            return format!("{name} was changed or removed in its environment");
        }
        if !self.agent.exists() {
            return "the recorder's temporary folder had been removed".into();
        }
        if !Path::new(&format!("/proc/{pid}/root{agent}")).exists() {
            return "it has another root or temporary folder, as in a container".into();
        }
        "its runtime did not load the agent. It may have changed its own environment, linked a \
         driver directly, or used a loader that is too old"
            .into()
    }
}

impl Member {
    fn new(stat: &Stat) -> Self {
        Self {
            name: stat.name.clone(),
            parent: stat.parent,
            gaps: Vec::new(),
            has_agent: false,
            virtual_bytes: 0,
            library_kilobytes: None,
            read_at: Instant::now(),
            refused_reads: 0,
        }
    }

    /// Whether its mappings are worth reading again.
    fn has_changed(&mut self, pid: Pid, stat: &Stat) -> bool {
        let is_second_try = self.refused_reads == 1;
        if stat.virtual_bytes == self.virtual_bytes && !is_second_try {
            return false;
        }
        let library_kilobytes = procfs::library_kilobytes(pid);
        let has_new_library = library_kilobytes != self.library_kilobytes;
        // A traced process maps memory all the time, and its agent announces any further API.
        let may_have_device = !self.has_agent && self.read_at.elapsed() >= LOOK_FOR_DEVICES_EVERY;
        if !has_new_library && !may_have_device && !is_second_try {
            return false;
        }
        self.virtual_bytes = stat.virtual_bytes;
        self.library_kilobytes = library_kilobytes;
        self.read_at = Instant::now();
        true
    }

    /// One refusal says nothing: a process that is starting or ending gives them too.
    fn note_refusal(&mut self, stat: &Stat, is_traced: bool) {
        self.refused_reads += 1;
        let is_hidden = self.refused_reads > 1 && !is_traced && !stat.is_only_forked;
        if is_hidden && !self.gaps.contains(&Gap::Hidden) {
            self.name.clone_from(&stat.name);
            self.gaps.push(Gap::Hidden);
        }
    }

    fn is_suspected_of(&self, name: &str) -> bool {
        self.gaps.iter().any(|gap| matches!(gap, Gap::Unreached { api, .. } if *api == name))
    }

    fn clear_suspicion(&mut self, attached: u32) {
        self.gaps.retain(|gap| match gap {
            Gap::Unreached { api, .. } => kind_of(api) != attached,
            Gap::Hidden => false,
            Gap::UntracedApi(_) | Gap::StillRunning => true,
        });
    }
}

fn cause(gap: &Gap, tally: &Tally) -> String {
    let mut names = tally.names.join(", ");
    if tally.count > tally.names.len() as u64 {
        names += ", ...";
    }
    let noun = if tally.count == 1 { "process" } else { "processes" };
    let who = format!("{} {noun} ({names})", text::count(tally.count));
    match gap {
        Gap::UntracedApi(api) => format!("{who} used {api}, which gpuscope does not trace"),
        Gap::Unreached { api, why } => format!("{who} used {api} and could not be traced: {why}"),
        Gap::Hidden => {
            format!("{who} ran as another user or hid its memory, so any GPU work of it is missing")
        }
        Gap::StillRunning => format!(
            "{who} outlived the recording, so any later GPU work is missing. --wait records until every process has ended"
        ),
    }
}
