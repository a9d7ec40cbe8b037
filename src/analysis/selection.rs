//! Choosing commands by name, by range and by time.

use std::str::FromStr;

use foldhash::HashMap;
use wildmatch::WildMatch;

use super::join::{Join, Layer, Locator, NodeId, Thread, Tree, launch_ns, name_in_path};
use super::window::Window;
use super::{Profile, ProfileCatalog};
use crate::profile::{Command, CommandKind, ProcessId, Span, SpanKind};
use crate::short_name::matches_kernel;
use crate::{Error, Result};

/// Which commands to read. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Globs, one of which a command's name must match, whole or short. A zone's whole name is its path.
    pub names: Vec<String>,
    /// Globs, one of which must match a range around the command's launch: its name, or its path
    /// such as `step/forward`.
    pub ranges: Vec<String>,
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

/// Why a command is not selected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exclusion {
    Name,
    Window,
    NoTime,
    Range,
    /// It is in a total, which has no times and no ranges.
    Folded,
}

/// A [`Selection`], applied to one profile.
pub(super) struct Choice<'a> {
    pub window: Window,
    catalog: &'a ProfileCatalog,
    globs: Vec<WildMatch>,
    range_globs: Vec<WildMatch>,
    /// The profile's ranges, and whether each path is chosen. `None` unless ranges select.
    ranges: Option<(Join, Vec<bool>)>,
}

impl<'a> Choice<'a> {
    pub fn of(profile: &'a Profile, selection: &Selection) -> Result<Self> {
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
        let compile = |globs: &[String]| globs.iter().map(|glob| WildMatch::new(glob)).collect();
        let mut choice = Self {
            window,
            catalog: &profile.catalog,
            globs: compile(&selection.names),
            range_globs: compile(&selection.ranges),
            ranges: None,
        };
        if !selection.ranges.is_empty() {
            let join = Join::of(profile, &[Layer::Range])?;
            let is_chosen = choice.chosen_paths(join.tree(Layer::Range));
            choice.ranges = Some((join, is_chosen));
        }
        Ok(choice)
    }

    /// For each path of ranges, whether what is launched in it is selected.
    pub fn chosen_paths(&self, tree: &Tree) -> Vec<bool> {
        let mut is_chosen = vec![self.range_globs.is_empty(); tree.nodes().len()];
        let matches = |text: &str| self.range_globs.iter().any(|glob| glob.matches(text));
        let takes_paths = self.range_globs.iter().any(|glob| glob.pattern().contains('/'));
        for node in 1..is_chosen.len() as NodeId {
            is_chosen[node as usize] = is_chosen[tree.node(node).parent as usize]
                || tree.name(node).is_some_and(matches)
                || takes_paths && tree.path(node).is_some_and(|path| matches(&path));
        }
        is_chosen
    }

    /// It also keeps the spans between `from_ns` and the window.
    pub fn span_selector(&self, from_ns: u64) -> SpanSelector<'_> {
        let window = Window { from_ns: from_ns.min(self.window.from_ns), ..self.window };
        let ranges = self.ranges.as_ref().map(|(join, is_chosen)| {
            let mut holds_chosen = is_chosen.clone();
            for (node, facts) in join.tree(Layer::Range).nodes().iter().enumerate().rev() {
                holds_chosen[facts.parent as usize] |= holds_chosen[node];
            }
            ChosenRanges { locator: join.locator(Layer::Range), is_chosen, holds_chosen }
        });
        SpanSelector { choice: self, window, ranges }
    }

    pub fn selector(&self) -> Selector<'_> {
        let ranges = self.ranges.as_ref().map(|(join, it)| (join.locator(Layer::Range), &it[..]));
        Selector { choice: self, ranges, matches: HashMap::default() }
    }
}

/// Applies a [`Choice`] to spans.
pub(super) struct SpanSelector<'a> {
    choice: &'a Choice<'a>,
    window: Window,
    ranges: Option<ChosenRanges<'a>>,
}

struct ChosenRanges<'a> {
    locator: Locator<'a>,
    is_chosen: &'a [bool],
    /// For each path, whether it is chosen or leads to one that is.
    holds_chosen: Vec<bool>,
}

impl SpanSelector<'_> {
    /// The spans around a chosen range stay, so that its commands keep their paths and operators.
    pub fn keeps(&mut self, span: &Span) -> Result<bool> {
        if !self.window.meets(span.begin_ns, span.end_ns) {
            return Ok(false);
        }
        let Some(ChosenRanges { locator, is_chosen, holds_chosen }) = &mut self.ranges else {
            return Ok(true);
        };
        if span.kind == SpanKind::Range {
            let name = name_in_path(self.choice.catalog, span.label);
            let place = locator.place_of(span, Some(name))?;
            return Ok(place
                .own
                .map_or(is_chosen[place.around as usize], |it| holds_chosen[it as usize]));
        }
        let thread = Thread { process: span.process, id: span.thread };
        let mut segment = locator.at(thread, span.begin_ns)?;
        while !is_chosen[segment.node as usize] && segment.end_ns < span.end_ns {
            segment = locator.at(thread, segment.end_ns)?;
        }
        Ok(is_chosen[segment.node as usize])
    }
}

/// Applies a [`Choice`] to the commands of one pass.
pub(super) struct Selector<'a> {
    choice: &'a Choice<'a>,
    ranges: Option<(Locator<'a>, &'a [bool])>,
    matches: HashMap<(u32, CommandKind), bool>,
}

impl Selector<'_> {
    /// `ran` is the command's start and end. Without them, its enqueue stands for it.
    #[inline]
    pub fn exclusion(
        &mut self,
        command: &Command,
        process: ProcessId,
        ran: Option<(u64, u64)>,
    ) -> Result<Option<Exclusion>> {
        let thread = Thread { process, id: command.thread };
        if self.ranges.is_some() && !self.is_in_range(thread, launch_ns(command))? {
            return Ok(Some(Exclusion::Range));
        }
        if !self.choice.globs.is_empty() && !self.matches(command) {
            return Ok(Some(Exclusion::Name));
        }
        let (window, enqueued) = (self.choice.window, command.host.enqueue_begin_ns);
        Ok(match ran.or((enqueued != 0).then_some((enqueued, enqueued))) {
            Some((begin, end)) => (!window.meets(begin, end)).then_some(Exclusion::Window),
            None => (window != Window::ALL).then_some(Exclusion::NoTime),
        })
    }

    /// The same for commands that a flight recorder has folded.
    pub fn exclusion_of_folded(&mut self, example: &Command) -> Option<Exclusion> {
        if !self.choice.globs.is_empty() && !self.matches(example) {
            return Some(Exclusion::Name);
        }
        if self.ranges.is_some() || self.choice.window != Window::ALL {
            return Some(Exclusion::Folded);
        }
        None
    }

    /// Whether a thread was in a chosen range at a time. With no choice of ranges it always was.
    pub fn is_in_range(&mut self, thread: Thread, ns: Option<u64>) -> Result<bool> {
        let Some((locator, is_chosen)) = &mut self.ranges else { return Ok(true) };
        let Some(ns) = ns else { return Ok(false) };
        Ok(is_chosen[locator.at(thread, ns)?.node as usize])
    }

    fn matches(&mut self, command: &Command) -> bool {
        let Choice { catalog, globs, .. } = self.choice;
        let work = &command.work;
        *self.matches.entry((command.name_id(), work.kind)).or_insert_with(|| {
            if work.kind == CommandKind::Zone {
                let (name, path) =
                    (catalog.zone_name(command.zone), catalog.zone_path(command.zone));
                return globs.iter().any(|glob| glob.matches(&name) || glob.matches(&path));
            }
            let in_cuda_words = work.kind.cuda_name().filter(|_| catalog.speaks_cuda());
            matches_kernel(globs, &catalog.name_of(work))
                || in_cuda_words.is_some_and(|name| matches_kernel(globs, name))
        })
    }
}
