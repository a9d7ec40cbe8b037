//! Programs, the kernels in them, and the files that they come in.
//!
//! A [`Kernel`] tells which [`Program`] it came from, and keeps that program alive. Each dispatch
//! in a profile leads to both, so equal names from two programs stay distinct.
//!
//! ```
//! let profiler = gpuscope::Profiler::new();
//! let program = profiler.program("blas");
//! let kernel = program.kernel("saxpy")?;
//! assert_eq!(kernel.program(), &program);
//! drop(program);
//! assert_eq!(kernel.program().info().name, "blas");
//! # Ok::<(), gpuscope::Error>(())
//! ```

#[cfg(feature = "code-objects")]
mod code;
#[cfg(any(feature = "code-objects", feature = "record"))]
pub(crate) mod descriptor;
mod listing;
mod load;

#[cfg(feature = "code-objects")]
pub use code::{CodeFile, limits};
pub use listing::CodeObject;

pub use crate::embed::{Kernel, KernelSymbol, Program};
