//! What must hold for a profile of `hipload` on any GPU, real or simulated.

use gpuscope::analysis::Report;
use gpuscope::text::demangle;

/// Compares the report with the launches that the program says it made, and with its own timing.
pub fn assert_agrees_with_hipload(report: &Report, output: &str) {
    assert!(report.complete, "{:?}", report.notices);
    assert!(report.untimed.is_empty(), "{:?}", report.untimed);
    assert_eq!(output.lines().last(), Some("done"));
    assert!(!output.contains("round trip lost"));
    let rows_of = |symbol: &str| -> Vec<_> {
        report.commands.iter().filter(|row| row.name == demangle(symbol)).collect()
    };
    for line in output.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["expect", count, symbol] => {
                let timed: u64 = rows_of(symbol).iter().map(|row| row.timed).sum();
                assert_eq!(timed, count.parse::<u64>().unwrap(), "{symbol}");
            }
            // Its events enclose the kernel. HIP reads those of `with_signal` from the packet's signal.
            ["elapsed", ns, symbol] => {
                let ours = rows_of(symbol)[0].total_ns;
                let theirs: u64 = ns.parse().unwrap();
                assert!(
                    ours <= theirs + 2000 + ours / 500,
                    "{symbol}: {ours} ns, and HIP's {theirs}"
                );
            }
            _ => {}
        }
    }
}
