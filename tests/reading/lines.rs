//! How each output shows the lines of a Python program.

use gpuscope::profile::*;
use serde_json::json;

use crate::build::{Build, MAIN, T0};
use crate::{folder, list, pick, report};

const MS: u64 = 1_000_000;

/// A program whose loop is at train.py:30.
struct Script {
    build: Build,
    stacks: StackInterner,
}

impl Script {
    fn new() -> Self {
        Self { build: Build::new(), stacks: StackInterner::default() }
    }

    /// The frames inside the loop, outermost first.
    fn stack(&mut self, frames: &[(&str, &str, u32)]) -> StackId {
        let mut stack = StackId(0);
        for &(function, file, line) in [("<module>", "./train.py", 30)].iter().chain(frames) {
            let (function, file) = (self.build.label(function), self.build.label(file));
            let frame = self.stacks.frame(function, file, line, &mut self.build.records);
            stack = self.stacks.stack(stack, frame, &mut self.build.records);
        }
        stack
    }

    /// A kernel from a line of `step`, by way of a library.
    fn launch(&mut self, line: u32, name: &str, start: u64, end: u64) -> &mut Command {
        let library = "~/env/lib/python3.12/site-packages/cl.py";
        let inner = [("call", library, 1), ("check", library, 2), ("enqueue", library, 3)];
        let stack = self.stack(&[&[("step", "./train.py", line)], &inner[..]].concat());
        let command = self.build.launch(MAIN, name, start - 1000, start, end);
        command.stack = stack;
        command
    }

    /// The host is at a line of `step`.
    fn stay(&mut self, line: u32, begin: u64, end: u64) {
        let stack = self.stack(&[("step", "./train.py", line)]);
        self.build.span(SpanKind::Sample, MAIN, "step", begin, end);
        self.build.records.spans.last_mut().unwrap().stack = stack;
    }
}

/// Kernels of 1 ms from line 12. Between them the host is at line 10 for 60 ms and at 11 for 39.
fn stalled() -> Build {
    let mut script = Script::new();
    script.launch(12, "first", MS, 2 * MS);
    script.stay(10, 2 * MS, 62 * MS);
    script.stay(11, 62 * MS, 101 * MS);
    script.launch(12, "second", 101 * MS, 102 * MS);
    script.build
}

#[test]
fn a_window_that_begins_or_ends_in_a_stall_keeps_its_part_and_its_line() {
    let folder = folder();
    let path = stalled().save(&folder, "a.gscope");
    let within = |from: u64, to: u64| {
        let [from, to] = [from, to].map(|ms| format!("@{}", T0 + ms * MS));
        report(&[&path], &["--from", &from, "--to", &to])
    };
    for (from, to, line, idle_ms, busy_ms) in
        [(0, 30, 10, 28, 1), (70, 200, 11, 31, 1), (20, 30, 10, 10, 0), (60, 80, 11, 20, 0)]
    {
        let (report, line) = (within(from, to), format!("train.py:{line}"));
        let gaps = pick(list(&report["gaps"]), &["after", "before", "duration_ns", "line"]);
        assert_eq!(gaps, json!([["first", "second", idle_ms * MS, line]]));
        let devices = pick(list(&report["devices"]), &["busy_ns", "idle_ns", "unknown_ns"]);
        assert_eq!(devices, json!([[busy_ms * MS, idle_ms * MS, 0]]));
        assert_eq!(report["idle"][0]["line"], line);
        assert!(report["findings"][0]["text"].as_str().unwrap().contains(&line));
    }
    for (from, to) in [(0, 1), (102, 200)] {
        assert_eq!(within(from, to)["devices"], json!([]));
    }
}
