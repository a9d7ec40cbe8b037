//! Seeded simulations of the odds that `diff` and sampling state.
//!
//! The ignored tests print the tables of the manual: `cargo test --test reading odds -- --ignored
//! --nocapture`.

use gpuscope::analysis::{
    ComparedRun, Comparison, DiffOptions, Report, ReportOptions, ReportRow, Statistic,
};
use gpuscope::profile::{Definition, Outcome, Ticks};

use crate::build::{Build, Noise};

/// A factor on a duration.
type Law = fn(&mut Noise) -> f64;

fn sometimes(noise: &mut Noise, chance: f64, factor: f64) -> f64 {
    let jitter = 1.0 + 0.01 * noise.uniform();
    if noise.uniform() < chance { factor * jitter } else { jitter }
}

fn stalls(noise: &mut Noise) -> f64 {
    let length = 1.0 + 30.0 * noise.uniform();
    sometimes(noise, 1.0 / 150.0, length)
}

/// How identical programs differ. Each kernel draws its own factors.
struct Machine {
    name: &'static str,
    each_run: Law,
    each_call: Law,
    calls: usize,
}

const STEADY: Law = |_| 1.0;
const NORMAL: Machine = Machine {
    name: "normal, 2%",
    each_run: |it| 1.0 + 0.02 * it.normal(),
    each_call: STEADY,
    calls: 5,
};
const MACHINES: [Machine; 9] = [
    NORMAL,
    Machine { name: "calls stall", each_run: STEADY, each_call: stalls, calls: 20 },
    Machine {
        name: "a lone call stalls",
        each_run: STEADY,
        each_call: |it| sometimes(it, 0.05, 10.0),
        calls: 1,
    },
    Machine {
        name: "lognormal calls",
        each_run: STEADY,
        each_call: |it| (2.0 * it.normal()).exp(),
        calls: 5,
    },
    Machine {
        name: "calls in two modes",
        each_run: STEADY,
        each_call: |it| sometimes(it, 0.5, 3.0),
        calls: 9,
    },
    Machine {
        name: "lognormal runs",
        each_run: |it| (0.5 * it.normal()).exp(),
        each_call: STEADY,
        calls: 5,
    },
    Machine {
        name: "Pareto runs",
        each_run: |it| it.uniform().powf(-0.2),
        each_call: STEADY,
        calls: 5,
    },
    Machine {
        name: "wider Pareto runs",
        each_run: |it| it.uniform().powf(-0.7),
        each_call: STEADY,
        calls: 5,
    },
    Machine {
        name: "runs in two modes",
        each_run: |it| sometimes(it, 0.3, 1.3),
        each_call: STEADY,
        calls: 5,
    },
];
/// Beyond `max_noise`, so only enough runs withstand it.
const SLOW_SPELLS: Machine = Machine {
    name: "whole runs 3 times slower",
    each_run: |it| sometimes(it, 0.3, 3.0),
    each_call: STEADY,
    calls: 5,
};

impl Machine {
    /// A run in which the first kernel is slower by `slowdown`.
    fn run(
        &self,
        noise: &mut Noise,
        kernels: usize,
        slowdown: f64,
        row: &ReportRow,
    ) -> ComparedRun {
        let mut commands = Vec::new();
        for kernel in 0..kernels {
            let ns = 1e6 * (self.each_run)(noise) * if kernel == 0 { slowdown } else { 1.0 };
            let mut calls: Vec<_> =
                (0..self.calls).map(|_| (ns * (self.each_call)(noise)) as u64).collect();
            calls.sort_unstable();
            commands.push(ReportRow {
                name: kernel.to_string(),
                calls: self.calls as u64,
                timed: self.calls as u64,
                total_ns: calls.iter().sum(),
                min_ns: Some(calls[0]),
                p50_ns: Some(calls[(self.calls - 1) / 2]),
                ..row.clone()
            });
        }
        ComparedRun::new("run", Report { complete: true, commands, ..Report::default() })
    }

    /// The part of `trials` comparisons that fail. They take the statistics in turn.
    fn failures(&self, runs: [usize; 2], kernels: usize, slowdown: f64, trials: usize) -> f64 {
        let mut build = Build::new();
        build.run(1, "k", 0, 1);
        let row = build.report(&Default::default()).commands.remove(0);
        let mut noise = Noise(7);
        let mut failures = 0;
        for trial in 0..trials {
            let statistic = [Statistic::Mean, Statistic::Median, Statistic::Total][trial % 3];
            let base: Vec<_> =
                (0..runs[0]).map(|_| self.run(&mut noise, kernels, 1.0, &row)).collect();
            let new: Vec<_> =
                (0..runs[1]).map(|_| self.run(&mut noise, kernels, slowdown, &row)).collect();
            let options = DiffOptions { statistic, ..DiffOptions::default() };
            failures += usize::from(!Comparison::of(&base, &new, &options).unwrap().passed);
        }
        failures as f64 / trials as f64
    }
}

/// 1%, and three standard errors of so many trials.
fn most_failures(trials: usize) -> f64 {
    0.01 + 3.0 * (0.0099 / trials as f64).sqrt()
}

#[test]
fn identical_programs_fail_at_most_alpha_with_few_runs() {
    for machine in &MACHINES {
        for runs in [[1, 1], [5, 1], [10, 1], [2, 2], [3, 3]] {
            let rate = machine.failures(runs, 6, 1.0, 300);
            assert!(rate <= most_failures(300), "{rate} for {runs:?} of {}", machine.name);
        }
    }
}

#[test]
fn enough_runs_keep_to_alpha_whatever_the_noise() {
    let rate = SLOW_SPELLS.failures([5, 5], 12, 1.0, 300);
    assert!(rate <= most_failures(300), "{rate}");
}

#[test]
fn real_slowdowns_fail() {
    for (runs, kernels, slowdown) in
        [([5, 5], 1, 1.1), ([5, 5], 20, 1.1), ([3, 3], 6, 2.0), ([10, 1], 6, 1.6)]
    {
        let rate = NORMAL.failures(runs, kernels, slowdown, 100);
        assert!(rate >= 0.95, "{rate} for {runs:?} of {kernels} kernels");
    }
}

#[test]
#[ignore = "slow"]
fn false_alarms_and_power_in_full() {
    const TRIALS: usize = 3000;
    let sizes = [
        [1, 1],
        [2, 1],
        [5, 1],
        [10, 1],
        [30, 1],
        [1, 5],
        [2, 2],
        [3, 3],
        [10, 2],
        [4, 4],
        [5, 5],
        [10, 3],
    ];
    let percents = |machine: &Machine, kernels, slowdown, trials| {
        sizes.map(|runs| 100.0 * machine.failures(runs, kernels, slowdown, trials))
    };
    println!("{sizes:?}");
    let mut worst = 0.0;
    for machine in &MACHINES {
        let rates = percents(machine, 6, 1.0, TRIALS);
        println!("{rates:5.2?} {}", machine.name);
        worst = rates.into_iter().fold(worst, f64::max);
    }
    for chance in [0.01, 0.03, 0.1] {
        let rates = sizes.map(|runs| 100.0 * failures_with_stalling_steps(runs, chance, TRIALS));
        println!("{rates:5.2?} steps stall with a chance of {chance}");
        worst = rates.into_iter().fold(worst, f64::max);
    }
    println!("{:5.2?} {}", percents(&SLOW_SPELLS, 6, 1.0, TRIALS), SLOW_SPELLS.name);
    for slowdown in [1.1, 1.5, 2.0] {
        println!("{:5.1?} power at {slowdown}", percents(&NORMAL, 20, slowdown, 500));
    }
    assert!(worst <= 100.0 * most_failures(TRIALS));
}

/// The part of `trials` comparisons of identical programs that fail, if each step of 20 stalls by
/// the length of 15 with this chance.
fn failures_with_stalling_steps(runs: [usize; 2], chance: f64, trials: usize) -> f64 {
    let mut build = Build::new();
    (0..40)
        .for_each(|at| _ = build.run(1, ["a", "b"][at as usize % 2], at * 1000, at * 1000 + 900));
    let report = build.report(&Default::default());
    let mut noise = Noise(13);
    let mut run = || {
        let mut report = report.clone();
        let steps = report.steps.as_mut().unwrap();
        let factors = (0..20).map(|_| sometimes(&mut noise, chance, 16.0));
        steps.mean_ns = (2000.0 * factors.sum::<f64>() / 20.0) as u64;
        steps.idle_ns = steps.mean_ns - steps.busy_ns;
        ComparedRun::new("run", report)
    };
    let failures = (0..trials).filter(|_| {
        let [base, new] = runs.map(|runs| (0..runs).map(|_| run()).collect::<Vec<_>>());
        !Comparison::of(&base, &new, &DiffOptions::default()).unwrap().passed
    });
    failures.count() as f64 / trials as f64
}

#[test]
fn steps_that_stall_at_random_fail_at_most_alpha() {
    for runs in [[5, 1], [2, 2], [3, 3], [5, 5]] {
        for chance in [0.01, 0.03, 0.1] {
            let rate = failures_with_stalling_steps(runs, chance, 200);
            assert!(rate <= most_failures(200), "{rate} for {runs:?} at {chance}");
        }
    }
}

const DURATIONS: [(&str, Law); 8] = [
    ("lognormal 0.1", |it| (0.1 * it.normal()).exp()),
    ("lognormal 1", |it| it.normal().exp()),
    ("lognormal 2", |it| (2.0 * it.normal()).exp()),
    ("a tenth are 20 times longer", |it| sometimes(it, 0.1, 20.0)),
    ("a fiftieth end at once", |it| sometimes(it, 0.02, 0.01)),
    ("1 in 150 stalls up to 30 times", stalls),
    ("1 in 100 stalls 100 times", |it| sometimes(it, 0.01, 100.0)),
    ("1 in 1,000 stalls 100 times", |it| sometimes(it, 0.001, 100.0)),
];

/// The part of the intervals that hold the true total, and the part that have an upper end.
fn coverage(law: Law, launches: u64, one_in: u64, trials: u32) -> (f64, f64) {
    let mut noise = Noise(11);
    let mut covered = 0;
    let mut bounded = 0;
    for _ in 0..trials {
        let mut build = Build::new();
        let work = build.kernel("k");
        let mut total_ns = 0;
        for launch in 0..launches {
            let ns = 1 + (1000.0 * law(&mut noise)) as u64;
            let command = build.command(1, work, total_ns, total_ns + ns);
            total_ns += ns;
            if launch == 0 {
                continue;
            }
            command.outcome = Outcome::Sampled;
            if noise.below(one_in) != 0 {
                command.outcome = Outcome::NotSampled;
                command.ticks = Ticks::default();
            }
        }
        let row = build.report(&ReportOptions::default()).commands.remove(0);
        let interval = row.total_low_ns.unwrap()..=row.total_high_ns.unwrap_or(u64::MAX);
        covered += u32::from(interval.contains(&total_ns));
        bounded += u32::from(row.total_high_ns.is_some());
    }
    (f64::from(covered) / f64::from(trials), f64::from(bounded) / f64::from(trials))
}

#[test]
fn the_interval_of_a_sampled_total_covers_skewed_durations() {
    for (name, law) in DURATIONS {
        let (covered, bounded) = coverage(law, 400, 8, 100);
        assert!(covered >= 0.95 && bounded == 1.0, "{name}: {covered}, {bounded}");
    }
}

/// The launches of a stretch are alike, so they say no more than one does.
#[test]
fn the_interval_covers_when_whole_stretches_are_drawn() {
    const STRETCH_NS: u64 = 100_000_000;
    let phases: [Law; 3] =
        [|it| it.normal().exp(), |it| sometimes(it, 0.1, 5.0), |it| sometimes(it, 0.02, 3.0)];
    for law in phases {
        let mut noise = Noise(5);
        let mut covered = 0;
        for _ in 0..60 {
            let mut build = Build::new();
            let work = build.kernel("k");
            let mut total_ns = 0;
            for stretch in 1..=200 {
                let ns = 1 + (1000.0 * law(&mut noise)) as u64;
                let is_drawn = noise.below(4) == 0;
                for launch in 0..20 + noise.below(20) {
                    let start_ns = stretch * STRETCH_NS + launch * 1_000_000;
                    let command = build.command(1, work, start_ns, start_ns + ns);
                    command.outcome = if is_drawn { Outcome::Sampled } else { Outcome::NotSampled };
                    if !is_drawn {
                        command.ticks = Ticks::default();
                    }
                    total_ns += ns;
                }
            }
            for definition in &mut build.records.definitions {
                if let Definition::Queue(queue) = definition {
                    queue.stretch_ns = STRETCH_NS;
                }
            }
            let row = build.report(&ReportOptions::default()).commands.remove(0);
            let interval = row.total_low_ns.unwrap()..=row.total_high_ns.unwrap();
            covered += u32::from(interval.contains(&total_ns));
        }
        assert!(covered >= 57, "{covered}");
    }
}

#[test]
fn few_draws_give_no_upper_end() {
    assert_eq!(coverage(DURATIONS[0].1, 400, 64, 20), (1.0, 0.0));
}

#[test]
#[ignore = "slow"]
fn coverage_in_full() {
    let sizes = [(400, 64), (400, 16), (100, 2), (1600, 16), (4000, 4)];
    println!("{sizes:?}");
    for (name, law) in DURATIONS {
        let rates = sizes.map(|(launches, one_in)| 100.0 * coverage(law, launches, one_in, 1000).0);
        println!("{rates:5.1?} {name}");
        assert!(rates.iter().all(|rate| *rate >= 95.0));
    }
}
