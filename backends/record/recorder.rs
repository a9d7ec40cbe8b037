//! The loop of a recording: attend to the program, follow the schedule, drain the agents.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::apis::TracedApis;
use super::census::Census;
use super::control::{Caller, Server};
use super::fate::exit_of;
use super::flight::Progress;
use super::inbox::Inbox;
use super::live_file::LiveFile;
use super::options::{RecordOptions, Recorded};
use super::program::{Program, Request};
use super::protocol::launch::Launch;
use super::requests::{self, Requests};
use super::schedule::Schedule;
use super::signals::Signals;
pub use super::signals::exit_like;
use super::source::AgentSource;
use super::stall::Stall;
use super::translation::{Translation, job_token};
use super::tree::{Orphans, Tree};
use super::watcher::Watcher;
use super::workspace::Workspace;
use super::{injection, procfs};
use crate::backends::privacy::Scrubber;
use crate::backends::taped::TapedSession;
use crate::backends::{OpenOptions, Probe, Registry, host};
use crate::profile::{Attachment, Batch, Definition, Notice, SessionInfo};
use crate::topology::Topology;
use crate::{Error, ErrorKind, Families, ProfileSink, Result, lock};

const DRAIN_EVERY: Duration = Duration::from_millis(10);
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// Unwritten records pile up behind a sink that fails, so after this long the recording ends.
const SINK_PATIENCE: Duration = Duration::from_secs(1);
/// How long to wait for processes that are ending along with the program.
const STRAGGLERS: Duration = Duration::from_secs(1);
/// How long a snapshot waits for the records that the program has sent already.
const CATCHING_UP: Duration = Duration::from_secs(1);
const SNAPSHOT: &str = "this is a snapshot of a running job: the ranges that were open end with it";

/// [`record`](super::record), with a list of APIs of the caller's own.
pub fn record_apis(
    apis: TracedApis,
    options: RecordOptions,
    registry: &Registry,
    sink: Box<dyn ProfileSink>,
) -> Result<Recorded> {
    let signals = Signals::take_over(options.is_standalone)?;
    let (workspace, listener) = Workspace::create(apis.agent)?;
    let workspace = Arc::new(workspace);
    let requests = options.is_standalone.then(|| Requests::new(Server::bind(workspace.folder())));
    let mut schedule = Schedule::new(&options);
    workspace.control().sample.store(options.sample.into(), Relaxed);
    workspace.control().recorder_pid.store(std::process::id().into(), Relaxed);
    workspace.control().obeys_program.store(options.start_paused.into(), Relaxed);
    workspace.control().ops.store(options.ops.into(), Relaxed);
    workspace.control().skips_stacks.store(options.skips_stacks.into(), Relaxed);
    workspace.set_switch(schedule.switch());
    workspace.request_counters(&options.counter_request())?;
    let orphans = if options.is_standalone && nix::sys::prctl::set_child_subreaper(true).is_ok() {
        Orphans::Adopted
    } else {
        Orphans::KnownByVariable(workspace.agent().to_string_lossy().into_owned())
    };
    let mut tree = Tree::before_program(orphans);
    // The launcher's descriptors are closed once the program has them.
    let info = session_info(&options);
    let environment = injection::environment(&apis, &workspace.agent());
    let mut program = Program::start(&options, environment, signals, &workspace.witness())?;

    tree.plant(program.pid, program.witness());
    let census = Arc::new(Mutex::new(Census::new(tree, apis.clone(), workspace.agent())));
    let watcher = Watcher::start(census.clone());
    let inbox = Inbox::new(workspace.clone(), program.pid, listener, census);
    let recorded = watcher.as_ref().map_err(Error::clone).and_then(|_| {
        let record = || {
            let recorder = Recorder::begin(apis, &options, info, registry, inbox, sink)?;
            recorder.follow(&mut program, &mut schedule, requests, options.waits_for_all)
        };
        let panicked = |_| Err(Error::internal("a sink or a backend panicked"));
        catch_unwind(AssertUnwindSafe(record)).unwrap_or_else(panicked)
    });
    drop(watcher);
    workspace.close();
    // After a failure the program is still running.
    let status = program.finish()?;
    Ok(Recorded { status, failure: recorded.and(options.tape.finish()).err() })
}

struct Recorder {
    session: TapedSession,
    inbox: Arc<Mutex<Inbox>>,
    translation: Arc<Mutex<Translation>>,
    live_file: Option<LiveFile>,
    flushed_at: Instant,
    /// Since when the sink has been failing, and with what at first.
    failing: Option<(Instant, Error)>,
}

impl Recorder {
    fn begin(
        apis: TracedApis,
        options: &RecordOptions,
        info: SessionInfo,
        registry: &Registry,
        inbox: Inbox,
        sink: Box<dyn ProfileSink>,
    ) -> Result<Self> {
        let tape = &options.tape;
        let mut opening = Batch { notices: injection::conflicts(&apis), ..Batch::default() };
        if !procfs::is_ours() {
            let cause = "/proc does not show the program's processes, so one that was not traced would go unnoticed";
            opening.notices.push(Notice::Incomplete { cause: cause.into() });
        }
        // The program uses this machine, whichever backend the environment names.
        let probe = registry.probe_all(&OpenOptions { tape: tape.clone(), ..Default::default() });
        let probe = probe.cheap();
        let inbox = Arc::new(Mutex::new(inbox));
        let topology = add_topology(&probe, &mut opening);
        let scrubber = Scrubber::of_this_user().with_own_packages(&options.own_packages);
        let agents = Box::new(AgentSource::live(tape, apis, inbox.clone(), topology, scrubber));
        let translation = agents.translation();
        if options.live_file.as_ref().is_some_and(LiveFile::is_flight_recorder) {
            lock(&translation).ids.start_retiring();
        }
        let mut session = TapedSession::tolerant(tape, &probe, agents, options.filter.clone());

        let mut families = session.families();
        families.set(Families::COUNTER_SAMPLES, !options.counters.is_empty());
        let info = SessionInfo { families, ..info };
        session.begin(&info, sink)?;
        session.add(opening);
        let live_file = options.live_file.clone();
        Ok(Self {
            session,
            inbox,
            translation,
            live_file,
            flushed_at: Instant::now(),
            failing: None,
        })
    }

    /// Records until the program and its processes have ended, or the sink has failed.
    fn follow(
        mut self,
        program: &mut Program,
        schedule: &mut Schedule,
        mut requests: Option<Requests>,
        waits_for_all: bool,
    ) -> Result<()> {
        let mut patience = if waits_for_all { Duration::MAX } else { STRAGGLERS };
        let mut ended_at = None;
        let mut stall = Stall::new();
        loop {
            let is_behind = lock(&self.inbox).has_backlog();
            let signalled = program.attend(if is_behind { Duration::ZERO } else { DRAIN_EVERY })?;
            self.take_choices(schedule);
            for request in signalled {
                match request {
                    Request::Pause => schedule.pause(),
                    Request::Resume => schedule.resume(),
                    Request::Finish => patience = Duration::ZERO,
                }
            }
            schedule.advance();
            self.follow_schedule(schedule);
            if let Some(requests) = &mut requests {
                self.serve(requests, schedule)?;
            }
            if program.status.is_some() {
                let waited = ended_at.get_or_insert_with(Instant::now).elapsed();
                if waited >= patience || !lock(&self.inbox).look_at_processes() {
                    break;
                }
            }
            self.advance()?;
            self.keep_on_disk(&mut stall);
        }
        drop(requests);
        // A process that runs on can send for ever, so what it sends from here on is not wanted.
        lock(&self.inbox).workspace.close();
        while lock(&self.inbox).poll() && self.drain()? {}
        self.take_choices(schedule);
        // A pause is written when it ends.
        schedule.resume();
        self.add_pauses(schedule);
        let ended = self.session.end_with(program.status.map(exit_of));
        ended.map_err(|last| self.failing.map_or(last, |(_, first)| first))
    }

    fn serve(&mut self, requests: &mut Requests, schedule: &mut Schedule) -> Result<()> {
        requests.receive(schedule);
        self.follow_schedule(schedule);
        requests.acknowledge(&self.inbox);
        match requests.next_snapshot() {
            Some(caller) => self.take_snapshot(caller, schedule),
            None => Ok(()),
        }
    }

    fn take_snapshot(&mut self, caller: Caller, schedule: &Schedule) -> Result<()> {
        let state = requests::state(schedule, self.live_file.as_ref());
        let Some(file) = self.live_file.clone() else {
            caller.answer(state);
            return Ok(());
        };
        let began = Instant::now();
        while self.drain()? && began.elapsed() < CATCHING_UP {}
        self.flush()?;
        if let Some((_, error)) = &self.failing {
            caller.refuse(error.clone());
            return Ok(());
        }
        let mut records = self.in_flight();
        if let Some(pause) = schedule.pause_until(host::now_ns()) {
            records.notices.push(Notice::Paused(pause));
        }
        if lock(&self.inbox).has_backlog() {
            let cause = "the recorder had not yet read all of the program's latest records".into();
            records.notices.push(Notice::Incomplete { cause });
        }
        records.notices.push(Notice::Note { text: SNAPSHOT.into() });
        requests::send_snapshot(caller, state, file.checkpoint(&records));
        Ok(())
    }

    fn in_flight(&self) -> Batch {
        let mut records = lock(&self.translation).in_flight(host::now_ns());
        self.session.apply_filter(&mut records);
        records
    }

    fn take_choices(&mut self, schedule: &mut Schedule) {
        let mut inbox = lock(&self.inbox);
        inbox.accept();
        for (pid, choice) in inbox.take_choices() {
            schedule.take_choice(pid, choice);
        }
    }

    fn follow_schedule(&mut self, schedule: &mut Schedule) {
        lock(&self.inbox).workspace.set_switch(schedule.switch());
        self.add_pauses(schedule);
    }

    fn add_pauses(&mut self, schedule: &mut Schedule) {
        for pause in schedule.take_finished_pauses() {
            self.add(Notice::Paused(pause));
        }
    }

    fn add(&mut self, notice: Notice) {
        self.session.add(Batch { notices: vec![notice], ..Batch::default() });
    }

    fn advance(&mut self) -> Result<()> {
        // A clock's first sample should be near its first command, and a short program needs two.
        if self.flushed_at.elapsed() >= FLUSH_EVERY || self.session.has_new_clock() {
            self.flush()?;
            self.fold_if_due();
        } else if self.failing.is_none() && lock(&self.inbox).poll() {
            self.drain()?;
        }
        Ok(())
    }

    /// Call it after a flush: the sink must have every record that has been made.
    fn fold_if_due(&mut self) {
        let Some(file) = &self.live_file else { return };
        if self.failing.is_none() && file.is_fold_due() {
            let retired = lock(&self.translation).ids.take_retired();
            let caught_up_ns = lock(&self.inbox).caught_up_ns;
            file.fold(Progress { in_flight: self.in_flight(), retired, caught_up_ns });
        }
    }

    fn keep_on_disk(&self, stall: &mut Stall) {
        let Some(file) = &self.live_file else { return };
        // Behind a backlog, a command that seems to stall may long have finished.
        if self.failing.is_none() && stall.is_due(file) && !lock(&self.inbox).has_backlog() {
            stall.look(file, || self.in_flight());
        }
    }

    fn flush(&mut self) -> Result<()> {
        let flushed = self.session.flush();
        self.flushed_at = Instant::now();
        self.allow_for_sink(flushed)
    }

    /// Returns whether much is left.
    fn drain(&mut self) -> Result<bool> {
        let drained = self.session.drain();
        self.allow_for_sink(drained)?;
        Ok(lock(&self.inbox).has_backlog())
    }

    /// The session offers its records again, so only a sink that keeps failing ends the recording.
    fn allow_for_sink(&mut self, outcome: Result<()>) -> Result<()> {
        let Err(error) = outcome else {
            self.failing = None;
            return Ok(());
        };
        let (since, first_error) = self.failing.get_or_insert((Instant::now(), error));
        if since.elapsed() < SINK_PATIENCE {
            return Ok(());
        }
        Err(first_error.clone())
    }
}

fn session_info(options: &RecordOptions) -> SessionInfo {
    let name = Path::new(&options.program).file_name().unwrap_or_default();
    let mut name = name.to_string_lossy().into_owned();
    Scrubber::of_this_user().scrub(&mut name);
    let mut host = host::info();
    // A workstation is often named after its user.
    Scrubber::of_this_user().scrub(&mut host.name);
    let launch = Launch::of_this_process();
    SessionInfo {
        name,
        host: Some(host),
        rank: launch.map(|launch| launch.rank),
        ranks: launch.and_then(|launch| launch.ranks),
        job: launch.and_then(|launch| launch.job).map(|job| job_token(job.into())),
        ..SessionInfo::default()
    }
}

/// Attaches the machine's topology, if a backend knows it.
fn add_topology(probe: &Probe, batch: &mut Batch) -> Option<Topology> {
    match probe.topology().and_then(|(_, mut facts)| Topology::discover(facts.as_mut())) {
        Ok(topology) => {
            batch.definitions.push(Definition::Attachment(Attachment::of_topology(&topology)));
            return Some(topology);
        }
        Err(error)
            if [ErrorKind::Unavailable, ErrorKind::Unimplemented].contains(&error.kind()) => {}
        Err(error) => {
            let mut text = format!("the machine's topology could not be read: {error}");
            Scrubber::of_this_user().scrub_paths(&mut text);
            batch.notices.push(Notice::Note { text });
        }
    }
    None
}
