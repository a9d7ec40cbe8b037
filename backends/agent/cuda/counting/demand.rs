//! Which launches of a context are still wanted, and which are safe to count.

use foldhash::HashMap;

/// The launches of each kernel and shape that are counted, where all metrics fit one pass.
const READINGS_OF_ONE_PASS: u8 = 3;
/// Further shapes are not counted. The budget of time would not reach them either.
const MOST_SHAPES: usize = 1 << 14;
/// Each new shape stops the profiler. After this many launches without one, the next may be far off.
const QUIET_LAUNCHES: u64 = 8;
/// However many launches are counted unwanted, a shape keeps a time for every so many of them.
const COUNTED_FOR_EACH_TIMED: u64 = 3;

/// A kernel, its grid and its block.
pub type ShapeKey = (u64, [u32; 3], [u32; 3]);

/// A counted kernel runs alone, while the host waits. One that needs company would hang.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Safety {
    Untried,
    /// It has been seen to finish alone, while the host waited.
    Safe,
    /// Or else a filter leaves it out.
    Unsafe,
}

struct Shape {
    /// How many readings it has had of each set of metrics.
    readings: Vec<u8>,
    timed: u64,
    counted: u64,
    /// The number of its latest launch, and the most launches from one of its own to the next.
    latest: u64,
    period: u64,
}

impl Shape {
    fn add_launch(&mut self, number: u64, is_counted: bool) {
        self.counted += u64::from(is_counted);
        self.timed += u64::from(!is_counted);
        self.period = self.period.max(number - self.latest);
        self.latest = number;
    }
}

pub struct Demand {
    pub kernels: HashMap<u64, Safety>,
    shapes: HashMap<ShapeKey, Shape>,
    sets: usize,
    /// Of each set.
    wanted_readings: u8,
    pub launches: u64,
    /// The number of the latest launch of a new shape.
    latest_new: u64,
}

impl Demand {
    /// `passes` has those of each set of metrics.
    pub fn new(passes: &[usize]) -> Self {
        Self {
            kernels: HashMap::default(),
            shapes: HashMap::default(),
            sets: passes.len(),
            wanted_readings: if passes == [1] { READINGS_OF_ONE_PASS } else { 1 },
            launches: 0,
            latest_new: 0,
        }
    }

    /// The first set that the shape lacks. Its first launch is cold, and is not wanted.
    pub fn wanted_set(&self, shape: &ShapeKey) -> Option<usize> {
        self.shapes.get(shape)?.readings.iter().position(|&had| had < self.wanted_readings)
    }

    pub fn wants(&self, shape: &ShapeKey, set: usize) -> bool {
        self.shapes.get(shape).is_some_and(|it| it.readings[set] < self.wanted_readings)
    }

    /// Whether the shape lacks some set altogether, and a reading that begins now is likely to last.
    pub fn is_worth_a_start(&self, shape: &ShapeKey) -> bool {
        let Some(shape) = self.shapes.get(shape) else { return false };
        let is_quiet = self.launches - self.latest_new >= QUIET_LAUNCHES;
        shape.readings.contains(&0) && (is_quiet || shape.latest == self.launches)
    }

    /// Whether a launch can be counted though it is not wanted, and leave its shape enough times.
    pub fn can_spare(&self, shape: &ShapeKey) -> bool {
        self.shapes.get(shape).is_some_and(|it| it.counted < COUNTED_FOR_EACH_TIMED * it.timed)
    }

    /// Whether a shape has stayed away for much longer than it ever has.
    pub fn is_overdue(&self, shape: &ShapeKey) -> bool {
        self.shapes.get(shape).is_none_or(|it| self.launches - it.latest > 2 * it.period)
    }

    pub fn add_launch(&mut self, shape: ShapeKey, is_counted: bool) {
        self.launches += 1;
        if let Some(known) = self.shapes.get_mut(&shape) {
            known.add_launch(self.launches, is_counted);
        } else if self.shapes.len() < MOST_SHAPES {
            self.latest_new = self.launches;
            let readings = vec![0; self.sets];
            let new = Shape { readings, timed: 1, counted: 0, latest: self.launches, period: 0 };
            self.shapes.insert(shape, new);
        }
    }

    /// Adds a timed launch if its shape has had enough readings: all that are wanted if `is_eager`,
    /// and else one of each set. Returns whether it has.
    pub fn add_launch_if_done(&mut self, shape: &ShapeKey, is_eager: bool) -> bool {
        let enough = if is_eager { self.wanted_readings } else { 1 };
        let Some(known) = self.shapes.get_mut(shape) else { return false };
        if known.readings.iter().any(|&had| had < enough) {
            return false;
        }
        self.launches += 1;
        known.add_launch(self.launches, false);
        true
    }

    pub fn add_reading(&mut self, shape: &ShapeKey, set: usize) {
        if let Some(shape) = self.shapes.get_mut(shape) {
            shape.readings[set] = shape.readings[set].saturating_add(1);
        }
    }
}

/// Whether a kernel's name shows that it waits for the kernels of other GPUs.
pub fn is_collective(name: &str) -> bool {
    const SIGNS: [&str; 14] = [
        "nccl",
        "msccl",
        "nvshmem",
        "deepep",
        "allreduce",
        "allgather",
        "alltoall",
        "reducescatter",
        "crossdevice",
        "multimem",
        "onerank",
        "sendrecv",
        "userbuffers",
        "waitsignal",
    ];
    // A sign lies in one word, or begins with one: `small_reduce` is no all-reduce.
    let words = words_of(name);
    (0..words.len()).any(|first| {
        let run = words[first..words.len().min(first + 3)].concat();
        SIGNS.iter().any(|sign| words[first].contains(sign) || run.starts_with(sign))
    })
}

/// In lower case, from snake case or camel case.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(String::from).collect()
}
