//! How the recorder asks for hardware counters.

/// The file, beside the agent's own, that holds the request.
pub const FILE: &str = "counters";

/// Metrics that are read together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetricSet {
    /// Their full names, such as `dram__bytes_read.sum`.
    pub names: Vec<String>,
    /// Only those are wanted that the GPU has, and that fit one pass with those before them.
    pub is_wish_list: bool,
}

/// What is counted.
#[derive(Debug, Default)]
pub struct Request {
    pub sets: Vec<MetricSet>,
    /// If there are any, a kernel is counted only if its mangled name has all the words of one.
    pub kernels: Vec<Vec<String>>,
    /// If there are any, only the devices of these ordinals are.
    pub devices: Vec<u64>,
}

impl Request {
    /// A line for each item, which begins with its kind.
    pub fn print(&self) -> String {
        let mut text = String::new();
        for set in &self.sets {
            let kind = if set.is_wish_list { "wishes" } else { "metrics" };
            text += &format!("{kind} {}\n", set.names.join(" "));
        }
        for words in &self.kernels {
            text += &format!("kernel {}\n", words.join(" "));
        }
        for ordinal in &self.devices {
            text += &format!("device {ordinal}\n");
        }
        text
    }

    pub fn parse(text: &str) -> Self {
        let mut request = Self::default();
        for (kind, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
            let names = rest.split_whitespace().map(String::from).collect();
            match kind {
                "kernel" => request.kernels.push(names),
                "device" => request.devices.extend(rest.parse::<u64>()),
                _ => request.sets.push(MetricSet { names, is_wish_list: kind == "wishes" }),
            }
        }
        request
    }

    pub fn wants_kernel(&self, mangled: &str) -> bool {
        let fits = |words: &Vec<String>| words.iter().all(|word| mangled.contains(word));
        self.kernels.is_empty() || self.kernels.iter().any(fits)
    }

    pub fn wants_device(&self, ordinal: u64) -> bool {
        self.devices.is_empty() || self.devices.contains(&ordinal)
    }
}
