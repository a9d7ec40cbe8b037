//! Why the work of some processes is missing, and how the profile says so.

use std::collections::BTreeMap;
use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{Pid, geteuid};

use super::api::Injection;
use super::apis::Entry;
use super::procfs;
use crate::backends::privacy::Scrubber;
use crate::profile::Notice;
use crate::text;

const MOST_NAMED: usize = 4;

/// Why a process's work is missing.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    /// It uses an API that gpuscope does not trace.
    UntracedApi(&'static str),
    /// It uses such an API, and its own profiler has reported work.
    SelfReported(&'static str),
    /// It uses a traced API, to which the agent has not attached.
    Unreached { api: &'static str, why: String },
    /// Its mappings cannot be read.
    Hidden,
    /// It is running when the recording ends.
    StillRunning,
}

/// The processes that share one gap. Only the first few are named.
#[derive(Default)]
struct Tally {
    count: u64,
    names: Vec<String>,
    /// They have their parents' drivers, and whether they use them cannot be seen.
    forked_children: u64,
}

#[derive(Default)]
pub(super) struct Gaps(BTreeMap<Gap, Tally>);

impl Gaps {
    pub fn add(&mut self, gap: Gap, pid: Pid, name: &str) {
        let tally = self.0.entry(gap).or_default();
        tally.count += 1;
        if tally.names.len() < MOST_NAMED {
            let mut name = format!("{name} {pid}");
            Scrubber::of_this_user().scrub(&mut name);
            tally.names.push(name);
        }
    }

    pub fn add_forked_child(&mut self, gap: Gap) {
        self.0.entry(gap).or_default().forked_children += 1;
    }

    pub fn notices(&self) -> Vec<Notice> {
        // A parent can turn out to be traced after all, and then so are its children.
        let real = self.0.iter().filter(|(_, tally)| tally.count > 0);
        let notice = |(gap, tally): (&Gap, &Tally)| match gap {
            Gap::SelfReported(_) => Notice::Note { text: cause(gap, tally) },
            _ => Notice::Incomplete { cause: cause(gap, tally) },
        };
        real.map(notice).collect()
    }
}

fn cause(gap: &Gap, tally: &Tally) -> String {
    let mut names = tally.names.join(", ");
    if tally.count > tally.names.len() as u64 {
        names += ", ...";
    }
    let noun = if tally.count == 1 { "process" } else { "processes" };
    let mut who = format!("{} {noun} ({names})", text::count(tally.count));
    if tally.forked_children > 0 {
        who += &format!(", and perhaps {} forked from there,", text::count(tally.forked_children));
    }
    match gap {
        Gap::UntracedApi(api) => format!("{who} used {api}, which gpuscope does not trace"),
        Gap::SelfReported(api) => {
            format!(
                "{who} used {api}, of which the profile has what the program's own profiler reported"
            )
        }
        Gap::Unreached { api, why } => format!("{who} used {api} and could not be traced: {why}"),
        Gap::Hidden => {
            format!("{who} ran as another user or hid its memory, so any GPU work of it is missing")
        }
        Gap::StillRunning => format!(
            "{who} outlived the recording, so any later GPU work is missing. --wait records until every process has ended"
        ),
    }
}

/// Why a running process has an API's driver and not the agent. `None` if it has just ended.
pub(super) fn why_unreached(pid: Pid, api: &Entry, agent: &Path) -> Option<String> {
    if procfs::user(pid)? != geteuid().as_raw() {
        return Some("it runs as another user".into());
    }
    let agent_path = agent.to_string_lossy();
    let variables = procfs::environment(pid).ok()?;
    let is_intact = |injection: &&Injection| {
        let assignment = format!("{}=", injection.name());
        let mut values = variables.iter().filter_map(|it| it.strip_prefix(&assignment));
        values.any(|value| value.contains(injection.needed_text(&agent_path)))
    };
    if let Some(injection) = api.injection.iter().find(|injection| !is_intact(injection)) {
        return Some(format!("{} was changed or removed in its environment", injection.name()));
    }
    let why = match statvfs(format!("/proc/{pid}/root{agent_path}").as_str()) {
        _ if !agent.exists() => "the recorder's temporary folder had been removed",
        Err(_) => "it has another root or temporary folder, as in a container",
        Ok(seen) if seen.flags().intersects(FsFlags::ST_RDONLY | FsFlags::ST_NOEXEC) => {
            "the recorder's temporary folder is mounted read-only or noexec for it"
        }
        Ok(_) => {
            "its runtime did not load the agent. It may have changed its own environment, linked a \
             driver directly, or used a loader that is too old"
        }
    };
    Some(why.into())
}
