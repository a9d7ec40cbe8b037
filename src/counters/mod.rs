//! Hardware counters: catalogs, expressions and pass plans.
