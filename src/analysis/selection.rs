//! Choosing commands by name and by time.

use std::str::FromStr;

use foldhash::HashMap;
use wildmatch::WildMatch;

use super::{Profile, ProfileCatalog};
use crate::profile::{Command, CommandKind, KernelId, Work};
use crate::{Error, Result};

/// Which commands to read. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Globs, one of which a command's name must match.
    pub names: Vec<String>,
    /// Commands that end before this are left out.
    pub from: Option<Moment>,
    /// Commands that start at or after this are left out.
    pub to: Option<Moment>,
}

/// An edge of a time window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Nanoseconds after the profile's first command, written as `250ms` or `1.5s`.
    SinceStart(u64),
    /// Nanoseconds on the host clock, written as `@81234567890`.
    Host(u64),
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some(ns) = text.strip_prefix('@') else {
            return crate::text::parse_duration(text).map(Self::SinceStart);
        };
        let wrong =
            |_| Error::invalid_argument("a host time is whole nanoseconds, such as @81234567890");
        ns.parse().map(Self::Host).map_err(wrong)
    }
}

/// The host times from `from_ns` up to, and not including, `to_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub from_ns: u64,
    pub to_ns: u64,
}

impl Window {
    const ALL: Self = Self { from_ns: 0, to_ns: u64::MAX };

    /// Whether any of a stretch of time lies inside.
    #[inline]
    pub fn meets(&self, begin_ns: u64, end_ns: u64) -> bool {
        *self == Self::ALL
            || begin_ns < self.to_ns && (end_ns > self.from_ns || begin_ns >= self.from_ns)
    }
}

/// Why a command is not selected.
#[derive(Clone, Copy)]
pub(super) enum Exclusion {
    Name,
    Window,
    NoTime,
}

/// A [`Selection`], applied to one profile.
pub(super) struct Selector<'a> {
    pub window: Window,
    catalog: &'a ProfileCatalog,
    globs: Vec<WildMatch>,
    matches: HashMap<(KernelId, CommandKind), bool>,
}

impl<'a> Selector<'a> {
    pub fn new(profile: &'a Profile, selection: &Selection) -> Result<Self> {
        let host_ns = |moment| match moment {
            Moment::SinceStart(ns) => profile.start_ns.saturating_add(ns),
            Moment::Host(ns) => ns,
        };
        let window = Window {
            from_ns: selection.from.map_or(0, host_ns),
            to_ns: selection.to.map_or(u64::MAX, host_ns),
        };
        if window.from_ns >= window.to_ns {
            return Err(Error::invalid_argument("the time window ends before it begins"));
        }
        let globs = selection.names.iter().map(|glob| WildMatch::new(glob)).collect();
        Ok(Self { window, catalog: &profile.catalog, globs, matches: HashMap::default() })
    }

    /// `ran` is the command's start and end. Without them, its enqueue stands for it.
    #[inline]
    pub fn exclusion(&mut self, command: &Command, ran: Option<(u64, u64)>) -> Option<Exclusion> {
        if !self.globs.is_empty() && !self.matches(&command.work) {
            return Some(Exclusion::Name);
        }
        let enqueued = command.host.enqueue_begin_ns;
        match ran.or((enqueued != 0).then_some((enqueued, enqueued))) {
            Some((begin, end)) => (!self.window.meets(begin, end)).then_some(Exclusion::Window),
            None => (self.window != Window::ALL).then_some(Exclusion::NoTime),
        }
    }

    fn matches(&mut self, work: &Work) -> bool {
        *self.matches.entry((work.kernel, work.kind)).or_insert_with(|| {
            let name = self.catalog.name_of(work);
            self.globs.iter().any(|glob| glob.matches(&name))
        })
    }
}
