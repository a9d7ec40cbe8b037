//! Making and destroying queues, and their write indices.

use std::ptr;

use crate::hsa::abi::*;
use crate::hsa::caller::{self, Caller};
use crate::hsa::queue::Queue;
use crate::hsa::table::LiveTables;
use crate::hsa::tracer::{Tracer, with_tracer};
use crate::os::lock;

pub fn install(tables: &mut LiveTables<'_>) {
    tables.replace(CREATE_QUEUE, create);
    tables.replace(CREATE_QUEUES, create_several);
    tables.replace(CREATE_INTERCEPT_QUEUE, create_intercepted);
    tables.replace(DESTROY_QUEUE, destroy);
    tables.replace(PROFILE_QUEUE, set_profiling);
    tables.replace(LOAD_WRITE_INDEX, load_index::<0>);
    tables.replace(LOAD_WRITE_INDEX.variant(1), load_index::<1>);
    tables.replace(STORE_WRITE_INDEX, store_index::<0>);
    tables.replace(STORE_WRITE_INDEX.variant(1), store_index::<1>);
    tables.replace(EXCHANGE_WRITE_INDEX, exchange_index::<0>);
    tables.replace(EXCHANGE_WRITE_INDEX.variant(1), exchange_index::<1>);
    tables.replace(EXCHANGE_WRITE_INDEX.variant(2), exchange_index::<2>);
    tables.replace(EXCHANGE_WRITE_INDEX.variant(3), exchange_index::<3>);
    tables.replace(ADD_WRITE_INDEX, add_index::<0>);
    tables.replace(ADD_WRITE_INDEX.variant(1), add_index::<1>);
    tables.replace(ADD_WRITE_INDEX.variant(2), add_index::<2>);
    tables.replace(ADD_WRITE_INDEX.variant(3), add_index::<3>);
}

/// How a new queue came to be.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Ordinary,
    /// A tool that was loaded after the agent has asked for an intercept queue.
    LaterTool,
    /// It is of a kind that is not traced, as this says.
    Unsupported(&'static str),
}

unsafe extern "C" fn create(
    agent: Handle,
    size: u32,
    kind: u32,
    on_error: Pointer,
    data: Pointer,
    scratch: u32,
    lds: u32,
    queue: *mut *const RawQueue,
) -> Status {
    let original = unsafe { CREATE_QUEUE.original() };
    let status = unsafe { original(agent, size, kind, on_error, data, scratch, lds, queue) };
    if status == SUCCESS {
        // SAFETY: the runtime has just made it.
        with_tracer(|tracer| unsafe { adopt(tracer, agent, *queue, Origin::Ordinary) });
    }
    status
}

unsafe extern "C" fn create_intercepted(
    agent: Handle,
    size: u32,
    kind: u32,
    on_error: Pointer,
    data: Pointer,
    scratch: u32,
    lds: u32,
    queue: *mut *const RawQueue,
) -> Status {
    let original = unsafe { CREATE_INTERCEPT_QUEUE.original() };
    let status = unsafe { original(agent, size, kind, on_error, data, scratch, lds, queue) };
    if status == SUCCESS {
        // SAFETY: the runtime has just made it.
        with_tracer(|tracer| unsafe { adopt(tracer, agent, *queue, Origin::LaterTool) });
    }
    status
}

unsafe extern "C" fn create_several(
    agent: Handle,
    requests: *mut QueueRequest,
    count: u32,
) -> Status {
    let status = unsafe { CREATE_QUEUES.original()(agent, requests, count) };
    // The doorbell of a queue that is passed over here reports it.
    if status != SUCCESS {
        return status;
    }
    with_tracer(|tracer| {
        for index in 0..count as usize {
            // SAFETY: there are `count` requests, and those before this one had the known size.
            let request = unsafe { &*requests.add(index) };
            let origin = match request {
                QueueRequest { version: 1, engine: 0, flags: 0, .. } => Origin::Ordinary,
                QueueRequest { version: 1, engine: 0, .. } => {
                    Origin::Unsupported("it lies in video memory")
                }
                QueueRequest { version: 1, .. } => Origin::Unsupported("it is not for kernels"),
                _ => return,
            };
            // SAFETY: the runtime has just made it.
            unsafe { adopt(tracer, agent, request.queue, origin) };
        }
    });
    status
}

/// Takes in a queue. One that is not traced is known too, so that its doorbell is no surprise.
unsafe fn adopt(tracer: &Tracer, agent: Handle, raw: *const RawQueue, origin: Origin) {
    let context = &tracer.context;
    let Some(gpu) = context.gpus.of_agent(agent) else { return };
    // SAFETY: the caller vouches for the queue.
    let Some(new) = (unsafe { raw.as_ref() }) else { return };
    tracer.look_for_libraries();
    let is_opencl = tracer.is_called_by_opencl();
    let obstacle = obstacle(tracer, new, origin);
    let is_held_back = !is_opencl && obstacle.is_none() && origin == Origin::Ordinary;
    tracer.add_queue(raw, if is_held_back { new.size } else { 1 }, |queue| {
        // SAFETY: the hook that destroys the queue closes it first.
        let mut state = unsafe { queue.open(raw) };
        if is_opencl {
            return;
        }
        if let Some(obstacle) = obstacle {
            return context.report_loss(&format!("an HSA queue is not traced: {obstacle}"));
        }
        state.packets.begin_queue(context.process, gpu);
        // SAFETY: the queue is alive.
        unsafe { PROFILE_QUEUE.original()(raw, 1) };
        if is_held_back {
            return queue.hold_back(&mut state);
        }
        // The first interceptor is the nearest to the GPU, so the tool never meets our signals.
        let data = ptr::from_ref(queue).cast_mut().cast();
        // SAFETY: it is an intercept queue, and `queue` is never freed.
        if unsafe { ADD_INTERCEPTOR.original()(raw, intercept, data) } != SUCCESS {
            context.report_loss("an HSA queue is not traced: it refused a second interceptor");
        }
    });
}

/// Why a queue cannot be traced.
fn obstacle(tracer: &Tracer, queue: &RawQueue, origin: Origin) -> Option<String> {
    match origin {
        Origin::LaterTool => return None,
        Origin::Unsupported(why) => return Some(why.into()),
        Origin::Ordinary => {}
    }
    if let Some(tool) = &tracer.earlier_tool {
        let name = tool.file_name().unwrap_or_default().display();
        return Some(format!("{name} has hooked its doorbell first"));
    }
    // SAFETY: a signal's handle is its address.
    let doorbell = unsafe { (queue.doorbell as *const Signal).as_ref() };
    let is_plain = doorbell
        .is_some_and(|it| it.kind != USER_SIGNAL && it.queue == ptr::from_ref(queue).addr());
    if !is_plain || !queue.size.is_power_of_two() {
        return Some("a tool that was loaded first, such as rocprofiler-sdk, intercepts it".into());
    }
    None
}

unsafe extern "C" fn intercept(
    packets: *const Packet,
    count: u64,
    _index: u64,
    queue: Pointer,
    write: WritePackets,
) {
    let traced = with_tracer(|tracer| {
        // SAFETY: it is the queue that `adopt` gave.
        let mut state = lock(unsafe { &(*queue.cast::<Queue>()).state });
        let caller = caller::now();
        // SAFETY: there are `count` whole packets, and the GPU gets only these copies.
        let trace = |index| unsafe {
            let packet = packets.add(index).read_unaligned();
            state.packets.trace(&tracer.context, &packet, caller);
            packet
        };
        (0..count as usize).map(trace).collect::<Vec<_>>()
    });
    unsafe { write(traced.as_ref().map_or(packets, |traced| traced.as_ptr()), count) };
}

unsafe extern "C" fn destroy(raw: *const RawQueue) -> Status {
    with_tracer(|tracer| {
        let Some(queue) = find(raw) else { return };
        let mut state = lock(&queue.state);
        state.users = state.users.saturating_sub(1);
        if state.users == 0 {
            queue.rescue(&tracer.context, &mut state);
            queue.close(&mut state);
        }
    });
    unsafe { DESTROY_QUEUE.original()(raw) }
}

/// A traced queue keeps its timestamps on. A program that turns them off reads none.
unsafe extern "C" fn set_profiling(raw: *const RawQueue, is_on: i32) -> Status {
    let is_on = if find(raw).is_some() { 1 } else { is_on };
    unsafe { PROFILE_QUEUE.original()(raw, is_on) }
}

#[inline(always)]
fn find(raw: *const RawQueue) -> Option<&'static Queue> {
    Tracer::current()?.queue(raw)
}

/// The queue and its write index, if the agent holds that back.
#[inline(always)]
fn find_held_back(raw: *const RawQueue) -> Option<(&'static Queue, u64)> {
    let tracer = Tracer::current()?;
    let queue = tracer.queue(raw)?;
    // SAFETY: the tracer knows only live queues.
    Some((queue, queue.write_index(&tracer.context, unsafe { &*raw })?))
}

#[inline(always)]
fn find_with_caller(raw: *const RawQueue) -> Option<(&'static Queue, Caller)> {
    let (queue, _) = find_held_back(raw)?;
    Some((queue, caller::this_thread().caller()))
}

unsafe extern "C" fn load_index<const VARIANT: usize>(raw: *const RawQueue) -> u64 {
    match find_held_back(raw) {
        Some((_, index)) => index,
        None => unsafe { LOAD_WRITE_INDEX.variant(VARIANT).original()(raw) },
    }
}

unsafe extern "C" fn store_index<const VARIANT: usize>(raw: *const RawQueue, index: u64) {
    if find_with_caller(raw).and_then(|(queue, by)| queue.exchange(None, index, by)).is_none() {
        unsafe { STORE_WRITE_INDEX.variant(VARIANT).original()(raw, index) };
    }
}

unsafe extern "C" fn exchange_index<const VARIANT: usize>(
    raw: *const RawQueue,
    expected: u64,
    index: u64,
) -> u64 {
    let before =
        find_with_caller(raw).and_then(|(queue, by)| queue.exchange(Some(expected), index, by));
    let original = unsafe { EXCHANGE_WRITE_INDEX.variant(VARIANT).original() };
    before.unwrap_or_else(|| unsafe { original(raw, expected, index) })
}

unsafe extern "C" fn add_index<const VARIANT: usize>(raw: *const RawQueue, count: u64) -> u64 {
    if let Some((queue, caller)) = find_with_caller(raw)
        && let Some(first) = queue.add(count, caller)
    {
        return first;
    }
    unsafe { ADD_WRITE_INDEX.variant(VARIANT).original()(raw, count) }
}
