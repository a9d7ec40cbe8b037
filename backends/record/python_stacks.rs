//! Turns the agent's Python stacks and samples into records.

use super::output::Output;
use super::protocol::messages::{PythonSample, PythonStack};
use crate::profile::{Span, SpanKind};

pub(super) fn define(stack: &PythonStack, output: &mut Output<'_>) {
    let function = output.label(&stack.function);
    let file = output.label(&stack.file);
    let frame = output.frame(function, file, stack.line as u32);
    let id = output.call(output.stack(stack.prefix), frame);
    output.process.stacks.python.insert(stack.id, (id, function));
    output.process.stacks.python_callers.insert(stack.id, (stack.prefix, frame));
}

pub(super) fn add_sample(sample: &PythonSample, output: &mut Output<'_>) {
    let Some(&(stack, label)) = output.process.stacks.python.get(&sample.stack) else { return };
    output.batch.spans.push(Span {
        kind: SpanKind::Sample,
        label,
        process: output.process.id,
        thread: sample.thread as u32,
        begin_ns: sample.begin_ns,
        end_ns: sample.end_ns,
        stack,
        ..Span::default()
    });
}
