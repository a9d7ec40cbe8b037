//! Tells the recorder what each executable graph holds, so that its nodes are counted at a launch.

use std::ptr;
use std::sync::Mutex;

use foldhash::HashMap;

use super::channel::Channel;
use super::driver::{Driver, ask};
use super::entry_points::SUCCESS;
use super::kernels::{Kernels, Shape};
use super::origins::Origins;
use super::protocol::launches::kind;
use super::protocol::messages::{CuGraph, CuGraphGone, CuNode};
use crate::os::lock;
use crate::process::Process;

/// `CUgraphNodeType`
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST: u32 = 3;
const CHILD_GRAPH: u32 = 4;
const CONDITIONAL: u32 = 13;

/// `CUDA_KERNEL_NODE_PARAMS_v2`
#[derive(Default)]
#[repr(C)]
struct KernelNode {
    function: u64,
    shape: Shape,
    _arguments: [u64; 2],
    kernel: u64,
    _context: u64,
}

/// What a graph holds besides its commands.
#[derive(Clone, Copy, Default)]
pub struct Contents {
    pub has_host_nodes: bool,
    /// One launch does not say what the next one runs.
    varies: bool,
    is_nested: bool,
}

struct Graph {
    id: u64,
    varies: bool,
    was_launched: bool,
}

pub struct Graphs {
    process: &'static Process,
    driver: &'static Driver,
    channel: &'static Channel,
    /// By the handle of the executable graph.
    known: Mutex<HashMap<u64, Graph>>,
    pub origins: Origins,
}

impl Graphs {
    pub fn new(process: &'static Process, driver: &'static Driver) -> Self {
        let channel = Channel::of(process);
        Self { process, driver, channel, known: Mutex::default(), origins: Origins::default() }
    }

    /// The graph's id, or zero if its nodes are not known, and whether only timing this launch
    /// can tell what it runs.
    pub fn launch(&self, executable: u64) -> (u64, bool) {
        let mut known = lock(&self.known);
        let Some(graph) = known.get_mut(&executable) else { return (0, true) };
        let was_launched = std::mem::replace(&mut graph.was_launched, true);
        (graph.id, graph.varies || !was_launched)
    }

    /// # Safety
    /// The driver has just made `executable` from `graph`.
    pub unsafe fn add(&self, executable: u64, graph: u64, kernels: &Kernels) -> Contents {
        let id = self.process.new_id();
        let mut contents = Contents::default();
        // SAFETY: the caller vouches for the graph.
        unsafe { self.send_nodes(id, graph, kernels, &mut contents) };
        self.channel.send(&CuGraph { graph: id, varies: contents.varies.into() });
        self.forget(executable);
        let graph = Graph { id, varies: contents.varies, was_launched: false };
        lock(&self.known).insert(executable, graph);
        contents
    }

    /// For a graph that was changed or destroyed.
    pub fn forget(&self, executable: u64) {
        let graph = lock(&self.known).remove(&executable);
        if let Some(graph) = graph {
            self.channel.send(&CuGraphGone { graph: graph.id });
        }
    }

    /// # Safety
    /// `graph` is a `CUgraph`.
    unsafe fn send_nodes(&self, id: u64, graph: u64, kernels: &Kernels, contents: &mut Contents) {
        // SAFETY: the caller vouches for the graph, and each call writes the type that it is given.
        unsafe {
            let Some(nodes) = self.nodes_of(graph) else { return contents.varies = true };
            // The driver numbers the nodes anew as it takes in those of another graph.
            let holds_graph = |&node: &u64| {
                matches!(ask(self.driver.node_type, node), Some(CHILD_GRAPH | CONDITIONAL))
            };
            contents.is_nested |= nodes.iter().any(holds_graph);
            for (node, place) in nodes.into_iter().zip(0..) {
                let mut message = CuNode { graph: id, ..CuNode::default() };
                match ask(self.driver.node_type, node) {
                    Some(KERNEL) => self.describe_kernel(node, kernels, &mut message),
                    Some(COPY) => message.kind = kind::OTHER_COPY,
                    Some(FILL) => message.kind = kind::FILL,
                    Some(HOST) => contents.has_host_nodes = true,
                    Some(CHILD_GRAPH) => match ask(self.driver.child_graph, node) {
                        Some(child) => self.send_nodes(id, child, kernels, contents),
                        None => contents.varies = true,
                    },
                    Some(CONDITIONAL) | None => contents.varies = true,
                    Some(_) => {}
                }
                if message.kind == 0 {
                    continue;
                }
                self.channel.send(&message);
                if !contents.is_nested {
                    self.origins.send(node, id, place, self.channel);
                }
            }
        }
    }

    /// # Safety
    /// `node` is a kernel node.
    unsafe fn describe_kernel(&self, node: u64, kernels: &Kernels, message: &mut CuNode) {
        message.kind = kind::KERNEL;
        let Some(read) = self.driver.kernel_node else { return };
        let mut facts = KernelNode::default();
        // SAFETY: the struct has the header's layout, and the handle in it is the driver's own.
        unsafe {
            if read(node, (&raw mut facts).cast()) != SUCCESS {
                return;
            }
            let handle = if facts.function == 0 { facts.kernel } else { facts.function };
            message.kernel = kernels.id_of(handle, &facts.shape);
        }
        message.grid = facts.shape.grid.map(u64::from);
        message.block = facts.shape.block.map(u64::from);
    }

    /// # Safety
    /// `graph` is a `CUgraph`.
    unsafe fn nodes_of(&self, graph: u64) -> Option<Vec<u64>> {
        let list = self.driver.graph_nodes?;
        let mut count = 0;
        // SAFETY: with no array the call only counts.
        if unsafe { list(graph, ptr::null_mut(), &mut count) } != SUCCESS {
            return None;
        }
        let mut nodes = vec![0; count];
        // SAFETY: the array has that length.
        if count > 0 && unsafe { list(graph, nodes.as_mut_ptr(), &mut count) } != SUCCESS {
            return None;
        }
        Some(nodes)
    }
}
