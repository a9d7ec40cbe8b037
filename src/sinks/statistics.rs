//! The kernel table of a profile that is still running.

use std::sync::{Arc, Mutex};

use super::placing::Placing;
use crate::analysis::{Report, ReportOptions, Tallies};
use crate::profile::{Chunk, Ending, Exit, Notice, SessionInfo};
use crate::{ProfileSink, Result, lock};

/// A sink that keeps the statistics of `gpuscope report`, and no record.
///
/// Clones share them, so keep one and give the session another. Its memory does not grow with the
/// number of commands.
#[derive(Clone, Default)]
pub struct LiveStatistics {
    by_shape: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    placing: Placing,
    tallies: Tallies,
    notices: Vec<Notice>,
    exit: Option<Exit>,
}

impl LiveStatistics {
    /// A row for each kernel and each kind of transfer.
    pub fn new() -> Self {
        Self::default()
    }

    /// A row for each launch shape and each byte count.
    pub fn by_shape() -> Self {
        Self { by_shape: true, ..Self::default() }
    }

    /// The table as of the last flush. It starts afresh with each profile.
    ///
    /// Busy time, findings and numbers need a whole profile, and are left empty. A zone's self time
    /// is its total less those of its contents, and so too low where they overlap.
    pub fn report(&self) -> Report {
        let state = &mut *lock(&self.state);
        let mut report = state.tallies.report(state.notices.clone());
        report.exit = state.exit;
        if let Some(exit) = state.exit.filter(|exit| exit.is_abnormal()) {
            report.abnormal_ends.push(format!("the program {exit}"));
        }
        report
    }
}

impl State {
    fn count(&mut self, is_last: bool) {
        self.placing.release(is_last, |commands, catalog, timeline| {
            self.tallies.add(commands, catalog, timeline)
        });
    }
}

impl ProfileSink for LiveStatistics {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        let options = ReportOptions { by_shape: self.by_shape, ..ReportOptions::default() };
        let (placing, tallies) = (Placing::new(info), Tallies::new(&options));
        *lock(&self.state) = State { placing, tallies, ..State::default() };
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        let mut state = lock(&self.state);
        if let Chunk::Notices(notices) = chunk {
            state.notices.extend_from_slice(notices);
            Notice::merge(&mut state.notices);
        }
        if state.placing.add(chunk) {
            state.count(false);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        lock(&self.state).count(false);
        Ok(())
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        let mut state = lock(&self.state);
        state.count(true);
        state.exit = ending.exit;
        state.notices.extend(ending.notice());
        Ok(())
    }
}
