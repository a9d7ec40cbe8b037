//! Chooses the launches that are timed under `--sample`.

use foldhash::HashSet;

#[derive(Default)]
pub struct Sampler {
    /// Of an xorshift generator, which has no period that a program's own could match.
    random: u64,
    launched_kernels: HashSet<u64>,
}

impl Sampler {
    pub fn new(seed: u64) -> Self {
        Self { random: seed | 1, ..Self::default() }
    }

    pub fn is_first_launch(&mut self, kernel: u64) -> bool {
        // A program can make kernels without end. Forgetting them only times a few more launches.
        if self.launched_kernels.len() >= 1 << 16 {
            self.launched_kernels.clear();
        }
        self.launched_kernels.insert(kernel)
    }

    /// True about once in `one_in` calls.
    pub fn is_sampled(&mut self, one_in: u64) -> bool {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        self.random <= u64::MAX / one_in
    }
}
