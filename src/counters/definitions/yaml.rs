//! What the YAML readers share.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor};

use crate::counters::input::{Place, file_name, read_text};
use crate::{Error, Result};

pub(in crate::counters) fn is_yaml(path: &Path) -> bool {
    [".yaml", ".yml"].iter().any(|ending| file_name(path).ends_with(ending))
}

/// Reads a file. The library's default budget bounds its nodes, nesting and aliases.
pub(in crate::counters) fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let options = serde_saphyr::options! { with_snippet: false, emit_comments: false, coerce_quoted_scalars: true, duplicate_keys: serde_saphyr::DuplicateKeyPolicy::PassThrough };
    serde_saphyr::from_str_with_options(&read_text(path)?, options).map_err(|error| {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        let line = error.location().map_or(1, |location| location.line());
        let message = message.replace(&format!(" line {line},"), "").replace("u32", "whole number");
        let failure = if error.budget_breach().is_some() {
            Error::out_of_range(message)
        } else {
            Error::invalid_argument(message)
        };
        failure.at(Place(path, line))
    })
}

/// A mapping, in the order of the file. AMD's files repeat keys, and its tools take the last value.
pub(super) struct Entries<V>(pub Vec<(String, V)>);

impl<V> Entries<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Entries<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de>> Visitor<'de> for InOrder<V> {
            type Value = Entries<V>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a mapping")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let (mut entries, mut places) = (Vec::new(), foldhash::HashMap::default());
                while let Some((key, value)) = map.next_entry::<String, V>()? {
                    let place = *places.entry(key.clone()).or_insert(entries.len());
                    match entries.get_mut(place) {
                        Some(earlier) => *earlier = (key, value),
                        None => entries.push((key, value)),
                    }
                }
                Ok(Entries(entries))
            }
        }

        deserializer.deserialize_map(InOrder(PhantomData))
    }
}

/// The text of a scalar. Anything else, such as a list that a later release adds, has none.
#[derive(serde::Deserialize)]
#[serde(from = "serde_json::Value")]
pub(super) struct Scalar(pub Option<String>);

impl From<serde_json::Value> for Scalar {
    fn from(value: serde_json::Value) -> Self {
        use serde_json::Value;
        Self(match value {
            Value::String(text) => Some(text),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        })
    }
}
