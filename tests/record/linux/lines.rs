//! What tests need to run `tests/programs/lines.py`, on any API.

use std::path::{Path, PathBuf};

use super::run::Finished;
use crate::common::repository;

const SCRIPT: &str = "tests/programs/lines.py";

/// Copies it into a working folder.
pub fn script_in(folder: &Path) -> PathBuf {
    let path = folder.join("lines.py");
    std::fs::copy(repository(SCRIPT), &path).unwrap();
    path
}

/// What a report calls the first line that holds `text`.
pub fn line_with(text: &str) -> String {
    let source = std::fs::read_to_string(repository(SCRIPT)).unwrap();
    format!("lines.py:{}", source.lines().position(|line| line.contains(text)).unwrap() + 1)
}

/// Compares the commands of the case `stacks` with what the program has printed.
#[track_caller]
pub fn assert_stacks_are_pythons_own(run: &Finished) {
    let catalog = run.profile().catalog;
    let mut commands = run.records().commands;
    commands.sort_by_key(|command| command.host.enqueue_begin_ns);
    let printed = run.stdout();
    assert!(commands.len() > 800 && run.report().complete, "{}", run.stderr());
    assert_eq!(commands.len(), printed.lines().count());

    let name_of = |path: &str| path.rsplit('/').next().unwrap().to_owned();
    for (command, printed) in commands.iter().zip(printed.lines()) {
        let mut expected: Vec<(String, String, u32)> = serde_json::from_str(printed).unwrap();
        expected.iter_mut().for_each(|frame| frame.1 = name_of(&frame.1));
        let text = |label| catalog.labels.get(&label).map_or("", |it| it.text.as_str());
        let frames = catalog.frames_of(command.stack);
        let mut recorded: Vec<_> = frames
            .map(|it| (text(it.function).to_owned(), name_of(text(it.file)), it.line))
            .collect();
        recorded.reverse();
        let inner = recorded.split_off(expected.len().min(recorded.len()));
        assert_eq!(recorded, expected);
        assert_eq!([&inner[0].0, &inner[1].0], ["launch", "enqueue"]);
    }
}
