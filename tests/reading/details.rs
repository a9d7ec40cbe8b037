//! Parents, arguments and stacks last from the sink to each export.

use std::path::{Path, PathBuf};

use gpuscope::profile::*;
use serde_json::{Value, json};

use crate::build::{Build, PID, T0};
use crate::{export, folder, list, pick, rows, traces};

/// A step that holds an operator, which launches a kernel. Labels are numbered from `first_label`.
fn detailed(path: &Path, file: &str, first_label: u32) -> PathBuf {
    let mut build = Build::new();
    let mut next = first_label..;
    let [step, operator, seq, sizes, scale, main, forward, file] =
        ["step", "aten::addmm", "seq", "sizes", "scale", "main", "forward", file].map(|text| {
            let id = LabelId(next.next().unwrap());
            build.define(Definition::Label(LabelInfo { id, text: text.into() }));
            id
        });
    let mut stacks = StackInterner::default();
    let mut stack = StackId(0);
    for (function, line) in [(main, 40), (forward, 23)] {
        let frame = stacks.frame(function, file, line, &mut build.records);
        stack = stacks.stack(stack, frame, &mut build.records);
    }
    build.run(1, "gemm", 2000, 3000).stack = stack;

    let mut ranges = OpenRanges::default();
    let key = RangeKey::Pushed { thread: PID, domain: 0 };
    ranges.begin(key, step, PID, T0 + 1000);
    let inner = ranges.begin(key, operator, PID, T0 + 1400);
    inner.stack = stack;
    inner.arguments = vec![
        Argument::new(seq, 7_u64),
        Argument::new(sizes, "[[2, \"3\"]]"),
        Argument::new(scale, 0.5),
        Argument::new(seq, -1),
    ];
    for (label, end) in [(operator, 1700), (step, 4000)] {
        let range = ranges.end(key).unwrap();
        build.records.spans.push(range.into_span(ProcessId(1), label, T0 + end));
    }
    build.save(path, &format!("{first_label}.gscope"))
}

fn arguments() -> Value {
    json!({"seq": 7, "sizes": "[[2, \"3\"]]", "scale": 0.5, "seq #2": -1})
}

fn stack(file: &str) -> Value {
    json!([
        {"function": "forward", "file": file, "line": 23},
        {"function": "main", "file": file, "line": 40},
    ])
}

#[test]
fn they_survive_a_merge_and_a_new_file() {
    let folder = folder();
    let (first, second) = (detailed(folder.path(), "a.py", 1), detailed(folder.path(), "b.py", 3));
    let merged = export(&[&first, &second], "gscope", &[]);
    assert_eq!(
        pick(&rows(&[&merged], "span", &[]), &["name", "id", "parent", "arguments", "stack"]),
        json!([
            ["aten::addmm", 2, 1, arguments(), stack("a.py")],
            ["step", 1, null, null, null],
            ["aten::addmm", 2, 1, arguments(), stack("b.py")],
            ["step", 1, null, null, null],
        ])
    );
    assert_eq!(
        pick(&rows(&[&merged], "command", &[]), &["stack"]),
        json!([[stack("a.py")], [stack("b.py")]])
    );
}

#[test]
fn a_chrome_trace_has_a_ranges_arguments() {
    let folder = folder();
    let trace = export(&[&detailed(folder.path(), "a.py", 1)], "chrome", &[]);
    let trace: Value = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    let spans = list(&trace["traceEvents"]).iter().filter(|event| event["cat"] == "span");
    let mut arguments = arguments();
    arguments["line"] = "a.py:23".into();
    arguments["stack"] = "a.py:23 in forward\na.py:40 in main".into();
    assert_eq!(pick(spans, &["name", "args"]), json!([["step", {}], ["aten::addmm", arguments]]));
}

#[test]
#[ignore = "needs perfetto-sql"]
fn perfetto_reads_a_ranges_arguments() {
    let folder = folder();
    let trace = export(&[&detailed(folder.path(), "a.py", 1)], "perfetto", &[]);
    let sql = "select replace(display_value, char(10), ' < ') from slice join args using (arg_set_id) \
               where name = 'aten::addmm' and key like 'debug.%' order by 1";
    let place = ["a.py:23", "a.py:23 in forward < a.py:40 in main"];
    assert_eq!(
        traces::query(&trace, [sql]),
        [["-1", "0.5", "7", "[[2, \"3\"]]", place[0], place[1]]]
    );
}

#[test]
fn a_stack_that_calls_itself_ends() {
    let folder = folder();
    let mut build = Build::new();
    let (id, frame) = (StackId(1), FrameId(1));
    build.define(Definition::Frame(Frame { id: frame, line: 3, ..Frame::default() }));
    build.define(Definition::Stack(Stack { id, frame, prefix: id }));
    build.run(1, "gemm", 2000, 3000).stack = id;
    let commands = rows(&[&build.save(folder.path(), "loop.gscope")], "command", &[]);
    assert_eq!(commands[0]["stack"], json!([{"function": null, "file": null, "line": 3}]));
}
