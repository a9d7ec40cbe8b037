//! The arguments that PyTorch's `emit_nvtx` writes into the name of each range.
//!
//! It names them like `aten::addmm, seq = 7, op_id = 31, sizes = [[8], [4, 8]]`. Kept as they are,
//! millions of ranges would each have a name of their own.

use crate::backends::record::output::Output;
use crate::profile::{Argument, ArgumentValue};

/// Any other key is part of a name that someone chose, such as `conv, layer = 3`.
const KEYS: [&str; 5] = ["seq", "stashed seq", "op_id", "sizes", "input_op_ids"];

/// Takes the arguments off the end of `name`.
pub(super) fn split_off(name: &mut String, output: &mut Output<'_>) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some((before, value)) = name.rsplit_once(" = ")
        && let Some((rest, key)) = before.rsplit_once(", ")
        && KEYS.contains(&key)
    {
        arguments.push(Argument::new(output.label(key), value_of(value)));
        name.truncate(rest.len());
    }
    arguments.reverse();
    arguments
}

fn value_of(text: &str) -> ArgumentValue {
    match text.parse::<i64>() {
        Ok(number) => number.into(),
        Err(_) => text.into(),
    }
}
