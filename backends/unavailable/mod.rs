//! The backend of platforms that have none: it opens, and each query says that it is unimplemented.

use super::{Backend, OpenOptions};
use crate::clock::{ClockSample, SampledDevice};
use crate::topology::{Device, PairFacts};
use crate::{ClockSource, Error, Result, TopologyFacts};

/// Answers every query with an "unimplemented" error.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unavailable;

/// Opens the backend, which never fails.
pub fn open(_: &OpenOptions) -> Result<Box<dyn Backend>> {
    Ok(Box::new(Unavailable))
}

fn refuse<T>(query: &str) -> Result<T> {
    Err(Error::unimplemented(format!("the unavailable backend cannot {query}"))
        .with_remedy("use a hardware backend on Linux, or replay a fixture"))
}

impl Backend for Unavailable {
    fn summary(&self) -> String {
        "no GPU access: each query is unimplemented".into()
    }

    fn clock(&self) -> Result<Box<dyn ClockSource>> {
        Ok(Box::new(Self))
    }

    fn topology(&self) -> Result<Box<dyn TopologyFacts>> {
        Ok(Box::new(Self))
    }
}

impl ClockSource for Unavailable {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        refuse("list device clocks")
    }

    fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
        refuse(&format!("sample the clock of driver uid {driver_uid}"))
    }
}

impl TopologyFacts for Unavailable {
    fn devices(&mut self) -> Result<Vec<Device>> {
        refuse("list devices")
    }

    fn pair(&mut self, _: usize, _: usize) -> Result<Vec<PairFacts>> {
        refuse("describe links")
    }
}
