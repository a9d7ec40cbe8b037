//! Finds the forward operator of a backward one.
//!
//! The two have the same sequence number. Each thread counts its own, and a backward operator names
//! the forward thread only by a number of PyTorch's, so the first match that is certain tells which
//! thread that is.

use foldhash::HashMap;

use super::frames::Modules;
use crate::profile::StackId;
use crate::profile::pytorch::ForwardSites;

/// With more threads than this, a match is looked for in the first ones.
const MAX_SEARCHED_THREADS: usize = 64;

/// Where in the program an operator was called.
#[derive(Clone, Default)]
pub struct Site {
    pub stack: StackId,
    pub modules: Modules,
}

#[derive(Default)]
pub struct ForwardOperators {
    sites: ForwardSites<Site>,
    threads: Vec<u32>,
    /// By PyTorch's number.
    known_threads: HashMap<u32, u32>,
}

impl ForwardOperators {
    pub fn add(&mut self, thread: u32, sequence: u64, site: &Site) {
        if site.stack == StackId(0) && site.modules.is_empty() {
            return;
        }
        if self.threads.len() < MAX_SEARCHED_THREADS && !self.threads.contains(&thread) {
            self.threads.push(thread);
        }
        self.sites.add(thread.into(), sequence, site.clone());
    }

    pub fn find(&mut self, forward_thread: u32, sequence: u64) -> Option<Site> {
        if let Some(&thread) = self.known_threads.get(&forward_thread) {
            return self.get(thread, sequence).cloned();
        }
        let is_taken = |thread: u32| self.known_threads.values().any(|&known| known == thread);
        let mut matches = self.threads.iter().copied();
        let is_match = |&thread: &u32| self.get(thread, sequence).is_some() && !is_taken(thread);
        let thread = matches.find(is_match)?;
        if matches.any(|other| is_match(&other)) {
            return None;
        }
        self.known_threads.insert(forward_thread, thread);
        self.get(thread, sequence).cloned()
    }

    fn get(&self, thread: u32, sequence: u64) -> Option<&Site> {
        self.sites.get(thread.into(), sequence)
    }
}
