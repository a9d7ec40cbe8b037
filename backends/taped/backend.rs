//! Capture and replay of a backend of the user's own.
//!
//! A built-in backend replays by parsing its raw replies again. The command has no code to do that
//! for a custom one, so a fixture also holds what that backend answered through the traits.
//!
//! Where the backend is registered, each source that asked its driver through the tape runs again.
//! Any other would reach this machine's hardware, so its recorded answers stand in for it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::activity::TapedActivity;
use crate::backends::backend::{Backend, OpenOptions};
use crate::backends::tape::Tape;
use crate::clock::{ClockSample, SampledDevice};
use crate::profile::sources::Activity;
use crate::profile::{Batch, MetricValue, Series};
use crate::topology::{Device, PairFacts};
use crate::{
    ActivitySource, ClockSource, Error, Families, MetricSource, Result, Session, TopologyFacts,
};

const USES_THE_TAPE: &str = "uses the tape";

/// A backend, or one of its sources, and the channel that holds its answers.
pub struct Taped<T: ?Sized> {
    channel: Channel,
    /// `None` where only the recorded answers are there.
    live: Option<Box<T>>,
}

pub type TapedBackend = Taped<dyn Backend>;

#[derive(Clone)]
struct Channel {
    tape: Tape,
    name: String,
    /// The clone that the backend was given, which counts its uses.
    lent: Tape,
}

impl Channel {
    fn of_backend(name: &str, tape: &Tape) -> Self {
        let name = format!("backend {name}");
        Self { tape: tape.clone(), lent: tape.lent_to(&name), name }
    }

    fn of_source(&self, source: &str) -> Self {
        Self { name: format!("{} {source}", self.name), ..self.clone() }
    }

    /// Runs the user's code. If that used the tape, the fixture says so of this source, and of the
    /// backend, which must then be opened on replay too.
    fn watch<R>(&self, call: impl FnOnce() -> R) -> R {
        let uses = self.lent.uses();
        let result = call();
        if self.tape.is_capturing() && self.lent.uses() > uses {
            for channel in [&self.name, self.lent.borrower().unwrap_or_default()] {
                // A fact is recorded once, however often it is asked.
                let _ = self.tape.ask_fact(channel, USES_THE_TAPE, || Ok(true));
            }
        }
        result
    }

    fn used_the_tape(&self) -> bool {
        self.tape.has_reply(&self.name, USES_THE_TAPE)
    }
}

/// What a backend says of itself when it opens.
#[derive(Serialize, Deserialize)]
struct Traits {
    is_driver: bool,
    is_cheap: bool,
}

impl TapedBackend {
    /// Opens a custom backend with `open`, unless a fixture can stand in for all of it.
    pub fn open(
        name: &str,
        options: &OpenOptions,
        open: impl FnOnce(&OpenOptions) -> Result<Box<dyn Backend>>,
    ) -> Result<Box<dyn Backend>> {
        let channel = Channel::of_backend(name, &options.tape);
        let own_options = OpenOptions { tape: channel.lent.clone(), ..options.clone() };
        let open = || open(&own_options);
        if options.tape.is_capturing() {
            return Self::open_to_capture(channel, open);
        }
        if options.tape.origin().is_none() {
            return open();
        }
        if options.tape.has_reply(&channel.name, "open") {
            return Self::open_to_replay(channel, open);
        }
        // The fixture holds none of its answers, but may hold replies that it can parse. If it asks
        // for none, it would answer for this machine, which is right only if it was named.
        let opened = open();
        if channel.lent.uses() == 0 && options.backend.is_none() {
            return Err(Error::unavailable("the fixture holds nothing of this backend"));
        }
        opened
    }

    fn open_to_capture(
        channel: Channel,
        open: impl FnOnce() -> Result<Box<dyn Backend>>,
    ) -> Result<Box<dyn Backend>> {
        let opened = channel.watch(open);
        let traits = opened.as_deref().map(Traits::of).map_err(Error::clone);
        channel.tape.ask_fact(&channel.name, "open", || traits)?;
        Ok(Box::new(Self { channel, live: Some(opened?) }))
    }

    fn open_to_replay(
        channel: Channel,
        open: impl FnOnce() -> Result<Box<dyn Backend>>,
    ) -> Result<Box<dyn Backend>> {
        if !channel.used_the_tape() {
            return Self::of_answers(channel);
        }
        match open() {
            Ok(backend) => Ok(Box::new(Self { channel, live: Some(backend) })),
            // It looked for its driver on this machine, and not on the tape.
            Err(_) if channel.lent.uses() == 0 => Self::of_answers(channel),
            Err(error) => Err(error),
        }
    }

    /// The backend as a fixture recorded it.
    pub fn recorded(name: &str, tape: &Tape) -> Result<Box<dyn Backend>> {
        Self::of_answers(Channel::of_backend(name, tape))
    }

    fn of_answers(channel: Channel) -> Result<Box<dyn Backend>> {
        let backend = Self { channel, live: None };
        backend.traits()?;
        Ok(Box::new(backend))
    }

    fn traits(&self) -> Result<Traits> {
        self.fact("open", |backend| Ok(Traits::of(backend)))
    }

    fn fact<R>(&self, query: &str, ask: impl FnOnce(&dyn Backend) -> Result<R>) -> Result<R>
    where
        R: Serialize + DeserializeOwned,
    {
        let live = || ask(self.live.as_deref().ok_or_else(not_live)?);
        self.channel.tape.ask_fact(&self.channel.name, query, live)
    }

    /// Only one backend gives the clock or the topology. If a fixture does not say whether this one
    /// has it, the next must not answer in its place.
    fn require_recorded(&self, source: &str) -> Result<()> {
        let Channel { tape, name, .. } = &self.channel;
        if tape.origin().is_none() || tape.has_reply(name, source) {
            return Ok(());
        }
        Err(Error::data_loss(format!("the fixture does not hold the {source} of {name}"))
            .with_remedy(format!("capture it again, and ask for the {source} meanwhile")))
    }

    /// Opens one of its sources: the real one, if it is to run again, or else one that `wrap`
    /// makes of its channel.
    fn source<S: ?Sized>(
        &self,
        name: &str,
        open: impl FnOnce(&dyn Backend) -> Result<Box<S>>,
        wrap: impl FnOnce(Taped<S>) -> Result<Box<S>>,
    ) -> Result<Box<S>> {
        let channel = self.channel.of_source(name);
        if let Some(backend) = &self.live
            && channel.used_the_tape()
        {
            return open(backend.as_ref());
        }
        // Only the outcome is recorded. On replay the closure does not run, and there is no source.
        let mut live = None;
        self.fact(name, |backend| {
            live = Some(channel.watch(|| open(backend))?);
            Ok(())
        })?;
        wrap(Taped { channel, live })
    }
}

impl Traits {
    fn of(backend: &dyn Backend) -> Self {
        Self { is_driver: backend.is_driver(), is_cheap: backend.is_cheap() }
    }
}

fn not_live() -> Error {
    Error::internal("a recorded backend was asked for a live answer")
}

impl Backend for TapedBackend {
    fn summary(&self) -> String {
        let summary = self.fact("summary", |backend| Ok(backend.summary()));
        summary.unwrap_or_else(|_| "as a fixture recorded it".into())
    }

    fn verify(&self) -> Result<()> {
        self.live.as_ref().map_or(Ok(()), |backend| backend.verify())
    }

    fn is_driver(&self) -> bool {
        self.traits().is_ok_and(|traits| traits.is_driver)
    }

    fn is_cheap(&self) -> bool {
        self.traits().is_ok_and(|traits| traits.is_cheap)
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        self.require_recorded("clock")?;
        let mut source = self.source("clock", |it| it.clock(), |taped| Ok(Box::new(taped)))?;
        // A session need not list the devices, but `gpuscope clock` on its fixture does.
        let _ = source.devices();
        Ok(source)
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        self.require_recorded("topology")?;
        self.source("topology", |it| it.topology(), |taped| Ok(Box::new(taped)))
    }

    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        self.source("metrics", |it| it.metrics(), |taped| Ok(Box::new(taped)))
    }

    fn activity(&self) -> Result<Box<dyn ActivitySource>> {
        let wrap = |taped: Taped<dyn ActivitySource>| -> Result<Box<dyn ActivitySource>> {
            let Channel { tape, name, .. } = taped.channel.clone();
            let live = if taped.live.is_some() { Some(Box::new(taped) as _) } else { None };
            Ok(Box::new(TapedActivity::on_channel(tape, name, live)?))
        };
        self.source("activity", |it| it.activity(), wrap)
    }
}

/// Passes each source of `session` through `tape`. A tape that replays never calls them.
pub(super) fn tape_sources(tape: &Tape, mut session: Session) -> Result<Session> {
    let sources = session.sources_mut();
    for (index, activity) in std::mem::take(&mut sources.activity).into_iter().enumerate() {
        let channel = format!("session activity {index}");
        let source = TapedActivity::on_channel(tape.clone(), channel, Some(activity.source))?;
        sources.activity.push(Activity { source: Box::new(source), ..activity });
    }
    for (index, clock) in std::mem::take(&mut sources.clocks).into_iter().enumerate() {
        sources.clocks.push(Box::new(Taped::on(tape, format!("session clock {index}"), clock)));
    }
    for (index, metrics) in std::mem::take(&mut sources.metrics).into_iter().enumerate() {
        sources.metrics.push(Box::new(Taped::on(
            tape,
            format!("session metrics {index}"),
            metrics,
        )));
    }
    Ok(session)
}

impl<S: ?Sized> Taped<S> {
    /// A source that belongs to no backend, and so was lent no tape.
    fn on(tape: &Tape, name: String, source: Box<S>) -> Self {
        let channel = Channel { tape: tape.clone(), name, lent: Tape::default() };
        Self { channel, live: Some(source) }
    }

    fn call<R>(&mut self, call: impl FnOnce(&mut S) -> Result<R>) -> Result<R> {
        let source = self.live.as_deref_mut().ok_or_else(not_live)?;
        self.channel.watch(|| call(source))
    }

    fn ask<R>(&mut self, query: &str, ask: impl FnOnce(&mut S) -> Result<R>) -> Result<R>
    where
        R: Serialize + DeserializeOwned,
    {
        let Channel { tape, name, .. } = self.channel.clone();
        tape.ask(&name, query, || self.call(ask))
    }

    fn ask_fact<R>(&mut self, query: &str, ask: impl FnOnce(&mut S) -> Result<R>) -> Result<R>
    where
        R: Serialize + DeserializeOwned,
    {
        let Channel { tape, name, .. } = self.channel.clone();
        tape.ask_fact(&name, query, || self.call(ask))
    }
}

/// It only watches for uses of the tape. A [`TapedActivity`] around it records the answers.
impl ActivitySource for Taped<dyn ActivitySource> {
    fn families(&self) -> Families {
        self.live.as_ref().map_or(Families::empty(), |source| source.families())
    }

    fn describe(&mut self, batch: &mut Batch) -> Result<()> {
        self.call(|source| source.describe(batch))
    }

    fn start(&mut self, families: Families) -> Result<()> {
        self.call(|source| source.start(families))
    }

    fn collect(&mut self, batch: &mut Batch) -> Result<()> {
        self.call(|source| source.collect(batch))
    }

    fn stop(&mut self, batch: &mut Batch) -> Result<()> {
        self.call(|source| source.stop(batch))
    }
}

impl ClockSource for Taped<dyn ClockSource> {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        self.ask_fact("devices", |source| source.devices())
    }

    fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
        self.ask(&format!("sample of {driver_uid}"), |source| source.sample(driver_uid))
    }
}

impl TopologyFacts for Taped<dyn TopologyFacts> {
    fn devices(&mut self) -> Result<Vec<Device>> {
        self.ask_fact("devices", |facts| facts.devices())
    }

    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>> {
        self.ask_fact(&format!("pair {from} {to}"), |facts| facts.pair(from, to))
    }

    fn notes(&mut self) -> Vec<String> {
        self.ask_fact("notes", |facts| Ok(facts.notes())).unwrap_or_default()
    }
}

impl MetricSource for Taped<dyn MetricSource> {
    fn series(&mut self) -> Result<Vec<Series>> {
        self.ask_fact("series", |source| source.series())
    }

    fn sample(&mut self) -> Result<Vec<MetricValue>> {
        self.ask("values", |source| source.sample())
    }
}
