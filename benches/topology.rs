//! Benchmarks of topology.

fn main() {}
