//! Files of later releases, written here as `docs/file-format.md` lays them out.

use gpuscope::ErrorKind;
use gpuscope::profile::*;
use gpuscope::store::ProfileFile;

use crate::blocks::{frame, plain_block};

const BEGIN: u8 = 1;
const DEFINITIONS: u8 = 2;
const SPANS: u8 = 3;
const MEMORY: u8 = 4;
const COMMANDS: u8 = 5;
const NOTICES: u8 = 9;
const END: u8 = 10;

/// A table with no prediction, and all eight planes.
fn table<const N: usize>(rows: &[[u64; N]]) -> Vec<u8> {
    let mut bytes = (rows.len() as u32).to_le_bytes().to_vec();
    bytes.push(N as u8);
    for column in 0..N {
        let planes = if rows.iter().all(|row| row[column] == 0) { 0 } else { 8 };
        bytes.extend([0, 0, 0, planes]);
        bytes.extend(rows[0][column].to_le_bytes());
        for plane in 0..planes {
            bytes.extend(rows[1..].iter().map(|row| ((row[column] * 2) >> (8 * plane)) as u8));
        }
    }
    bytes
}

fn play(blocks: &[Vec<u8>]) -> MemorySink {
    let mut sink = MemorySink::new();
    ProfileFile::from_bytes("x", frame(&blocks.concat())).unwrap().play(&mut sink).unwrap();
    sink
}

/// The records of a file that has this one block between its beginning and its end.
fn read(kind: u8, records: usize, content: &[u8]) -> Batch {
    let block = plain_block(kind, records, content);
    play(&[plain_block(BEGIN, 1, b"{}"), block, plain_block(END, 1, b"{}")]).records()
}

/// Each notice, and whether it makes the profile incomplete.
#[track_caller]
fn assert_told(records: &Batch, expected: &[(&str, bool)]) {
    let shorten = |notice: &Notice| {
        notice.to_string().replace("unknown to this build (update gpuscope)", "new")
    };
    let told: Vec<_> = records.notices.iter().map(|it| (shorten(it), it.is_loss())).collect();
    assert_eq!(
        told,
        expected.iter().map(|&(text, is_loss)| (text.into(), is_loss)).collect::<Vec<_>>()
    );
}

#[test]
fn missing_columns_are_zero() {
    let records = read(SPANS, 2, &table(&[[1, 2, 3, 4, 5], [2, 2, 3, 4, 6]]));
    let span = &records.spans[1];
    assert_eq!((span.kind, span.begin_ns, span.end_ns, span.id), (SpanKind::Call, 6, 0, SpanId(0)));
    assert_told(&records, &[]);
}

#[test]
fn further_columns_are_skipped_and_told_unless_they_are_empty() {
    let records = read(MEMORY, 2, &table(&[[0, 1, 1, 9, 64, 5, 0], [1, 1, 1, 9, 64, 6, 77]]));
    assert_eq!((records.memory[1].bytes, records.memory[1].host_ns), (64, 6));
    assert_told(&records, &[("2 records were read without some fields, which are new", false)]);
    assert_told(&read(MEMORY, 1, &table(&[[0, 1, 1, 9, 64, 5, 0]])), &[]);
}

#[test]
fn further_tables_are_skipped_and_told() {
    let none = table::<0>(&[]);
    let content = [table(&[[0, 1, 1, 7, 5, 6]]), none.clone(), none, table(&[[1, 2]])].concat();
    let records = read(SPANS, 1, &content);
    assert_eq!(records.spans[0].end_ns, 6);
    assert_told(&records, &[("1 records were read without some fields, which are new", false)]);
}

#[test]
fn a_new_kind_of_command_is_other_and_a_new_outcome_is_dropped() {
    let shapes = table(&[[1, 7, 0, 200], [1, 7, 99, 1], [1, 7, 0, 1]]);
    let times = table(&[[0, 1], [1, 2], [2, 3], [1, 4]]);
    let records = read(COMMANDS, 4, &[shapes, times].concat());
    let kept: Vec<_> = records.commands.iter().map(|it| (it.id, it.work.kind)).collect();
    assert_eq!(kept, [(1, CommandKind::Other), (3, CommandKind::ReadBuffer)]);
    assert_told(
        &records,
        &[
            ("dropped 2 records: their kind or outcome is new", true),
            ("1 commands count as \"other\", because their kind is new", false),
        ],
    );
}

#[test]
fn a_new_kind_of_span_or_argument_costs_only_itself() {
    let spans = table(&[[50, 1], [0, 2]]);
    let arguments = table(&[[0, 3, 0, 11], [1, 3, 40, 12], [1, 4, 3, 0]]);
    let records = read(SPANS, 2, &[spans, arguments, table(&[[2]]), b"hi".to_vec()].concat());
    let arguments = vec![Argument::new(LabelId(4), "hi")];
    assert_eq!(records.spans, [Span { label: LabelId(2), arguments, ..Span::default() }]);
    assert_told(
        &records,
        &[
            ("dropped 1 records: their kind or outcome is new", true),
            ("1 arguments of ranges were skipped, because their type is new", false),
        ],
    );
}

#[test]
fn new_definitions_and_fields_are_counted_and_are_no_damage() {
    let lines = br#"{"type":"nebula","id":1}
{"type":"label","id":1,"text":"step","colour":"red"}
{"type":"nebula","id":2}
{"type":"label","id":2}
"#;
    let records = read(DEFINITIONS, 4, lines);
    assert_eq!(records.definitions.len(), 2);
    assert_told(
        &records,
        &[
            ("2 definitions were skipped, because their type is new", false),
            ("1 records were read without some fields, which are new", false),
        ],
    );
}

#[test]
fn a_known_definition_that_is_malformed_is_still_damage() {
    let records =
        read(DEFINITIONS, 2, b"{\"type\":\"nebula\"}\n{\"type\":\"label\",\"id\":\"x\"}\n");
    let [Notice::Dropped { count: 2, cause }] = &records.notices[..] else { panic!("{records:?}") };
    assert!(cause.contains("cannot be read"), "{cause}");
}

#[test]
fn a_new_notice_is_shown_as_it_is_and_may_be_a_loss() {
    let records = read(
        NOTICES,
        2,
        b"{\"type\":\"untraced\",\"pid\":7}\n{\"type\":\"note\",\"text\":\"hi\"}\n",
    );
    let shown = r#"incomplete: a notice is new: {"type":"untraced","pid":7}"#;
    assert_told(&records, &[(shown, true), ("hi", false)]);
}

#[test]
fn a_new_kind_of_block_is_counted_unless_it_only_repeats_others() {
    assert_told(
        &read(11, 5, b"?"),
        &[("dropped 5 records: their kind of block, 11, is new", true)],
    );
    assert_told(&read(200, 5, b"?"), &[]);
}

#[test]
fn a_new_family_and_a_new_kind_of_error_keep_the_rest_of_their_blocks() {
    let begin = br#"{"families":"QUEUE_EVENTS | ZONES","name":"app"}"#;
    let end = br#"{"error":{"kind":"on_fire","message":"smoke"},"weather":{"wind":3}}"#;
    let sink = play(&[plain_block(BEGIN, 1, begin), plain_block(END, 1, end)]);
    let error = sink.ending().unwrap().error.unwrap();
    assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Internal, "smoke"));
    assert_told(
        &sink.records(),
        &[("2 records were read without some fields, which are new", false)],
    );
    let info = gpuscope::analysis::Profile::read(sink).unwrap().info;
    assert_eq!((info.families, &*info.name), (Families::QUEUE_EVENTS, "app"));
}
