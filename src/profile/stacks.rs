//! Interns call stacks, so that a command names its whole stack with one id.

use foldhash::HashMap;

use super::{Batch, Definition, Frame, FrameId, LabelId, Stack, StackId};

/// Gives equal frames and equal stacks one id, and defines each the first time that it is seen.
///
/// An [`ActivitySource`](super::ActivitySource) keeps one for a whole profile.
#[derive(Debug, Default)]
pub struct StackInterner {
    frames: HashMap<(LabelId, LabelId, u32), FrameId>,
    stacks: HashMap<(StackId, FrameId), StackId>,
}

impl StackInterner {
    /// The frame at `line` of `file`, in `function`.
    pub fn frame(
        &mut self,
        function: LabelId,
        file: LabelId,
        line: u32,
        batch: &mut Batch,
    ) -> FrameId {
        let id = FrameId(self.frames.len() as u32 + 1);
        *self.frames.entry((function, file, line)).or_insert_with(|| {
            batch.definitions.push(Definition::Frame(Frame { id, function, file, line }));
            id
        })
    }

    /// The stack in which `prefix` has called `frame`. The outermost frame has `StackId(0)`.
    pub fn stack(&mut self, prefix: StackId, frame: FrameId, batch: &mut Batch) -> StackId {
        let id = StackId(self.stacks.len() as u32 + 1);
        *self.stacks.entry((prefix, frame)).or_insert_with(|| {
            batch.definitions.push(Definition::Stack(Stack { id, frame, prefix }));
            id
        })
    }
}
