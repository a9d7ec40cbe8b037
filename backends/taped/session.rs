//! Capture of a whole session: which sources it had, and each call to it.

use serde::{Deserialize, Serialize};

use crate::backends::assemble::Suppliers;
use crate::backends::probe::Probe;
use crate::backends::tape::Tape;
use crate::profile::{Batch, Exit, Filter, HostInfo, SessionInfo};
use crate::{ActivitySource, Families, ProfileSink, Result, Session};

pub(in crate::backends) const CHANNEL: &str = "session";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::backends) struct Setup {
    #[serde(flatten)]
    pub suppliers: Suppliers,
    pub filter: Filter,
    /// A backend that fails leaves a notice, and no error.
    pub is_tolerant: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::backends) enum Step {
    Add(Box<Batch>),
    Drain,
    Flush,
    End,
    /// The end, after the program's.
    EndWith(Exit),
}

impl Step {
    pub fn take(self, session: &mut Session) -> Result<()> {
        match self {
            Self::Add(records) => session.add(*records),
            Self::Drain => session.drain()?,
            Self::Flush => session.flush()?,
            Self::End => session.end()?,
            Self::EndWith(exit) => session.end_with(Some(exit))?,
        }
        Ok(())
    }
}

/// A [`Session`] over the backends of a [`Probe`], whose calls a fixture can hold.
///
/// [`replay`](crate::backends::replay::replay) makes the same calls again, and so writes the same
/// profile.
pub struct TapedSession {
    session: Session,
    tape: Tape,
}

impl TapedSession {
    /// A session of `activity`, and of what `probe` [supplies](Probe::supply). Both use `tape`.
    pub fn new(
        tape: &Tape,
        probe: &Probe,
        activity: Box<dyn ActivitySource>,
        filter: Filter,
    ) -> Self {
        Self::assemble(tape, probe, Session::new().with_activity(activity), filter, false)
    }

    /// A session of what `probe` supplies alone.
    pub fn of_backends(tape: &Tape, probe: &Probe, filter: Filter) -> Self {
        Self::assemble(tape, probe, Session::new(), filter, false)
    }

    /// Like [`new`](Self::new), where no backend's failure may cost the records of `activity`.
    #[cfg(all(feature = "record", target_os = "linux"))]
    pub(in crate::backends) fn tolerant(
        tape: &Tape,
        probe: &Probe,
        activity: Box<dyn ActivitySource>,
        filter: Filter,
    ) -> Self {
        let session = Session::new().with_activity(activity).tolerating_failures();
        Self::assemble(tape, probe, session, filter, true)
    }

    fn assemble(
        tape: &Tape,
        probe: &Probe,
        session: Session,
        filter: Filter,
        is_tolerant: bool,
    ) -> Self {
        let (session, suppliers) = probe.assemble(session.with_filter(filter.clone()));
        tape.record(CHANNEL, "setup", Ok(&Setup { suppliers, filter, is_tolerant }));
        Self { session, tape: tape.clone() }
    }

    /// See [`Session::families`].
    pub fn families(&self) -> Families {
        self.session.families()
    }

    /// See [`Session::has_new_clock`].
    pub fn has_new_clock(&self) -> bool {
        self.session.has_new_clock()
    }

    /// See [`Session::begin`].
    pub fn begin(&mut self, info: &SessionInfo, sink: impl ProfileSink + 'static) -> Result<()> {
        let host = info.host.clone().map(|host| HostInfo { name: String::new(), ..host });
        self.tape.record(CHANNEL, "begin", Ok(&SessionInfo { host, ..info.clone() }));
        self.session.begin(info, sink)
    }

    /// See [`Session::add`].
    pub fn add(&mut self, records: Batch) {
        // Adding cannot fail.
        let _ = self.step(Step::Add(Box::new(records)));
    }

    #[cfg(all(feature = "record", target_os = "linux"))]
    pub(in crate::backends) fn apply_filter(&self, records: &mut Batch) {
        self.session.apply_filter(records);
    }

    /// See [`Session::drain`].
    pub fn drain(&mut self) -> Result<()> {
        self.step(Step::Drain)
    }

    /// See [`Session::flush`].
    pub fn flush(&mut self) -> Result<()> {
        self.step(Step::Flush)
    }

    /// See [`Session::end`].
    pub fn end(&mut self) -> Result<()> {
        self.step(Step::End)
    }

    /// See [`Session::end_with`].
    pub fn end_with(&mut self, exit: Option<Exit>) -> Result<()> {
        self.step(exit.map_or(Step::End, Step::EndWith))
    }

    fn step(&mut self, step: Step) -> Result<()> {
        self.tape.record(CHANNEL, "step", Ok(&step));
        step.take(&mut self.session)
    }
}
