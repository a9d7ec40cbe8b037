//! Gives a session the sources of the backends that opened: for the recorder, for replay and for C.

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::probe::{Opened, Probe};
use crate::{MetricSource, Result, Session};

/// The names of the backends that a session's sources came from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Suppliers {
    /// All of them, in order.
    pub backends: Vec<String>,
    /// The first with a clock.
    pub clock: Option<String>,
    pub metrics: Vec<String>,
    pub activity: Vec<String>,
}

impl Probe {
    /// Adds to `session` the activity and the metrics of each backend, the clocks of the first
    /// that has any, and those of the others that are [cheap](Backend::is_cheap).
    #[must_use]
    pub fn supply(&self, session: Session) -> Session {
        self.assemble(session).0
    }

    pub(super) fn assemble(&self, mut session: Session) -> (Session, Suppliers) {
        let mut suppliers = Suppliers::default();
        for Opened { name, backend } in &self.opened {
            let activity = backend.activity().ok();
            let wants_clock = suppliers.clock.is_none() || backend.is_cheap() || activity.is_some();
            let clock = if wants_clock { backend.clock().ok() } else { None };
            let metrics = working_metrics(backend.as_ref()).ok();

            if activity.is_some() || clock.is_some() || metrics.is_some() {
                suppliers.backends.push(name.clone());
            }
            if activity.is_some() {
                suppliers.activity.push(name.clone());
            }
            if clock.is_some() && suppliers.clock.is_none() {
                suppliers.clock = Some(name.clone());
            }
            session = match (activity, clock) {
                (Some(activity), Some(clock)) => session.with_activity_on(activity, clock),
                (Some(activity), None) => session.with_activity(activity),
                (None, Some(clock)) => session.with_clock(clock),
                (None, None) => session,
            };
            if let Some(metrics) = metrics {
                suppliers.metrics.push(name.clone());
                session = session.with_metrics(metrics);
            }
        }
        (session, suppliers)
    }
}

/// A source that cannot list its series would fail the whole session.
pub(super) fn working_metrics(backend: &dyn Backend) -> Result<Box<dyn MetricSource>> {
    let mut metrics = backend.metrics()?;
    metrics.series()?;
    Ok(metrics)
}
