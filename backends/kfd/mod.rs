//! AMD's kernel driver: topology and metrics from sysfs, and clocks from `/dev/kfd`.
//!
//! It needs no ROCm.

mod clock;
mod nodes;
mod serials;
mod sysfs;

pub use clock::ClockCounters;

use super::library::require_linux;
use super::{Backend, OpenOptions};
use crate::clock::SampledDevice;
use crate::{ClockSource, Error, Result};
use nodes::Nodes;
use sysfs::Folder;

const CHANNEL: &str = "kfd";
const TOPOLOGY_FOLDER: &str = "/sys/class/kfd/kfd/topology";

struct Kfd {
    tree: Folder,
    /// The tree is a copy, so this machine's devices say nothing about it.
    is_dump: bool,
    nodes: Nodes,
}

/// Reads the list of nodes, from `options.sysfs` or else from this machine. It wakes no GPU.
pub fn open(options: &OpenOptions) -> Result<Box<dyn Backend>> {
    let root = options.sysfs.clone().unwrap_or_else(|| TOPOLOGY_FOLDER.into());
    let tree = Folder { tape: options.tape.clone(), channel: CHANNEL, root };
    let is_dump = options.tape.ask_fact(CHANNEL, "is a dump", || match options.sysfs {
        Some(_) => Ok(true),
        None => require_linux("AMD's kernel driver").map(|()| false),
    })?;
    let nodes = read_nodes(&tree, is_dump)?;
    Ok(Box::new(Kfd { tree, is_dump, nodes }))
}

/// Names the tree in an error.
fn in_tree<T>(tree: &Folder, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| match tree.tape.origin() {
        Some(_) => error,
        None => error.at(tree.root.display()),
    })
}

fn read_nodes(tree: &Folder, is_dump: bool) -> Result<Nodes> {
    let refusal = match Nodes::read(tree) {
        Ok(Some(nodes)) if nodes.gpus().count() + nodes.unreadable.len() > 0 => return Ok(nodes),
        Ok(Some(nodes)) if is_dump && !nodes.readable.is_empty() => return Ok(nodes),
        Ok(_) if is_dump => Error::invalid_argument("it has no `nodes` folder with a node in it")
            .with_remedy(format!("name a copy of {TOPOLOGY_FOLDER}")),
        Ok(Some(_)) => Error::unavailable("the driver lists no GPU")
            .with_remedy("see `dmesg | grep -i -e amdgpu -e kfd` for why"),
        Ok(None) => Error::unavailable("AMD's compute driver is not loaded")
            .with_remedy("on a machine with an AMD GPU, load it: `modprobe amdgpu`"),
        Err(error) => error,
    };
    in_tree(tree, Err(refusal))
}

impl Backend for Kfd {
    fn summary(&self) -> String {
        let mut names: Vec<_> = self.nodes.gpus().map(|node| node.gpu_name()).collect();
        names.sort();
        let kinds =
            names.chunk_by(|a, b| a == b).map(|same| format!("{} × {}", same.len(), same[0]));
        let unreadable = self.nodes.unreadable.len();
        let unreadable = (unreadable > 0).then(|| format!("{unreadable} unreadable"));
        kinds.chain(unreadable).collect::<Vec<_>>().join(", ")
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        if self.is_dump {
            return Err(Error::unavailable("a sysfs dump has no clock"));
        }
        let devices = self.nodes.gpus().filter_map(|node| {
            Some(SampledDevice {
                driver_uid: node.gpu_id?,
                name: node.gpu_name(),
                method: "AMDKFD_IOC_GET_CLOCK_COUNTERS".into(),
                ..SampledDevice::default()
            })
        });
        Ok(Box::new(clock::KfdClock::open(&self.tree.tape, devices.collect())?))
    }
}
