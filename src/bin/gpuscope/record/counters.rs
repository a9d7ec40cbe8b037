//! From the names after `--counters` to the sets of metrics that are read together.

use std::process::{Command, Stdio};

use gpuscope::analysis::Report;
use gpuscope::backends::record::MetricSet;
use gpuscope::{At, Error, Result};

pub use crate::counters::plan::DEFAULT;
use crate::counters::plan::Sets;
use crate::output::tell;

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

/// A program can give nothing to count, and then no note says why.
pub fn tell_if_none_were_read(report: &Report) {
    let says_why = |remark: &String| remark.contains("hardware counters");
    if report.counter_samples == 0 && !report.remarks().iter().any(says_why) {
        tell("--counters read nothing: no CUDA kernel was launched twice while it could be timed");
    }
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
