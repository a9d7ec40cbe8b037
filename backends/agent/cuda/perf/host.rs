//! What CUPTI knows of a chip without a GPU: its metrics, their passes, and their values in a reading.

use std::ffi::{CString, c_char};

use super::calls::*;

/// `CUpti_MetricType`
#[derive(Clone, Copy)]
pub enum Kind {
    Counter = 0,
    Ratio = 1,
    Throughput = 2,
}

pub struct Description {
    pub text: String,
    pub block: String,
    pub unit: String,
}

pub struct Host {
    perf: Perf,
    handle: usize,
}

impl Host {
    pub fn open(perf: Perf, chip: &str) -> Result<Self, Refusal> {
        let chip = c_text(chip);
        // SAFETY: the name outlives the call.
        let opened = unsafe { perf.call(OpenHost { chip: chip.as_ptr(), ..Default::default() }) }?;
        Ok(Self { perf, handle: opened.host })
    }

    /// Names such as `dram__bytes_read`, which need one of their [`endings`](Self::endings).
    pub fn base_metrics(&self, kind: Kind) -> Result<Vec<String>, Refusal> {
        let question = BaseMetrics { host: self.handle, kind: kind as u32, ..Default::default() };
        // SAFETY: the handle is open, and the call gives a list of that many strings.
        unsafe { self.perf.call(question).map(|answer| texts_at(answer.names, answer.count)) }
    }

    /// Such as `.sum` and `.sum.per_second`.
    pub fn endings(&self, kind: Kind, base: &str) -> Result<Vec<String>, Refusal> {
        let base = c_text(base);
        let (host, kind, metric) = (self.handle, kind as u32, base.as_ptr());
        let question = SubMetrics { host, kind, metric, ..Default::default() };
        // SAFETY: as above, and the name outlives the call.
        unsafe { self.perf.call(question).map(|answer| texts_at(answer.names, answer.count)) }
    }

    pub fn describe(&self, metric: &str) -> Result<Description, Refusal> {
        let name = c_text(metric);
        let question =
            Properties { host: self.handle, metric: name.as_ptr(), ..Default::default() };
        // SAFETY: the handle is open, the name outlives the call, and the call gives strings.
        unsafe {
            let answer = self.perf.call(question)?;
            Ok(Description {
                text: text_at(answer.description),
                block: text_at(answer.block),
                unit: text_at(answer.unit),
            })
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and is not used again.
        let _ = unsafe { self.perf.call(CloseHost { host: self.handle, ..Default::default() }) };
    }
}

/// Metrics that are read together.
pub struct Config {
    /// Each has its own, since metrics cannot be taken out of one.
    pub host: Host,
    pub names: Vec<CString>,
    pub image: Vec<u8>,
    pub passes: usize,
}

impl Config {
    pub fn new(perf: Perf, chip: &str, metrics: &[&str]) -> Result<Self, Refusal> {
        let names = metrics.iter().map(|name| c_text(name)).collect();
        let mut config =
            Self { host: Host::open(perf, chip)?, names, image: Vec::new(), passes: 0 };
        let (host, names) = (config.host.handle, config.name_pointers());
        // SAFETY: the handle is open, and the names and the image have the sizes that are given.
        unsafe {
            let (names, count) = (names.as_ptr(), names.len());
            perf.call(AddMetrics { host, names, count, ..Default::default() })?;
            let size = perf.call(ConfigSize { host, ..Default::default() })?.size;
            config.image = vec![0; size];
            let image = config.image.as_mut_ptr();
            perf.call(ConfigImage { host, size, image, ..Default::default() })?;
            config.passes = perf.call(CountPasses { size, image, ..Default::default() })?.passes;
        }
        Ok(config)
    }

    pub fn name_pointers(&self) -> Vec<*const c_char> {
        self.names.iter().map(|name| name.as_ptr()).collect()
    }

    /// The value of each metric over one range of a reading. It is NaN if a pass is missing.
    pub fn evaluate(&self, data: &[u8], range: usize) -> Result<Vec<f64>, Refusal> {
        let names = self.name_pointers();
        let mut values = vec![f64::NAN; names.len()];
        let question = Evaluate {
            host: self.host.handle,
            data: data.as_ptr(),
            data_size: data.len(),
            range,
            names: names.as_ptr(),
            count: names.len(),
            values: values.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: the handle is open, and each list has the size that is given.
        unsafe { self.host.perf.call(question) }?;
        Ok(values)
    }
}

/// # Safety
/// It is a list of `count` C strings.
unsafe fn texts_at(texts: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: the caller vouches for the list.
    (0..count).map(|index| unsafe { text_at(*texts.add(index)) }).collect()
}
