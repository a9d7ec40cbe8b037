//! The values of metrics as JSON.

use gpuscope::counters::{Cell, Evaluated, KernelMetrics};
use gpuscope::internals::Evaluation;
use serde::ser::{Serialize, SerializeMap, Serializer};

/// A sequence that is made while it is written.
struct Lazy<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// The JSON form of an [`Evaluation`], or of a part of one.
pub struct Json<T>(pub T);

impl Serialize for Json<&Evaluation<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kernels", &Lazy(|| self.0.kernels().map(Json)))?;
        // What is missing is known only once the kernels are written.
        let missing = self.0.missing();
        let missing = || {
            missing.iter().map(|(name, reason)| serde_json::json!({"name": name, "reason": reason}))
        };
        map.serialize_entry("missing_metrics", &Lazy(missing))?;
        map.serialize_entry("notes", self.0.notes())?;
        map.end()
    }
}

impl Serialize for Json<KernelMetrics<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", self.0.name)?;
        if let Some(part) = &self.0.part {
            map.serialize_entry("part", part)?;
        }
        map.serialize_entry("dispatches", &self.0.dispatches)?;
        map.serialize_entry("metrics", &Lazy(|| self.0.metrics.iter().map(Json)))?;
        map.end()
    }
}

impl Serialize for Json<&Evaluated<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (value, mut map) = (self.0, serializer.serialize_map(None)?);
        map.serialize_entry("name", &value.name())?;
        map.serialize_entry("value", &value.cells.first().map(|(_, cell)| cell))?;
        map.serialize_entry("columns", &Json(&value.cells[..]))?;
        map.serialize_entry("unit", &value.metric.info().unit)?;
        map.serialize_entry("dispatches", &value.dispatches)?;
        map.serialize_entry("origin", value.origin.name())?;
        map.serialize_entry("runs", &value.runs)?;
        map.serialize_entry("notes", &value.notes)?;
        map.end()
    }
}

impl Serialize for Json<&[(&str, Cell)]> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(label, cell)| (label, cell)))
    }
}
