//! Whether rocprofiler halved the vector registers of its kernels, for traces and counters alike.
//!
//! Until May 2026 it took gfx950's blocks of registers to be half their size, and gave no
//! accumulation registers. It does the same with any chip that it does not know. Its files do not
//! name its release, so the counts themselves have to show it.

/// What the counts of one run's kernels show.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// The bits of all counts. Blocks are powers of two, so this is a whole number of them if each count is.
    bits: u64,
    has_accumulation: bool,
}

/// What to make of a run's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Right,
    /// Each is half of the vector and accumulation registers together.
    Halved,
    Unknown,
}

impl Evidence {
    pub fn add(&mut self, vector: u64, accumulation: u64) {
        self.bits |= vector.saturating_add(accumulation);
        self.has_accumulation |= accumulation > 0;
    }

    #[cfg(feature = "counters")]
    pub fn merge(&mut self, other: Self) {
        self.bits |= other.bits;
        self.has_accumulation |= other.has_accumulation;
    }

    /// The verdict, if all the kernels ran on `processor`.
    pub fn verdict(&self, processor: &str) -> Verdict {
        match block_of(processor) {
            Some(_) if self.has_accumulation => Verdict::Right,
            Some(block) if self.bits.is_multiple_of(block) => Verdict::Unknown,
            Some(_) => Verdict::Halved,
            None => Verdict::Right,
        }
    }
}

/// How many registers a processor allocates at once, if some release halves its counts.
pub fn block_of(processor: &str) -> Option<u64> {
    match processor {
        "gfx950" => Some(8),
        "gfx1250" | "gfx1251" => Some(16),
        _ => None,
    }
}

pub fn why_doubled(processor: &str) -> String {
    format!("this rocprofv3 gave half of {processor}'s vector registers, so they are doubled")
}

pub fn why_unknown(processor: &str) -> String {
    format!(
        "some releases of rocprofv3 give half of {processor}'s vector registers, and nothing shows whether this one did"
    )
}
