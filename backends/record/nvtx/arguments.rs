//! The arguments that PyTorch's `emit_nvtx` writes into the name of each range.
//!
//! It names them like `aten::addmm, seq = 7, op_id = 31, sizes = [[8], [4, 8]]`. Kept as they are,
//! millions of ranges would each have a name of their own.

use crate::backends::record::output::Output;
use crate::profile::{Argument, ArgumentValue, split_last_argument};

/// Takes the arguments off the end of `name`.
pub(super) fn split_off(name: &mut String, output: &mut Output<'_>) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some((rest, key, value)) = split_last_argument(name) {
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
