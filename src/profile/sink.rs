//! Where a profile goes.

use serde::{Deserialize, Serialize};

use super::{Chunk, Exit, Families, Notice};
use crate::{Error, Result};

/// What is known about a session when it begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionInfo {
    /// What it collects.
    pub families: Families,
    /// What is profiled, such as the program's name.
    pub name: String,
    /// The machine, where it is known.
    pub host: Option<HostInfo>,
    /// The rank, under a parallel launcher.
    pub rank: Option<u32>,
    /// How many ranks the launcher started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// Equal for the ranks of one launch. Some launchers give none, and some reuse theirs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
}

/// What tells one machine's clock from another's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostInfo {
    /// The host name. A fixture leaves it out.
    pub name: String,
    /// Equal for sessions that share a host clock: one machine, between two boots.
    pub boot: String,
    /// One moment on the host clock.
    pub host_ns: u64,
    /// The same moment as Unix time.
    pub unix_ns: u64,
    /// How wrong `unix_ns` may be, if the machine keeps its time synchronised.
    pub unix_error_ns: Option<u64>,
}

/// How a session ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// The error that cut it short.
    pub error: Option<Error>,
    /// How the program ended, if the session saw that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
}

impl Ending {
    /// The ending of a session that `error` cut short.
    pub fn failed(error: Error) -> Self {
        Self { error: Some(error), exit: None }
    }

    /// What readers must be told of it.
    pub fn notice(&self) -> Option<Notice> {
        let cause = format!("the session ended with an error: {}", self.error.as_ref()?);
        Some(Notice::Incomplete { cause })
    }
}

/// Receives a profile. It may block, so it is never called from a submission path.
///
/// A session calls `begin`, then `write` and `flush` any number of times, then `end` exactly
/// once if `begin` succeeded. A definition arrives before any event that refers to it.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait ProfileSink: Send {
    /// Starts a profile.
    fn begin(&mut self, info: &SessionInfo) -> Result<()>;

    /// Takes a whole chunk or none of it: after an error the session offers its records again.
    #[allow(clippy::needless_lifetimes, reason = "mockall needs the name")]
    fn write<'a>(&mut self, chunk: Chunk<'a>) -> Result<()>;

    /// Marks the end of one round of chunks, even an empty one.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Finishes the profile.
    fn end(&mut self, ending: &Ending) -> Result<()>;
}

impl<S: ProfileSink + ?Sized> ProfileSink for Box<S> {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        (**self).begin(info)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        (**self).write(chunk)
    }

    fn flush(&mut self) -> Result<()> {
        (**self).flush()
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        (**self).end(ending)
    }
}
