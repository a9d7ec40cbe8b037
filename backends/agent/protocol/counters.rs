//! How the recorder asks for hardware counters.

/// The file, beside the agent's own, that lists the sets of metrics.
pub const FILE: &str = "counters";

const WISH_MARK: &str = "?";

/// Metrics that are read together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetricSet {
    /// Their full names, such as `dram__bytes_read.sum`.
    pub names: Vec<String>,
    /// Only those are wanted that the GPU has, and that fit one pass with those before them.
    pub is_wish_list: bool,
}

/// A line for each set.
pub fn print(sets: &[MetricSet]) -> String {
    let line = |set: &MetricSet| {
        let mark = if set.is_wish_list { WISH_MARK } else { "" };
        format!("{mark}{}\n", set.names.join(","))
    };
    sets.iter().map(line).collect()
}

pub fn parse(text: &str) -> Vec<MetricSet> {
    let set = |line: &str| MetricSet {
        names: line.trim_start_matches(WISH_MARK).split(',').map(String::from).collect(),
        is_wish_list: line.starts_with(WISH_MARK),
    };
    text.lines().map(set).collect()
}
