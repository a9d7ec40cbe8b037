//! Remembers, under `--ops`, where each node of a graph was captured.

use std::ptr;
use std::sync::Mutex;

use foldhash::HashMap;

use super::channel::Channel;
use super::driver::Driver;
use super::entry_points::SUCCESS;
use super::protocol::messages::{CuNodeOrigin, CuNodeScope};
use crate::os::lock;
use crate::python;
use crate::torch::signatures::is_module;
use crate::torch::tracer::{Scope, Tracer};

/// The nodes of graphs that are never instantiated stay here, up to this many.
const MOST_NODES: usize = 1 << 18;

struct Origin {
    /// The driver's number for the capture. A node's handle can come back in a later one.
    capture: u64,
    stack: u64,
    scopes: Vec<Scope>,
}

/// By the handle of the node.
#[derive(Default)]
pub struct Origins(Mutex<HashMap<u64, Origin>>);

impl Origins {
    /// # Safety
    /// A launch on `stream` has just succeeded.
    pub unsafe fn add(&self, stream: u64, driver: &Driver) {
        let Some(torch) = Tracer::existing() else { return };
        // SAFETY: the caller vouches for the stream.
        let Some((capture, node)) = (unsafe { latest_node(stream, driver) }) else { return };
        // A copy of nothing adds no node.
        if lock(&self.0).get(&node).is_some_and(|earlier| earlier.capture == capture) {
            return;
        }
        let origin = Origin { capture, stack: python::current_stack(), scopes: torch.capture() };
        let mut origins = lock(&self.0);
        if origins.len() == MOST_NODES {
            origins.clear();
        }
        origins.insert(node, origin);
    }

    /// Sends the origin of the node at `place` in `graph`, if it has one.
    pub fn send(&self, node: u64, graph: u64, place: u64, channel: &Channel) {
        let Some(origin) = lock(&self.0).remove(&node) else { return };
        for Scope { signature, is_first } in origin.scopes {
            channel.send(&CuNodeScope {
                graph,
                is_module: is_module(&signature).into(),
                name: signature.name.clone(),
                shapes: signature.shapes.clone(),
                types: signature.types.clone(),
                settings: signature.settings.clone(),
                is_first: is_first.into(),
            });
        }
        channel.send_from(origin.stack, &CuNodeOrigin { graph, place, stack: origin.stack });
    }
}

/// The capture of a stream, and the node on which its next one will depend.
///
/// # Safety
/// `stream` is a `CUstream`.
unsafe fn latest_node(stream: u64, driver: &Driver) -> Option<(u64, u64)> {
    const CAPTURING: u32 = 1;
    let (mut status, mut capture, mut graph, mut count) = (0, 0, 0, 0);
    let (mut nodes, mut edges) = (ptr::null(), ptr::null());
    let ask = driver.capture_info?;
    // SAFETY: the call writes each of these, and the list stays valid until the stream's next call.
    unsafe {
        let result =
            ask(stream, &mut status, &mut capture, &mut graph, &mut nodes, &mut edges, &mut count);
        (result == SUCCESS && status == CAPTURING && count == 1).then(|| (capture, *nodes))
    }
}
