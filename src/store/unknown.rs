//! Counts what a later release wrote and this build cannot read, so that the user is told.

use std::collections::BTreeMap;

use crate::profile::Notice;
use crate::text;

/// Something that a later release has added to the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Addition {
    /// A block of this kind. Its records are lost.
    Block(u8),
    /// A span kind, a memory action or an outcome. Without it the event could mislead, so it is lost.
    Event,
    /// The command is kept as [`Other`](crate::profile::CommandKind::Other).
    CommandKind,
    Definition,
    /// The type of an argument's value. The span is kept.
    Argument,
    /// A column, a table or a JSON field. The record is kept.
    Field,
}

/// How many records each addition has touched.
#[derive(Default)]
pub(super) struct Unknown(BTreeMap<Addition, u64>);

impl Unknown {
    pub fn count(&mut self, addition: Addition, records: usize) {
        if records > 0 {
            *self.0.entry(addition).or_default() += records as u64;
        }
    }

    pub fn add(&mut self, other: Self) {
        for (addition, count) in other.0 {
            *self.0.entry(addition).or_default() += count;
        }
    }

    /// Lost events make a profile incomplete. A lost detail is only noted.
    pub fn notices(&self) -> Vec<Notice> {
        self.0.iter().map(|(&addition, &count)| notice(addition, count)).collect()
    }
}

fn notice(addition: Addition, count: u64) -> Notice {
    const REMEDY: &str = "unknown to this build (update gpuscope)";
    let dropped = |what: &str| Notice::Dropped { count, cause: format!("{what} is {REMEDY}") };
    let note =
        |what: &str| Notice::Note { text: format!("{} {what} {REMEDY}", text::count(count)) };
    match addition {
        Addition::Block(kind) => dropped(&format!("their kind of block, {kind},")),
        Addition::Event => dropped("their kind or outcome"),
        Addition::CommandKind => note("commands count as \"other\", because their kind is"),
        Addition::Definition => note("definitions were skipped, because their type is"),
        Addition::Argument => note("arguments of ranges were skipped, because their type is"),
        Addition::Field => note("records were read without some fields, which are"),
    }
}
