//! How to copy from one device's memory to another's.

use serde::Serialize;

use super::{Access, DeviceKind, Edge, Topology};
use crate::{Error, Result};

/// The way to make a copy. `by` is the device that does the work: the source or the destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "method", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum CopyMethod {
    /// `by` reaches the other's memory as it is.
    Direct { by: usize },
    /// `by` reaches the other's memory once the owner has granted it.
    AfterGrant { by: usize },
    /// Two copies, by way of a buffer on the CPU `through`.
    Staged { through: usize },
}

/// How to copy ordinary (coarse) memory between two devices, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CopyPlan {
    /// How.
    #[serde(flatten)]
    pub method: CopyMethod,
    /// Why, for people.
    pub reason: String,
}

impl Topology {
    /// The best way to copy from memory of `source` to memory of `destination`.
    ///
    /// It is an "unavailable" error if the links are unknown, or no CPU is linked to both.
    pub fn copy_plan(&self, source: usize, destination: usize) -> Result<CopyPlan> {
        if let Some((by, edge)) = self.best_direction(source, destination) {
            return Ok(self.direct_plan(by, source, destination, edge));
        }
        self.known_edge(source, destination)?;
        let (from, to) = (self.label(source), self.label(destination));
        let cost_through = |cpu| {
            let legs =
                [self.best_direction(source, cpu)?.1, self.best_direction(cpu, destination)?.1];
            let copy_cost: u32 = legs.iter().map(|leg| u32::from(leg.copy_cost)).sum();
            let weight: u64 = legs.iter().map(|leg| u64::from(leg.weight.unwrap_or(0))).sum();
            Some((copy_cost, weight, self.nearest_cpu(source) != Some(cpu), cpu))
        };
        let (.., through) =
            self.ids_of(DeviceKind::Cpu).filter_map(cost_through).min().ok_or_else(|| {
                Error::unavailable(format!(
                    "neither of {from} and {to} reaches the other, and no CPU has a link to both"
                ))
            })?;
        let reason = format!(
            "neither of {from} and {to} reaches the other's coarse memory, \
             and {} is the CPU with the cheapest links to both",
            self.label(through)
        );
        Ok(CopyPlan { method: CopyMethod::Staged { through }, reason })
    }

    /// Which of two devices should do a copy between them: a GPU, which has copy engines, then
    /// one that needs no grant, then the one with the cheaper edge, then `a`.
    fn best_direction(&self, a: usize, b: usize) -> Option<(usize, &Edge)> {
        let edges =
            [(a, b), (b, a)].into_iter().filter_map(|(by, of)| Some((by, self.edge(by, of)?)));
        edges.filter(|(_, edge)| edge.coarse_access != Access::Never).min_by_key(|&(by, edge)| {
            let is_cpu = self.devices[by].kind == DeviceKind::Cpu;
            (is_cpu, edge.coarse_access, edge.copy_cost, edge.weight)
        })
    }

    fn direct_plan(&self, by: usize, source: usize, destination: usize, edge: &Edge) -> CopyPlan {
        let (verb, owner) = if by == source { ("writes", destination) } else { ("reads", source) };
        let (worker, owner) = (self.label(by), self.label(owner));
        let path = match edge.links.description() {
            links if links.is_empty() => "with no link to cross".into(),
            links => format!("over {links} ({})", edge.route.description()),
        };
        let reason = format!("{worker} {verb} the memory of {owner} {path}");
        match edge.coarse_access {
            Access::Grant => CopyPlan {
                method: CopyMethod::AfterGrant { by },
                reason: format!("{reason}, once it is granted access to the buffer"),
            },
            _ => CopyPlan { method: CopyMethod::Direct { by }, reason },
        }
    }
}
