//! Where each process of a profile ran, and how well its clock is aligned with the others'.

use serde::{Deserialize, Serialize};

use super::ProfileCatalog;
use crate::profile::{DeviceId, Exit, ProcessId, SessionInfo};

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
    /// How many ranks its launcher started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// See [`SessionInfo::job`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// See [`HostInfo::boot`](crate::profile::HostInfo::boot).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot: Option<String>,
    /// How its program ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
    /// In a merged profile, the host times of its beginning and of its last record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lasted_ns: Option<[u64; 2]>,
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
            ranks: info.ranks,
            job: info.job.clone(),
            boot: host.map(|host| host.boot.clone()).filter(|boot| !boot.is_empty()),
            alignment_error_ns: Some(0),
            unix_offset_ns: host
                .filter(|host| host.unix_ns != 0)
                .and_then(|host| host.unix_ns.checked_signed_diff(host.host_ns)),
            ..Self::default()
        }
    }

    pub(super) fn abnormal_end(&self) -> Option<String> {
        let exit = self.exit.filter(|exit| exit.is_abnormal())?;
        if self.label.is_empty() {
            return Some(format!("the program {exit}"));
        }
        Some(format!("{}: the program {exit}", self.label))
    }

    /// The end that stands for all: a signal, or else a failure, or else success if all are known.
    pub(super) fn worst_exit(origins: &[Self]) -> Option<Exit> {
        let severity = |exit: &Option<Exit>| match exit {
            Some(Exit::Signal(_)) => 0,
            Some(exit) if exit.is_abnormal() => 1,
            None => 2,
            Some(_) => 3,
        };
        origins.iter().map(|origin| origin.exit).min_by_key(severity)?
    }

    pub(super) fn all(
        info: &SessionInfo,
        catalog: &ProfileCatalog,
        exit: Option<Exit>,
    ) -> Vec<Self> {
        let listed = catalog.attachments.get(ATTACHMENT);
        listed.and_then(|listed| Vec::deserialize(listed).ok()).unwrap_or_else(|| {
            vec![Self {
                processes: catalog.processes.keys().copied().collect(),
                devices: catalog.devices.keys().copied().collect(),
                exit,
                ..Self::of(info)
            }]
        })
    }
}
