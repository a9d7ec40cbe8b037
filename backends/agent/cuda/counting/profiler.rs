//! CUPTI's range profiler on one context.
//!
//! While it is started, it takes every kernel of the context as a range of its own. Each such launch
//! waits for its kernel, and nothing is replayed: a further pass needs a further launch.

use crate::cuda::perf::calls::*;
use crate::cuda::perf::host::Config;

/// The launches of one pass. Each takes 75 kB on an H100. CUPTI keeps the first limit that it is given.
pub const MOST_RANGES: usize = 128;

const RANGE_FOR_EACH_KERNEL: u32 = 1;
const USER_REPLAY: u32 = 3;

pub struct Profiler {
    perf: Perf,
    handle: usize,
    /// CUPTI writes the readings here.
    data: Vec<u8>,
}

impl Profiler {
    /// # Safety
    /// The context lives until [`disable`](Self::disable).
    pub unsafe fn enable(perf: Perf, context: u64) -> Result<Self, Refusal> {
        // SAFETY: the caller vouches for the context.
        let enabled = unsafe { perf.call(Enable { context, ..Default::default() }) }?;
        Ok(Self { perf, handle: enabled.profiler, data: Vec::new() })
    }

    /// Leaves the GPU's counters to other profilers. The GPU has to be idle.
    pub fn disable(self) {
        // SAFETY: the handle is not used again.
        let _ = unsafe { self.perf.call(Disable { profiler: self.handle, ..Default::default() }) };
    }

    /// Prepares a reading.
    ///
    /// # Safety
    /// `config` lives until the reading's last pass has stopped.
    pub unsafe fn configure(&mut self, config: &Config) -> Result<(), Refusal> {
        let ranges = MOST_RANGES;
        let (perf, profiler, names) = (self.perf, self.handle, config.name_pointers());
        // SAFETY: the handle is enabled, and each list has the size that is given. The data stays
        // where it is until the next reading.
        unsafe {
            let (names, count, nodes) = (names.as_ptr(), names.len(), ranges as u32);
            let question = DataSize { profiler, names, count, ranges, nodes, ..Default::default() };
            let data_size = perf.call(question)?.data_size;
            self.data.clear();
            self.data.resize(data_size, 0);
            let data = self.data.as_mut_ptr();
            perf.call(ClearData { profiler, data_size, data, ..Default::default() })?;
            perf.call(SetConfig {
                profiler,
                config_size: config.image.len(),
                config: config.image.as_ptr(),
                data_size,
                data,
                range_mode: RANGE_FOR_EACH_KERNEL,
                replay_mode: USER_REPLAY,
                ranges,
                levels: 1,
                lowest_level: 1,
                level: 1,
                ..Default::default()
            })?;
        }
        Ok(())
    }

    /// Starts a pass. It waits for the whole GPU, without a limit.
    pub fn start(&self) -> Result<(), Refusal> {
        // SAFETY: the handle is enabled.
        unsafe { self.perf.call(Start { profiler: self.handle, ..Default::default() }) }.map(drop)
    }

    /// Returns whether that was the reading's last pass. Until then no other reading can begin.
    pub fn stop(&self) -> Result<bool, Refusal> {
        // SAFETY: the handle is enabled.
        let stopped =
            unsafe { self.perf.call(Stop { profiler: self.handle, ..Default::default() }) };
        Ok(stopped?.was_last_pass != 0)
    }

    /// The reading, and how many kernels have run in it.
    pub fn decode(&mut self) -> Result<(&[u8], usize), Refusal> {
        // SAFETY: the handle is enabled, and the data has the size that is given.
        unsafe {
            let decoded = self.perf.call(Decode { profiler: self.handle, ..Default::default() })?;
            let (data, data_size) = (self.data.as_ptr(), self.data.len());
            let kept = self.perf.call(CountRanges { data, data_size, ..Default::default() })?;
            Ok((&self.data, kept.ranges + decoded.dropped))
        }
    }
}
