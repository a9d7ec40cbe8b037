//! Input past a limit is refused by name, and lengths that lie cost nothing, under the caps.

use std::fs::{self, File};
use std::path::Path;

use crate::blocks::{self, block, file_header, plain_block};
use crate::common::{capped, failure, json};
use crate::readers::{INPUT, arguments};
use crate::seeds::gzipped;

const DEFINITIONS: u8 = 2;
const COMMANDS: u8 = 5;
const COUNTERS: u8 = 6;

const FIXTURE_HEADER: &str = r#"{"gpuscope_fixture":1,"origin":"synthetic","about":"a test"}"#;
const LIST: &str = "counters list --arch gfx942 --defs {}";
const EVALUATE: &str = "counters eval --arch gfx942 --defs @counters/counter_defs.yaml {} --all";

/// `content`, and then zeros up to `length` that take no room on the disk.
fn sparse(content: impl AsRef<[u8]>, length: u64) -> impl Fn(&Path) {
    move |path| {
        fs::write(path, &content).unwrap();
        let file = File::options().write(true).open(path).unwrap();
        file.set_len(length.max(content.as_ref().len() as u64)).unwrap();
    }
}

fn file(content: impl AsRef<[u8]>) -> impl Fn(&Path) {
    sparse(content, 0)
}

fn endless(path: &Path) {
    std::os::unix::fs::symlink("/dev/zero", path).unwrap();
}

#[track_caller]
fn assert_refused(command: &str, make: impl Fn(&Path), cause: &str) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(INPUT);
    make(&path);
    let errors = failure(capped().args(arguments(command, &path)), 1);
    assert!(errors.contains(path.to_str().unwrap()) && errors.contains(cause), "{errors}");
}

/// The notices of a profile that is read as far as it can be.
fn notices(content: Vec<u8>) -> String {
    let input = tempfile::NamedTempFile::new().unwrap();
    fs::write(&input, content).unwrap();
    let report = json(capped().args(arguments("report {} --format json", input.path())));
    assert_eq!(report["complete"], false);
    report["notices"].to_string()
}

/// A table of `rows` rows of zeros, which takes no room for any of them.
fn table(rows: u32, columns: u8) -> Vec<u8> {
    [&rows.to_le_bytes()[..], &[columns], &vec![0; 12 * usize::from(columns)]].concat()
}

#[test]
fn a_profile_whose_lengths_lie_loses_only_those_blocks() {
    let with = |block: Vec<u8>| notices([file_header(), block].concat());
    assert!(
        with(block(COMMANDS, 0, u32::MAX, u32::MAX, &[0; 9])).contains("claims to hold 4294967295")
    );
    assert!(with(block(COMMANDS, 0, 1, 60 << 20, &[0; 9])).contains("claims to hold 62914560"));

    let framed = |kind, content: &[u8]| notices(blocks::frame(&plain_block(kind, 1, content)));
    assert!(framed(COMMANDS, &table(u32::MAX, 12)).contains("its table is malformed"));
    assert!(framed(COUNTERS, &table(65_537, 5)).contains("its table is malformed"));
    let nested = format!(r#"{{"type":"attachment","content":{}"#, "[".repeat(60_000));
    assert!(framed(DEFINITIONS, nested.as_bytes()).contains("recursion limit"));
}

#[test]
fn a_profile_past_a_limit_is_refused() {
    assert_refused("report {}", endless, "not a regular file");

    // Only the headers are read, so the payloads need not be real.
    let full = block(DEFINITIONS, 0, 1, 64 << 20, &vec![0; 264_000]);
    assert_refused(
        "report {}",
        file([file_header(), full.repeat(257)].concat()),
        "limit of 16 GiB",
    );
}

#[test]
fn a_fixture_past_a_limit_is_refused() {
    assert_refused("replay {}", sparse(FIXTURE_HEADER, (4 << 30) + 1), "at most 4 GiB");
    assert_refused(
        "replay {}",
        sparse(format!("{FIXTURE_HEADER}\n"), 1 << 30),
        ":2: a line holds at most 64 MiB",
    );
    assert_refused("topo --replay {}", endless, ":1: a line holds at most 64 MiB");

    let line = |query: &str, reply: &str| {
        format!(r#"{{"channel":"session","query":"{query}","reply":{reply}}}"#)
    };
    let nested = ["[", "]"].map(|bracket| bracket.repeat(100_000)).concat();
    let step =
        format!(r#"{{"add":{{"definitions":[{{"type":"attachment","content":{nested}}}]}}}}"#);
    let begin = line("begin", r#"{"families":""}"#);
    let text = [FIXTURE_HEADER.into(), line("setup", "{}"), begin, line("step", &step)].join("\n");
    assert_refused("replay {}", file(text), ":4: the reply: recursion limit");
}

#[test]
fn an_ireeprof_past_a_limit_is_refused() {
    let file_with = |kind: &str, name_bytes: u32, payload_bytes: u64, payload: &[u8]| {
        let (kind, mut frame) = (format!("application/vnd.iree.hal.profile.{kind}"), [0; 104]);
        let total = 104 + kind.len() as u64 + u64::from(name_bytes) + payload_bytes;
        frame[..16].copy_from_slice([total, payload_bytes].map(u64::to_le_bytes).as_flattened());
        frame[56..68].copy_from_slice(
            [104, kind.len() as u32, name_bytes].map(u32::to_le_bytes).as_flattened(),
        );
        frame[100] = 2;
        [&b"IRPF\x01\0\x06\0\x18"[..], &[0; 15], &frame, kind.as_bytes(), payload].concat()
    };
    let long_name = file_with("session", u32::MAX, 0, &[]);
    assert_refused("report {}", sparse(long_name, 1 << 33), "the frame at byte 24 has");
    let long_record = file_with("dispatch-events", 0, 1 << 32, &u32::MAX.to_le_bytes());
    assert_refused("report {}", sparse(long_record, 1 << 33), "is over 4194304 bytes");
    assert!(notices(file_with("dispatch-events", 0, 1 << 62, &[88, 0, 0, 0])).contains("cut off"));
}

/// A torch.profiler trace with one event for each number.
fn trace_of(count: u64, event: impl Fn(u64) -> String) -> impl Fn(&Path) {
    file(format!("[{}]", Vec::from_iter((0..count).map(event)).join(",")))
}

#[test]
fn a_trace_past_a_limit_is_refused() {
    let report = "report {}";
    let value = "a value is over the limit of 16 MiB";
    assert_refused(
        report,
        sparse(r#"{"traceEvents":[{"name":""#, 1 << 40),
        &format!("byte 16: {value}"),
    );
    assert_refused(report, file(format!(r#"[{{"x":{}"#, "[".repeat(17 << 20))), value);
    let bomb = [gzipped(br#"[{"name":""#), gzipped(&vec![b'x'; 1 << 20]).repeat(4096)].concat();
    assert_refused(report, file(bomb), value);
    let header = "Kind,Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\nK,1,";
    assert_refused(report, sparse(header, 1 << 40), ":2: a row is longer than the limit of 16 MiB");

    let kernel = |pid, tid| format!(r#"{{"cat":"kernel","pid":{pid},"tid":{tid},"ts":1,"dur":1}}"#);
    assert_refused(report, trace_of(65_537, |tid| kernel(0, tid)), "limit of 65,536 streams");
    assert_refused(report, trace_of(4097, |pid| kernel(pid, 0)), "limit of 4,096 devices");
    let operator = |tid| format!(r#"{{"cat":"cpu_op","tid":{tid},"ts":1,"dur":1}}"#);
    assert_refused(report, trace_of(65_537, operator), "limit of 65,536 threads");
    let nested =
        |event: &'static str| move |index| if index == 0 { kernel(0, 0) } else { event.into() };
    let module = r#"{"cat":"python_function","name":"nn.Module: M","ts":1,"dur":1}"#;
    assert_refused(report, trace_of(258, nested(module)), "limit of 256 modules");
    let operator = r#"{"cat":"cpu_op","ts":1,"dur":1}"#;
    assert_refused(
        report,
        trace_of((1 << 19) + 2, nested(operator)),
        "limit of 262,144 events that overlap",
    );
}

#[test]
fn definitions_past_a_limit_are_refused() {
    assert_refused(LIST, endless, "16 MiB");
    assert_refused(LIST, sparse("", 1 << 40), "16 MiB");
    assert_refused(
        LIST,
        file(format!("M: {{architectures: {{}}, x: {}", "[".repeat(1 << 20))),
        ":1: ",
    );

    // Each line is ten times the one before it.
    let alias = |level: u32| {
        format!("  x{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(10))
    };
    let aliases = format!(
        "M:\n  architectures: {{}}\n  x0: &a0 [x]\n{}",
        String::from_iter((1..12).map(alias))
    );
    assert_refused(LIST, file(aliases), "the limit of 1000000");
}

#[test]
fn results_past_a_limit_are_refused() {
    assert_refused(EVALUATE, endless, "no header");
    assert_refused(
        EVALUATE,
        sparse("Kernel_Name,A\nk,", 1 << 40),
        ":2: a row is longer than the limit of 16 MiB",
    );
    assert_refused(
        EVALUATE,
        file(format!("Kernel_Name,A\nk{}", ",".repeat(8 << 20))),
        ":2: more than the limit of 262144 columns",
    );
    let circle = |path: &Path| {
        fs::create_dir(path).unwrap();
        (0..200).for_each(|link| {
            std::os::unix::fs::symlink(".", path.join(format!("{link}"))).unwrap()
        });
    };
    assert_refused(EVALUATE, circle, "it holds no counters");
}
