//! The loop of a recording: wait a moment for the program, follow the schedule, drain the agents.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::apis::TracedApis;
use super::inbox::Inbox;
use super::injection;
use super::options::{RecordOptions, Recorded, rank};
pub use super::program::exit_like;
use super::program::{Event, Program};
use super::schedule::Schedule;
use super::source::AgentSource;
use super::workspace::Workspace;
use crate::backends::taped::TapedSession;
use crate::backends::{OpenOptions, Probe, Registry, host};
use crate::profile::{Attachment, Batch, Definition, Notice, SessionInfo};
use crate::topology::Topology;
use crate::{Error, ProfileSink, Result, lock};

const DRAIN_EVERY: Duration = Duration::from_millis(10);
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// How long to wait for processes that are ending along with the program.
const STRAGGLERS: Duration = Duration::from_millis(500);

/// [`record`](super::record), with a list of APIs of the caller's own.
pub fn record_apis(
    apis: TracedApis,
    options: RecordOptions,
    registry: &Registry,
    sink: Box<dyn ProfileSink>,
) -> Result<Recorded> {
    let workspace = Arc::new(Workspace::create(apis.agent)?);
    let mut schedule = Schedule::new(&options);
    workspace.control().sample.store(options.sample.into(), Relaxed);
    workspace.set_paused(schedule.is_paused());
    let mut program = Program::start(&options, injection::environment(&apis, &workspace.agent()))?;

    let recorded = Recorder::begin(apis, &options, registry, &workspace, sink)
        .and_then(|recorder| recorder.follow(&mut program, &mut schedule));
    workspace.close();
    // After a failure the program is still running.
    let status = program.finish()?;
    Ok(Recorded { status, failure: recorded.and(options.tape.finish()).err() })
}

struct Recorder {
    session: TapedSession,
    workspace: Arc<Workspace>,
    inbox: Arc<Mutex<Inbox>>,
    flushed_at: Instant,
    /// So that a clock that keeps failing is told of once.
    last_sampling_error: Option<Error>,
}

impl Recorder {
    fn begin(
        apis: TracedApis,
        options: &RecordOptions,
        registry: &Registry,
        workspace: &Arc<Workspace>,
        sink: Box<dyn ProfileSink>,
    ) -> Result<Self> {
        let tape = &options.tape;
        let notices = injection::conflicts(&apis);
        // The program uses this machine, whichever backend the environment names.
        let probe = registry.probe_all(&OpenOptions { tape: tape.clone(), ..Default::default() });
        let probe = probe.cheap();
        let inbox = Arc::new(Mutex::new(Inbox::new(workspace.clone())));
        let agents = Box::new(AgentSource::live(tape, apis, inbox.clone()));
        let mut session = TapedSession::new(tape, &probe, agents, options.filter.clone());

        let name = Path::new(&options.program).file_name().unwrap_or_default();
        let info = SessionInfo {
            families: session.families(),
            name: name.to_string_lossy().into_owned(),
            host: Some(host::info()),
            rank: rank(),
            ..SessionInfo::default()
        };
        session.begin(&info, sink)?;
        let definitions = topology(&probe).into_iter().collect();
        session.add(Batch { definitions, notices, ..Batch::default() });
        Ok(Self {
            session,
            workspace: workspace.clone(),
            inbox,
            flushed_at: Instant::now(),
            last_sampling_error: None,
        })
    }

    /// Records until the program has exited, or the sink has failed.
    fn follow(mut self, program: &mut Program, schedule: &mut Schedule) -> Result<()> {
        loop {
            let is_behind = lock(&self.inbox).has_backlog();
            match program.wait(if is_behind { Duration::ZERO } else { DRAIN_EVERY })? {
                Event::Exited => break,
                Event::Pause => schedule.pause(),
                Event::Resume => schedule.resume(),
                Event::Nothing => schedule.advance(),
            }
            self.workspace.set_paused(schedule.is_paused());
            self.note_pauses(schedule);
            self.advance()?;
        }
        self.drain_stragglers()?;
        schedule.resume();
        self.note_pauses(schedule);
        self.session.end()
    }

    fn note_pauses(&mut self, schedule: &mut Schedule) {
        for pause in schedule.take_finished_pauses() {
            self.note(pause.to_string());
        }
    }

    fn note(&mut self, text: String) {
        self.session.add(Batch { notices: vec![Notice::Note { text }], ..Batch::default() });
    }

    fn advance(&mut self) -> Result<()> {
        if self.flushed_at.elapsed() >= FLUSH_EVERY {
            self.flush()?;
            self.flushed_at = Instant::now();
        } else if lock(&self.inbox).has_messages() {
            self.session.drain()?;
        }
        Ok(())
    }

    /// A backend that fails is no reason to lose the program's commands.
    fn flush(&mut self) -> Result<()> {
        let Err(error) = self.session.flush() else { return Ok(()) };
        if self.session.has_sink_failed() {
            return Err(error);
        }
        if self.last_sampling_error.as_ref() != Some(&error) {
            self.note(format!("a flush failed, and its samples may be missing: {error}"));
            self.last_sampling_error = Some(error);
        }
        Ok(())
    }

    fn drain_stragglers(&mut self) -> Result<()> {
        let began = Instant::now();
        loop {
            let have_all_exited = !lock(&self.inbox).has_live_sender();
            let has_messages = lock(&self.inbox).has_messages();
            if has_messages {
                self.session.drain()?;
            } else if have_all_exited {
                return Ok(());
            }
            // A process that runs on can send for ever, so only a backlog is waited for.
            let is_behind = has_messages && lock(&self.inbox).has_backlog();
            if !have_all_exited && !is_behind && began.elapsed() > STRAGGLERS {
                return Ok(());
            }
            if !has_messages {
                std::thread::sleep(DRAIN_EVERY);
            }
        }
    }
}

/// The machine's topology, as an attachment.
fn topology(probe: &Probe) -> Option<Definition> {
    let (_, mut facts) = probe.topology().ok()?;
    let content = serde_json::to_value(Topology::discover(facts.as_mut()).ok()?).ok()?;
    Some(Definition::Attachment(Attachment { name: "topology".into(), content }))
}
