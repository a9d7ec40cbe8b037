//! How the stack of a graph's node says in which modules and operators it was captured.
//!
//! It is the stack of the graph's launch, a frame that parts the two, the Python stack of the capture,
//! and then a frame for each module and operator. So it needs no span, and holds in a profile that
//! begins long after the capture.

/// It follows the stack of the launch.
pub const CAPTURE_FILE: &str = "<graph>";
/// The function is a module's path. The line is 1 in the first node of a call.
pub const MODULE_FILE: &str = "<nn.Module>";
/// The function is an operator's name. The line is as for a module.
pub const OPERATOR_FILE: &str = "<operator>";
/// It follows its operator. The function is the shapes, the types and the settings.
pub const INPUTS_FILE: &str = "<inputs>";
/// It stands between those three.
pub const INPUTS_SEPARATOR: &str = ";";
