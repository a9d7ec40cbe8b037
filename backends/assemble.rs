//! Gives a session the sources of the backends that opened: for the recorder, for replay and for C.

use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::probe::Probe;
use crate::profile::Notice;
use crate::{ErrorKind, MetricSource, Result, Session};

/// The names of the backends that a session's sources came from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Suppliers {
    /// All that gave a source or a notice, in order.
    pub backends: Vec<String>,
    /// The first with a clock.
    pub clock: Option<String>,
    pub metrics: Vec<String>,
    pub activity: Vec<String>,
}

impl Probe {
    /// Adds to `session` the activity and the metrics of each backend, the clocks of the first
    /// that has any, and those of the others that are [cheap](Backend::is_cheap).
    ///
    /// A source that is there and fails to open leaves a notice in the profile.
    #[must_use]
    pub fn supply(&self, session: Session) -> Session {
        self.assemble(session).0
    }

    pub(super) fn assemble(&self, mut session: Session) -> (Session, Suppliers) {
        let mut suppliers = Suppliers::default();
        for opened in &self.opened {
            let mut members = opened.backend.members();
            if members.is_empty() {
                members.push((&opened.name, opened.backend.as_ref()));
            }
            for (name, backend) in members {
                session = add_sources(session, name, backend, &mut suppliers);
            }
        }
        (session, suppliers)
    }
}

fn add_sources(
    mut session: Session,
    name: &str,
    backend: &dyn Backend,
    suppliers: &mut Suppliers,
) -> Session {
    let mut notices = Vec::new();
    let activity = if_present(backend.activity()).unwrap_or_else(|error| {
        let cause = format!("the activity of the backend {name} is missing: {error}");
        notices.push(Notice::Incomplete { cause });
        None
    });
    let mut note_failure = |what: &str, error| {
        let text = format!("the {what} of the backend {name} did not open: {error}");
        notices.push(Notice::Note { text });
    };
    let mut clock = None;
    if suppliers.clock.is_none() || backend.is_cheap() || activity.is_some() {
        match if_present(backend.clock()) {
            Ok(source) => clock = source,
            Err(error) => note_failure("clock", error),
        }
    }
    let metrics = if_present(working_metrics(backend)).unwrap_or_else(|error| {
        note_failure("metrics", error);
        None
    });

    if activity.is_some() || clock.is_some() || metrics.is_some() || !notices.is_empty() {
        suppliers.backends.push(name.into());
    }
    if activity.is_some() {
        suppliers.activity.push(name.into());
    }
    if clock.is_some() && suppliers.clock.is_none() {
        suppliers.clock = Some(name.into());
    }
    if let Some(metrics) = metrics {
        suppliers.metrics.push(name.into());
        session = session.with_metrics(metrics);
    }
    session = match (activity, clock) {
        (Some(activity), Some(clock)) => session.with_activity_on(activity, clock),
        (Some(activity), None) => session.with_activity(activity),
        (None, Some(clock)) => session.with_clock(clock),
        (None, None) => session,
    };
    session.with_notices(notices)
}

/// `None` if the backend, or this machine, has no such source.
fn if_present<T>(source: Result<T>) -> Result<Option<T>> {
    match source {
        Ok(source) => Ok(Some(source)),
        Err(error) if error.kind() == ErrorKind::Unimplemented => Ok(None),
        Err(error) if error.kind() == ErrorKind::Unavailable => Ok(None),
        Err(error) => Err(error),
    }
}

/// A source that cannot list its series would fail the whole session.
pub(super) fn working_metrics(backend: &dyn Backend) -> Result<Box<dyn MetricSource>> {
    let mut metrics = backend.metrics()?;
    metrics.series()?;
    Ok(metrics)
}
