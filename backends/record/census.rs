//! Accounts for every process of the program: one that uses a GPU and is not traced is named.
//!
//! A thread looks at the tree of processes, and at the files that each has mapped. A process with
//! the footprint of a traced API is a suspect until the agent in it announces that API.
//!
//! Drivers are mostly loaded soon after a process starts. So each look takes in the processes that
//! have lately started or loaded a library, and only a few of the others, in turn.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use nix::unistd::Pid;

use super::apis::TracedApis;
use super::footprints::{Footprint, UNTRACED_APIS};
use super::gaps::{Gap, Gaps, why_unreached};
use super::procfs::{self, Stat};
use super::protocol::control::REPORTS_ITSELF;
use super::protocol::wire::kind_of;
use super::tree::Tree;
use crate::profile::Notice;

/// A process is in every look for this long after it has started or loaded a library.
const ACTIVE_FOR: Duration = Duration::from_millis(300);
const QUIET_IN_EACH_LOOK: usize = 8;
/// Reading a process's mappings holds up its own `mmap` calls. So they are read when it has loaded
/// a library, and otherwise only this often, for a device that it may have mapped.
const LOOK_FOR_DEVICES_EVERY: Duration = Duration::from_millis(100);

struct Member {
    name: String,
    gaps: Vec<Gap>,
    /// Those that it only has from a fork.
    inherited_gaps: Vec<Gap>,
    /// Whether it has the agent among its libraries.
    has_agent: bool,
    /// What it was like when its mappings were last read.
    virtual_bytes: u64,
    library_kilobytes: Option<u64>,
    read_at: Instant,
    refused_reads: u32,
    active_at: Instant,
    looked_at: Instant,
}

pub(super) struct Census {
    tree: Tree,
    apis: TracedApis,
    agent: PathBuf,
    members: BTreeMap<Pid, Member>,
    /// Members that have ended. An announcement can still be on its way.
    ended: BTreeMap<Pid, Member>,
    /// The APIs that the agent has announced, in each process.
    announced: HashMap<Pid, HashSet<u32>>,
    gaps: Gaps,
}

impl Census {
    pub fn new(tree: Tree, apis: TracedApis, agent: PathBuf) -> Self {
        Self {
            tree,
            apis,
            agent,
            members: BTreeMap::new(),
            ended: BTreeMap::new(),
            announced: HashMap::default(),
            gaps: Gaps::default(),
        }
    }

    /// Looks at the active processes, and at a few of the others.
    pub fn look(&mut self) {
        self.look_at_active_and(QUIET_IN_EACH_LOOK);
    }

    /// Looks at every process, and returns whether any is running.
    pub fn look_at_all(&mut self) -> bool {
        self.look_at_active_and(usize::MAX);
        if self.members.is_empty() {
            // One that was found to have ended may first have started another.
            self.look_at_active_and(usize::MAX);
        }
        !self.members.is_empty()
    }

    /// Whether any process has lately started or loaded a library.
    pub fn has_active(&self) -> bool {
        self.members.values().any(Member::is_active)
    }

    fn look_at_active_and(&mut self, quiet_count: usize) {
        for pid in self.tree.take_new() {
            self.members.entry(pid).or_insert_with(Member::new);
        }
        let mut active = Vec::new();
        let mut quiet = Vec::new();
        for (&pid, member) in &self.members {
            if member.is_active() {
                active.push(pid);
            } else {
                quiet.push((member.looked_at, pid));
            }
        }
        quiet.sort_unstable();
        for pid in active.into_iter().chain(quiet.iter().take(quiet_count).map(|&(_, pid)| pid)) {
            self.look_at(pid);
        }
    }

    fn look_at(&mut self, pid: Pid) {
        let Some(mut member) = self.members.remove(&pid) else { return };
        let Some(stat) = procfs::stat(pid).filter(|stat| !stat.is_zombie) else {
            self.ended.insert(pid, member);
            return;
        };
        member.looked_at = Instant::now();
        if member.gaps.is_empty() {
            member.name.clone_from(&stat.name);
        }
        if member.has_changed(pid, &stat) {
            self.inspect(pid, &stat, &mut member);
        }
        self.members.insert(pid, member);
    }

    /// Takes the APIs that agents have announced, and then counts the processes that have ended.
    pub fn take_announcements(&mut self, announcements: Vec<(Pid, u32)>) {
        for (pid, api) in announcements {
            self.announced.entry(pid).or_default().insert(api);
            if let Some(member) = self.members.get_mut(&pid).or(self.ended.get_mut(&pid)) {
                member.clear_suspicion(api);
            }
        }
        for (pid, member) in std::mem::take(&mut self.ended) {
            self.count(pid, member);
            self.announced.remove(&pid);
        }
    }

    /// Ends the census. The profile has already named the traced processes that are `still_running`.
    pub fn finish(&mut self, still_running: &[Pid]) -> Vec<Notice> {
        for (pid, mut member) in std::mem::take(&mut self.members) {
            if member.gaps.is_empty() && !still_running.contains(&pid) {
                member.gaps.push(Gap::StillRunning);
            }
            self.count(pid, member);
        }
        self.gaps.notices()
    }

    fn count(&mut self, pid: Pid, member: Member) {
        for gap in member.inherited_gaps {
            if !member.gaps.contains(&gap) {
                self.gaps.add_forked_child(gap);
            }
        }
        let reports_itself =
            self.announced.get(&pid).is_some_and(|apis| apis.contains(&kind_of(REPORTS_ITSELF)));
        for gap in member.gaps {
            let gap = match gap {
                Gap::UntracedApi(api) if reports_itself => Gap::SelfReported(api),
                other => other,
            };
            self.gaps.add(gap, pid, &member.name);
        }
    }

    fn inspect(&self, pid: Pid, before: &Stat, member: &mut Member) {
        let paths = procfs::mapped_files(pid);
        // Read afterwards, so that an `exec` cannot give the new libraries the old name.
        let Some(stat) = procfs::stat(pid) else { return };
        if before.is_only_forked && !stat.is_only_forked {
            // The files may be its parent's, and not those of the program that it now runs.
            return member.forget_mappings();
        }
        let paths = match paths {
            Ok(paths) if !paths.is_empty() => paths,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return member.note_refusal(&stat, self.announced.contains_key(&pid));
            }
            // It is on its way out.
            _ => return,
        };
        member.refused_reads = 0;
        member.has_agent = paths.iter().any(|path| Path::new(path) == self.agent);
        if !stat.is_only_forked {
            member.inherited_gaps.clear();
        }
        let parent = self.members.get(&stat.parent).filter(|_| stat.is_only_forked);
        for gap in self.gaps_shown_by(&paths, pid, &stat, member) {
            let is_inherited = parent.is_some_and(|parent| {
                parent.gaps.contains(&gap) || parent.inherited_gaps.contains(&gap)
            });
            let gaps = if is_inherited { &mut member.inherited_gaps } else { &mut member.gaps };
            if !gaps.contains(&gap) {
                gaps.push(gap);
                member.name.clone_from(&stat.name);
            }
        }
    }

    fn gaps_shown_by(&self, paths: &[String], pid: Pid, stat: &Stat, member: &Member) -> Vec<Gap> {
        let file_names: Vec<_> = paths.iter().filter_map(|path| path.rsplit('/').next()).collect();
        let shows = |ways: &[Footprint]| ways.iter().any(|way| way.is_among(&file_names));
        let mut gaps = Vec::new();
        for (api, footprints) in UNTRACED_APIS {
            if shows(footprints) {
                gaps.push(Gap::UntracedApi(api));
            }
        }
        for api in self.apis.entries() {
            let is_announced =
                self.announced.get(&pid).is_some_and(|apis| apis.contains(&kind_of(api.name)));
            // A forked child goes on with the hooks that its parent's agent put in.
            let is_traced = member.has_agent && (is_announced || stat.is_only_forked);
            if is_traced || member.is_suspected_of(api.name) || !shows(api.footprints) {
                continue;
            }
            let why = why_unreached(pid, api, &self.agent);
            // The mappings of a process that ends while they are read can stop short of the agent.
            if why.is_none() && is_announced {
                continue;
            }
            let why = why.unwrap_or_else(|| "it ended before the cause was found".into());
            gaps.push(Gap::Unreached { api: api.name, why });
        }
        gaps
    }
}

impl Member {
    fn new() -> Self {
        let now = Instant::now();
        Self {
            name: String::new(),
            gaps: Vec::new(),
            inherited_gaps: Vec::new(),
            has_agent: false,
            virtual_bytes: 0,
            library_kilobytes: None,
            read_at: now,
            refused_reads: 0,
            active_at: now,
            looked_at: now,
        }
    }

    fn is_active(&self) -> bool {
        self.active_at.elapsed() < ACTIVE_FOR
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
        if has_new_library {
            self.active_at = self.read_at;
        }
        true
    }

    fn forget_mappings(&mut self) {
        self.virtual_bytes = 0;
        self.library_kilobytes = None;
    }

    /// One refusal says nothing: a process that is starting or ending gives them too.
    fn note_refusal(&mut self, stat: &Stat, is_traced: bool) {
        self.refused_reads += 1;
        let is_hidden = self.refused_reads > 1 && !is_traced && !stat.is_only_forked;
        if is_hidden && !self.gaps.contains(&Gap::Hidden) {
            self.gaps.push(Gap::Hidden);
        }
    }

    fn is_suspected_of(&self, name: &str) -> bool {
        self.gaps.iter().any(|gap| matches!(gap, Gap::Unreached { api, .. } if *api == name))
    }

    fn clear_suspicion(&mut self, announced: u32) {
        self.gaps.retain(|gap| match gap {
            Gap::Unreached { api, .. } => kind_of(api) != announced,
            Gap::Hidden => false,
            Gap::UntracedApi(_) | Gap::SelfReported(_) | Gap::StillRunning => true,
        });
    }
}
