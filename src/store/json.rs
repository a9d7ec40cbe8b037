//! Reads the blocks that hold JSON, one record a line.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::unknown::{Addition, Unknown};
use crate::profile::{Definition, Ending, Families, Notice, SessionInfo};
use crate::{Error, Result};

/// Adds the definitions of a block, and returns how many lines it has.
pub(super) fn definitions(
    content: &[u8],
    records: &mut Vec<Definition>,
    unknown: &mut Unknown,
) -> Result<usize> {
    let mut count = 0;
    for line in lines(content) {
        count += 1;
        match parse(line, unknown) {
            Ok(definition) => records.push(definition),
            Err(error) if is_unknown_variant(&error) => {
                unknown.count(Addition::Definition, 1);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(count)
}

/// Adds the notices of a block, and returns how many lines it has.
pub(super) fn notices(
    content: &[u8],
    records: &mut Vec<Notice>,
    unknown: &mut Unknown,
) -> Result<usize> {
    for line in lines(content) {
        match parse(line, unknown) {
            Ok(notice) => records.push(notice),
            // It may tell of a loss, so the profile cannot be called complete.
            Err(error) if is_unknown_variant(&error) => {
                let line = String::from_utf8_lossy(line);
                let cause = format!("a notice is unknown to this build (update gpuscope): {line}");
                records.push(Notice::Incomplete { cause });
            }
            Err(error) => return Err(error),
        }
    }
    Ok(records.len())
}

pub(super) fn session_info(content: &[u8], unknown: &mut Unknown) -> Result<SessionInfo> {
    let mut info: Value = serde_json::from_slice(content).map_err(damage)?;
    if let Some(Value::String(families)) = info.get_mut("families") {
        let names = families.split('|').map(str::trim).filter(|name| !name.is_empty());
        let (known, others): (Vec<_>, Vec<_>) =
            names.partition(|name| bitflags::parser::from_str::<Families>(name).is_ok());
        if !others.is_empty() {
            unknown.count(Addition::Field, 1);
            *families = known.join(" | ");
        }
    }
    parse(info.to_string().as_bytes(), unknown)
}

pub(super) fn ending(content: &[u8], unknown: &mut Unknown) -> Result<Ending> {
    let mut ending: Value = serde_json::from_slice(content).map_err(damage)?;
    if let Some(exit) = ending.get_mut("exit")
        && let Value::Object(fields) = exit
    {
        let before = fields.len();
        // A death by a signal is the one to tell, whatever else is said beside it.
        let known = if fields.contains_key("signal") { "signal" } else { "code" };
        fields.retain(|name, _| name == known);
        if fields.len() < before {
            unknown.count(Addition::Field, 1);
        }
        if fields.is_empty() {
            *exit = Value::Null;
        }
    }
    parse(ending.to_string().as_bytes(), unknown)
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

fn damage(error: serde_json::Error) -> Error {
    Error::data_loss(error.to_string())
}

fn parse<T: Serialize + DeserializeOwned>(line: &[u8], unknown: &mut Unknown) -> Result<T> {
    let record: T = serde_json::from_slice(line).map_err(damage)?;
    // serde passes over a field that it does not know, so writing the record again shows those.
    let rewritten = serde_json::to_vec(&record).map_err(damage)?;
    if rewritten != line {
        let stored = serde_json::from_slice(line).map_err(damage)?;
        let kept = serde_json::to_value(&record).map_err(damage)?;
        if has_more_fields(&stored, &kept) {
            unknown.count(Addition::Field, 1);
        }
    }
    Ok(record)
}

fn has_more_fields(stored: &Value, kept: &Value) -> bool {
    let Value::Object(fields) = stored else { return false };
    fields.iter().any(|(name, value)| match kept.get(name) {
        Some(kept) => has_more_fields(value, kept),
        None => !value.is_null(),
    })
}

/// Whether a record failed to parse because it is of a newer type, and not because it is damaged.
/// serde tells that only in its message. A list of the types here would go stale.
fn is_unknown_variant(error: &Error) -> bool {
    error.to_string().starts_with("unknown variant")
}
