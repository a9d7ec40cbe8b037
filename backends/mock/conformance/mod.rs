//! Checks a backend, or one source, against the contracts of the traits.
//!
//! ```
//! use gpuscope::mock::conformance::{Conformance, HostTimes};
//! use gpuscope::mock::{SimulatedClock, TopologyBuilder};
//!
//! let mut machine = TopologyBuilder::new();
//! let cpu = machine.cpu();
//! machine.gpu(cpu);
//!
//! let mut suite = Conformance::new(HostTimes::Recorded);
//! suite.clock(&mut SimulatedClock::new(1e9)).topology(&mut machine);
//! suite.assert_passed();
//! ```

mod activity;
mod clock;
mod metrics;
mod topology;

use std::fmt;
use std::hash::Hash;
use std::panic::{self, AssertUnwindSafe};

use crate::backends::{Backend, host};
use crate::{Error, ErrorKind, Result};

/// Where the host times in a source's answers come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostTimes {
    /// This machine's clock, which they are checked against.
    Live,
    /// A fixture or a simulation.
    Recorded,
}

/// What came of one rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckResult {
    /// It holds.
    Passed,
    /// It does not apply, for this reason.
    Skipped(String),
    /// It is broken, in this way.
    Failed(String),
}

/// One rule of a contract.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// The rule.
    pub rule: &'static str,
    /// What came of it.
    pub verdict: CheckResult,
}

/// The suite, and what it has found so far. It prints as a line for each rule.
#[derive(Clone, Debug)]
pub struct Conformance {
    host_times: HostTimes,
    checks: Vec<Check>,
}

impl Conformance {
    /// A suite that has checked nothing.
    pub fn new(host_times: HostTimes) -> Self {
        Self { host_times, checks: Vec::new() }
    }

    /// Checks a backend, and each source that it offers. What it lacks is skipped.
    pub fn of(backend: &dyn Backend, host_times: HostTimes) -> Self {
        let mut suite = Self::new(host_times);
        suite.check("backend: its summary is one line", || {
            let summary = backend.summary();
            require(summary.lines().count() == 1, || format!("it is {summary:?}"))
        });
        if let Some(mut source) = suite.ask("clock: it opens, or says why not", || backend.clock())
        {
            suite.clock(source.as_mut());
        }
        if let Some(mut facts) =
            suite.ask("topology: it opens, or says why not", || backend.topology())
        {
            suite.topology(facts.as_mut());
        }
        if let Some(mut source) =
            suite.ask("metrics: it opens, or says why not", || backend.metrics())
        {
            suite.metrics(source.as_mut());
        }
        suite
    }

    /// Each rule that was tried.
    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    /// The rules that are broken.
    pub fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| matches!(check.verdict, CheckResult::Failed(_)))
    }

    /// Panics with every verdict, if any rule is broken.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.failures().next().is_none(), "a contract is broken:\n{self}");
    }

    /// Tries a rule that any error, or a panic, breaks.
    fn check<T>(&mut self, rule: &'static str, test: impl FnOnce() -> Result<T>) -> Option<T> {
        self.ask(rule, || test().map_err(|error| Error::internal(error.to_string())))
    }

    /// Like `check`, where "unavailable" and "unimplemented" are answers if they give a reason.
    fn ask<T>(&mut self, rule: &'static str, test: impl FnOnce() -> Result<T>) -> Option<T> {
        let outcome = panic::catch_unwind(AssertUnwindSafe(test))
            .unwrap_or_else(|_| Err(Error::internal("it panicked")));
        let verdict = match outcome.as_ref().map_err(|error| (error.kind(), error.to_string())) {
            Ok(_) => CheckResult::Passed,
            Err((_, reason)) if reason.is_empty() => {
                CheckResult::Failed("it gives no reason".into())
            }
            Err((ErrorKind::Unavailable | ErrorKind::Unimplemented, reason)) => {
                CheckResult::Skipped(reason)
            }
            Err((_, reason)) => CheckResult::Failed(reason),
        };
        self.checks.push(Check { rule, verdict });
        outcome.ok()
    }

    /// Checks that `times` lie between `since_ns` and now, if they are this machine's.
    fn check_host_times(
        &mut self,
        rule: &'static str,
        since_ns: u64,
        mut times: impl Iterator<Item = u64>,
    ) {
        let host_times = self.host_times;
        self.ask(rule, || {
            if host_times == HostTimes::Recorded {
                return Err(Error::unavailable("they are recorded"));
            }
            let window = since_ns..=host::now_ns();
            times.try_for_each(|ns| {
                require(window.contains(&ns), || format!("{ns} is outside {window:?}"))
            })
        });
    }
}

impl fmt::Display for Conformance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.checks.iter().try_for_each(|Check { rule, verdict }| match verdict {
            CheckResult::Passed => writeln!(formatter, "passed   {rule}"),
            CheckResult::Skipped(reason) => writeln!(formatter, "skipped  {rule}: {reason}"),
            CheckResult::Failed(reason) => writeln!(formatter, "FAILED   {rule}: {reason}"),
        })
    }
}

fn require(holds: bool, breach: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::internal(breach())) }
}

fn require_distinct<T: Eq + Hash + fmt::Debug>(items: impl IntoIterator<Item = T>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    match items.into_iter().find_map(|item| seen.replace(item)) {
        Some(item) => Err(Error::internal(format!("{item:?} appears twice"))),
        None => Ok(()),
    }
}
