//! The queues that each command buffer runs on, which its enqueue need not name.

use std::ffi::c_void;
use std::sync::Mutex;

use foldhash::HashMap;
use opencl_sys::cl_command_queue;

use super::query::Handle;
use crate::os::lock;
use crate::per_process::{ApiState, PerProcess};
use crate::process::Process;

static BUFFERS: PerProcess<CommandBuffers> = PerProcess::new();

/// An entry outlives its buffer, until another buffer takes the address.
#[derive(Default)]
struct CommandBuffers(Mutex<HashMap<Handle, Vec<Handle>>>);

impl ApiState for CommandBuffers {
    fn new(_: &'static Process, _: Option<&Self>) -> Self {
        Self::default()
    }
}

/// The queue that a buffer's enqueue is counted on.
pub struct FirstQueue {
    pub handle: cl_command_queue,
    pub is_only_queue: bool,
}

pub fn created(process: &'static Process, buffer: *mut c_void, queues: &[cl_command_queue]) {
    let queues = queues.iter().map(|queue| queue.expose_provenance()).collect();
    lock(&BUFFERS.get(process).0).insert(buffer.addr(), queues);
}

/// The first of the queues that the enqueue has `chosen`, or else of the buffer's own.
pub fn first_queue(
    process: &'static Process,
    buffer: *mut c_void,
    chosen: &[cl_command_queue],
) -> Option<FirstQueue> {
    if let Some(&handle) = chosen.first() {
        if handle.is_null() {
            return None;
        }
        return Some(FirstQueue { handle, is_only_queue: chosen.len() == 1 });
    }
    let buffers = lock(&BUFFERS.get(process).0);
    let own = buffers.get(&buffer.addr())?;
    Some(FirstQueue { handle: *own.first()? as cl_command_queue, is_only_queue: own.len() == 1 })
}
