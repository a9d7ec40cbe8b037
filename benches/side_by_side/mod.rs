//! Runs command lines in turn, so that each sees the same machine.

use std::process::Command;
use std::time::UNIX_EPOCH;

pub fn line(parts: &[&[&str]]) -> Vec<String> {
    parts.concat().into_iter().map(String::from).collect()
}

/// For each line, the median over the rounds of each `name=figure` that it prints.
/// `ended` is also there: the Unix time at which the line had ended, less its `last_op`.
pub fn medians<const N: usize>(
    lines: &[Vec<String>],
    rounds: usize,
    names: [&str; N],
) -> Vec<[f64; N]> {
    let mut figures = vec![[const { Vec::new() }; N]; lines.len()];
    for _ in 0..rounds {
        for (line, figures) in lines.iter().zip(&mut figures) {
            let output = Command::new(&line[0]).args(&line[1..]).output().expect(&line[0]);
            let (ended, text) = (
                UNIX_EPOCH.elapsed().unwrap().as_secs_f64(),
                String::from_utf8_lossy(&output.stdout),
            );
            let printed = |name: &str| {
                let figure = text.split_whitespace().find_map(|word| {
                    word.strip_prefix(name)?.strip_prefix('=')?.parse::<f64>().ok()
                });
                figure
                    .filter(|_| output.status.success())
                    .unwrap_or_else(|| panic!("{line:?} gave no {name}: {output:?}"))
            };
            for (name, figures) in names.iter().zip(figures) {
                figures.push(if *name == "ended" {
                    ended - printed("last_op")
                } else {
                    printed(name)
                });
            }
        }
    }
    let median =
        |mut figures: Vec<f64>| *figures.select_nth_unstable_by(rounds / 2, f64::total_cmp).1;
    figures.into_iter().map(|figures| figures.map(median)).collect()
}

pub fn launch_times(lines: &[Vec<String>], rounds: usize) -> Vec<f64> {
    medians(lines, rounds, ["e2e_ns"]).concat()
}

pub fn verdict(figure: f64, at_most: f64) -> String {
    format!("{figure:.3} (target {at_most}: {})", if figure <= at_most { "met" } else { "MISSED" })
}
