//! AMD's kernel driver: topology and metrics from sysfs, and clocks from `/dev/kfd`.
//!
//! It needs no ROCm.

mod clock;
mod entries;
mod gpu_metrics;
mod hwmon;
mod identity;
mod indirect;
pub(crate) mod ioctl;
mod links;
mod memory;
pub(crate) mod metrics;
mod nodes;
mod notes;
mod serials;
mod sysfs;
mod topology;
mod visibility;

#[cfg(feature = "record")]
pub(super) use clock::CLOCK_METHOD;
pub(super) use identity::{Identity, describe_gpus};
pub(super) use links::hop_with_figures;
use metrics::CardMetrics;
pub(super) use serials::Serials;

use super::library::require_linux;
use super::{Backend, OpenOptions};
use crate::{ClockSource, Error, MetricSource, Result, TopologyFacts};
use nodes::{Node, Nodes};
use sysfs::Folder;

/// The environment variable that names the folder of PCI devices, where it is not in `/sys`.
const DEVICES_VARIABLE: &str = "GPUSCOPE_PCI_DEVICES";

const DEVICES_FOLDER: &str = "/sys/bus/pci/devices";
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
        let parts: Vec<_> = kinds.chain(unreadable).collect();
        if parts.is_empty() { "no GPU".into() } else { parts.join(", ") }
    }

    fn is_driver(&self) -> bool {
        true
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        if self.is_dump {
            return Err(Error::unavailable("a sysfs dump has no clock"));
        }
        Ok(Box::new(clock::KfdClock::open(&self.tree.tape, self.nodes.gpus())?))
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(Box::new(in_tree(&self.tree, topology::Facts::read(&self.tree, self.is_dump))?))
    }

    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        let (tape, named) = (&self.tree.tape, std::env::var_os(DEVICES_VARIABLE));
        if self.is_dump && !tape.ask_fact(CHANNEL, "has devices", || Ok(named.is_some()))? {
            return Err(Error::unavailable("a dump of the topology folder has no metrics")
                .with_remedy(format!("name a copy of {DEVICES_FOLDER} in {DEVICES_VARIABLE}")));
        }
        let gpus = describe_gpus(&self.nodes.gpus().map(Node::identity).collect::<Vec<_>>());
        let mut cards: Vec<_> = gpus
            .iter()
            .filter_map(|gpu| Some((gpu.name.as_str(), gpu.pci_address.as_deref()?)))
            .collect();
        cards.sort_by_key(|&(_, address)| address);
        cards.dedup();
        let folder = named.unwrap_or_else(|| DEVICES_FOLDER.into());
        Ok(Box::new(CardMetrics::open(tape, folder.as_ref(), &cards)?))
    }
}
