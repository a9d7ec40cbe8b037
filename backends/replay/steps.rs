//! Capture and replay of a whole session: which sources it had, and each call to it.

use serde::{Deserialize, Serialize};

use super::{Tape, TapedActivity};
use crate::backends::{Backend, OpenOptions, Probe, Registry};
use crate::profile::{Batch, Filter, HostInfo, Notice, SessionInfo};
use crate::{ActivitySource, At, ClockSource, Error, MetricSource, ProfileSink, Result, Session};

const CHANNEL: &str = "session";

/// What `record` and `replay` both give [`FileSink::writing_every`](crate::store::FileSink::writing_every),
/// so that they write the same blocks.
pub const FLUSHES_PER_WRITE: u32 = 10;

/// The backends that a session's sources came from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Setup {
    clock: Option<String>,
    metrics: Vec<String>,
    filter: Filter,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Add(Box<Batch>),
    Drain,
    Flush,
    End,
}

/// A [`Session`] over the backends of a [`Probe`], whose calls a fixture can hold.
///
/// [`replay_session`] makes the same calls again, and so writes the same profile.
pub struct TapedSession {
    session: Session,
    tape: Tape,
}

impl TapedSession {
    /// Takes the first clock and all the metrics of `probe`, which was opened on `tape`.
    pub fn new(
        tape: &Tape,
        probe: &Probe,
        activity: Box<dyn ActivitySource>,
        filter: Filter,
    ) -> Self {
        Self::assemble(tape, probe, activity, filter, probe.first(|backend| backend.clock()).ok())
    }

    /// For an activity source that brings its own evidence about clocks.
    pub fn without_clock(
        tape: &Tape,
        probe: &Probe,
        activity: Box<dyn ActivitySource>,
        filter: Filter,
    ) -> Self {
        Self::assemble(tape, probe, activity, filter, None)
    }

    fn assemble(
        tape: &Tape,
        probe: &Probe,
        activity: Box<dyn ActivitySource>,
        filter: Filter,
        clock: Option<(&str, Box<dyn ClockSource>)>,
    ) -> Self {
        let mut session = Session::new().with_activity(activity).with_filter(filter.clone());
        let mut setup = Setup { filter, ..Setup::default() };
        if let Some((name, clock)) = clock {
            session = session.with_clock(clock);
            setup.clock = Some(name.into());
        }
        for opened in &probe.opened {
            if let Ok(metrics) = working_metrics(opened.backend.as_ref()) {
                session = session.with_metrics(metrics);
                setup.metrics.push(opened.name.clone());
            }
        }
        tape.record(CHANNEL, "setup", Ok(&setup));
        Self { session, tape: tape.clone() }
    }

    /// See [`Session::families`].
    pub fn families(&self) -> crate::Families {
        self.session.families()
    }

    /// See [`Session::begin`].
    pub fn begin(&mut self, info: &SessionInfo, sink: impl ProfileSink + 'static) -> Result<()> {
        let host = info.host.clone().map(|host| HostInfo { name: String::new(), ..host });
        self.tape.record(CHANNEL, "begin", Ok(&SessionInfo { host, ..info.clone() }));
        self.session.begin(info, sink)
    }

    /// See [`Session::add`].
    pub fn add(&mut self, records: Batch) {
        self.tape.record(CHANNEL, "step", Ok(&Step::Add(Box::new(records.clone()))));
        self.session.add(records);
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

    fn step(&mut self, step: Step) -> Result<()> {
        self.tape.record(CHANNEL, "step", Ok(&step));
        take_step(&mut self.session, step)
    }
}

/// A source that cannot list its series would fail the whole session.
fn working_metrics(backend: &dyn Backend) -> Result<Box<dyn MetricSource>> {
    let mut metrics = backend.metrics()?;
    metrics.series()?;
    Ok(metrics)
}

fn take_step(session: &mut Session, step: Step) -> Result<()> {
    match step {
        Step::Add(records) => session.add(*records),
        Step::Drain => session.drain()?,
        Step::Flush => session.flush()?,
        Step::End => session.end()?,
    }
    Ok(())
}

/// Runs the first session that `tape` holds through the real backends and driver, into `sink`.
pub fn replay_session(tape: &Tape, sink: impl ProfileSink + 'static) -> Result<()> {
    if !tape.has_reply(CHANNEL, "setup") {
        return Err(Error::failed_precondition("the fixture holds no profiling session")
            .with_remedy(
                "`record --capture` writes one; `topo --replay` reads a fixture from `capture`",
            ));
    }
    let mut session = recorded_session(tape)?;
    session.begin(&recorded(tape, "begin")?, sink)?;
    while tape.has_reply(CHANNEL, "step") {
        let step = recorded(tape, "step")?;
        let (is_end, faults) = (matches!(step, Step::End), tape.faults());
        match take_step(&mut session, step) {
            outcome if is_end => return outcome,
            Err(error) if tape.faults() > faults && tape.has_reply(CHANNEL, "step") => {
                return Err(error);
            }
            // The captured session went on after an error that the fixture recorded.
            _ => {}
        }
    }
    let cause = "the fixture ends before its session does".into();
    session.add(Batch { notices: vec![Notice::Incomplete { cause }], ..Batch::default() });
    // The last replies are missing too, which the sink is told along with the notice.
    let faults = tape.faults();
    session.end().or_else(|error| if tape.faults() > faults { Ok(()) } else { Err(error) })
}

fn recorded<T: Serialize + serde::de::DeserializeOwned>(tape: &Tape, query: &str) -> Result<T> {
    tape.ask(CHANNEL, query, || Err(Error::failed_precondition("the tape replays no fixture")))
}

fn recorded_session(tape: &Tape) -> Result<Session> {
    let setup: Setup = recorded(tape, "setup")?;
    let open = |name: &String| {
        let options = OpenOptions { backend: Some(name.clone()), tape: tape.clone(), sysfs: None };
        Registry::builtin().probe(&options).at("the fixture's session")
    };
    let mut session = Session::new().with_filter(setup.filter);
    if let Some(activity) = TapedActivity::recorded(tape)? {
        session = session.with_activity(Box::new(activity));
    }
    #[cfg(feature = "record")]
    if let Some(agents) = crate::backends::record::AgentSource::recorded(tape) {
        session = session.with_activity(Box::new(agents));
    }
    if let Some(name) = &setup.clock {
        session = session.with_clock(open(name)?.first(|backend| backend.clock())?.1);
    }
    for name in &setup.metrics {
        session = session.with_metrics(open(name)?.first(working_metrics)?.1);
    }
    Ok(session)
}
