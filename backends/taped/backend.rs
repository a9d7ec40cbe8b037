//! Capture and replay of a backend of the user's own.
//!
//! A built-in backend replays by parsing its raw replies again. The command has no code to do that
//! for a custom one, so a fixture also holds what that backend answered through the traits.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::activity::TapedActivity;
use crate::backends::backend::{Backend, OpenOptions};
use crate::backends::tape::Tape;
use crate::clock::{ClockSample, SampledDevice};
use crate::profile::{MetricValue, Series};
use crate::topology::{Device, PairFacts};
use crate::{ActivitySource, ClockSource, Error, MetricSource, Result, TopologyFacts};

/// A backend, or one of its sources, and the channel that holds its answers.
pub struct Taped<T: ?Sized> {
    tape: Tape,
    channel: String,
    /// `None` on replay.
    live: Option<Box<T>>,
}

pub type TapedBackend = Taped<dyn Backend>;

/// What a backend says of itself when it opens.
#[derive(Serialize, Deserialize)]
struct Traits {
    is_driver: bool,
    is_cheap: bool,
}

fn channel_of(name: &str) -> String {
    format!("backend {name}")
}

impl TapedBackend {
    /// Opens a custom backend with `open`, unless a fixture can stand in for it better.
    pub fn open(
        name: &str,
        options: &OpenOptions,
        open: impl FnOnce(&OpenOptions) -> Result<Box<dyn Backend>>,
    ) -> Result<Box<dyn Backend>> {
        let tape = &options.tape;
        let channel = channel_of(name);
        let is_recorded = tape.has_reply(&channel, "open");
        if is_recorded && !tape.was_used_by(&channel) {
            return Self::recorded(name, tape);
        }
        let own_tape = tape.lent_to(&channel);
        let opened = open(&OpenOptions { tape: own_tape.clone(), ..options.clone() });
        if tape.is_capturing() {
            let traits = opened.as_ref().map(|backend| Traits {
                is_driver: backend.is_driver(),
                is_cheap: backend.is_cheap(),
            });
            tape.ask_fact(&channel, "open", || traits.map_err(Error::clone))?;
            return Ok(Box::new(Self { tape: tape.clone(), channel, live: Some(opened?) }));
        }
        // It would answer for this machine, in the name of the fixture's.
        let is_stranger = tape.origin().is_some() && !is_recorded && !own_tape.has_been_used();
        if is_stranger && options.backend.is_none() {
            return Err(Error::unavailable("the fixture holds nothing of this backend"));
        }
        opened
    }

    /// The backend as a fixture recorded it.
    pub fn recorded(name: &str, tape: &Tape) -> Result<Box<dyn Backend>> {
        let backend = Self { tape: tape.clone(), channel: channel_of(name), live: None };
        backend.traits()?;
        Ok(Box::new(backend))
    }

    fn traits(&self) -> Result<Traits> {
        self.fact("open", |it| Ok(Traits { is_driver: it.is_driver(), is_cheap: it.is_cheap() }))
    }

    fn fact<R>(&self, query: &str, ask: impl FnOnce(&dyn Backend) -> Result<R>) -> Result<R>
    where
        R: Serialize + DeserializeOwned,
    {
        let live = || ask(self.live.as_deref().ok_or_else(not_live)?);
        self.tape.ask_fact(&self.channel, query, live)
    }

    /// Opens one of its sources. The fixture holds whether that worked.
    fn source<S: ?Sized>(
        &self,
        name: &str,
        open: impl FnOnce(&dyn Backend) -> Result<Box<S>>,
    ) -> Result<Taped<S>> {
        let mut live = None;
        self.fact(name, |backend| {
            live = Some(open(backend)?);
            Ok(())
        })?;
        Ok(Taped { tape: self.tape.clone(), channel: format!("{} {name}", self.channel), live })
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
        Ok(Box::new(self.source("clock", |backend| backend.clock())?))
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(Box::new(self.source("topology", |backend| backend.topology())?))
    }

    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        Ok(Box::new(self.source("metrics", |backend| backend.metrics())?))
    }

    fn activity(&self) -> Result<Box<dyn ActivitySource>> {
        let Taped { tape, channel, live } =
            self.source("activity", |backend| backend.activity())?;
        Ok(Box::new(TapedActivity::on_channel(tape, channel, live)?))
    }
}

impl<S: ?Sized> Taped<S> {
    fn ask<R>(&mut self, query: &str, ask: impl FnOnce(&mut S) -> Result<R>) -> Result<R>
    where
        R: Serialize + DeserializeOwned,
    {
        let live = || ask(self.live.as_deref_mut().ok_or_else(not_live)?);
        self.tape.ask(&self.channel, query, live)
    }

    fn ask_fact<R>(&mut self, query: &str, ask: impl FnOnce(&mut S) -> Result<R>) -> Result<R>
    where
        R: Serialize + DeserializeOwned,
    {
        let live = || ask(self.live.as_deref_mut().ok_or_else(not_live)?);
        self.tape.ask_fact(&self.channel, query, live)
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
        self.ask("values", |source| {
            let mut values = source.sample()?;
            // A fixture is JSON, which has no other numbers.
            values.retain(|value| value.value.is_finite());
            Ok(values)
        })
    }
}
