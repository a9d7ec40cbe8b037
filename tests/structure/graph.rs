//! Dependencies between groups of modules, and their cycles.

use std::collections::{BTreeMap, BTreeSet};

use crate::modules::{Crate, Module};

/// For each group, the groups that it uses, each with one path that says so.
pub struct Graph(BTreeMap<String, BTreeMap<String, String>>);

impl Graph {
    /// `group_of` names a module's group, or leaves the module out.
    pub fn of(source: &Crate, group_of: impl Fn(&Module) -> Option<String>) -> Self {
        let mut edges: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (id, module) in source.modules.iter().enumerate() {
            let Some(from) = group_of(module) else { continue };
            for (used, path) in source.dependencies(id) {
                let Some(to) = group_of(used).filter(|to| *to != from) else { continue };
                let evidence = format!("{path} in {}", module.file.display());
                edges.entry(from.clone()).or_default().entry(to).or_insert(evidence);
            }
        }
        Self(edges)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A line for each dependency that is part of a cycle.
    pub fn cycles(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (from, edges) in &self.0 {
            for (to, evidence) in edges {
                if self.reaches(to, from) {
                    lines.push(format!("{from} -> {to}: {evidence}"));
                }
            }
        }
        lines
    }

    fn reaches(&self, start: &str, goal: &str) -> bool {
        let mut seen = BTreeSet::new();
        let mut waiting = vec![start];
        while let Some(group) = waiting.pop() {
            if group == goal {
                return true;
            }
            if seen.insert(group)
                && let Some(edges) = self.0.get(group)
            {
                waiting.extend(edges.keys().map(String::as_str));
            }
        }
        false
    }
}
