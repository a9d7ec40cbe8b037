//! A machine's devices and the edges between them.

use serde::{Deserialize, Serialize};

use super::{Device, DeviceKind, Edge, aggregate, base_edge};
use crate::{Error, Result};

/// Every usable device, and the edge of each ordered pair. A device's id is its index.
///
/// It serialises as the JSON of `gpuscope topo`, and reads back from it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub(super) devices: Vec<Device>,
    pub(super) hidden: Vec<Device>,
    /// Row `from`, column `to`.
    pub(super) edges: Vec<Option<Edge>>,
    pub(super) nearest_cpus: Vec<Option<usize>>,
    pub(super) disagreements: Vec<Disagreement>,
    pub(super) notes: Vec<String>,
}

/// A pair that sources describe differently. Its edge promises only what all of them do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disagreement {
    /// The device that accesses.
    pub from: usize,
    /// The device that owns the memory.
    pub to: usize,
    /// What each source says.
    pub views: Vec<View>,
}

/// The edge that one source's facts give.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// The backend.
    pub source: String,
    /// Its edge.
    #[serde(flatten)]
    pub edge: Edge,
}

impl Topology {
    /// The devices that this process can use.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The devices that it cannot use. They have no id and no edge.
    pub fn hidden(&self) -> &[Device] {
        &self.hidden
    }

    /// The pairs that sources describe differently.
    pub fn disagreements(&self) -> &[Disagreement] {
        &self.disagreements
    }

    /// What is missing or odd in the facts.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// How `from` reaches memory that `to` owns, if that is known. It is one array lookup.
    #[inline]
    pub fn edge(&self, from: usize, to: usize) -> Option<&Edge> {
        let count = self.devices.len();
        if from >= count || to >= count {
            return None;
        }
        self.edges.get(from * count + to)?.as_ref()
    }

    /// Every known edge after its `from` and `to`, row by row.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize, &Edge)> {
        let count = self.devices.len();
        let edges = self.edges.iter().enumerate();
        edges.filter_map(move |(index, edge)| Some((index / count, index % count, edge.as_ref()?)))
    }

    /// The ids of the devices of one kind.
    pub fn ids_of(&self, kind: DeviceKind) -> impl Iterator<Item = usize> {
        (0..self.devices.len()).filter(move |&id| self.devices[id].kind == kind)
    }

    /// The CPU that a GPU hangs off, if that is known. A CPU's is itself.
    pub fn nearest_cpu(&self, id: usize) -> Option<usize> {
        *self.nearest_cpus.get(id)?
    }

    /// A device's name for people: `cpu0`, `gpu3`. Each kind counts from zero.
    pub fn label(&self, id: usize) -> String {
        let Some(device) = self.devices.get(id) else { return format!("device {id}") };
        let ordinal = self.devices[..id].iter().filter(|other| other.kind == device.kind).count();
        match device.kind {
            DeviceKind::Cpu => format!("cpu{ordinal}"),
            DeviceKind::Gpu => format!("gpu{ordinal}"),
        }
    }

    /// The id of the device that `name` means: an id, or a [`label`](Self::label).
    pub fn find(&self, name: &str) -> Result<usize> {
        let is_meant =
            |&id: &usize| name.parse() == Ok(id) || self.label(id).eq_ignore_ascii_case(name);
        (0..self.devices.len()).find(is_meant).ok_or_else(|| {
            let all: Vec<_> = (0..self.devices.len()).collect();
            Error::invalid_argument(format!("there is no device {name:?}"))
                .with_remedy(format!("choose among {}", self.group_label(&all)))
        })
    }

    /// The edge between two logical devices, each a set of physical ones: in each field, the worst
    /// of their pairs.
    pub fn logical_edge(&self, from: &[usize], to: &[usize]) -> Result<Edge> {
        let pairs = from.iter().flat_map(|&from| to.iter().map(move |&to| (from, to)));
        let edges = pairs.map(|(from, to)| self.known_edge(from, to).copied());
        let home = |set: &[usize]| self.nearest_cpu(*set.first()?);
        let base = match home(from).zip(home(to)) {
            Some((a, b)) => base_edge(a == b, self.edge(a, b).and_then(|edge| edge.weight)),
            None => base_edge(true, None),
        };
        aggregate(&base, edges.collect::<Result<Vec<_>>>()?)
    }

    /// Like [`edge`](Self::edge), with an error that says why there is none.
    pub fn known_edge(&self, from: usize, to: usize) -> Result<&Edge> {
        self.edge(from, to).ok_or_else(|| match from.max(to) {
            id if id >= self.devices.len() => {
                Error::out_of_range(format!("there is no device {id}"))
            }
            _ => Error::unavailable(format!(
                "the link from {} to {} is unknown",
                self.label(from),
                self.label(to)
            )),
        })
    }
}
