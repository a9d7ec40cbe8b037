//! The text files of a card's sysfs folder that hold one metric each.

use std::collections::BTreeMap;

use super::sysfs::{Folder, read_names, read_text, unless_refused};
use crate::Result;
use crate::backends::quantity::Quantity::{self, *};

/// The path of a file, and how many of its steps make one unit.
pub(super) type Files = BTreeMap<Quantity, (String, f64)>;

/// Finds the metric files in `card`, whose entries are `names`. It reads no sensor.
pub(super) fn find(devices: &Folder, card: &str, names: &[String]) -> Result<Files> {
    let mut files = Files::new();
    for name in names {
        let quantity = match name.as_str() {
            "gpu_busy_percent" => ComputeActivity,
            "mem_busy_percent" => MemoryActivity,
            "mem_info_vram_used" => MemoryUsed,
            "mem_info_vram_total" => MemoryTotal,
            _ => continue,
        };
        files.insert(quantity, (format!("{card}/{name}"), 1.0));
    }
    let list =
        |path: &str| unless_refused(devices.fact(path, read_names)).map(Option::unwrap_or_default);
    // A card has one, under a number that differs from boot to boot.
    let monitors = list(&format!("{card}/hwmon"))?;
    let Some(monitor) = monitors.iter().find(|name| name.starts_with("hwmon")) else {
        return Ok(files);
    };
    let folder = format!("{card}/hwmon/{monitor}");
    let names = list(&folder)?;
    for sensor in names.iter().filter_map(|name| name.strip_suffix("_input")) {
        if !(sensor.starts_with("freq") || sensor.starts_with("temp")) {
            continue;
        }
        let label = unless_refused(devices.fact(&format!("{folder}/{sensor}_label"), read_text))?;
        let label = label.map(|label| label.trim().to_ascii_lowercase());
        let (quantity, steps) = match (&sensor[..4], label.as_deref().unwrap_or(sensor)) {
            ("freq", "sclk" | "gfxclk" | "freq1") => (ComputeClock, 1.0),
            ("freq", "mclk" | "uclk") => (MemoryClock, 1.0),
            ("temp", "edge" | "temp1") => (EdgeTemperature, 1e3),
            ("temp", "junction" | "hotspot") => (HotspotTemperature, 1e3),
            ("temp", "mem" | "memory") => (MemoryTemperature, 1e3),
            _ => continue,
        };
        files.entry(quantity).or_insert((format!("{folder}/{sensor}_input"), steps));
    }
    let power = ["power1_average", "power1_input"]
        .into_iter()
        .find(|file| names.iter().any(|name| name == file));
    files.extend(power.map(|file| (SocketPower, (format!("{folder}/{file}"), 1e6))));
    Ok(files)
}

/// The value of one file, if the card gives it now.
pub(super) fn read(devices: &Folder, (path, steps): &(String, f64)) -> Result<Option<f64>> {
    let text = unless_refused(devices.reading(path, read_text))?;
    Ok(text.and_then(|text| text.trim().parse::<i64>().ok()).map(|raw| raw as f64 / steps))
}
