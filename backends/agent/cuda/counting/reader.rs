//! Reads the counters of one context, and sends their values.
//!
//! Starting and stopping take as long as counting 30 launches. So a *reading* of one pass stays
//! started for many launches. A reading of several passes takes a run of different shapes in its first
//! pass, and each later pass takes that run when the program repeats it, as far as it does.

use super::demand::{Demand, ShapeKey};
use super::profiler::{MOST_RANGES, Profiler};
use crate::cuda::channel::Channel;
use crate::cuda::perf::calls::{Perf, Refusal};
use crate::cuda::perf::host::Config;
use crate::cuda::protocol::messages::{CuMetric, CuValues};
use crate::process::Process;
use crate::protocol::counters::MetricSet;
use crate::protocol::wire::Bytes;

/// A reading ends after this many launches in a row that no one wanted.
const MOST_SPARED: u32 = 30;
/// So many starts are made for any launch that is wanted, since a short program gives few chances.
const EAGER_STARTS: u64 = 8;

const UNMATCHED_NOTE: &str =
    "some hardware counters are left out, since CUPTI counted other kernels than were launched";

struct Set {
    /// What the messages call it.
    id: u64,
    is_named: bool,
    config: Config,
}

#[derive(Default)]
struct Reading {
    set: usize,
    is_started: bool,
    passes_done: usize,
    /// The launches of its first pass.
    ranges: usize,
    /// Their shapes, as far as each later pass has repeated them.
    shapes: Vec<ShapeKey>,
    /// The numbers of the counted launches of its latest pass.
    launches: Vec<u64>,
    /// The launches since the last that was wanted.
    unwanted: u32,
}

pub struct Reader {
    process: &'static Process,
    perf: Perf,
    context: u64,
    sets: Vec<Set>,
    pub demand: Demand,
    /// With the set for which it is enabled.
    profiler: Option<(usize, Profiler)>,
    reading: Option<Reading>,
    starts: u64,
}

impl Reader {
    /// Tells the recorder which metrics there are.
    pub fn new(
        process: &'static Process,
        perf: Perf,
        (context, device): (u64, u64),
        wanted: &[MetricSet],
    ) -> Result<Self, String> {
        perf.initialize().map_err(|why| why.to_string())?;
        let chip = perf.chip_of(device as usize).map_err(|why| why.to_string())?;
        let mut sets = Vec::new();
        for set in wanted {
            let names: Vec<_> = set.names.iter().map(String::as_str).collect();
            let names = if set.is_wish_list {
                fitting(perf, &chip, &names)
            } else {
                with_duration(perf, &chip, names)
            };
            match Config::new(perf, &chip, &names) {
                Ok(config) => {
                    sets.push(Set { id: process.new_id(), is_named: !set.is_wish_list, config })
                }
                // The names were checked against one GPU at most.
                Err(_) if !set.is_wish_list => process.note(format!(
                    "{} cannot be counted on {chip}: see `gpuscope counters list --arch {chip}`",
                    names.join(", ")
                )),
                Err(why) => return Err(why.to_string()),
            }
        }
        if sets.is_empty() {
            return Err(format!("{chip} has none of the metrics"));
        }
        for Set { id, is_named, config } in &sets {
            for name in &config.names {
                let name = name.to_string_lossy().into_owned();
                let unit = config.host.describe(&name).map(|it| it.unit).unwrap_or_default();
                let (passes, is_named) = (config.passes as u64, u64::from(*is_named));
                Channel::of(process).send(&CuMetric {
                    set: *id,
                    device,
                    passes,
                    is_named,
                    name,
                    unit,
                });
            }
        }
        let demand = Demand::new(&Vec::from_iter(sets.iter().map(|set| set.config.passes)));
        Ok(Self { process, perf, context, sets, demand, profiler: None, reading: None, starts: 0 })
    }

    /// Whether a kernel that is launched now would be counted.
    pub fn is_started(&self) -> bool {
        self.reading.as_ref().is_some_and(|reading| reading.is_started)
    }

    /// Whether other profilers are kept from the GPU.
    pub fn holds_gpu(&self) -> bool {
        self.profiler.is_some()
    }

    /// Whether the reading that is started takes this launch too.
    pub fn takes(&mut self, shape: &ShapeKey) -> bool {
        let Some(reading) = self.reading.as_mut().filter(|it| it.is_started) else { return false };
        let is_wanted = self.demand.wants(shape, reading.set);
        if reading.passes_done > 0 {
            return reading.shapes.get(reading.launches.len()) == Some(shape);
        }
        if self.sets[reading.set].config.passes > 1 {
            // The sets of fewer passes come first, since they need fewer launches.
            let is_next = self.demand.wanted_set(shape) == Some(reading.set);
            return is_next && !reading.shapes.contains(shape);
        }
        reading.unwanted = if is_wanted { 0 } else { reading.unwanted + 1 };
        is_wanted
            || (reading.unwanted <= MOST_SPARED
                && self.sets.len() == 1
                && self.demand.can_spare(shape))
    }

    /// Takes the launch as timed, if it can neither join a reading nor be worth one.
    pub fn lets_pass(&mut self, shape: &ShapeKey) -> bool {
        self.reading.is_none() && self.demand.add_launch_if_done(shape, self.starts < EAGER_STARTS)
    }

    /// Whether this launch is worth starting for.
    pub fn would_start_for(&self, shape: &ShapeKey) -> bool {
        if let Some(awaited) = self.awaited_shape()
            && (awaited == shape || !self.demand.is_overdue(awaited))
        {
            return awaited == shape;
        }
        let is_wanted = self.demand.wanted_set(shape).is_some();
        is_wanted && (self.starts < EAGER_STARTS || self.demand.is_worth_a_start(shape))
    }

    /// That with which the next pass of an unfinished reading begins.
    fn awaited_shape(&self) -> Option<&ShapeKey> {
        self.reading.as_ref()?.shapes.first()
    }

    /// The GPU has to be idle.
    pub fn start_for(&mut self, shape: &ShapeKey) -> Result<(), Refusal> {
        if self.awaited_shape() != Some(shape) {
            self.begin_reading(self.demand.wanted_set(shape).unwrap_or(0))?;
        }
        if let (Some((_, profiler)), Some(reading)) = (&self.profiler, &mut self.reading) {
            profiler.start()?;
            reading.is_started = true;
            reading.launches.clear();
            self.starts += 1;
        }
        Ok(())
    }

    fn begin_reading(&mut self, set: usize) -> Result<(), Refusal> {
        // CUPTI keeps its first metrics, and an unfinished reading, until it is disabled.
        if self.reading.is_some() || self.profiler.as_ref().is_some_and(|it| it.0 != set) {
            self.release();
        }
        let (_, profiler) = match &mut self.profiler {
            Some(enabled) => enabled,
            // SAFETY: a hook releases the reader before its context goes.
            none => none.insert((set, unsafe { Profiler::enable(self.perf, self.context) }?)),
        };
        // SAFETY: the sets stay as they are for as long as the profiler.
        unsafe { profiler.configure(&self.sets[set].config) }?;
        self.reading = Some(Reading { set, ..Reading::default() });
        Ok(())
    }

    /// A kernel has run while the reading was started.
    pub fn add_launch(&mut self, shape: &ShapeKey, number: u64) -> Result<(), String> {
        let Some(reading) = &mut self.reading else { return Ok(()) };
        reading.launches.push(number);
        if self.sets[reading.set].config.passes == 1 {
            self.demand.add_reading(shape, reading.set);
        }
        if reading.passes_done == 0 {
            reading.shapes.push(*shape);
            reading.ranges += 1;
        }
        let has_repeated =
            reading.passes_done > 0 && reading.launches.len() == reading.shapes.len();
        // The first reading is short, so that all of CUPTI's exit handlers are soon in place.
        let is_first = self.starts == 1 && self.sets[reading.set].config.passes == 1;
        if has_repeated || is_first || reading.launches.len() == MOST_RANGES {
            return self.stop();
        }
        Ok(())
    }

    /// Ends the pass, and sends the values if it was the last.
    pub fn stop(&mut self) -> Result<(), String> {
        let (Some((_, profiler)), Some(reading)) = (&mut self.profiler, &mut self.reading) else {
            return Ok(());
        };
        if !std::mem::take(&mut reading.is_started) {
            return Ok(());
        }
        reading.passes_done += 1;
        reading.shapes.truncate(reading.launches.len());
        let was_last_pass = profiler.stop().map_err(|why| why.to_string())?;
        let Some(reading) = self.reading.take_if(|_| was_last_pass) else { return Ok(()) };
        let Set { id, config, .. } = &self.sets[reading.set];
        if config.passes > 1 {
            reading.shapes.iter().for_each(|shape| self.demand.add_reading(shape, reading.set));
        }
        let (data, ranges) = profiler.decode().map_err(|why| why.to_string())?;
        if (ranges, reading.passes_done) != (reading.ranges, config.passes) {
            self.process.note(UNMATCHED_NOTE);
            return Ok(());
        }
        for (range, launch) in reading.launches.into_iter().enumerate() {
            let values = config.evaluate(data, range).map_err(|why| why.to_string())?;
            let values = Bytes(values.into_iter().flat_map(f64::to_le_bytes).collect());
            Channel::of(self.process).send(&CuValues { set: *id, launch, values });
        }
        Ok(())
    }

    /// Leaves the GPU's counters to others, until the next start. The GPU has to be idle.
    pub fn release(&mut self) {
        if let Some((_, profiler)) = self.profiler.take() {
            if self.is_started() {
                let _ = profiler.stop();
            }
            profiler.disable();
        }
        self.reading = None;
    }
}

fn fits_one_pass(perf: Perf, chip: &str, names: &[&str]) -> bool {
    Config::new(perf, chip, names).is_ok_and(|config| config.passes == 1)
}

/// The metrics that the chip has and that fit one pass, earlier ones first.
fn fitting<'a>(perf: Perf, chip: &str, wishes: &[&'a str]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for &wish in wishes {
        names.push(wish);
        if !fits_one_pass(perf, chip, &names) {
            names.pop();
        }
    }
    names
}

/// A counted launch's length tells which other launches it can stand for.
fn with_duration<'a>(perf: Perf, chip: &str, names: Vec<&'a str>) -> Vec<&'a str> {
    const DURATION: &str = "gpu__time_duration.sum";
    let more = [&names[..], &[DURATION]].concat();
    if !names.contains(&DURATION) && fits_one_pass(perf, chip, &more) { more } else { names }
}
