//! A Python program's stacks, under HIP's own frame.

use crate::lines::{assert_stacks_are_pythons_own, script_in};
use crate::rig::{RIG, built};

#[test]
#[ignore = "needs the HIP suite"]
fn each_command_has_its_python_stack_and_then_its_hip_call() {
    let python = built("iree/bin/python");
    let run = RIG.run(&[], &[python.to_str().unwrap(), "lines.py", "hip", "stacks"]);
    script_in(run.folder.path());
    let run = run.succeed();
    assert_stacks_are_pythons_own(&run);
    let catalog = run.profile().catalog;
    let innermost = catalog.frames_of(run.records().commands[0].stack).next().unwrap();
    assert_eq!(catalog.labels[&innermost.function].text, "hipMemsetAsync");
}
