//! Device metrics, from synthetic tables and hwmon folders.

use std::collections::BTreeMap;
use std::path::Path;

use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::internals::CardMetrics;
use gpuscope::{ErrorKind, MetricSource};
use proptest::prelude::*;

use crate::common::seeded;
use crate::tree::put;

pub type Values = BTreeMap<String, f64>;

pub fn open(devices: &Path, name: &str, card: &str) -> CardMetrics {
    CardMetrics::open(&Tape::default(), devices, &[(name, card)]).unwrap()
}

pub fn sample(metrics: &mut CardMetrics) -> Values {
    let series = metrics.series().unwrap();
    metrics
        .sample()
        .unwrap()
        .iter()
        .map(|value| (series[value.series].name.clone(), value.value))
        .collect()
}

pub fn values(pairs: &[(&str, f64)]) -> Values {
    pairs.iter().map(|&(name, value)| (name.into(), value)).collect()
}

/// Lays fields out as a C compiler would. Each is `width`, `width*count` or `width=value`; one
/// with no value is filled with ones, as the driver fills it.
fn table(version: (u8, u8), fields: &str) -> Vec<u8> {
    let mut bytes = vec![0, 0, version.0, version.1];
    for field in fields.split_whitespace() {
        let (shape, value) = field
            .split_once('=')
            .map_or((field, u64::MAX), |(shape, value)| (shape, value.parse().unwrap()));
        let (width, count) = shape.split_once('*').unwrap_or((shape, "1"));
        let width: usize = width.parse().unwrap();
        bytes.resize(bytes.len().next_multiple_of(width), 0xff);
        bytes.extend(value.to_le_bytes()[..width].repeat(count.parse().unwrap()));
    }
    sized(bytes)
}

fn sized(mut bytes: Vec<u8>) -> Vec<u8> {
    let size = (bytes.len() as u16).to_le_bytes();
    bytes[..2].copy_from_slice(&size);
    bytes
}

fn card_with(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let devices = tempfile::tempdir().unwrap();
    files.iter().for_each(|(path, content)| put(&devices.path().join("card").join(path), content));
    devices
}

fn read_table(name: &str, bytes: &[u8]) -> Values {
    sample(&mut open(card_with(&[("gpu_metrics", bytes)]).path(), name, "card"))
}

const CLOCKS: [(&str, f64); 2] = [("compute_clock", 1.7e9), ("memory_clock", 1.2e9)];
const SENSORS: [(&str, f64); 5] = [
    ("hotspot_temperature", 61.0),
    ("memory_temperature", 62.0),
    ("socket_power", 300.0),
    ("compute_activity", 90.0),
    ("memory_activity", 40.0),
];

#[test]
fn tables_1_0_to_1_3_are_read() {
    let (sensors, clocks) =
        ("2=60 2=61 2=62 2*3 2=90 2=40 2 2=300", "2*7=5 2=1700 2 2=1200 2*4 4=6");
    let expected =
        |more: &[_]| values(&[&CLOCKS[..], &SENSORS, &[("edge_temperature", 60.0)], more].concat());
    let first = table((1, 0), &format!("8 {sensors} 4=9 {clocks}"));
    assert_eq!(read_table("gfx908", &first), expected(&[("throttle", 6.0)]));
    for revision in [1, 2] {
        let bytes = table((1, revision), &format!("{sensors} 8=131072 8 {clocks}"));
        assert_eq!(read_table("gfx90a", &bytes), expected(&[("throttle", 6.0), ("energy", 2.0)]));
    }
    let status = (1u64 << 57) + 1;
    let third =
        table((1, 3), &format!("{sensors} 8=131072 8 {clocks} 2*4 4*2 2*4 8 2*4 8={status}"));
    assert_eq!(third.len(), 120);
    assert_eq!(read_table("gfx1030", &third), expected(&[("throttle", ((1u64 << 49) + 1) as f64)]));
}

#[test]
fn a_zero_that_the_driver_made_up_is_no_value() {
    let bytes = table((1, 3), "2=60 2*8 2=0 8=0 8 2*14 4=0");
    let devices = card_with(&[("gpu_metrics", &bytes), ("hwmon/hwmon1/power1_average", b"0\n")]);
    let names =
        |name| sample(&mut open(devices.path(), name, "card")).into_keys().collect::<Vec<_>>();
    assert_eq!(names("gfx1030"), ["edge_temperature", "socket_power", "throttle"]);
    assert_eq!(names("gfx90a"), ["edge_temperature", "throttle"]);
    assert_eq!(names("gfx942"), ["edge_temperature", "socket_power"]);
}

fn instinct_table(revision: u8, power_residency: u32) -> Vec<u8> {
    let (head, links) = ("2=61 2=62 2 2=300 2=90 2=40", "4 2*4 4*2 8*5");
    let residencies = format!("4 4=7 4={power_residency} 4*3=7");
    let middle = match revision {
        4 => format!("2*4 8=131072 8 4=2 {links} 8*16"),
        5 => format!("2*4 2*32 8=131072 8 4=2 {links} 4*2 8*16"),
        6 => format!("8=131072 8 {residencies} {links} 4*2 8*16"),
        7 | 8 => format!("8 8=131072 8 {residencies} {links} 4*2 8*16 2*8 2"),
        _ => {
            let mut bytes = vec![0, 0, 1, 9, 11, 0, 0, 0];
            let attributes: [(u64, usize, &[u64]); 11] = [
                (0, 2, &[61]),
                (1, 2, &[62]),
                (3, 2, &[300]),
                (4, 2, &[90]),
                (5, 2, &[40]),
                (900, 1, &[1, 2, 3]),
                (7, 8, &[131_072]),
                (10, 4, &[7]),
                (11, 4, &[power_residency.into()]),
                (33, 2, &[1600, 1800, 0xffff]),
                (37, 2, &[1200]),
            ];
            for (id, width, values) in attributes {
                bytes.extend(
                    (u64::from(width.ilog2() * 2) << 20 | id << 10 | values.len() as u64)
                        .to_le_bytes(),
                );
                values.iter().for_each(|value| bytes.extend(&value.to_le_bytes()[..width]));
            }
            return sized(bytes);
        }
    };
    table((1, revision), &format!("{head} {middle} 8 2=1600 2=1800 2*6 2*12=5 2=1200"))
}

#[test]
fn tables_1_4_to_1_9_are_read_and_a_moving_residency_is_throttling() {
    for revision in 4..=9 {
        let devices = card_with(&[("gpu_metrics", &instinct_table(revision, 100))]);
        let mut metrics = open(devices.path(), "gfx942", "card");
        put(&devices.path().join("card/gpu_metrics"), instinct_table(revision, 101));
        let mut expected = values(&[&CLOCKS[..], &SENSORS, &[("energy", 2.0)]].concat());
        // Before 1.6 the driver does not read the status.
        for bits in [2.0, 0.0] {
            expected.extend((revision >= 6).then(|| ("throttle".into(), bits)));
            assert_eq!(sample(&mut metrics), expected, "1.{revision}");
        }
    }
}

#[test]
fn the_tables_of_apus_are_read() {
    let expected = |throttle| {
        let sensors =
            [("edge_temperature", 45.5), ("compute_activity", 12.0), ("socket_power", 9.25)];
        values(&[&CLOCKS[..], &sensors, &[("throttle", throttle)]].concat())
    };
    let (heat, rest) = ("2=4550 2*11 2=1200 2", "2=9250 2*11 2=5 2 2=1200 2*3 2=1700 2*15 4=6");
    assert_eq!(read_table("gfx90c", &table((2, 0), &format!("8 {heat} {rest}"))), expected(6.0));
    assert_eq!(read_table("gfx1103", &table((2, 1), &format!("{heat} 8 {rest}"))), expected(6.0));
    for revision in 2..=4 {
        let bytes = table((2, revision), &format!("{heat} 8 {rest} 2*4 8=64"));
        assert_eq!(read_table("gfx1033", &bytes), expected(64.0));
    }
    let third =
        table((3, 0), "2=4550 2*18 2=12 2*29 8 4=9250 2 4*4 2*19 2=1700 2*5 2=1200 2*19 4*7=3 4");
    assert_eq!(read_table("gfx1150", &third), expected(0.0));
}

const HWMON: [(&str, &[u8]); 8] = [
    ("gpu_busy_percent", b"7\n"),
    ("mem_info_vram_used", b"1024\n"),
    ("hwmon/hwmon12/temp1_label", b"junction\n"),
    ("hwmon/hwmon12/temp1_input", b"-5500\n"),
    ("hwmon/hwmon12/freq2_label", b"\xef\xbb\xbfMCLK\r\n"),
    ("hwmon/hwmon12/freq2_input", b"96000000\r\n\0\0"),
    ("hwmon/hwmon12/power1_input", b"3500000\n"),
    ("mem_busy_percent", b"busy\n"),
];

fn hwmon_values() -> Values {
    values(&[
        ("compute_activity", 7.0),
        ("memory_used", 1024.0),
        ("hotspot_temperature", -5.5),
        ("memory_clock", 96e6),
        ("socket_power", 3.5),
    ])
}

#[test]
fn hwmon_stands_in_for_a_table_that_cannot_be_read_and_the_series_say_so() {
    let mut short = instinct_table(5, 0);
    short.truncate(100);
    for (bytes, cause) in
        [(table((7, 0), "8"), "version 7.0 is not known"), (short, "the table is cut short")]
    {
        let devices = card_with(&[&HWMON[..], &[("gpu_metrics", &bytes)]].concat());
        let mut metrics = open(devices.path(), "gfx1100", "card");
        assert_eq!(sample(&mut metrics), hwmon_values());
        let series = metrics.series().unwrap();
        assert_eq!(
            (series.len(), &*series[0].attributes["gpu_metrics"], &*series[0].unit),
            (5, cause, "Hz")
        );
    }
}

#[test]
fn a_sleeping_card_is_left_asleep_and_a_value_that_goes_away_is_left_out() {
    let devices = card_with(&[&HWMON[..], &[("power/runtime_status", b"suspended\n")]].concat());
    let mut metrics = open(devices.path(), "gfx1102", "card");
    assert_eq!(sample(&mut metrics), Values::new());
    put(&devices.path().join("card/power/runtime_status"), "active\n");
    assert_eq!(sample(&mut metrics), hwmon_values());
    std::fs::remove_file(devices.path().join("card/gpu_busy_percent")).unwrap();
    assert_eq!(sample(&mut metrics).get("compute_activity"), None);
}

#[cfg(target_os = "linux")]
#[test]
fn a_table_that_is_withheld_at_first_still_gets_its_series() {
    let devices = card_with(&[("gpu_busy_percent", b"7")]);
    let path = devices.path().join("card/gpu_metrics");
    std::os::unix::fs::symlink("later", &path).unwrap();
    let mut metrics = open(devices.path(), "gfx942", "card");
    put(&path, instinct_table(6, 0));
    assert_eq!(sample(&mut metrics)["energy"], 2.0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_for_a_table_is_refused() {
    let devices = card_with(&[("uevent", b"")]);
    let path = devices.path().join("card/gpu_metrics");
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let error = CardMetrics::open(&Tape::default(), devices.path(), &[("gfx942", "card")]).err();
    assert_eq!(error.unwrap().to_string(), "card/gpu_metrics: it is no plain file");
}

#[test]
fn metrics_replay_with_their_times_and_no_file() {
    let devices = card_with(&[&HWMON[..], &[("gpu_metrics", &instinct_table(6, 0))]].concat());
    let run = |tape: &Tape, devices: &Path| {
        let mut metrics =
            CardMetrics::open(tape, devices, &[("gfx942", "card"), ("gfx942", "gone")]).unwrap();
        (metrics.series().unwrap(), [(); 2].map(|()| metrics.sample().unwrap()), metrics)
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let tape = Tape::capture(Origin::Synthetic { about: "a card".into() }, file.reopen().unwrap());
    let live = run(&tape, devices.path());
    tape.finish().unwrap();
    drop(devices);
    let mut replayed = run(&Tape::open(file.path()).unwrap(), Path::new("nowhere"));
    assert_eq!((replayed.0, replayed.1), (live.0, live.1));
    assert_eq!(replayed.2.sample().unwrap_err().kind(), ErrorKind::Unavailable);
}

#[test]
fn no_metric_at_all_and_an_oversized_table_are_refusals() {
    let refusal = |files: &[_]| {
        CardMetrics::open(&Tape::default(), card_with(files).path(), &[("gfx942", "card")])
            .err()
            .unwrap()
            .kind()
    };
    assert_eq!(refusal(&[("uevent", b"")]), ErrorKind::Unavailable);
    assert_eq!(refusal(&[("gpu_metrics", &[0; 65 << 10])]), ErrorKind::OutOfRange);
}

#[test]
fn a_mutated_table_never_panics() {
    let devices = card_with(&[("gpu_metrics", &instinct_table(6, 0))]);
    let metrics = std::cell::RefCell::new(open(devices.path(), "gfx942", "card"));
    let edits = prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..8);
    proptest!(seeded(600), |(version in (1u8..4, 0u8..11), length in 4usize..400, edits in edits)| {
        let mut bytes = instinct_table(version.1.clamp(4, 9), 0);
        bytes.truncate(length);
        (bytes[2], bytes[3]) = version;
        let mut bytes = sized(bytes);
        edits.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        put(&devices.path().join("card/gpu_metrics"), bytes);
        prop_assert!(sample(&mut metrics.borrow_mut()).values().all(|value| value.is_finite()));
    });
}
