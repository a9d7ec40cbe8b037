//! Device metrics of real cards, where the table and hwmon check each other.

use crate::common::shared;
use crate::fakekfd::prepared;
use crate::metrics::{open, sample, values};
use crate::tree::put;

#[test]
#[ignore = "needs ../shared"]
fn every_recorded_hwmon_folder_gives_plausible_values() {
    let devices = prepared("hwmon");
    let cards: Vec<_> =
        devices.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(cards.len(), 19);
    for card in cards {
        let found = sample(&mut open(&devices, "gpu", card.to_str().unwrap()));
        assert!((15.0..100.0).contains(&found["edge_temperature"]), "{card:?} {found:?}");
        assert!(
            found["compute_clock"] < 3.5e9
                && found.get("socket_power").is_none_or(|&watts| watts < 400.0)
        );
    }
    let expected = [
        ("compute_clock", 26e6),
        ("memory_clock", 167e6),
        ("edge_temperature", 38.0),
        ("hotspot_temperature", 38.0),
        ("memory_temperature", 39.0),
        ("socket_power", 8.0),
        ("compute_activity", 0.0),
        ("memory_used", 16_613_376.0),
        ("memory_total", 8_573_157_376.0),
    ];
    assert_eq!(sample(&mut open(&devices, "gfx900", "vega56")), values(&expected));
}

#[test]
#[ignore = "needs ../shared"]
fn each_recorded_table_agrees_with_the_hwmon_of_its_card() {
    for card in ["rx6900xt", "rx7600s", "rx7800xt", "rx9070", "phoenix", "strixpoint"] {
        let devices = tempfile::tempdir().unwrap();
        let bytes =
            std::fs::read(shared(&format!("data/amd/gpu_metrics/{card}/gpu_metrics"))).unwrap();
        put(&devices.path().join("card/gpu_metrics"), bytes);
        let table = sample(&mut open(devices.path(), "gpu", "card"));
        let hwmon = sample(&mut open(&prepared("hwmon"), "gpu", card));
        assert!(table.contains_key("throttle"));
        // They were read a moment apart. Activity changes fastest, and an idle clock goes stale.
        let fleeting =
            |name: &str| name.ends_with("activity") || (card, name) == ("rx7600s", "compute_clock");
        let both = table.iter().filter_map(|(name, &value)| Some((name, value, *hwmon.get(name)?)));
        let steady: Vec<_> = both.filter(|(name, ..)| !fleeting(name)).collect();
        assert!(steady.len() >= 3, "{card}");
        for (name, value, other) in steady {
            assert!(
                (value - other).abs() <= 0.1 * other,
                "{card} {name}: {value}, and hwmon {other}"
            );
        }
    }
}
