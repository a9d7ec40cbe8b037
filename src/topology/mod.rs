//! How devices reach each other's memory.
//!
//! A backend gathers [`TopologyFacts`]. [`Topology::discover`] turns them into one [`Edge`] for
//! each ordered pair of devices, by rules that are the same for every vendor.
//!
//! ```
//! use gpuscope::topology::{CopyMethod, Hop, LinkClass, LinkKind, Topology, TopologyBuilder};
//!
//! let mut machine = TopologyBuilder::new();
//! let cpu = machine.cpu();
//! let (first, second) = (machine.gpu(cpu), machine.gpu(cpu));
//! machine.link(first, second, Hop::new(LinkKind::NvLink, 15));
//!
//! let topology = Topology::discover(&mut machine)?;
//! assert_eq!(topology.edge(first, second).unwrap().link_class, LinkClass::NvlinkIf);
//! assert_eq!(topology.copy_plan(first, second)?.method, CopyMethod::AfterGrant { by: first });
//! # Ok::<(), gpuscope::Error>(())
//! ```

#[cfg(feature = "mock")]
mod builder;
mod cards;
pub(crate) mod combine;
mod copy;
mod discover;
mod edge;
mod facts;
#[cfg(feature = "backends")]
mod join;
mod machine;
mod placement;
pub(crate) mod select;
mod stored;
mod svg;

#[cfg(feature = "mock")]
pub use builder::TopologyBuilder;
pub use copy::{CopyMethod, CopyPlan};
pub use edge::{Capabilities, Edge, InteropMode, LinkClass, LinkFlags, Modes, Route};
#[cfg(feature = "mock")]
pub use facts::MockTopologyFacts;
pub use facts::{
    Access, Device, DeviceKind, Hop, LinkKind, MAX_DEVICES, MAX_HOPS, PairFacts, TopologyFacts,
};
#[cfg(feature = "backends")]
pub(crate) use join::Joined;
pub use machine::{Disagreement, Topology, View};
pub use select::select_edge;
use select::{aggregate, base_edge, restore_socket_crossing};
pub use svg::svg;
