//! The packing problem, made small enough to search.
//!
//! Slots that always travel together become one weighted token, limits that look alike become
//! one, and limits that cannot be broken are dropped. A metric over 96 instances of a block then
//! costs no more than a metric over one.

use foldhash::HashSet;

use super::rules::{Kind, Limit, Rules};
use crate::counters::CounterId;

#[derive(Clone, Debug, Default)]
pub(super) struct Token {
    /// Each limit that it uses, and by how much.
    pub demands: Vec<(usize, u32)>,
    /// How much of a pass it takes, with scarce limits counting for more.
    pub price: u64,
}

/// Items to be put whole into passes.
#[derive(Debug, Default)]
pub(super) struct Problem {
    pub limits: Vec<Limit>,
    pub tokens: Vec<Token>,
    /// The tokens of each item, in order.
    pub items: Vec<Vec<usize>>,
    /// Sets of tokens of which a pass holds at most one, each with its label.
    pub choices: Vec<Vec<(usize, String)>>,
}

impl Problem {
    pub fn new(rules: &Rules, items: &[&[CounterId]], cap: Option<u32>) -> Self {
        let capacity = |limit: usize| match rules.limits[limit] {
            Limit { kind: Kind::Cap, .. } => cap.unwrap_or(u32::MAX),
            limit => limit.capacity,
        };
        let slots = |item: usize| {
            let slots = items[item].iter().flat_map(|&counter| rules.slots(counter)).copied();
            slots.filter(|&slot| capacity(rules.limit_of[slot]) != u32::MAX)
        };

        // Two slots end in the same class exactly if the same items use them.
        let mut class_of = vec![0; rules.limit_of.len()];
        let (mut successor, mut used) = (vec![0], Vec::new());
        for item in 0..items.len() {
            let first_new = successor.len();
            for slot in slots(item) {
                let class = class_of[slot];
                if class == 0 {
                    used.push(slot);
                }
                if class < first_new {
                    if successor[class] < first_new {
                        successor[class] = successor.len();
                        successor.push(0);
                    }
                    class_of[slot] = successor[class];
                }
            }
        }

        let mut uses: Vec<_> =
            used.iter().map(|&slot| (rules.limit_of[slot], class_of[slot], slot)).collect();
        uses.sort_unstable();
        let mut problem = Self::default();
        let mut token_of = vec![None; successor.len()];
        let (mut seen, mut choices) = (HashSet::default(), Vec::new());
        for uses in uses.chunk_by(|a, b| a.0 == b.0) {
            let limit = Limit { capacity: capacity(uses[0].0), ..rules.limits[uses[0].0] };
            if uses.len() as u64 <= u64::from(limit.capacity) {
                continue;
            }
            let mut token = |class: usize| {
                *token_of[class].get_or_insert_with(|| {
                    problem.tokens.push(Token::default());
                    problem.tokens.len() - 1
                })
            };
            if let Some(order) = limit.kind.choice() {
                choices.push((
                    order,
                    uses.iter()
                        .map(|&(_, class, slot)| (token(class), rules.labels[&slot].clone()))
                        .collect(),
                ));
            }
            let weights: Vec<_> = uses
                .chunk_by(|a, b| a.1 == b.1)
                .map(|same| (token(same[0].1), same.len() as u32))
                .collect();
            if seen.insert((limit.capacity, weights.clone())) {
                let scarcity =
                    (uses.len() as u64 * 4096).div_ceil(u64::from(limit.capacity).pow(2).max(1));
                for (token, weight) in weights {
                    problem.tokens[token].demands.push((problem.limits.len(), weight));
                    problem.tokens[token].price += u64::from(weight) * scarcity;
                }
                problem.limits.push(limit);
            }
        }
        choices.sort();
        problem.choices = choices.into_iter().map(|(_, choice)| choice).collect();

        let mut last_item = vec![usize::MAX; problem.tokens.len()];
        for item in 0..items.len() {
            let tokens = slots(item).filter_map(|slot| token_of[class_of[slot]]);
            let mut tokens: Vec<_> = tokens
                .filter(|&token| std::mem::replace(&mut last_item[token], item) != item)
                .collect();
            tokens.sort_unstable();
            problem.items.push(tokens);
        }
        problem
    }

    pub fn price(&self, item: usize) -> u64 {
        self.items[item].iter().map(|&token| self.tokens[token].price).sum()
    }

    /// Which of `items` have each token.
    pub fn holders(&self, items: &[usize]) -> Vec<Vec<usize>> {
        let mut holders = vec![Vec::new(); self.tokens.len()];
        for &item in items {
            self.items[item].iter().for_each(|&token| holders[token].push(item));
        }
        holders
    }

    /// The items that are not part of another, the dearest first. Any other item is free in the
    /// pass of one of these.
    pub fn largest_items(&self) -> Vec<usize> {
        let mut items: Vec<_> = (0..self.items.len()).collect();
        items.sort_by_cached_key(|&item| std::cmp::Reverse(self.price(item)));
        let (mut holders, mut is_first) = (self.holders(&[]), true);
        items.retain(|&item| {
            let tokens = &self.items[item];
            let covers = |&other: &usize| {
                tokens.iter().all(|token| self.items[other].binary_search(token).is_ok())
            };
            let rarest =
                tokens.iter().map(|&token| &holders[token]).min_by_key(|holders| holders.len());
            let is_kept = std::mem::take(&mut is_first)
                || rarest.is_some_and(|holders| !holders.iter().any(covers));
            if is_kept {
                tokens.iter().for_each(|&token| holders[token].push(item));
            }
            is_kept
        });
        items
    }
}
