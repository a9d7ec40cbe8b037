//! Registers a code object with a profiler.

use super::{CodeObject, Program};
use crate::embed::Profiler;

impl Profiler {
    /// Registers a program whose kernels, and their resources, are those of a code object.
    pub fn load(&self, object: CodeObject) -> Program {
        self.program_with_symbols(object.program, object.kernels)
    }
}
