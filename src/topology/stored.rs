//! The JSON form of a [`Topology`], which profiles store too.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::discover::check_device_count;
use super::{Device, Disagreement, Edge, Topology};
use crate::{Error, Result};

/// Owned when it is read, and borrowed when it is written.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "D: Deserialize<'de>, E: Deserialize<'de>"))]
struct Document<D, E> {
    devices: Vec<DeviceRow<D>>,
    #[serde(default)]
    hidden: Vec<D>,
    edges: Vec<EdgeRow<E>>,
    #[serde(default)]
    disagreements: Vec<Disagreement>,
    #[serde(default)]
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct DeviceRow<D> {
    id: usize,
    #[serde(flatten)]
    device: D,
    nearest_cpu: Option<usize>,
}

#[derive(Serialize, Deserialize)]
struct EdgeRow<E> {
    from: usize,
    to: usize,
    #[serde(flatten)]
    edge: E,
}

impl Serialize for Topology {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let row = |(id, device)| DeviceRow { id, device, nearest_cpu: self.nearest_cpu(id) };
        let document = Document {
            devices: self.devices.iter().enumerate().map(row).collect(),
            hidden: self.hidden.iter().collect(),
            edges: self.edges().map(|(from, to, edge)| EdgeRow { from, to, edge }).collect(),
            disagreements: self.disagreements.clone(),
            notes: self.notes.clone(),
        };
        document.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Topology {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        assemble(Document::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

fn assemble(document: Document<Device, Edge>) -> Result<Topology> {
    let Document { devices, hidden, edges, disagreements, notes } = document;
    let count = devices.len();
    check_device_count(count + hidden.len())?;
    if let Some((index, row)) = devices.iter().enumerate().find(|(index, row)| row.id != *index) {
        return Err(Error::invalid_argument(format!("device {index} has the id {}", row.id)));
    }
    let mut mentioned = (edges.iter().flat_map(|row| [row.from, row.to]))
        .chain(disagreements.iter().flat_map(|pair| [pair.from, pair.to]))
        .chain(devices.iter().filter_map(|row| row.nearest_cpu));
    if let Some(id) = mentioned.find(|&id| id >= count) {
        return Err(Error::out_of_range(format!("there is no device {id}")));
    }
    let mut matrix = vec![None; count * count];
    for EdgeRow { from, to, edge } in edges {
        if matrix[from * count + to].replace(edge).is_some() {
            return Err(Error::invalid_argument(format!("two edges go from {from} to {to}")));
        }
    }
    let (devices, nearest_cpus) =
        devices.into_iter().map(|row| (row.device, row.nearest_cpu)).unzip();
    Ok(Topology { devices, hidden, edges: matrix, nearest_cpus, disagreements, notes })
}
