//! Arguments and stacks as exports show them: with texts in place of ids.

use std::borrow::Cow;

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use crate::analysis::ProfileCatalog;
use crate::profile::{Argument, ArgumentValue, StackId};

/// An argument under its name. As JSON it is the bare value.
pub struct NamedValue<'a> {
    pub name: Cow<'a, str>,
    pub value: &'a ArgumentValue,
}

/// Readers of JSON keep one value for each key, so the second `size` becomes `size #2`.
pub fn named_values<'a>(
    arguments: &'a [Argument],
    catalog: &'a ProfileCatalog,
) -> Vec<NamedValue<'a>> {
    let mut uses: HashMap<&str, u32> = HashMap::default();
    let mut named = Vec::with_capacity(arguments.len());
    for Argument { name, value } in arguments {
        let name = catalog.text_of(*name).unwrap_or("unnamed");
        let count = uses.entry(name).or_default();
        *count += 1;
        let name = if *count == 1 { name.into() } else { format!("{name} #{count}").into() };
        named.push(NamedValue { name, value });
    }
    named
}

impl Serialize for NamedValue<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self.value {
            ArgumentValue::Signed(number) => output.serialize_i64(*number),
            ArgumentValue::Unsigned(number) => output.serialize_u64(*number),
            ArgumentValue::Float(number) if number.is_finite() => output.serialize_f64(*number),
            // JSON has no such numbers.
            ArgumentValue::Float(number) => output.collect_str(number),
            ArgumentValue::Text(text) => output.serialize_str(text),
        }
    }
}

/// The arguments of a span, as a JSON object.
pub struct ArgumentsJson<'a>(Vec<NamedValue<'a>>);

impl<'a> ArgumentsJson<'a> {
    /// `None` if there is no argument.
    pub fn of(arguments: &'a [Argument], catalog: &'a ProfileCatalog) -> Option<Self> {
        if arguments.is_empty() {
            return None;
        }
        Some(Self(named_values(arguments, catalog)))
    }
}

impl Serialize for ArgumentsJson<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(self.0.iter().map(|argument| (&argument.name, argument)))
    }
}

/// A stack, as a JSON list of frames with the innermost first.
pub struct StackJson<'a> {
    stack: StackId,
    catalog: &'a ProfileCatalog,
}

#[derive(Serialize)]
struct FrameJson<'a> {
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<std::num::NonZero<u32>>,
}

impl<'a> StackJson<'a> {
    /// `None` if there is no stack.
    pub fn of(stack: StackId, catalog: &'a ProfileCatalog) -> Option<Self> {
        if stack == StackId(0) {
            return None;
        }
        Some(Self { stack, catalog })
    }
}

impl Serialize for StackJson<'_> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(self.catalog.frames_of(self.stack).map(|frame| FrameJson {
            function: self.catalog.text_of(frame.function),
            file: self.catalog.text_of(frame.file),
            line: std::num::NonZero::new(frame.line),
        }))
    }
}
