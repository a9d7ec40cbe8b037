//! Devices: their clocks, their memory events, and the queues that they make.

use std::fmt;
use std::sync::Arc;

use super::event::Event;
use super::source::PROCESS;
use super::{Numbering, Profiler, Queue, Registration};
use crate::Families;
use crate::clock::SampledDevice;
use crate::profile::{
    self, Clock, ClockId, ClockReading, Definition, DeviceId, MemoryAction, MemoryEvent, QueueId,
};

/// The counter whose raw ticks a device's commands carry.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClock(Clock);

impl DeviceClock {
    /// A 64-bit counter of a known rate.
    pub fn hz(frequency_hz: f64) -> Self {
        Self(Clock { frequency_hz: Some(frequency_hz), ..Self::unknown_rate().0 })
    }

    /// A 64-bit count of nanoseconds, from any origin.
    pub fn nanoseconds() -> Self {
        Self::hz(1e9)
    }

    /// A counter whose rate is to be measured from its samples.
    pub fn unknown_rate() -> Self {
        Self(Clock { method: "what the runtime reported".into(), ..Clock::default() })
    }

    /// The ticks are already nanoseconds of the host clock.
    pub fn host() -> Self {
        Self(Clock {
            is_host_clock: true,
            method: "the host clock".into(),
            ..Self::nanoseconds().0
        })
    }

    /// A counter that the session samples from its [`ClockSource`](crate::ClockSource).
    pub fn sampled(device: &SampledDevice) -> Self {
        Self(Clock {
            frequency_hz: device.frequency_hz,
            valid_bits: device.valid_bits.unwrap_or(64),
            resolution_ns: device.resolution_ns,
            driver_uid: Some(device.driver_uid),
            method: device.method.clone(),
            ..Clock::default()
        })
    }

    /// The counter wraps at two to the power of `valid_bits`.
    #[must_use]
    pub fn wrapping_at(self, valid_bits: u8) -> Self {
        Self(Clock { valid_bits, ..self.0 })
    }

    /// The counter moves in steps that are coarser than one tick.
    #[must_use]
    pub fn in_steps_of(self, resolution_ns: u64) -> Self {
        Self(Clock { resolution_ns, ..self.0 })
    }

    /// Its definition, with no ids yet.
    #[cfg(feature = "backends")]
    pub(crate) fn into_clock(self) -> Clock {
        self.0
    }
}

/// A device of the runtime. Clones name the same device.
#[derive(Clone)]
pub struct Device {
    id: DeviceId,
    registration: Arc<Registration>,
    _parent: Option<Arc<Device>>,
}

impl Profiler {
    /// Registers a device. Its index is the number of devices that came before it.
    pub fn device(&self, name: &str, clock: DeviceClock) -> Device {
        let info = |index| profile::DeviceInfo { name: name.into(), index, ..Default::default() };
        self.register_device(info, clock, None)
    }

    /// Registers a device with its API, PCI address and index. Its `id` and `parent` are ignored.
    pub fn device_with(&self, info: profile::DeviceInfo, clock: DeviceClock) -> Device {
        self.register_device(|_| info, clock, None)
    }

    fn register_device(
        &self,
        info: impl FnOnce(u32) -> profile::DeviceInfo,
        DeviceClock(clock): DeviceClock,
        parent: Option<&Device>,
    ) -> Device {
        let (id, registration) = self.register(|numbering| {
            let id = DeviceId(Numbering::next(&mut numbering.devices));
            let device =
                profile::DeviceInfo { id, parent: parent.map(Device::id), ..info(id.0 - 1) };
            let clock = Clock { id: ClockId(id.0), device: id, ..clock };
            (id, vec![Definition::Device(device), Definition::Clock(clock)])
        });
        Device { id, registration: registration.into(), _parent: parent.cloned().map(Arc::new) }
    }
}

impl Device {
    /// Its id in profiles.
    pub fn id(&self) -> DeviceId {
        self.id
    }

    /// Registers a part of this device, such as a tile, that has queues of its own.
    pub fn sub_device(&self, index: u32, clock: DeviceClock) -> Self {
        let info = |_| profile::DeviceInfo { index, ..Default::default() };
        self.profiler().register_device(info, clock, Some(self))
    }

    /// Registers a queue that runs its commands in order.
    pub fn queue(&self, name: &str) -> Queue {
        self.register_queue(name, false)
    }

    /// Registers a queue whose commands can run in any order.
    pub fn out_of_order_queue(&self, name: &str) -> Queue {
        self.register_queue(name, true)
    }

    /// Records an allocation, at this moment. `allocation` is any number that pairs it with its
    /// release, such as its address.
    #[inline]
    pub fn allocated(&self, allocation: u64, bytes: u64) {
        self.record_memory(MemoryAction::Allocate, allocation, bytes);
    }

    /// Records the release of an allocation, at this moment.
    #[inline]
    pub fn freed(&self, allocation: u64, bytes: u64) {
        self.record_memory(MemoryAction::Free, allocation, bytes);
    }

    /// Records a reading of the device's counter, with the host clock around it.
    ///
    /// It is for a runtime that has no [`ClockSource`](crate::ClockSource). `read_ticks` is called
    /// only while a profile runs, and a zero from it is no reading.
    pub fn sample_clock(&self, read_ticks: impl FnOnce() -> u64) {
        let (profiler, clock) = (self.profiler(), ClockId(self.id.0));
        if profiler.records(Families::DEVICE_TIMED) {
            let before_ns = profiler.now_ns();
            let sample = profiler.0.host.sample_since(before_ns, read_ticks());
            if sample.device_ticks != 0 {
                profiler.push(|| Event::Clock(ClockReading { clock, sample }));
            }
        }
    }

    #[inline]
    fn profiler(&self) -> &Profiler {
        &self.registration.profiler
    }

    #[inline]
    fn record_memory(&self, action: MemoryAction, allocation: u64, bytes: u64) {
        let (profiler, process, device) = (self.profiler(), PROCESS, self.id);
        if profiler.records(Families::MEMORY_EVENTS) {
            let host_ns = profiler.now_ns();
            let event = MemoryEvent { action, process, device, allocation, bytes, host_ns };
            profiler.push(|| Event::Memory(event));
        }
    }

    fn register_queue(&self, name: &str, out_of_order: bool) -> Queue {
        let (id, registration) = self.profiler().register(|numbering| {
            let id = QueueId(Numbering::next(&mut numbering.queues));
            let (process, device, clock) = (PROCESS, self.id, ClockId(self.id.0));
            let name = name.into();
            let queue = profile::QueueInfo {
                id,
                process,
                device,
                clock,
                name,
                out_of_order,
                stretch_ns: 0,
            };
            (id, vec![Definition::Queue(queue)])
        });
        Queue::new(id, registration, self.clone())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(formatter)
    }
}
