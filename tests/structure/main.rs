//! The shape of the source: no module depends, by any route, on one that depends on it.

#[path = "../common/mod.rs"]
mod common;
mod graph;
mod modules;
mod syntax;

use std::fs;
use std::path::Path;

use common::repository;
use graph::Graph;
use modules::{Crate, Module};

/// `analysis`, or `backends::kfd`. The two roots only list modules and join them up.
fn top_level(module: &Module) -> Option<String> {
    match &module.path[..] {
        [first, rest @ ..] if first == "backends" => Some(format!("backends::{}", rest.first()?)),
        path => path.first().cloned(),
    }
}

/// The graph between the files under `folder`.
fn between_files(root: &Path, folder: &Path) -> Graph {
    let folder = folder.canonicalize().unwrap();
    Graph::of(&Crate::read(root), |module| {
        Some(module.file.strip_prefix(&folder).ok()?.display().to_string())
    })
}

#[track_caller]
fn assert_no_cycle(graph: &Graph) {
    assert!(!graph.is_empty(), "no dependency was found at all");
    let cycles = graph.cycles();
    assert!(cycles.is_empty(), "each of these is part of a cycle:\n{}", cycles.join("\n"));
}

#[test]
fn the_top_level_modules_have_no_cycle() {
    assert_no_cycle(&Graph::of(&Crate::read(&repository("src/lib.rs")), top_level));
}

#[test]
fn the_files_of_the_recorder_have_no_cycle() {
    assert_no_cycle(&between_files(&repository("src/lib.rs"), &repository("backends/record")));
}

#[test]
fn the_files_of_the_agent_have_no_cycle() {
    let agent = repository("backends/agent");
    assert_no_cycle(&between_files(&agent.join("lib.rs"), &agent));
}

/// Whether there is a cycle in a crate in which `b.rs` uses `a/mod.rs`, and that has `source`.
fn has_cycle_with(source: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("a")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod c; pub use b::B as Renamed; pub use c::*;"),
        ("a/mod.rs", &format!("mod child; pub struct A; {source}")),
        ("a/child.rs", "pub fn make() -> super::A { super::A }"),
        ("b.rs", "use crate::a::A; pub struct B(A);"),
        ("c.rs", "pub struct C; pub fn uses(_: crate::b::B) {}"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
    }
    !between_files(&folder.path().join("lib.rs"), folder.path()).cycles().is_empty()
}

#[test]
fn every_way_to_name_an_item_is_a_dependency() {
    for source in [
        "use crate::b::B;",
        "use super::b::*;",
        "use crate::{a::A as Own, b::{self, B}};",
        "use crate::b::{self as other}; fn f(_: other::B) {}",
        "fn f(_: Vec<crate::Renamed>) {}",
        "use crate::C;",
        "mod inner { use super::super::b::B; }",
        "macro_rules! m { () => { $crate::b::B } }",
        "fn f() { child::make(); }",
    ] {
        assert!(has_cycle_with(source), "{source}");
    }
}

#[test]
fn declarations_comments_and_strings_are_no_dependency() {
    for source in [
        "",
        "/// Like [`crate::b::B`].\nstruct D; // use crate::b::B;",
        r#"const TEXT: &str = "crate::b::B";"#,
        "pub(crate) fn f(_: std::b::B) {}",
    ] {
        assert!(!has_cycle_with(source), "{source}");
    }
}
