//! Nanoseconds by key.

use foldhash::HashMap;

/// Keys below this need no hashing. Most programs have no others.
const DENSE_KEYS: usize = 1 << 9;

/// Sums that are quick to add to, and to empty.
#[derive(Clone, Debug, Default)]
pub(super) struct Sums {
    dense: Vec<u64>,
    /// The keys of `dense` that are not zero.
    used: Vec<u32>,
    sparse: HashMap<u32, u64>,
}

impl Sums {
    #[inline]
    pub fn add(&mut self, key: u32, ns: u64) {
        let Some(sum) = self.dense.get_mut(key as usize) else {
            return self.add_rare(key, ns);
        };
        if *sum == 0 && ns > 0 {
            self.used.push(key);
        }
        *sum = sum.saturating_add(ns);
    }

    #[cold]
    fn add_rare(&mut self, key: u32, ns: u64) {
        if (key as usize) < DENSE_KEYS {
            self.dense.resize(key as usize + 1, 0);
            return self.add(key, ns);
        }
        let sum = self.sparse.entry(key).or_default();
        *sum = sum.saturating_add(ns);
    }

    pub fn get(&self, key: u32) -> u64 {
        self.dense.get(key as usize).or_else(|| self.sparse.get(&key)).copied().unwrap_or(0)
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        let dense = self.used.iter().map(|&key| (key, self.dense[key as usize]));
        dense.chain(self.sparse.iter().map(|(&key, &ns)| (key, ns)))
    }

    /// Adds the sums of `other`, and empties it.
    #[inline(always)]
    pub fn take_from(&mut self, other: &mut Self) {
        for &key in &other.used {
            self.add(key, std::mem::take(&mut other.dense[key as usize]));
        }
        other.used.clear();
        if !other.sparse.is_empty() {
            self.take_sparse_from(other);
        }
    }

    #[cold]
    fn take_sparse_from(&mut self, other: &mut Self) {
        std::mem::take(&mut other.sparse).into_iter().for_each(|(key, ns)| self.add(key, ns));
    }
}
