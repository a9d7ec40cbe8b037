//! Benchmarks of embedding.

fn main() {}
