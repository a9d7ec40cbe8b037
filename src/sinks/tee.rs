//! One profile, several sinks.

use super::backlog::keep_or_count;
use crate::profile::{Batch, Chunk, Ending, SessionInfo};
use crate::{ProfileSink, Result};

/// How many records wait for a sink that fails, before its events are dropped and counted.
const MAX_BACKLOG: usize = 1 << 18;

/// Gives a profile to several sinks, each record once to each.
///
/// A sink that fails holds up no other. Its records wait and are offered again, and its error is
/// returned from the next `flush`, and from `end` if it has not recovered by then.
///
/// ```
/// use gpuscope::sinks::{MemorySink, Tee, on_command};
///
/// let (memory, log) = (MemorySink::new(), on_command(|command| println!("{}", command.name)));
/// let profiling = gpuscope::Profiler::new().start(Tee::new().and(memory.clone()).and(log))?;
/// # profiling.stop()?;
/// # Ok::<(), gpuscope::Error>(())
/// ```
#[derive(Default)]
pub struct Tee {
    branches: Vec<Branch>,
}

struct Branch {
    sink: Box<dyn ProfileSink>,
    backlog: Batch,
}

impl Tee {
    /// A tee with no sink yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a sink.
    #[must_use]
    pub fn and(mut self, sink: impl ProfileSink + 'static) -> Self {
        self.branches.push(Branch { sink: Box::new(sink), backlog: Batch::default() });
        self
    }

    /// Calls every branch, and returns the first error.
    fn each(&mut self, call: impl FnMut(&mut Branch) -> Result<()>) -> Result<()> {
        let outcomes: Vec<_> = self.branches.iter_mut().map(call).collect();
        outcomes.into_iter().collect()
    }
}

impl Branch {
    fn catch_up(&mut self) -> Result<()> {
        self.backlog.drain(|chunk| self.sink.write(chunk))
    }
}

impl ProfileSink for Tee {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        for index in 0..self.branches.len() {
            self.branches[index].backlog = Batch::default();
            if let Err(error) = self.branches[index].sink.begin(info) {
                let ending = Ending::failed(error.clone());
                // The error that is returned is the cause of any that these could add.
                self.branches[..index].iter_mut().for_each(|begun| drop(begun.sink.end(&ending)));
                return Err(error);
            }
        }
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        for branch in &mut self.branches {
            if branch.catch_up().and_then(|()| branch.sink.write(chunk)).is_err() {
                keep_or_count(&mut branch.backlog, chunk, MAX_BACKLOG, "the sink kept failing");
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.each(|branch| branch.catch_up().and_then(|()| branch.sink.flush()))
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        self.each(|branch| {
            let written = branch.catch_up();
            let error = ending.error.clone().or(written.clone().err());
            written.and(branch.sink.end(&Ending { error, exit: ending.exit }))
        })
    }
}
