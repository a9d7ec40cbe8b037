//! Backends in shared libraries, in any language, behind a versioned C table.
//!
//! A plugin is code that runs in this process, so it loads only from a path that the user names:
//! to [`load`], to [`Registry::register_plugin`], or in [`PLUGIN_VARIABLE`] when the backend
//! `plugin` is chosen. No folder is searched, and no fixture or profile can name one.

pub mod abi;
mod activity;
mod convert;
mod instance;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::activity::Activity;
#[cfg(feature = "capi")]
pub(crate) use self::convert::{error_kind, stated_clock};
use self::instance::Instance;
use super::tape::Tape;
use super::taped::TapedActivity;
use super::{Backend, OpenOptions, Registry, host, library};
use crate::clock::{ClockSample, SampledDevice};
use crate::profile::{MetricValue, Series};
use crate::topology::{Device, PairFacts};
use crate::{
    ActivitySource, At, ClockSource, Error, ErrorKind, MetricSource, Result, TopologyFacts,
};

/// The environment variable that holds the library's path, for the backend `plugin`.
pub const PLUGIN_VARIABLE: &str = "GPUSCOPE_PLUGIN";

/// The name of the backend, and of its channel in fixtures.
const NAME: &str = "plugin";

#[derive(Clone)]
struct Plugin {
    tape: Tape,
    offer: Offer,
    /// `None` when a fixture is replayed.
    instance: Option<Arc<Instance>>,
}

/// What a plugin says of itself when it opens.
#[derive(Clone, Serialize, Deserialize)]
struct Offer {
    summary: String,
    clock: bool,
    topology: bool,
    metrics: bool,
    #[serde(default)]
    activity: bool,
}

/// Opens the plugin at `path`. A tape that replays loads nothing, and answers in its place.
pub fn load(path: &Path, tape: &Tape) -> Result<Box<dyn Backend>> {
    Plugin::open(tape, || Instance::load(path)).at(path.display())
}

/// Opens a plugin that is linked into this program.
///
/// # Safety
/// `table` keeps the contract of [`gpuscope_plugin`](abi::gpuscope_plugin).
pub unsafe fn from_table(table: &abi::gpuscope_plugin, tape: &Tape) -> Result<Box<dyn Backend>> {
    // SAFETY: the caller's promise.
    Plugin::open(tape, || unsafe { Instance::open(table) })
}

/// Opens the plugin that [`PLUGIN_VARIABLE`] names, or the one that `options.tape` recorded.
pub fn open(options: &OpenOptions) -> Result<Box<dyn Backend>> {
    match std::env::var_os(PLUGIN_VARIABLE).filter(|path| !path.is_empty() && !is_privileged()) {
        Some(path) => load(path.as_ref(), &options.tape),
        None => Plugin::open(&options.tape, || {
            Err(Error::failed_precondition("no plugin was named")
                .with_remedy(format!("put the path of its library in {PLUGIN_VARIABLE}")))
        }),
    }
}

/// A set-user-id program must not run code that its caller's environment names.
fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it only reads the process's auxiliary vector.
    return unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    #[cfg(not(target_os = "linux"))]
    false
}

impl Registry {
    /// Adds the plugin at `path` at the end of the probing order. It is loaded when it is probed.
    pub fn register_plugin(&mut self, name: &str, path: impl Into<PathBuf>) {
        let path = path.into();
        self.register(name, move |options| load(&path, &options.tape));
    }
}

impl Plugin {
    fn open(tape: &Tape, load: impl FnOnce() -> Result<Instance>) -> Result<Box<dyn Backend>> {
        let mut instance = None;
        let offer = tape.ask_fact(NAME, "open", || {
            let Instance { table, summary, .. } = &**instance.insert(Arc::new(load()?));
            Ok(Offer {
                summary: summary.clone(),
                clock: table.read_clock.is_some(),
                topology: table.pair.is_some(),
                metrics: table.read_metric.is_some(),
                activity: table.take_command.is_some(),
            })
        })?;
        Ok(Box::new(Self { tape: tape.clone(), offer, instance }))
    }

    fn instance(&self) -> Result<&Instance> {
        self.instance.as_deref().ok_or_else(library::not_loaded)
    }

    fn fact<T>(&self, query: &str, live: impl FnOnce(&Instance) -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.tape.ask_fact(NAME, query, || live(self.instance()?))
    }

    fn offering(&self, is_offered: bool, what: &str) -> Result<Box<Self>> {
        let lacking = || Error::unimplemented(format!("this plugin has no {what}"));
        is_offered.then(|| Box::new(self.clone())).ok_or_else(lacking)
    }
}

impl Backend for Plugin {
    fn summary(&self) -> String {
        self.offer.summary.clone()
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        Ok(self.offering(self.offer.clock, "device clock")?)
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(self.offering(self.offer.topology, "topology")?)
    }

    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        let plugin = *self.offering(self.offer.metrics, "device metrics")?;
        let series = plugin.fact("metrics", |it| it.list(it.table.metric))?;
        Ok(Box::new(Metrics { plugin, series }))
    }

    fn activity(&self) -> Result<Box<dyn ActivitySource>> {
        self.offering(self.offer.activity, "activity")?;
        // That gives it a channel apart from the activity of the program itself.
        let tape = self.tape.lent_to(NAME);
        let source = match &self.instance {
            Some(instance) => TapedActivity::new(&tape, Box::new(Activity::new(instance.clone())))?,
            None => TapedActivity::recorded(&tape)?
                .ok_or_else(|| Error::unavailable("the fixture holds none of its activity"))?,
        };
        Ok(Box::new(source))
    }
}

impl ClockSource for Plugin {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        self.fact("clocks", Instance::clocks)
    }

    fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
        self.tape.ask(NAME, &format!("clock of {driver_uid}"), || {
            let instance = self.instance()?;
            host::sample_around(|| instance.query(instance.table.read_clock, driver_uid))
        })
    }
}

impl TopologyFacts for Plugin {
    fn devices(&mut self) -> Result<Vec<Device>> {
        self.fact("devices", |it| it.list(it.table.topology_device))
    }

    fn pair(&mut self, from: usize, to: usize) -> Result<Vec<PairFacts>> {
        let pair = self
            .fact(&format!("pair {from} {to}"), |it| if_known(it.pair(from as u32, to as u32)))?;
        pair.iter().map(PairFacts::try_from).collect()
    }
}

struct Metrics {
    plugin: Plugin,
    series: Vec<Series>,
}

impl MetricSource for Metrics {
    fn series(&mut self) -> Result<Vec<Series>> {
        Ok(self.series.clone())
    }

    fn sample(&mut self) -> Result<Vec<MetricValue>> {
        let values = self.plugin.tape.ask(NAME, "values", || {
            let (instance, mut values) = (self.plugin.instance()?, Vec::new());
            for index in 0..self.series.len() {
                let value = if_known(instance.query(instance.table.read_metric, index as u32))?;
                // A fixture is JSON, which has no other numbers.
                let value = value.filter(|value| value.is_finite());
                values.extend(value.map(|value| (index, host::now_ns(), value)));
            }
            Ok(values)
        })?;
        Ok(values
            .into_iter()
            .map(|(series, host_ns, value)| MetricValue { series, host_ns, value })
            .collect())
    }
}

fn if_known<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::Unavailable => Ok(None),
        answer => answer.map(Some),
    }
}
