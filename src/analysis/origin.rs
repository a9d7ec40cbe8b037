//! Where each process of a profile ran, and how well its clock is aligned with the others'.

use serde::{Deserialize, Serialize};

use super::ProfileCatalog;
use crate::profile::{DeviceId, ProcessId, SessionInfo};

/// The attachment in which a merged profile lists its [`SessionOrigin`]s.
pub(super) const ATTACHMENT: &str = "origins";

/// One of the sessions that a profile was merged from, or its only one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionOrigin {
    /// What tells it from the others, such as `rank 1 on node7`. Empty if there are no others.
    pub label: String,
    /// Its host's name, where known.
    pub host: Option<String>,
    /// Its rank, under a parallel launcher.
    pub rank: Option<u32>,
    /// How far its host times may lie from the profile's clock. `None` is unaligned.
    pub alignment_error_ns: Option<u64>,
    /// What turns its host times into Unix times, where known.
    pub unix_offset_ns: Option<i64>,
    /// Its processes.
    pub processes: Vec<ProcessId>,
    /// The devices that no other session shares.
    pub devices: Vec<DeviceId>,
}

impl SessionOrigin {
    /// A session on its own clock, without its processes and devices.
    pub(super) fn of(info: &SessionInfo) -> Self {
        let host = info.host.as_ref();
        Self {
            host: host.map(|host| host.name.clone()).filter(|name| !name.is_empty()),
            rank: info.rank,
            alignment_error_ns: Some(0),
            unix_offset_ns: host
                .filter(|host| host.unix_ns != 0)
                .and_then(|host| host.unix_ns.checked_signed_diff(host.host_ns)),
            ..Self::default()
        }
    }

    pub(super) fn all(info: &SessionInfo, catalog: &ProfileCatalog) -> Vec<Self> {
        let listed = catalog.attachments.get(ATTACHMENT);
        listed.and_then(|listed| Vec::deserialize(listed).ok()).unwrap_or_else(|| {
            vec![Self {
                processes: catalog.processes.keys().copied().collect(),
                devices: catalog.devices.keys().copied().collect(),
                ..Self::of(info)
            }]
        })
    }
}
