//! A stack as a short text, for the formats that repeat it in every row.

use crate::analysis::ProfileCatalog;
use crate::analysis::join::{Join, Layer};
use crate::profile::captured::{INPUTS_FILE, MODULE_FILE, OPERATOR_FILE};
use crate::profile::{Frame, StackId};

/// It also ends a damaged file's stack that is its own caller.
const MOST_FRAMES: usize = 4096;
const MOST_ROWS: usize = 64;
const LEFT_OUT: &str = "…";
/// What a graph's node keeps in its stack for other columns.
const NO_FRAMES: [&str; 3] = [MODULE_FILE, OPERATOR_FILE, INPUTS_FILE];

/// The innermost line of the user's own code.
pub fn line(stack: StackId, join: &Join) -> Option<&str> {
    join.tree(Layer::Line).name(join.line_of(stack))
}

/// One frame a row, innermost first: the user's own, those that they call, and the innermost. A
/// framework's other frames would make it ten times as long.
pub fn stack(stack: StackId, catalog: &ProfileCatalog, join: &Join) -> Option<String> {
    let is_own = |id: StackId| {
        catalog.stacks.get(&id).is_some_and(|it| join.line_of(id) != join.line_of(it.prefix))
    };
    let callers =
        std::iter::successors(catalog.stacks.get(&stack), |it| catalog.stacks.get(&it.prefix));
    let mut rows: Vec<String> = Vec::new();
    for caller in callers.take(catalog.stacks.len().min(MOST_FRAMES)) {
        let Some(frame) = catalog.frames.get(&caller.frame) else { break };
        if catalog.text_of(frame.file).is_some_and(|file| NO_FRAMES.contains(&file)) {
            continue;
        }
        let is_shown = rows.is_empty() || is_own(caller.id) || is_own(caller.prefix);
        if is_shown && rows.len() < MOST_ROWS {
            rows.push(describe(frame, catalog));
        } else if rows.last().is_some_and(|row| row != LEFT_OUT) {
            rows.push(LEFT_OUT.into());
        }
    }
    if rows.is_empty() {
        return None;
    }
    Some(rows.join("\n"))
}

/// Such as `train.py:23 in step`. A function of an API has no file.
fn describe(frame: &Frame, catalog: &ProfileCatalog) -> String {
    let function = catalog.text_of(frame.function).unwrap_or("unnamed");
    let Some(file) = catalog.text_of(frame.file) else { return function.into() };
    let file = file.rsplit_once("-packages/").map_or(file, |(_, in_package)| in_package);
    format!("{}:{} in {function}", file.strip_prefix("./").unwrap_or(file), frame.line)
}
