//! The backends that opened, and questions to all of them.

use serde::Serialize;

use super::backend::Backend;
use crate::ErrorKind::{DataLoss, Unavailable, Unimplemented};
use crate::topology::combine::Combined;
use crate::{At, Error, Result, TopologyFacts};

/// A backend that opened.
pub struct Opened {
    /// The name that it is registered under.
    pub name: String,
    /// The backend.
    pub backend: Box<dyn Backend>,
}

/// A backend that did not open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refusal {
    /// The name that it is registered under.
    pub name: String,
    /// The reason, with its remedy.
    pub error: Error,
}

/// What probing found.
#[derive(Default)]
pub struct Probe {
    /// The backends that opened, best first.
    pub opened: Vec<Opened>,
    /// The backends that did not.
    pub refused: Vec<Refusal>,
}

impl Probe {
    /// Moves to `refused` each backend that fails [`Backend::verify`].
    #[must_use]
    pub fn verified(mut self) -> Self {
        for opened in std::mem::take(&mut self.opened) {
            match opened.backend.verify() {
                Ok(()) => self.opened.push(opened),
                Err(error) => self.refused.push(Refusal { name: opened.name, error }),
            }
        }
        self
    }

    /// Keeps only the backends that are [cheap](Backend::is_cheap).
    #[must_use]
    pub fn cheap(mut self) -> Self {
        self.opened.retain(|opened| opened.backend.is_cheap());
        self
    }

    /// The first answer to `ask` from an open backend, with that backend's name.
    ///
    /// The error lists why each backend had none. One whose answer is lost ends the search, since
    /// it might have had one.
    pub fn first<T>(&self, mut ask: impl FnMut(&dyn Backend) -> Result<T>) -> Result<(&str, T)> {
        let mut refused = Vec::new();
        for Opened { name, backend } in &self.opened {
            match ask(backend.as_ref()) {
                Ok(answer) => return Ok((name, answer)),
                Err(error) if error.kind() == DataLoss => return Err(error.at(name)),
                Err(error) => refused.push(Refusal { name: name.clone(), error }),
            }
        }
        refused.extend(self.refused.iter().cloned());
        if let [only] = &refused[..] {
            return Err(only.error.clone().at(&only.name));
        }
        let reasons: String = refused
            .iter()
            .map(|refusal| format!("\n  {}: {}", refusal.name, refusal.error))
            .collect();
        Err(Error::unavailable(format!("no backend can answer{reasons}"))
            .with_remedy("`gpuscope backends` lists what would fix each"))
    }

    /// The topology facts of the first open backend that has any, with that backend's name. If it
    /// is a driver, the GPUs of the other drivers follow its own.
    ///
    /// Facts that are there but invalid are an error, and no reason to ask the next backend.
    pub fn topology(&self) -> Result<(&str, Box<dyn TopologyFacts>)> {
        let ask = |backend: &dyn Backend| match backend.topology() {
            Err(error) if matches!(error.kind(), Unavailable | Unimplemented) => Err(error),
            facts => Ok(facts),
        };
        let (name, facts) = self.first(ask)?;
        let mut facts = facts?;
        let drivers = self.opened.iter().filter(|opened| opened.backend.is_driver());
        for other in drivers.skip_while(|driver| driver.name != name).skip(1) {
            if let Ok(more) = ask(&*other.backend) {
                facts = Box::new(Combined::new(facts, more.at(&other.name)?));
            }
        }
        Ok((name, facts))
    }
}
