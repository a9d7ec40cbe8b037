//! Passes being filled with items, and a count of the work that this takes.

use super::problem::Problem;

/// A pass of a [`Problem`].
#[derive(Clone, Debug)]
pub(super) struct Bin {
    pub items: Vec<usize>,
    /// The price of its distinct tokens.
    pub price: u64,
    /// One bit for each token.
    present: Vec<u64>,
    loads: Vec<u32>,
}

impl Bin {
    fn has(&self, token: usize) -> bool {
        self.present[token / 64] >> (token % 64) & 1 == 1
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.price = 0;
        self.present.fill(0);
        self.loads.fill(0);
    }
}

/// Every search goes through this, so its effort is a count of steps and never a time.
pub(super) struct Packer<'a> {
    pub problem: &'a Problem,
    pub steps: u64,
    /// What the item being tried adds to each limit. All zero between calls.
    extra: Vec<u32>,
    random: u64,
}

impl<'a> Packer<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        Self { problem, steps: 0, extra: vec![0; problem.limits.len()], random: 1 }
    }

    /// The next number below `bound` in a fixed sequence.
    pub fn random(&mut self, bound: usize) -> usize {
        self.random = self
            .random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (((self.random >> 32) * bound as u64) >> 32) as usize
    }

    pub fn empty_bin(&self) -> Bin {
        let present = vec![0; self.problem.tokens.len().div_ceil(64)];
        Bin { items: Vec::new(), price: 0, present, loads: vec![0; self.problem.limits.len()] }
    }

    /// The price of the tokens that `item` would add to `bin`, if it fits.
    pub fn cost(&mut self, bin: &Bin, item: usize) -> Option<u64> {
        let Problem { items, tokens, limits, .. } = self.problem;
        self.steps += items[item].len() as u64 + 1;
        let (mut price, mut fits) = (0, true);
        for &token in &items[item] {
            if !bin.has(token) {
                price += tokens[token].price;
                for &(limit, weight) in &tokens[token].demands {
                    self.extra[limit] += weight;
                    fits &= bin.loads[limit] + self.extra[limit] <= limits[limit].capacity;
                }
                if !fits {
                    break;
                }
            }
        }
        if price > 0 {
            self.extra.fill(0);
        }
        fits.then_some(price)
    }

    /// Adds an item that fits.
    pub fn add(&mut self, bin: &mut Bin, item: usize) {
        let Problem { items, tokens, .. } = self.problem;
        self.steps += items[item].len() as u64 + 1;
        bin.items.push(item);
        for &token in &items[item] {
            if !bin.has(token) {
                bin.present[token / 64] |= 1 << (token % 64);
                bin.price += tokens[token].price;
                tokens[token]
                    .demands
                    .iter()
                    .for_each(|&(limit, weight)| bin.loads[limit] += weight);
            }
        }
    }

    /// Takes out the items that fail a test.
    pub fn retain(&mut self, bin: &mut Bin, keep: impl Fn(usize) -> bool) {
        self.steps += bin.items.len() as u64;
        if !bin.items.iter().all(|&item| keep(item)) {
            let items = std::mem::take(&mut bin.items);
            bin.clear();
            items.into_iter().filter(|&item| keep(item)).for_each(|item| self.add(bin, item));
        }
    }

    /// The bin that `item` adds least to, the fullest if several do, and what it adds.
    pub fn best_bin(&mut self, bins: &[Bin], item: usize) -> Option<(usize, u64)> {
        let costs =
            bins.iter().enumerate().filter_map(|(index, bin)| Some((index, self.cost(bin, item)?)));
        costs.min_by_key(|&(index, cost)| (cost, u64::MAX - bins[index].price))
    }

    /// Puts an item into its best bin, if any has room.
    pub fn place(&mut self, bins: &mut [Bin], item: usize) -> bool {
        self.best_bin(bins, item).map(|(index, _)| self.add(&mut bins[index], item)).is_some()
    }

    /// Puts each item into its best bin, with new bins where none has room.
    pub fn place_all(&mut self, bins: &mut Vec<Bin>, items: &[usize]) {
        for &item in items {
            if !self.place(bins, item) {
                let mut bin = self.empty_bin();
                self.add(&mut bin, item);
                bins.push(bin);
            }
        }
    }
}
