//! What the agent does before and after each hooked call of the driver.

mod counters;
mod launches;
mod state;
mod timing;

use std::sync::atomic::Ordering::Relaxed;

use super::entry_points::{SUCCESS, Status};
use super::exit;
use super::functions::{Call, FUNCTIONS, Flags};
use super::protocol::launches::scope;
use super::protocol::messages::{CuEvent, CuFree, CuMemoryCall, CuWait};
use super::protocol::roles::{MANAGED_MEMORY_NOTE, unseen_note};
use crate::{os, python};
use state::Begun;
pub use state::{Arguments, Function, Tracer};

impl Tracer {
    /// # Safety
    /// The arguments are fit for the function.
    #[inline]
    pub unsafe fn before(&'static self, function: &Function, arguments: &Arguments) -> Begun {
        let first = arguments[0];
        if !matches!(function.call, Call::Launch { .. })
            && let Some(counting) = self.counting.get()
        {
            self.prepare_counting(counting, function);
        }
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            match function.call {
                Call::Launch { work, stream } => {
                    let begun = self.before_launch(function, work, stream, arguments);
                    return begun.unwrap_or(Begun::Nothing);
                }
                Call::WaitForStream => {
                    let stream = self.streams.id_of(function.stream(first));
                    return self.before_wait(scope::STREAM, stream.unwrap_or(0));
                }
                Call::WaitForEvent => return self.before_wait(scope::EVENT, first),
                Call::WaitForContext { context } => {
                    let named = context.map(|place| arguments[place]).filter(|&it| it != 0);
                    let context = named.unwrap_or_else(|| self.driver.current_context());
                    return self.before_wait(scope::CONTEXT, context);
                }
                Call::DestroyStream => {
                    self.ask_while_possible();
                    self.streams.destroy(first);
                }
                Call::DropContext { .. } => {
                    self.ask_while_possible();
                    self.streams.distrust_handles();
                }
                Call::RecordEvent => self.record_event(first, function.stream(arguments[1])),
                Call::Allocate | Call::AllocateManaged => return self.before_memory(true),
                Call::Free => return self.before_memory(false),
                Call::BeginCapture => self.before_capture(),
                Call::Instantiate(_) | Call::Dependency | Call::Unseen => {
                    self.collector.never_detach();
                }
                Call::ChangeGraph | Call::DestroyGraph => self.graphs.forget(first),
                Call::ChooseRecording(is_recording) => {
                    self.process.choose_recording(is_recording);
                }
                Call::EndCapture | Call::Unload => {}
            }
        }
        Begun::Nothing
    }

    /// # Safety
    /// The driver has been called with these arguments.
    #[inline]
    pub unsafe fn after(
        &self,
        function: &Function,
        arguments: &Arguments,
        begun: Begun,
        status: Status,
    ) {
        match begun {
            Begun::Launch(launch) => {
                self.after_launch(launch, status);
                if python::is_attached() && function.call.can_block() {
                    python::note_return(os::now_ns());
                }
            }
            Begun::Capture { stream } => {
                if status == SUCCESS {
                    // SAFETY: the launch has succeeded.
                    unsafe { self.graphs.origins.add(stream, self.driver) };
                }
            }
            Begun::Wait { scope, object, marks, begin_ns } => {
                let end_ns = os::now_ns();
                let wait = CuWait {
                    end_ns,
                    function: function.number as u64,
                    thread: os::thread_id(),
                    scope,
                    object,
                    begin_ns,
                    status: status as u64,
                    stack: python::stack_of_call(end_ns),
                };
                self.after_wait(&wait, marks);
            }
            Begun::Memory { begin_ns, .. } => {
                if status == SUCCESS {
                    self.after_memory(function.call, arguments[0], begin_ns);
                }
            }
            // SAFETY: the caller vouches for the arguments.
            Begun::Nothing => unsafe { self.after_other(function, arguments, status) },
        }
    }

    fn after_memory(&self, call: Call, first_argument: u64, begin_ns: u64) {
        if let Call::AllocateManaged = call {
            self.note_once(MANAGED_MEMORY_NOTE.into());
        }
        if !self.process.is_recording() {
            return;
        }
        let end_ns = os::now_ns();
        if self.collector.is_attached() {
            self.channel.send(&CuMemoryCall { begin_ns, end_ns });
        }
        if matches!(call, Call::Free) && self.collector.has_detached() {
            self.channel.send(&CuFree { address: first_argument, host_ns: end_ns });
        }
    }

    /// # Safety
    /// The driver has been called with these arguments.
    unsafe fn after_other(&self, function: &Function, arguments: &Arguments, status: Status) {
        const WRONG_THREAD: Status = 908;
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.end_dependency(function, arguments) };
        match function.call {
            Call::BeginCapture if status != SUCCESS => self.collector.end_capture(),
            // A capture that has failed ends too.
            Call::EndCapture if status != WRONG_THREAD => self.collector.end_capture(),
            Call::DropContext { is_sure: true } if status == SUCCESS => {
                self.kernels.forget_handles();
                self.streams.forget_all();
            }
            Call::Unload | Call::DropContext { .. } => {
                self.kernels.forget_handles();
                self.streams.forget_handles();
            }
            _ if status != SUCCESS => {}
            // SAFETY: the call has succeeded.
            Call::Instantiate(flags) => unsafe { self.add_graph(arguments, flags) },
            Call::Unseen => self.note_once(unseen_note(FUNCTIONS[function.number].0)),
            _ => {}
        }
    }

    fn before_wait(&self, scope: u64, object: u64) -> Begun {
        Begun::Wait { scope, object, marks: self.streams.begin_wait(), begin_ns: os::now_ns() }
    }

    fn after_wait(&self, wait: &CuWait, marks: u64) {
        let is_recording = self.process.is_recording();
        if is_recording {
            self.channel.send_from(wait.stack, wait);
        }
        if wait.status != SUCCESS as u64 {
            return;
        }
        match wait.scope {
            scope::STREAM => self.streams.saw_stream_finish(wait.object, marks),
            scope::CONTEXT => self.streams.saw_context_finish(wait.object, marks),
            _ => {}
        }
        if let Some(counting) = self.counting.get() {
            counting.after_wait();
        }
        if is_recording && self.process.is_behind() {
            self.process.catch_up(wait.end_ns);
        }
        let is_between_stretches =
            self.stretches.as_ref().is_some_and(|stretches| !stretches.is_drawn(wait.end_ns));
        if (!is_recording || is_between_stretches) && self.collector.awaits_idle_gpu() {
            // Libraries leave work on streams that no one waits for.
            if !self.streams.are_all_idle() {
                self.asking.spend_on(|| _ = self.streams.ask_if_idle(self.collector));
            }
            self.collector.stop_timing_if_idle(|| self.streams.are_all_idle());
            self.collector.detach_if_harmless(|| self.streams.are_all_idle());
        }
        if self.awaited_marks.swap(marks, Relaxed) != marks {
            self.collector.flush_after_wait();
        }
        exit::flush_if_exiting();
    }

    /// # Safety
    /// The program has passed `stream` to the driver.
    unsafe fn record_event(&self, event: u64, stream: u64) {
        if self.process.is_recording() {
            // SAFETY: the caller vouches for the stream.
            let stream = unsafe { self.streams.id_of(stream) }.unwrap_or(0);
            self.channel.send(&CuEvent { event, stream, host_ns: os::now_ns() });
        }
    }

    /// # Safety
    /// A graph has been instantiated with these arguments.
    unsafe fn add_graph(&self, arguments: &Arguments, flags: Flags) {
        const DEVICE_LAUNCH: u64 = 4;
        let [executable, graph, third, ..] = *arguments;
        // SAFETY: the driver has written the handle, and read the flags.
        let (executable, flags) = unsafe {
            let flags = match flags {
                Flags::Absent => 0,
                Flags::Value => third,
                Flags::FirstField => *(third as *const u64),
            };
            (*(executable as *const u64), flags)
        };
        // SAFETY: the caller vouches for the graph.
        if unsafe { self.graphs.add(executable, graph, &self.kernels) }.has_host_nodes {
            self.note_once("a graph has host nodes, whose work is not traced".into());
        }
        if flags & DEVICE_LAUNCH != 0 {
            let text = "a graph can be launched by a kernel, and such launches are not traced";
            self.note_once(text.into());
        }
    }
}
