//! Stand-ins for serial numbers, so that a fixture identifies no card.

use super::sysfs::split_property;

/// Numbers each serial from 1, in the order met. Equal serials stay equal, and zero stays zero.
#[derive(Default)]
pub(crate) struct Serials(Vec<u64>);

impl Serials {
    pub fn stand_in(&mut self, serial: u64) -> u64 {
        if serial == 0 {
            return 0;
        }
        let index = self.0.iter().position(|&known| known == serial).unwrap_or_else(|| {
            self.0.push(serial);
            self.0.len() - 1
        });
        index as u64 + 1
    }

    /// The serial that `stand_in` replaces.
    pub fn original(&self, stand_in: u64) -> u64 {
        let index = (stand_in as usize).checked_sub(1);
        index.and_then(|index| self.0.get(index)).copied().unwrap_or(stand_in)
    }

    /// Replaces the serials in a node's properties. A hive's id is made from its cards' serials.
    pub fn scrub(&mut self, properties: &str) -> String {
        let scrub_line = |line: &str| match split_property(line) {
            (key, value) if ["unique_id", "hive_id"].contains(&&*key.to_ascii_lowercase()) => {
                match value.parse() {
                    Ok(serial) => format!("{key} {}\n", self.stand_in(serial)),
                    Err(_) => format!("{key} malformed\n"),
                }
            }
            _ => format!("{line}\n"),
        };
        properties.lines().map(scrub_line).collect()
    }
}
