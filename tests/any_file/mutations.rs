//! Seeded changes to each reader's seeds. `fuzz.sh` searches further.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::common::{capped, seeded};
use crate::edits::Edit;
use crate::readers::{INPUT, READERS, Reader, arguments};

/// The exit code and the standard error of one of the reader's commands.
fn run(reader: &Reader, input: &[u8], choice: usize) -> Option<(Option<i32>, String)> {
    let folder = tempfile::tempdir().unwrap();
    let output = capped().args(reader.prepare(input, choice, folder.path())?).output().unwrap();
    Some((output.status.code(), String::from_utf8_lossy(&output.stderr).into()))
}

#[test]
fn each_command_succeeds_on_a_seed() {
    for reader in READERS {
        let seeds = (reader.seeds)();
        for (choice, command) in reader.commands.iter().enumerate() {
            let succeeds = |seed: &Vec<u8>| run(reader, seed, choice).unwrap().0 == Some(0);
            assert!(seeds.iter().any(succeeds), "{}: {command}", reader.name);
        }
    }
}

#[test]
fn extreme_numbers_give_an_answer_or_an_error() {
    for reader in READERS {
        let seeds = (reader.seeds)();
        proptest!(seeded(30), |(seed: Index, choice: u8, edits in vec(any::<[Index; 2]>(), 1..4))| {
            let mut input = seed.get(&seeds).clone();
            for [part, edit] in edits {
                let parts = reader.parts(&input);
                let (index, content) = (part.index(parts.len()), part.get(&parts));
                if let edits @ [_, ..] = &Edit::all(content)[..] {
                    input = reader.with_part(&input, index, &edit.get(edits).applied_to(content));
                }
            }
            if let Some((code, errors)) = run(reader, &input, choice.into()) {
                prop_assert!(matches!(code, Some(0 | 1)), "{}: {code:?}: {errors}", reader.name);
            }
        });
    }
}

#[test]
fn a_summary_with_impossible_counts_is_worked_out_again() {
    let (reader, folder) = (&READERS[0], tempfile::tempdir().unwrap());
    let (seed, path) = ((reader.seeds)().pop().unwrap(), folder.path().join(INPUT));
    let answer = |input: &[u8], command| {
        (reader.save)(input, &path);
        // The seed is incomplete, so a comparison fails.
        let output = capped().args(arguments(command, &path)).output().unwrap();
        assert!(!output.stdout.is_empty(), "{output:?}");
        (output.status, output.stdout)
    };
    let parts = reader.parts(&seed);
    for (from_end, key, command) in
        [(2, "timed", "diff {} --against {}"), (1, "samples", "clock {}")]
    {
        let (index, key) = (parts.len() - from_end, format!("\"{key}\":"));
        let (before, rest) = str::from_utf8(parts[index]).unwrap().split_once(&key).expect(&key);
        let changed =
            format!("{before}{key}{}{}", u64::MAX, rest.trim_start_matches(char::is_numeric));
        let input = reader.with_part(&seed, index, changed.as_bytes());
        assert_eq!(answer(&input, command), answer(&seed, command));
    }
}
