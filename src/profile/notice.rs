//! What a profile lacks, and what else its readers must be told.

use std::fmt;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::text;

/// Something that readers of the profile must be told.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Notice {
    /// Records were lost.
    Dropped {
        /// How many.
        #[serde(default)]
        count: u64,
        /// Why.
        #[serde(default)]
        cause: String,
    },
    /// The profile lacks something that cannot be counted.
    Incomplete {
        /// What, and why.
        #[serde(default)]
        cause: String,
    },
    /// Commands were left out because the user asked for it.
    Excluded {
        /// How many.
        #[serde(default)]
        count: u64,
        /// By which choice.
        #[serde(default)]
        cause: String,
    },
    /// Recording was switched off for a time, in which the devices may have been busy.
    Paused(Pause),
    /// Nothing is missing, but the reader should know this.
    Note {
        /// What.
        #[serde(default)]
        text: String,
    },
}

/// The name of a `Call` span of no length. By then, what its process enqueued during pauses was
/// over, or lay ahead of a recorded command on an in-order queue.
pub(crate) const CAUGHT_UP: &str = "caught up after a pause";

const FILTERED_CONTENTS: &str = "zones do not count as GPU time, since the filter has left out timed commands that they may hold";

/// A stretch of the host clock in which nothing was recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Pause {
    /// When recording stopped.
    pub begin_ns: u64,
    /// When it went on, or the profile ended.
    pub end_ns: u64,
    /// When the program started, if that is known. People are told times from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program_began_ns: Option<u64>,
}

impl fmt::Display for Pause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(began_ns) = self.program_began_ns else {
            let length = text::duration(self.end_ns.saturating_sub(self.begin_ns));
            return write!(formatter, "recording was paused for {length}");
        };
        let from = text::duration(self.begin_ns.saturating_sub(began_ns));
        let to = text::duration(self.end_ns.saturating_sub(began_ns));
        write!(formatter, "recording was paused from {from} to {to} after the program started")
    }
}

impl Notice {
    /// Whether it means that the profile lacks something that was asked for.
    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Dropped { .. } | Self::Incomplete { .. })
    }

    /// Tells readers that a zone with nothing inside it need not have been busy throughout.
    pub(crate) fn of_filtered_contents() -> Self {
        Self::Note { text: FILTERED_CONTENTS.into() }
    }

    pub(crate) fn is_of_filtered_contents(&self) -> bool {
        matches!(self, Self::Note { text } if text == FILTERED_CONTENTS)
    }

    /// Leaves one notice for each cause, with the counts added up.
    pub fn merge(notices: &mut Vec<Self>) {
        let mut places: HashMap<Self, usize> = HashMap::default();
        for mut notice in std::mem::take(notices) {
            let count = notice.count_mut().map_or(0, std::mem::take);
            let place = *places.entry(notice).or_insert_with_key(|notice| {
                notices.push(notice.clone());
                notices.len() - 1
            });
            if let Some(total) = notices[place].count_mut() {
                *total = total.saturating_add(count);
            }
        }
    }

    fn count_mut(&mut self) -> Option<&mut u64> {
        match self {
            Self::Dropped { count, .. } | Self::Excluded { count, .. } => Some(count),
            Self::Incomplete { .. } | Self::Paused(_) | Self::Note { .. } => None,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dropped { count, cause } => {
                write!(formatter, "dropped {} records: {cause}", text::count(*count))
            }
            Self::Incomplete { cause } => write!(formatter, "incomplete: {cause}"),
            Self::Excluded { count, cause } => {
                let commands = text::counted(*count as usize, "command was", "commands were");
                write!(formatter, "{commands} left out by {cause}")
            }
            Self::Paused(pause) => pause.fmt(formatter),
            Self::Note { text } => formatter.write_str(text),
        }
    }
}
