//! Benchmarks of counters.

fn main() {}
