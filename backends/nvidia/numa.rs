//! The host's NUMA nodes, of which NVML says nothing.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::backends::tape::Tape;

const FOLDER: &str = "/sys/devices/system/node";

/// A node's files, as sysfs gives them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    pub number: u32,
    cpulist: String,
    /// One figure for each node that is online, in order.
    distance: String,
    /// Its place in that order.
    #[serde(skip)]
    pub place: usize,
}

/// The nodes that have CPUs. A kernel without NUMA has one.
pub(super) fn nodes(tape: &Tape) -> Result<Vec<Node>> {
    let mut nodes: Vec<Node> = tape.ask_fact("numa", "nodes", || {
        let read = |entry: fs::DirEntry| {
            let number = entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()?;
            let [cpulist, distance] = ["cpulist", "distance"]
                .map(|file| fs::read_to_string(entry.path().join(file)).unwrap_or_default());
            Some(Node { number, cpulist, distance, place: 0 })
        };
        let mut nodes: Vec<_> =
            fs::read_dir(FOLDER).into_iter().flatten().flatten().filter_map(read).collect();
        nodes.sort_by_key(|node| node.number);
        Ok(nodes)
    })?;
    nodes.iter_mut().enumerate().for_each(|(place, node)| node.place = place);
    nodes.retain(|node| node.cpu_count().is_some());
    Ok(if nodes.is_empty() { vec![Node::default()] } else { nodes })
}

impl Node {
    pub fn cpu_count(&self) -> Option<u32> {
        self.cpus()
            .map(|(first, last)| last.saturating_sub(first).saturating_add(1))
            .reduce(u32::saturating_add)
    }

    pub fn has_cpu(&self, cpu: u32) -> bool {
        self.cpus().any(|(first, last)| (first..=last).contains(&cpu))
    }

    /// Zero if unknown.
    pub fn distance_to(&self, other: &Self) -> u32 {
        self.distance
            .split_whitespace()
            .nth(other.place)
            .and_then(|figure| figure.parse().ok())
            .unwrap_or(0)
    }

    /// The ranges of a list such as `0-15,32`.
    fn cpus(&self) -> impl Iterator<Item = (u32, u32)> {
        self.cpulist.trim().split(',').filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some((first.parse().ok()?, last.parse().ok()?))
        })
    }
}
