//! GPU clocks, through `AMDKFD_IOC_GET_CLOCK_COUNTERS`.

use super::CHANNEL;
use crate::backends::replay::Tape;
use crate::clock::{ClockSample, SampledDevice};
use crate::{ClockSource, Result};

/// The kernel's `struct kfd_ioctl_get_clock_counters_args`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct ClockCounters {
    /// The GPU's counter. It is zero for an unknown `gpu_id`.
    pub gpu_clock_counter: u64,
    /// `CLOCK_MONOTONIC_RAW` in nanoseconds, read just after it.
    pub cpu_clock_counter: u64,
    /// `CLOCK_BOOTTIME`, read last.
    pub system_clock_counter: u64,
    /// The rate of `system_clock_counter`.
    pub system_clock_freq: u64,
    /// The driver uid of the GPU to read.
    pub gpu_id: u32,
    /// Unused.
    pub pad: u32,
}

#[cfg(target_os = "linux")]
impl ClockCounters {
    /// The number of the ioctl that fills it in.
    pub const REQUEST: nix::sys::ioctl::ioctl_num_type =
        nix::request_code_readwrite!(b'K', 5, size_of::<Self>());
}

pub(super) struct KfdClock {
    tape: Tape,
    devices: Vec<SampledDevice>,
    transport: transport::Transport,
}

impl KfdClock {
    pub fn open(tape: &Tape, devices: Vec<SampledDevice>) -> Result<Self> {
        let mut transport = transport::Transport::default();
        tape.ask_fact(CHANNEL, "open /dev/kfd", || transport.open().map(|_| true))?;
        Ok(Self { tape: tape.clone(), devices, transport })
    }
}

impl ClockSource for KfdClock {
    fn devices(&mut self) -> Result<Vec<SampledDevice>> {
        Ok(self.devices.clone())
    }

    fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
        let query = format!("clock counters of {driver_uid}");
        self.tape.ask(CHANNEL, &query, || self.transport.sample(driver_uid))
    }
}

#[cfg(target_os = "linux")]
mod transport {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsRawFd, IntoRawFd, RawFd};

    use nix::errno::Errno;

    use super::ClockCounters;
    use crate::backends::host::now_ns;
    use crate::clock::ClockSample;
    use crate::{Error, Result};

    const MAX_TRIES: usize = 64;

    nix::ioctl_readwrite_bad!(get_clock_counters, ClockCounters::REQUEST, ClockCounters);

    /// `/dev/kfd`, which serves only the process that opened it.
    #[derive(Default)]
    pub struct Transport {
        opened: Option<(File, u32)>,
    }

    impl Transport {
        pub fn open(&mut self) -> Result<RawFd> {
            self.abandon_if_inherited();
            if let Some((file, _)) = &self.opened {
                return Ok(file.as_raw_fd());
            }
            let file =
                File::options().read(true).write(true).open("/dev/kfd").map_err(|error| {
                    Error::unavailable(format!("/dev/kfd: {error}")).with_remedy(
                        match error.kind() {
                            io::ErrorKind::PermissionDenied => {
                                "join the group that owns it (render)"
                            }
                            _ => "load the amdgpu driver; give a container `--device /dev/kfd`",
                        },
                    )
                })?;
            Ok(self.opened.insert((file, std::process::id())).0.as_raw_fd())
        }

        /// A forked child may have closed the descriptor and reused its number, so it is left
        /// alone. An `exec` closes it.
        fn abandon_if_inherited(&mut self) {
            if let Some((file, _)) = self.opened.take_if(|(_, owner)| *owner != std::process::id())
            {
                let _ = file.into_raw_fd();
            }
        }

        pub fn sample(&mut self, driver_uid: u32) -> Result<ClockSample> {
            let descriptor = self.open()?;
            let mut tries = 0;
            loop {
                tries += 1;
                let mut counters = ClockCounters { gpu_id: driver_uid, ..ClockCounters::default() };
                let host_before_ns = now_ns();
                // SAFETY: the descriptor is open, and the kernel writes only to `counters`.
                let outcome = unsafe { get_clock_counters(descriptor, &mut counters) };
                let host_after_ns = now_ns();
                let cause = match outcome {
                    Ok(_) => {
                        return Ok(ClockSample {
                            device_ticks: counters.gpu_clock_counter,
                            cpu_ns: counters.cpu_clock_counter,
                            system_ticks: counters.system_clock_counter,
                            system_frequency: counters.system_clock_freq,
                            host_before_ns,
                            host_after_ns,
                        });
                    }
                    Err(Errno::EINTR | Errno::EAGAIN) if tries < MAX_TRIES => continue,
                    Err(errno @ (Errno::EINTR | Errno::EAGAIN)) => {
                        Error::unavailable(format!("{errno}, {tries} times in a row"))
                    }
                    Err(errno) => io::Error::from(errno).into(),
                };
                return Err(cause.at(format_args!("the clock counters of driver uid {driver_uid}")));
            }
        }
    }

    impl Drop for Transport {
        fn drop(&mut self) {
            self.abandon_if_inherited();
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod transport {
    use crate::Result;
    use crate::backends::library::require_linux;
    use crate::clock::ClockSample;

    #[derive(Default)]
    pub struct Transport {}

    impl Transport {
        pub fn open(&mut self) -> Result<()> {
            require_linux("/dev/kfd")
        }

        pub fn sample(&mut self, _: u32) -> Result<ClockSample> {
            self.open().map(|()| ClockSample::default())
        }
    }
}
