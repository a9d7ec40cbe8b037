//! Tells which line of the base has become which line of the new runs.
//!
//! An edit moves the lines below it, and a profile holds no source. So a line that launches is known
//! by its function and its kernel, and any other is taken to have moved as far as a known neighbour.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::analysis::join::{Join, Layer};
use crate::analysis::{Profile, line_groups};
use crate::profile::Chunk;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    function: String,
    /// The first by name of those that the line launches itself.
    kernel: Option<String>,
}

type File = BTreeMap<i64, Mark>;

/// The lines of one side, by file.
#[derive(Default)]
pub(super) struct Source(BTreeMap<String, File>);

impl Source {
    pub fn add(&mut self, profile: &Profile) -> Result<()> {
        let (catalog, join) = (&profile.catalog, Join::of(profile, &[Layer::Line])?);
        for (line, function) in line_groups::functions(catalog, &join) {
            if let Some(mark) = self.mark_of(line) {
                mark.function = function.into();
            }
        }
        let mut launches = foldhash::HashMap::default();
        profile.for_each_chunk_but_spans(|chunk| {
            let Chunk::Commands(commands) = chunk else { return Ok(()) };
            for it in commands {
                launches.entry((it.stack, it.work.kernel, it.work.kind)).or_insert(it.work);
            }
            Ok(())
        })?;
        for ((stack, ..), work) in launches {
            let line = join.tree(Layer::Line).name(join.line_of(stack));
            let Some(mark) = line.and_then(|line| self.mark_of(line)) else { continue };
            let name = catalog.name_of(&work);
            if mark.kernel.as_deref().is_none_or(|first| *name < *first) {
                mark.kernel = Some(name.into_owned());
            }
        }
        Ok(())
    }

    fn mark_of(&mut self, line: &str) -> Option<&mut Mark> {
        let (file, number) = line.rsplit_once(':')?;
        let number: u32 = number.parse().ok()?;
        Some(self.0.entry(file.into()).or_default().entry(number.into()).or_default())
    }
}

/// What a comparison calls the lines that are not the same on both sides: by the base's name, and by
/// the new one.
pub(super) fn names([base, new]: &[Source; 2]) -> [BTreeMap<String, String>; 2] {
    let [mut base_names, mut new_names] = <[BTreeMap<_, _>; 2]>::default();
    for (file, base) in &base.0 {
        let Some(new) = new.0.get(file) else { continue };
        let pairs = pairs(base, new);
        for old in base.keys() {
            let line = format!("{file}:{old}");
            match pairs.get(old) {
                Some(now) if now != old => {
                    let name = format!("{file}:{now} (was {old})");
                    base_names.insert(line, name.clone());
                    new_names.insert(format!("{file}:{now}"), name);
                }
                None if new.contains_key(old) => {
                    base_names.insert(line, format!("{file}:{old} (gone)"));
                }
                _ => {}
            }
        }
    }
    [base_names, new_names]
}

/// The new number of each line of the base that has one.
fn pairs(base: &File, new: &File) -> BTreeMap<i64, i64> {
    let known = launching_pairs(base, new);
    let mut pairs = known.clone();
    let mut taken: BTreeSet<i64> = known.values().copied().collect();
    for (&old, mark) in base.iter().filter(|(old, _)| !known.contains_key(old)) {
        let neighbours = [known.range(..old).next_back(), known.range(old..).next()];
        let mut guesses: Vec<_> =
            neighbours.into_iter().flatten().map(|(was, now)| old + now - was).collect();
        // Above the first known line, the edit may lie below this one.
        if neighbours[0].is_none() {
            guesses.push(old);
        }
        let is_alike = |other: &Mark| {
            other.function == mark.function && other.kernel.is_some() == mark.kernel.is_some()
        };
        let fits = |now: &i64| !taken.contains(now) && new.get(now).is_some_and(is_alike);
        if let Some(now) = guesses.into_iter().find(fits) {
            pairs.insert(old, now);
            taken.insert(now);
        }
    }
    pairs
}

/// Where a function has as many lines that launch one kernel on both sides, they are paired in order.
fn launching_pairs(base: &File, new: &File) -> BTreeMap<i64, i64> {
    let mut numbers: BTreeMap<&Mark, [Vec<i64>; 2]> = BTreeMap::new();
    for (side, file) in [base, new].into_iter().enumerate() {
        for (&number, mark) in file.iter().filter(|(_, mark)| mark.kernel.is_some()) {
            numbers.entry(mark).or_default()[side].push(number);
        }
    }
    let alike = numbers.into_values().filter(|[base, new]| base.len() == new.len());
    alike.flat_map(|[base, new]| base.into_iter().zip(new)).collect()
}
