//! Choosing backends at start-up.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backend::{Backend, OpenOptions};
use super::probe::{Opened, Probe, Refusal};
use super::tape::Tape;
use super::taped::TapedBackend;
use crate::{At, Error, Result};

/// The environment variable that names a backend when the caller names none.
pub const BACKEND_VARIABLE: &str = "GPUSCOPE_BACKEND";

const CHANNEL: &str = "registry";
const CUSTOM_BACKEND: &str = "custom backend";

type Opener = dyn Fn(&Registry, &OpenOptions) -> Result<Box<dyn Backend>> + Send + Sync;

#[derive(Clone)]
struct Entry {
    name: String,
    place: Place,
    /// It is the user's, so the command has no code to replay it with.
    is_custom: bool,
    open: Arc<Opener>,
}

/// When a backend is probed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
    First,
    Last,
    OnRequest,
}

/// How a fixture lists a custom backend that was tried.
#[derive(Serialize, Deserialize)]
struct Listed {
    name: String,
    place: Place,
}

/// An ordered list of backends. [`Registry::builtin`] holds gpuscope's own.
///
/// A fixture also holds what each backend of your own answered, so it replays with or without
/// that backend. Where it is registered, each of its sources that asked the driver through
/// [`OpenOptions::tape`] runs again. The others are never called on replay.
#[derive(Clone)]
pub struct Registry {
    entries: Vec<Entry>,
}

impl Registry {
    /// A registry with no backend.
    pub fn empty() -> Self {
        Self { entries: Vec::new() }
    }

    /// Adds a backend at the end of the probing order.
    pub fn register(
        &mut self,
        name: &str,
        open: impl Fn(&OpenOptions) -> Result<Box<dyn Backend>> + Send + Sync + 'static,
    ) {
        self.add_custom(name, Place::Last, open);
    }

    /// Adds a backend ahead of all the others. It replaces any of the same name.
    pub fn register_first(
        &mut self,
        name: &str,
        open: impl Fn(&OpenOptions) -> Result<Box<dyn Backend>> + Send + Sync + 'static,
    ) {
        self.add_custom(name, Place::First, open);
    }

    /// Adds a backend that opens only when it is named, so that it never stands in for hardware.
    pub fn register_on_request(
        &mut self,
        name: &str,
        open: impl Fn(&OpenOptions) -> Result<Box<dyn Backend>> + Send + Sync + 'static,
    ) {
        self.add_custom(name, Place::OnRequest, open);
    }

    pub(super) fn add_builtin(
        &mut self,
        name: &str,
        place: Place,
        open: fn(&Self, &OpenOptions) -> Result<Box<dyn Backend>>,
    ) {
        self.add(Entry { name: name.into(), place, is_custom: false, open: Arc::new(open) });
    }

    fn add_custom(
        &mut self,
        name: &str,
        place: Place,
        open: impl Fn(&OpenOptions) -> Result<Box<dyn Backend>> + Send + Sync + 'static,
    ) {
        let open = Arc::new(move |_: &Self, options: &OpenOptions| open(options));
        self.add(Entry { name: name.into(), place, is_custom: true, open });
    }

    /// A name stands for one backend, in fixtures too.
    fn add(&mut self, entry: Entry) {
        self.entries.retain(|other| !other.name.eq_ignore_ascii_case(&entry.name));
        let index = if entry.place == Place::First { 0 } else { self.entries.len() };
        self.entries.insert(index, entry);
    }

    /// The name of each backend, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }

    /// Opens the chosen backend, or else each in turn. Only an unknown name is an error.
    pub fn probe(&self, options: &OpenOptions) -> Result<Probe> {
        if let Some(name) = &options.backend {
            return self.probe_named([name], options);
        }
        match std::env::var(BACKEND_VARIABLE) {
            Ok(name) if !name.is_empty() => self.probe_named([&name], options).at(BACKEND_VARIABLE),
            _ => Ok(self.probe_all(options)),
        }
    }

    /// Opens each backend in turn, whichever one the options or the environment name.
    pub fn probe_all(&self, options: &OpenOptions) -> Probe {
        let mut probe = Probe::default();
        let registry = match self.with_backends_of(&options.tape) {
            Ok(registry) => registry,
            Err(error) => {
                probe.refused.push(Refusal { name: "replay".into(), error });
                return probe;
            }
        };
        for entry in registry.entries.iter().filter(|entry| entry.place != Place::OnRequest) {
            registry.open(entry, options, &mut probe);
        }
        probe
    }

    /// Opens these backends, in this order.
    pub(super) fn probe_named<'a>(
        &self,
        names: impl IntoIterator<Item = &'a String>,
        options: &OpenOptions,
    ) -> Result<Probe> {
        let registry = self.with_backends_of(&options.tape)?;
        let mut probe = Probe::default();
        for name in names {
            let options = OpenOptions { backend: Some(name.clone()), ..options.clone() };
            registry.open(registry.entry(name)?, &options, &mut probe);
        }
        Ok(probe)
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = self.names().collect();
            Error::invalid_argument(format!("there is no backend named {name:?}"))
                .with_remedy(format!("choose one of: {}", names.join(", ")))
        })
    }

    fn open(&self, entry: &Entry, options: &OpenOptions, probe: &mut Probe) {
        let name = entry.name.clone();
        let open = |options: &OpenOptions| (entry.open)(self, options);
        let outcome = if entry.is_custom {
            let listed = Listed { name: name.clone(), place: entry.place };
            options.tape.record(CHANNEL, CUSTOM_BACKEND, Ok(&listed));
            TapedBackend::open(&name, options, open)
        } else {
            open(options)
        };
        match outcome {
            Ok(backend) => probe.opened.push(Opened { name, backend }),
            Err(error) => probe.refused.push(Refusal { name, error }),
        }
    }

    /// This registry, with the custom backends that a replayed fixture holds, in their places.
    fn with_backends_of(&self, tape: &Tape) -> Result<Self> {
        let listed: Vec<Listed> = tape.peek_all(CHANNEL, CUSTOM_BACKEND)?;
        let (first, last): (Vec<_>, _) = listed.iter().partition(|it| it.place != Place::Last);
        let mut registry = self.clone();
        for Listed { name, place } in first.into_iter().rev().chain(last) {
            let open = match self.entry(name) {
                Ok(entry) if entry.is_custom => entry.open.clone(),
                _ => {
                    let name = name.clone();
                    Arc::new(move |_: &Self, options: &OpenOptions| {
                        TapedBackend::recorded(&name, &options.tape)
                    })
                }
            };
            // One that was asked for by name is what the fixture is about.
            let place = if *place == Place::Last { Place::Last } else { Place::First };
            registry.add(Entry { name: name.clone(), place, is_custom: true, open });
        }
        Ok(registry)
    }
}
