//! From the names after `--counters` to the sets of metrics that are read together.

use std::process::{Command, Stdio};

use gpuscope::backends::record::MetricSet;
use gpuscope::{At, Error, Result};

use crate::counters::plan::Sets;

/// Stands for the metrics of the verdicts.
pub const DEFAULT: &str = "default";

pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._*?".contains(c)) {
        return Err("expected the name of a metric, such as dram__bytes_read.sum");
    }
    Ok(name.into())
}

pub fn sets_of(names: &[String]) -> Result<Vec<MetricSet>> {
    let named: Vec<_> = names.iter().filter(|name| *name != DEFAULT).collect();
    let mut sets = Vec::new();
    if named.len() < names.len() {
        sets.push(MetricSet::usual());
    }
    if !named.is_empty() {
        sets.extend(plan(&named)?.into_iter().map(MetricSet::of));
    }
    Ok(sets)
}

/// Planning starts CUDA, whose threads would take the signals that are meant for the recorder. So
/// another process does it.
fn plan(names: &[&String]) -> Result<Vec<Vec<String>>> {
    let mut planner = Command::new(std::env::current_exe()?);
    planner.args(["counters", "plan", "--for-recorder", "--"]).args(names).stdin(Stdio::null());
    let output = planner.output().at("gpuscope counters plan")?;
    match serde_json::from_slice(&output.stdout) {
        Ok(Sets::Planned(sets)) => Ok(sets),
        Ok(Sets::Refused { why, remedy }) => Err(Error::invalid_argument(why).with_remedy(remedy)),
        Err(_) => {
            Err(Error::internal(format!("planning the counters ended with {}", output.status)))
        }
    }
}
