//! A process's place in a parallel job, from the variables that its launcher sets.

use super::wire::kind_of;

/// One of several processes that were started together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Launch {
    pub rank: u32,
    /// Some launchers do not say how many there are.
    pub ranks: Option<u32>,
    /// A hash of what the launcher calls this launch.
    pub job: Option<u32>,
}

struct Launcher {
    rank: &'static str,
    /// It holds the number of ranks.
    size: Option<&'static str>,
    /// Together they are equal for all ranks, on every machine.
    job: &'static [&'static str],
}

const ANY_PMIX: Launcher = Launcher { rank: "PMIX_RANK", size: None, job: &["PMIX_NAMESPACE"] };
const TORCH: Launcher = Launcher {
    rank: "RANK",
    size: Some("WORLD_SIZE"),
    job: &["TORCHELASTIC_RUN_ID", "MASTER_PORT"],
};

/// Those that can run inside another come before it.
const LAUNCHERS: &[Launcher] = &[
    Launcher {
        rank: "OMPI_COMM_WORLD_RANK",
        size: Some("OMPI_COMM_WORLD_SIZE"),
        job: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    },
    Launcher {
        rank: "MV2_COMM_WORLD_RANK",
        size: Some("MV2_COMM_WORLD_SIZE"),
        job: &["MPIRUN_ID"],
    },
    Launcher { rank: "PMI_RANK", size: Some("PMI_SIZE"), job: &["PMI_JOBID", "PALS_APID"] },
    // MPICH with `-pmi-port`, and Cray's launchers.
    Launcher { rank: "PMI_ID", size: None, job: &[] },
    Launcher { rank: "PALS_RANKID", size: None, job: &["PALS_APID"] },
    Launcher { rank: "ALPS_APP_PE", size: None, job: &["ALPS_APP_ID"] },
    Launcher {
        rank: "JSM_NAMESPACE_RANK",
        size: Some("JSM_NAMESPACE_SIZE"),
        job: &["PMIX_NAMESPACE"],
    },
    Launcher { rank: "FLUX_TASK_RANK", size: Some("FLUX_JOB_SIZE"), job: &["FLUX_JOB_ID"] },
    Launcher {
        rank: "HOROVOD_RANK",
        size: Some("HOROVOD_SIZE"),
        job: &["HOROVOD_GLOO_RENDEZVOUS_PORT"],
    },
    Launcher {
        rank: "SLURM_PROCID",
        size: Some("SLURM_STEP_NUM_TASKS"),
        job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
    },
];

fn number(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.trim().parse().ok()
}

/// MPICH names no job. If all its ranks are on this machine, the process that serves them does.
#[cfg(target_os = "linux")]
fn hydra_proxy(ranks: Option<u32>) -> Option<String> {
    let socket = number("PMI_FD")? as i32;
    if number("MPI_LOCALNRANKS")? != ranks? {
        return None;
    }
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let place = (&raw mut peer).cast();
    // SAFETY: the call writes at most `size` bytes, and fails if the descriptor is no socket.
    let status =
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut size) };
    if status != 0 || peer.pid == 0 {
        return None;
    }
    Some(peer.pid.to_string())
}

#[cfg(not(target_os = "linux"))]
fn hydra_proxy(_: Option<u32>) -> Option<String> {
    None
}

impl Launcher {
    fn read(&self) -> Option<Launch> {
        let rank = number(self.rank)?;
        let ranks = match self.size {
            Some(name) => Some(number(name)?),
            None => None,
        };
        let names: Vec<_> = self.job.iter().filter_map(|name| std::env::var(name).ok()).collect();
        let name = if names.is_empty() { hydra_proxy(ranks) } else { Some(names.join("\n")) };
        Some(Launch { rank, ranks, job: name.as_deref().map(kind_of) })
    }
}

impl Launch {
    /// `None` unless this process is one of several.
    ///
    /// Launchers nest, as in `srun torchrun`, and the innermost that starts several is believed.
    pub fn of_this_process() -> Option<Self> {
        let is_set = |name| std::env::var_os(name).is_some();
        let torch = TORCH.read().filter(Self::has_several);
        if torch.is_some() && is_set("TORCHELASTIC_RUN_ID") {
            return torch;
        }
        let others: Vec<_> = LAUNCHERS.iter().filter_map(Launcher::read).collect();
        // A launcher that is known by its own variables has had its say, even with one rank.
        if others.is_empty() {
            return torch.or_else(|| ANY_PMIX.read());
        }
        let Some(other) = others.into_iter().find(Self::has_several) else { return torch };
        // Batch scripts export `RANK` too, and then every process that they start has the same.
        // An inner launcher, such as DeepSpeed's, has more ranks and numbers them on each machine.
        let is_inner = |torch: &Self| {
            is_set("LOCAL_RANK") && other.ranks.is_some_and(|ranks| torch.ranks > Some(ranks))
        };
        Some(torch.filter(is_inner).unwrap_or(other))
    }

    fn has_several(&self) -> bool {
        self.ranks.is_none_or(|ranks| ranks > 1)
    }
}
