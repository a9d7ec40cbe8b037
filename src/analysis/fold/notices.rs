//! Keeps the notices of a long job few, and its losses counted.

use super::keeping::Keeping;
use crate::profile::Notice;

/// So many of the first notices stay, and so many of the last.
const KEPT_AT_EACH_END: usize = 200;

pub fn bounded(mut notices: Vec<Notice>, keeping: &Keeping) -> Vec<Notice> {
    for notice in &mut notices {
        if let Notice::Paused(pause) = notice
            && !keeping.meets(pause.begin_ns, pause.end_ns)
        {
            *notice = Notice::Note {
                text: "recording was also paused in the time that is folded".into(),
            };
        }
    }
    Notice::merge(&mut notices);
    let middle = KEPT_AT_EACH_END..notices.len().saturating_sub(KEPT_AT_EACH_END);
    for notice in notices.get_mut(middle).unwrap_or_default() {
        match notice {
            Notice::Dropped { cause, .. } | Notice::Incomplete { cause } => {
                *cause = "further causes, too many to list".into();
            }
            Notice::Note { text } => *text = "there were further notes, too many to list".into(),
            Notice::Excluded { .. } | Notice::Paused(_) => {}
        }
    }
    Notice::merge(&mut notices);
    notices
}
