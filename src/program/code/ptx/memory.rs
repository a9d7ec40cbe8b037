//! Adds up the memory that a kernel declares, with that of the functions that it calls.

use super::syntax::{Item, Layout, Module};
use crate::Result;
use crate::program::code::limits::Budget;

#[derive(Clone, Copy)]
enum Stack {
    Unvisited,
    Visiting,
    /// `None` if recursion or a call through a pointer leaves it without a bound.
    Known(Option<u64>),
}

pub struct CallGraph<'a> {
    items: &'a [Item<'a>],
    stacks: Vec<Stack>,
    /// The kernel whose search reached each item last.
    reached_by: Vec<usize>,
    /// Some shared memory lies outside the kernels, where a call through a pointer could reach it.
    has_loose_shared: bool,
}

impl<'a> CallGraph<'a> {
    pub fn of(Module { items, .. }: &'a Module<'a>) -> Self {
        Self {
            items,
            stacks: vec![Stack::Unvisited; items.len()],
            reached_by: vec![usize::MAX; items.len()],
            has_loose_shared: items
                .iter()
                .any(|it| it.argument_bytes.is_none() && it.shared.bytes > 0),
        }
    }

    /// Every shared variable that the kernel can reach, in the order of the text.
    pub fn shared_bytes(&mut self, kernel: usize, budget: &mut Budget) -> Result<Option<u64>> {
        let mut reached = vec![kernel];
        self.reached_by[kernel] = kernel;
        let mut next = 0;
        while let Some(&place) = reached.get(next) {
            budget.follow_calls(self.items[place].uses.len())?;
            for used in callees(self.items, place) {
                if std::mem::replace(&mut self.reached_by[used], kernel) != kernel {
                    reached.push(used);
                }
            }
            next += 1;
        }
        if self.has_loose_shared && reached.iter().any(|&it| self.items[it].calls_indirectly) {
            return Ok(None);
        }
        reached.retain(|&place| self.items[place].shared.bytes > 0);
        reached.sort_unstable();
        let mut all = Layout::default();
        reached.into_iter().for_each(|place| all.append(self.items[place].shared));
        Ok(Some(all.bytes))
    }

    /// The local memory of the kernel's deepest chain of calls.
    pub fn stack_bytes(&mut self, kernel: usize) -> Option<u64> {
        // Each item is pushed to be entered, and again to be summed after its callees.
        let mut work = vec![(kernel, false)];
        while let Some((place, is_entered)) = work.pop() {
            let item = &self.items[place];
            if is_entered {
                let deepest = callees(self.items, place)
                    .try_fold(0, |deepest: u64, used| Some(deepest.max(self.known_stack(used)?)))
                    .filter(|_| !item.calls_indirectly);
                self.stacks[place] =
                    Stack::Known(deepest.map(|it| it.saturating_add(item.local.bytes)));
            } else if let Stack::Unvisited = self.stacks[place] {
                self.stacks[place] = Stack::Visiting;
                work.push((place, true));
                work.extend(callees(self.items, place).map(|used| (used, false)));
            }
        }
        self.known_stack(kernel)
    }

    fn known_stack(&self, place: usize) -> Option<u64> {
        match self.stacks[place] {
            Stack::Known(bytes) => bytes,
            Stack::Unvisited | Stack::Visiting => None,
        }
    }
}

/// A kernel that a function names is launched, not called, and has memory of its own.
fn callees<'a>(items: &'a [Item], place: usize) -> impl Iterator<Item = usize> + 'a {
    items[place].uses.iter().copied().filter(|&used| items[used].argument_bytes.is_none())
}
