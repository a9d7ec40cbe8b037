//! The `.gscope` file: what goes in comes out, and damage is told.

use std::io::{self, Write};

use gpuscope::ErrorKind;
use gpuscope::analysis::{Profile, Report, ReportOptions};
use gpuscope::clock::ClockSample;
use gpuscope::profile::*;
use gpuscope::store::{FileSink, ProfileFile};
use proptest::prelude::*;

use crate::common::seeded;

fn command(id: u64) -> Command {
    let at = id * 1000 + id * id % 97;
    Command {
        id,
        queue: QueueId(1),
        thread: 77,
        work: Work::kernel(KernelId(1), [id % 3 + 1, 0, 0], [1, 0, 0]),
        ticks: Ticks { queued: at + 20, submitted: at + 50, started: at + 400, ended: at + 700 },
        host: HostTimestamps {
            enqueue_begin_ns: at,
            enqueue_end_ns: at + 90,
            seen_done_ns: at + 900,
        },
        ..Command::default()
    }
}

fn every_record() -> Batch {
    let process = ProcessId(1);
    Batch {
        definitions: vec![
            Definition::Clock(Clock {
                id: ClockId(1),
                frequency_hz: Some(1e9),
                ..Clock::default()
            }),
            Definition::Queue(QueueInfo {
                id: QueueId(1),
                clock: ClockId(1),
                ..QueueInfo::default()
            }),
            Definition::Kernel(KernelInfo {
                id: KernelId(1),
                name: "a\"\n</script>".into(),
                ..KernelInfo::default()
            }),
        ],
        spans: vec![Span {
            kind: SpanKind::Wait,
            label: LabelId(1),
            process,
            thread: 3,
            begin_ns: 5,
            end_ns: u64::MAX,
            ..Span::default()
        }],
        memory: vec![MemoryEvent {
            action: MemoryAction::Free,
            process,
            device: DeviceId(0),
            allocation: 9,
            bytes: 64,
            host_ns: 6,
        }],
        commands: (1..=5).map(command).collect(),
        counters: vec![CounterSample {
            series: SeriesId(1),
            queue: QueueId(1),
            command: 2,
            instance: 3,
            value: 1e18,
        }],
        clocks: vec![ClockReading {
            clock: ClockId(1),
            sample: ClockSample {
                device_ticks: 10,
                cpu_ns: 11,
                host_after_ns: 12,
                ..Default::default()
            },
        }],
        metrics: vec![MetricSample { series: SeriesId(2), host_ns: 8, value: -0.25 }],
        notices: vec![Notice::Note { text: "hello".into() }],
    }
}

/// One flush after each batch.
fn file_of(batches: &[Batch]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut sink = FileSink::new("test", &mut bytes);
    sink.begin(&SessionInfo::default()).unwrap();
    for batch in batches {
        batch.chunks().try_for_each(|chunk| sink.write(chunk)).and_then(|()| sink.flush()).unwrap();
    }
    sink.end(&Ending::default()).unwrap();
    bytes
}

fn read(bytes: &[u8]) -> gpuscope::Result<Batch> {
    let mut sink = MemorySink::new();
    ProfileFile::from_bytes("x.gscope", bytes)?.play(&mut sink)?;
    Ok(sink.records())
}

fn commands(ids: std::ops::RangeInclusive<u64>) -> Batch {
    Batch { commands: ids.map(command).collect(), ..Batch::default() }
}

fn three_blocks() -> Vec<u8> {
    file_of(&[commands(1..=10), commands(11..=20), commands(21..=30)])
}

fn block_starts(bytes: &[u8]) -> Vec<usize> {
    (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\xf5BLK")).collect()
}

#[test]
fn every_type_of_record_comes_back() {
    assert_eq!(read(&file_of(&[every_record()])).unwrap(), every_record());
    assert_eq!(read(&file_of(&[commands(1..=70_000)])).unwrap(), commands(1..=70_000));
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_blocks_and_says_so() {
    let bytes = three_blocks();
    let ends_of_command_blocks = &block_starts(&bytes)[2..];
    for length in 0..bytes.len() {
        let records = read(&bytes[..length]).unwrap();
        let whole = ends_of_command_blocks.iter().filter(|&&end| end <= length).count() as u64;
        assert_eq!(records.commands, commands(1..=10 * whole).commands, "cut at {length}");
        assert!(
            matches!(records.notices[..], [Notice::Incomplete { .. }]),
            "cut at {length}: {:?}",
            records.notices
        );
    }
}

#[test]
fn any_flipped_bit_is_reported_and_costs_at_most_one_block() {
    let (bytes, all) = (three_blocks(), commands(1..=30).commands);
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        match read(&damaged) {
            Err(error) => {
                assert!(bit / 8 < 12 && error.to_string().starts_with("x.gscope: "), "{error}")
            }
            Ok(records) => {
                assert!(records.notices.iter().any(Notice::is_loss), "bit {bit} went unnoticed");
                assert!(
                    records.commands.len() >= 20
                        && records.commands.iter().all(|command| all.contains(command))
                );
            }
        }
    }
}

#[test]
fn a_block_that_was_cut_out_is_missed() {
    let mut bytes = three_blocks();
    let starts = block_starts(&bytes);
    bytes.drain(starts[2]..starts[3]);
    let cause = format!("blocks are missing before byte {}", starts[2]);
    assert_eq!(read(&bytes).unwrap().notices, [Notice::Incomplete { cause }]);
}

#[test]
fn other_files_and_newer_versions_are_refused() {
    assert_eq!(
        read(b"name,calls\n").unwrap_err().to_string(),
        "x.gscope: this is not a gpuscope profile"
    );
    let mut newer = three_blocks();
    newer[8] = 3;
    let error = read(&newer).unwrap_err();
    assert_eq!((error.kind(), error.remedy()), (ErrorKind::Unimplemented, Some("update gpuscope")));
}

/// Takes 100 bytes at a time, and fails on every third call.
struct Flaky<'a>(&'a mut Vec<u8>, u32);

impl Write for Flaky<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 += 1;
        if self.1.is_multiple_of(3) && self.1 < 40 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.write(&bytes[..bytes.len().min(100)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_write_that_fails_half_way_can_be_offered_again() {
    let (mut bytes, mut failures) = (Vec::new(), 0);
    let mut sink = FileSink::new("test", Flaky(&mut bytes, 0));
    sink.begin(&SessionInfo::default()).unwrap();
    for first in (1..300).step_by(10) {
        while sink.write(Chunk::Commands(&commands(first..=first + 9).commands)).is_err() {
            failures += 1;
        }
        failures += u32::from(sink.flush().is_err());
    }
    sink.end(&Ending::default()).unwrap();
    assert_eq!((read(&bytes).unwrap(), failures), (commands(1..=300), 13));
}

/// Changes one byte of a block's content, and mends the checksums so that the decoder sees it.
fn with_mutated_block(
    bytes: &[u8],
    block: prop::sample::Index,
    place: prop::sample::Index,
    byte: u8,
) -> Vec<u8> {
    let start = *block.get(&block_starts(bytes));
    let word = |index: usize| {
        u32::from_le_bytes(bytes[start + 4 * index..][..4].try_into().unwrap()) as usize
    };
    let end = start + 28 + word(4);
    let mut raw = lz4_flex::block::decompress(&bytes[start + 28..end], word(3)).unwrap();
    *place.get_mut(&mut raw) = byte;
    let stored = lz4_flex::block::compress(&raw);
    let mut header = bytes[start..start + 16].to_vec();
    header.extend([stored.len() as u32, crc32fast::hash(&stored)].map(u32::to_le_bytes).concat());
    header.extend(crc32fast::hash(&header).to_le_bytes());
    [&bytes[..start], &header, &stored, &bytes[end..]].concat()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_times_come_back(rows in prop::collection::vec(any::<[u64; 9]>(), 1..40), shift in 0..64u32) {
        let commands = rows.iter().map(|row| row.map(|value| value >> shift)).map(|[id, launch, a, b, c, d, e, f, g]| Command {
            id,
            launch,
            ticks: Ticks { queued: a, submitted: b, started: c, ended: d | 1 },
            host: HostTimestamps { enqueue_begin_ns: e, enqueue_end_ns: f, seen_done_ns: g },
            ..command(1)
        });
        let batch = Batch { commands: commands.collect(), ..every_record() };
        let bytes = file_of(std::slice::from_ref(&batch));
        prop_assert_eq!(&read(&bytes).unwrap(), &batch);
        let profile = Profile::read(ProfileFile::from_bytes("x", bytes).unwrap()).unwrap();
        prop_assert_eq!(profile.clock_summaries().unwrap().len(), 1);
        prop_assert_eq!(Report::of(&profile, &ReportOptions::default()).unwrap().commands[0].calls, rows.len() as u64);
    }

    #[test]
    fn a_malformed_block_never_stops_the_reader(block: prop::sample::Index, place: prop::sample::Index, byte: u8) {
        let bytes = with_mutated_block(&file_of(&[every_record(), commands(6..=9)]), block, place, byte);
        let profile = Profile::read(ProfileFile::from_bytes("x", bytes).unwrap()).unwrap();
        profile.clock_summaries().unwrap();
        let report = Report::of(&profile, &ReportOptions::default()).unwrap();
        prop_assert_eq!(report.commands.iter().map(|row| row.calls).sum::<u64>() == 9 || !report.complete, true);
    }
}

fn span_with(arguments: impl IntoIterator<Item = ArgumentValue>) -> Span {
    let names = (1..).map(|number| LabelId(9 - number % 3));
    let arguments = names.zip(arguments).map(|(name, value)| Argument { name, value }).collect();
    Span {
        id: SpanId(u64::MAX),
        parent: SpanId(2),
        stack: StackId(3),
        arguments,
        ..Span::default()
    }
}

#[test]
fn arguments_come_back_in_order_even_if_they_fill_several_blocks() {
    let kinds =
        [u64::MAX.into(), i64::MIN.into(), (-0.5).into(), "".into(), "é\n".into(), "".into()];
    let mut spans = vec![span_with(kinds), span_with([])];
    spans.extend((0..70).map(|_| span_with((0..1000).map(ArgumentValue::Unsigned))));
    spans.extend((0..6).map(|number| span_with([number.to_string().repeat(1 << 20).into()])));
    let commands = vec![Command { stack: StackId(3), ..command(1) }, command(2)];
    let batch = Batch { spans, commands, ..Batch::default() };
    assert!(read(&file_of(std::slice::from_ref(&batch))).unwrap() == batch);
}

#[test]
fn zones_come_back_and_take_a_column_only_where_there_are_any() {
    let mut batch = commands(1..=3);
    let columns_of_shapes = |batch: &Batch| {
        let bytes = file_of(std::slice::from_ref(batch));
        assert!(read(&bytes).unwrap() == *batch);
        let block = bytes.windows(5).position(|it| it == b"\xF5BLK\x05").unwrap();
        // LZ4 opens with a token, and perhaps one more byte of length, before the table's counts.
        let table = block + 29 + usize::from(bytes[block + 28] >= 0xF0);
        bytes[table + 4]
    };
    assert_eq!(columns_of_shapes(&batch), 13);
    batch.commands[0] = Command { work: Work::zone(), zone: ZoneId(2), ..command(1) };
    batch.commands[1] =
        Command { work: Work::draw(KernelId(1), 3, 2), zone: ZoneId(2), ..command(2) };
    batch.definitions = vec![
        Definition::Zone(ZoneInfo { id: ZoneId(2), name: "pass".into(), parent: ZoneId(1) }),
        Definition::Thread(ThreadInfo { process: ProcessId(1), thread: 77, name: "render".into() }),
    ];
    assert_eq!(columns_of_shapes(&batch), 14);
}

#[test]
fn arguments_past_the_limits_are_counted() {
    let many = span_with((0..1030).map(ArgumentValue::Unsigned));
    let long = span_with([1.into(), "x".repeat((1 << 20) + 1).into()]);
    let records = read(&file_of(&[Batch { spans: vec![many, long], ..Batch::default() }])).unwrap();
    assert_eq!((records.spans[0].arguments.len(), records.spans[1].arguments.len()), (1024, 1));
    assert!(matches!(records.notices[..], [Notice::Dropped { count: 7, .. }]));
}
