//! Which GPUs this process may use: device permissions, then `ROCR_VISIBLE_DEVICES`.

use std::fs::File;
use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use super::CHANNEL;
use super::nodes::Node;
use super::serials::Serials;
use crate::Result;
use crate::backends::tape::Tape;

pub(super) const VARIABLE: &str = "ROCR_VISIBLE_DEVICES";

/// What opening a GPU's render node gave.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RenderNode {
    Opens,
    /// ENOENT or EPERM: a container withholds it, and the runtime skips the GPU.
    Withheld,
    /// Any other error, with which the runtime does not start.
    Fails,
}

pub(super) fn try_render_node(tape: &Tape, node: &Node) -> Result<RenderNode> {
    const EPERM: i32 = 1;
    let path = node.render_path();
    tape.ask_fact(CHANNEL, &format!("open {path}"), || {
        Ok(match File::options().read(true).write(true).open(&path) {
            Ok(_) => RenderNode::Opens,
            Err(error) if error.kind() == ErrorKind::NotFound => RenderNode::Withheld,
            Err(error) if error.raw_os_error() == Some(EPERM) => RenderNode::Withheld,
            Err(_) => RenderNode::Fails,
        })
    })
}

/// The GPUs that the variable chooses among `gpus`, in its order, as indices.
pub(super) fn choose(tape: &Tape, gpus: &[&Node], serials: &Serials) -> Result<Vec<usize>> {
    let value = tape.ask_fact(CHANNEL, VARIABLE, || {
        let value = std::env::var_os(VARIABLE).map(|value| value.to_string_lossy().into_owned());
        Ok(value.map(|value| {
            if !tape.is_capturing() {
                return value;
            }
            // A UUID is a serial number, so a fixture gets the indices that it stands for.
            let real: Vec<_> = gpus.iter().map(|gpu| serials.original(gpu.serial)).collect();
            select(&value, &real).iter().map(usize::to_string).collect::<Vec<_>>().join(",")
        }))
    })?;
    let serials: Vec<_> = gpus.iter().map(|gpu| gpu.serial).collect();
    Ok(value.map_or_else(|| (0..gpus.len()).collect(), |value| select(&value, &serials)))
}

/// The list ends at its first bad, repeated or ambiguous token.
fn select(list: &str, serials: &[u64]) -> Vec<usize> {
    let mut chosen = Vec::new();
    for token in list.split(',') {
        match resolve(&token.trim().to_ascii_lowercase(), serials) {
            Some(index) if !chosen.contains(&index) => chosen.push(index),
            _ => break,
        }
    }
    chosen
}

fn resolve(token: &str, serials: &[u64]) -> Option<usize> {
    let Some(digits) = token.strip_prefix("gpu-").filter(|digits| !digits.is_empty()) else {
        return c_number(token).filter(|&index| index < serials.len());
    };
    let mut matches = (0..serials.len()).filter(|&index| {
        serials[index] != 0 && format!("{:016x}", serials[index]).starts_with(digits)
    });
    matches.next().filter(|_| matches.next().is_none())
}

/// The runtime reads an index as C does, so `010` is 8.
fn c_number(token: &str) -> Option<usize> {
    let token = token.strip_prefix('+').unwrap_or(token);
    let decimal_or_octal = (token, if token.starts_with('0') { 8 } else { 10 });
    let (digits, radix) = token.strip_prefix("0x").map_or(decimal_or_octal, |digits| (digits, 16));
    usize::from_str_radix(digits, radix).ok()
}
