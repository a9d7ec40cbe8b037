//! Partitions, gathered into the cards that people see.

use super::Topology;
use super::discover::is_same_card;

impl Topology {
    /// The ids of the devices, gathered by card. A device that shares no card is alone.
    pub fn cards(&self) -> Vec<Vec<usize>> {
        let mut cards: Vec<Vec<usize>> = Vec::new();
        for (id, device) in self.devices.iter().enumerate() {
            match cards.iter_mut().find(|card| is_same_card(&self.devices[card[0]], device)) {
                Some(card) => card.push(id),
                None => cards.push(vec![id]),
            }
        }
        cards
    }

    /// A name for several devices: `gpu0-3`, or `cpu0,gpu1,gpu4-5`.
    pub fn group_label(&self, ids: &[usize]) -> String {
        let kind = |id: usize| self.devices.get(id).map(|device| device.kind);
        let runs = ids.chunk_by(|&a, &b| a.checked_add(1) == Some(b) && kind(a) == kind(b));
        let name_run = |run: &[usize]| match run {
            [first, .., last] => {
                let last = self.label(*last);
                format!("{}-{}", self.label(*first), last.trim_start_matches(char::is_alphabetic))
            }
            _ => self.label(run[0]),
        };
        runs.map(name_run).collect::<Vec<_>>().join(",")
    }
}
