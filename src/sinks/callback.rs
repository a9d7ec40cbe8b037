//! A function that is called with each finished command.

use super::placing::Placing;
use crate::analysis::TimedCommand;
use crate::clock::{Phases, Placement};
use crate::profile::{
    Chunk, Command, CommandKind, Ending, Outcome, ProgramInfo, QueueInfo, SessionInfo,
};
use crate::{ProfileSink, Result};

/// A command that has finished or failed, with its times on the host clock.
#[derive(Clone, Copy, Debug)]
pub struct FinishedCommand<'a> {
    /// The queue that ran it.
    pub queue: &'a QueueInfo,
    /// Its number on that queue.
    pub id: u64,
    /// Its kernel's name, the kind of transfer, or a zone's path.
    pub name: &'a str,
    /// The program of its kernel.
    pub program: Option<&'a ProgramInfo>,
    /// When it was queued, submitted, started and ended, each with its bound.
    pub times: Placement,
    /// The lengths of its phases, which are known even where its times are not.
    pub phases: Phases,
    /// The whole record, with its raw ticks.
    pub record: &'a Command,
}

/// A sink that calls `callback` with each command that has finished or failed. Zones hold
/// commands, so they go to [`on_zone`] instead.
///
/// The calls come at each flush, on the thread that drains, once the clocks have been sampled.
/// The callback must not flush or stop the profile.
///
/// ```
/// use gpuscope::embed::{DeviceClock, Grid, Run};
///
/// let profiler = gpuscope::Profiler::new();
/// let queue = profiler.device("cpu", DeviceClock::host()).queue("main");
/// let kernel = profiler.program("blas").kernel("saxpy")?;
/// let (sender, ends) = std::sync::mpsc::channel();
/// let profiling = profiler.start(gpuscope::sinks::on_command(move |command| {
///     sender.send((command.name.to_owned(), command.times.ended.unwrap().ns)).unwrap();
/// }))?;
/// queue.dispatch(&kernel, Grid::default(), Run::ticks(1_000, 4_000));
/// profiling.stop()?;
/// assert_eq!(ends.recv().unwrap(), ("saxpy".into(), 4_000));
/// # Ok::<(), gpuscope::Error>(())
/// ```
pub fn on_command(callback: impl FnMut(&FinishedCommand<'_>) + Send) -> impl ProfileSink {
    Callback { callback, wants_zones: false, placing: Placing::default() }
}

/// Like [`on_command`], for each run of a zone.
pub fn on_zone(callback: impl FnMut(&FinishedCommand<'_>) + Send) -> impl ProfileSink {
    Callback { callback, wants_zones: true, placing: Placing::default() }
}

struct Callback<F> {
    callback: F,
    wants_zones: bool,
    placing: Placing,
}

impl<F: FnMut(&FinishedCommand<'_>)> Callback<F> {
    fn call(&mut self, is_last: bool) {
        self.placing.release(is_last, |commands, catalog, timeline| {
            for TimedCommand { command: record, phases, placement } in timeline.time(commands) {
                let is_zone = record.work.kind == CommandKind::Zone;
                if record.outcome == Outcome::Unfinished || is_zone != self.wants_zones {
                    continue;
                }
                let undefined = QueueInfo { id: record.queue, ..QueueInfo::default() };
                (self.callback)(&FinishedCommand {
                    queue: catalog.queues.get(&record.queue).unwrap_or(&undefined),
                    id: record.id,
                    name: &catalog.name_of_command(record),
                    program: catalog.program_of(&record.work),
                    times: placement,
                    phases,
                    record,
                });
            }
        });
    }
}

impl<F: FnMut(&FinishedCommand<'_>) + Send> ProfileSink for Callback<F> {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        self.placing = Placing::new(info);
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        if self.placing.add(chunk) {
            self.call(false);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.call(false);
        Ok(())
    }

    fn end(&mut self, _: &Ending) -> Result<()> {
        self.call(true);
        Ok(())
    }
}
