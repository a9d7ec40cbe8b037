//! The `replay` backend: the other backends of its registry, opened on a fixture.

use super::backend::{Backend, OpenOptions};
use super::probe::Probe;
use super::registry::Registry;
use super::tape::Tape;
use crate::{ActivitySource, ClockSource, Error, MetricSource, Result, TopologyFacts};

/// The environment variable that names the fixture when the options hold none.
pub const FIXTURE_VARIABLE: &str = "GPUSCOPE_FIXTURE";

struct Replay {
    summary: String,
    probe: Probe,
}

/// Opens the backends whose replies are in `options.tape`, or else in [`FIXTURE_VARIABLE`].
pub(super) fn open(registry: &Registry, options: &OpenOptions) -> Result<Box<dyn Backend>> {
    let mut options = OpenOptions { backend: None, ..options.clone() };
    if options.tape.origin().is_none()
        && let Some(path) = std::env::var_os(FIXTURE_VARIABLE)
    {
        options.tape = Tape::open(path.as_ref())?;
    }
    let origin = options.tape.origin().ok_or_else(|| {
        Error::failed_precondition("no fixture was given")
            .with_remedy(format!("name one in {FIXTURE_VARIABLE}"))
    })?;
    let summary = format!("a fixture, {origin}");
    Ok(Box::new(Replay { summary, probe: registry.probe_all(&options) }))
}

impl Backend for Replay {
    fn summary(&self) -> String {
        self.summary.clone()
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        Ok(self.probe.first(|backend| backend.clock())?.1)
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(self.probe.topology()?.1)
    }

    fn metrics(&self) -> Result<Box<dyn MetricSource>> {
        Ok(self.probe.first(|backend| backend.metrics())?.1)
    }

    fn members(&self) -> Vec<(&str, &dyn Backend)> {
        self.probe.opened.iter().map(|it| (it.name.as_str(), it.backend.as_ref())).collect()
    }

    fn activity(&self) -> Result<Box<dyn ActivitySource>> {
        Ok(self.probe.first(|backend| backend.activity())?.1)
    }
}
