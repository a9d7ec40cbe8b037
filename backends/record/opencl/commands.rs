//! Joins each enqueue to the times that follow it.

use foldhash::HashMap;
use opencl_sys::*;

use super::definitions::Definitions;
use super::messages::enqueue::{BLOCKING, BY_CHANCE, MAY_RETURN_EARLY, UNTIMED};
use super::messages::{ClDone, ClEnqueue, ClFinished, ClStatus};
use crate::backends::record::output::Output;
use crate::profile::{
    Command, CommandKind, CommandState, HostTimestamps, Outcome, SpanKind, Ticks, Work,
};

/// The agent's id of a queue, and a command's id on it.
type Key = (u64, u64);

#[derive(Default)]
pub(super) struct Commands {
    /// Those that wait for their times.
    unfinished: HashMap<Key, Command>,
    /// The last command of each queue, if it was not sampled. A `clFinish` may yet show that it is
    /// over, and then a hang is not blamed on its queue.
    last_unsampled: HashMap<u64, Command>,
    /// The markers that the agent put ahead of command buffers. They are not the program's work.
    markers: HashMap<Key, Command>,
    /// Of the unfinished commands that have taken long, the first report of their present status.
    statuses: HashMap<Key, ClStatus>,
    /// Whether the runtime has ever called a command running.
    tells_running: bool,
    /// Kept so that a blocking call allocates nothing.
    names_of_waits: HashMap<CommandKind, String>,
}

impl Commands {
    #[inline]
    pub fn enqueued(&mut self, enqueue: &ClEnqueue, known: &Definitions, output: &mut Output<'_>) {
        output.saw_process_at(enqueue.end_ns);
        let key = (enqueue.queue, enqueue.id);
        let command = Command { stack: output.stack(enqueue.stack), ..command_of(enqueue, known) };
        let is_timed = enqueue.flags & UNTIMED == 0;
        if enqueue.command == u64::from(CL_COMMAND_MARKER) {
            if is_timed {
                self.markers.insert(key, command);
            }
            return;
        }
        self.write_unsampled(enqueue.queue, output);
        if command.outcome == Outcome::NotSampled {
            self.last_unsampled.insert(enqueue.queue, command);
        } else if !is_timed {
            output.batch.commands.push(command);
        } else if let Some(same_id) = self.unfinished.insert(key, command) {
            output.batch.commands.push(same_id);
        }
        if enqueue.flags & BLOCKING != 0 {
            let kind = command.work.kind;
            let name = self.names_of_waits.entry(kind);
            let name = name.or_insert_with(|| format!("blocking {}", kind.name()));
            let host_ns = enqueue.begin_ns..enqueue.end_ns;
            output.span_from(command.stack, SpanKind::Wait, name, command.thread, host_ns);
        }
    }

    #[inline]
    pub fn done(&mut self, done: &ClDone, known: &Definitions, output: &mut Output<'_>) {
        let key = (done.queue, done.id);
        let [queued, submitted, started, ended] = done.ticks;
        let mut ticks = Ticks { queued, submitted, started, ended };
        if queued == 0 && known.queue(done.queue).reuses_times {
            ticks = Ticks::default();
        }
        let Some(mut command) = self.unfinished.remove(&key) else {
            // If it is no marker either, its enqueue was dropped and counted.
            if let Some(marker) = self.markers.get_mut(&key) {
                marker.ticks = ticks;
            }
            return;
        };
        if !self.statuses.is_empty() {
            self.statuses.remove(&key);
        }
        command.ticks = ticks;
        if command.work.kind == CommandKind::CommandBuffer {
            let marker = self.markers.remove(&(done.queue, done.id.wrapping_sub(1)));
            start_after_marker(&mut command, marker);
        }
        if command.host.seen_done_ns == 0 {
            command.host.seen_done_ns = done.seen_ns;
        }
        if done.failed != 0 {
            command.outcome = Outcome::Failed;
        }
        output.batch.commands.push(command);
    }

    pub fn finished(&mut self, finished: &ClFinished, output: &mut Output<'_>) {
        if let Some(last) = self.last_unsampled.get_mut(&finished.queue)
            && last.id <= finished.id
        {
            last.host.seen_done_ns = finished.seen_ns;
            self.write_unsampled(finished.queue, output);
        }
    }

    /// Writes the queue's last command, if that has been held back.
    #[inline]
    pub fn write_unsampled(&mut self, queue: u64, output: &mut Output<'_>) {
        if !self.last_unsampled.is_empty() {
            output.batch.commands.extend(self.last_unsampled.remove(&queue));
        }
    }

    pub fn note_status(&mut self, status: &ClStatus) {
        self.tells_running |= status.status == CL_RUNNING as u64;
        let key = (status.queue, status.id);
        if !self.unfinished.contains_key(&key) {
            return;
        }
        if self.statuses.get(&key).is_none_or(|known| known.status != status.status) {
            self.statuses.insert(key, status.clone());
        }
    }

    /// Writes the commands that the process has not seen finish.
    pub fn write_unfinished(&self, output: &mut Output<'_>) {
        let mut unsampled: Vec<_> = self.last_unsampled.values().copied().collect();
        unsampled.sort_unstable_by_key(|command| command.queue);
        output.batch.commands.append(&mut unsampled);
        let mut unfinished: Vec<_> = self.unfinished.iter().collect();
        unfinished.sort_unstable_by_key(|(_, command)| (command.queue, command.id));
        for (key, &command) in unfinished {
            output.batch.commands.push(Command { outcome: Outcome::Unfinished, ..command });
            let Some(status) = self.statuses.get(key) else { continue };
            // Some runtimes call a command submitted until it is complete.
            if status.status == CL_SUBMITTED as u64 && !self.tells_running {
                continue;
            }
            output.process.states.push(CommandState {
                queue: command.queue,
                command: command.id,
                is_running: status.status == CL_RUNNING as u64,
                since_ns: status.seen_ns,
            });
        }
    }
}

#[inline]
fn command_of(enqueue: &ClEnqueue, known: &Definitions) -> Command {
    let outcome = if enqueue.flags & BY_CHANCE == 0 {
        Outcome::Finished
    } else if enqueue.flags & UNTIMED == 0 {
        Outcome::Sampled
    } else {
        Outcome::NotSampled
    };
    let has_waited = enqueue.flags & (BLOCKING | MAY_RETURN_EARLY) == BLOCKING;
    Command {
        id: enqueue.id,
        queue: known.queue(enqueue.queue).id,
        thread: enqueue.thread as u32,
        work: Work {
            kind: kind_of(enqueue.command),
            kernel: known.kernel(enqueue.kernel),
            bytes: enqueue.bytes,
            global: enqueue.global,
            local: enqueue.local.map(|size| size.try_into().unwrap_or(u32::MAX)),
        },
        outcome,
        host: HostTimestamps {
            enqueue_begin_ns: enqueue.begin_ns,
            enqueue_end_ns: enqueue.end_ns,
            seen_done_ns: if has_waited { enqueue.end_ns } else { 0 },
        },
        ..Command::default()
    }
}

/// PoCL and Intel's runtime give a command buffer the times of a marker after its commands, so it
/// seems to take under a microsecond. It starts where the marker ahead of it ended, or has no times.
fn start_after_marker(buffer: &mut Command, marker: Option<Command>) {
    let marker = marker.unwrap_or_default();
    if marker.ticks.ended == 0 || buffer.ticks.ended == 0 {
        buffer.ticks = Ticks::default();
        return;
    }
    buffer.ticks = Ticks { started: marker.ticks.ended, ended: buffer.ticks.ended, ..marker.ticks };
    buffer.host.enqueue_begin_ns = marker.host.enqueue_begin_ns;
}

fn kind_of(command: u64) -> CommandKind {
    use CommandKind::*;
    match command.try_into().unwrap_or(0) {
        CL_COMMAND_NDRANGE_KERNEL | CL_COMMAND_TASK => Kernel,
        CL_COMMAND_NATIVE_KERNEL => HostFunction,
        CL_COMMAND_READ_BUFFER => ReadBuffer,
        CL_COMMAND_WRITE_BUFFER => WriteBuffer,
        CL_COMMAND_COPY_BUFFER => CopyBuffer,
        CL_COMMAND_FILL_BUFFER => FillBuffer,
        CL_COMMAND_READ_BUFFER_RECT => ReadRect,
        CL_COMMAND_WRITE_BUFFER_RECT => WriteRect,
        CL_COMMAND_COPY_BUFFER_RECT => CopyRect,
        CL_COMMAND_READ_IMAGE => ReadImage,
        CL_COMMAND_WRITE_IMAGE => WriteImage,
        CL_COMMAND_COPY_IMAGE => CopyImage,
        CL_COMMAND_FILL_IMAGE => FillImage,
        CL_COMMAND_COPY_IMAGE_TO_BUFFER => CopyImageToBuffer,
        CL_COMMAND_COPY_BUFFER_TO_IMAGE => CopyBufferToImage,
        CL_COMMAND_MAP_BUFFER => MapBuffer,
        CL_COMMAND_MAP_IMAGE => MapImage,
        CL_COMMAND_UNMAP_MEM_OBJECT => Unmap,
        CL_COMMAND_MIGRATE_MEM_OBJECTS => Migrate,
        CL_COMMAND_SVM_MEMCPY | CL_COMMAND_MEMCPY_INTEL => SvmCopy,
        CL_COMMAND_SVM_MEMFILL | CL_COMMAND_MEMFILL_INTEL => SvmFill,
        CL_COMMAND_SVM_MAP => SvmMap,
        CL_COMMAND_SVM_UNMAP => SvmUnmap,
        CL_COMMAND_SVM_MIGRATE_MEM | CL_COMMAND_MIGRATEMEM_INTEL => SvmMigrate,
        CL_COMMAND_SVM_FREE => SvmFree,
        CL_COMMAND_COMMAND_BUFFER_KHR => CommandBuffer,
        _ => Other,
    }
}
