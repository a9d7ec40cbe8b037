//! Gives calls with equal names and inputs one id, so that each is described once.

use std::sync::Arc;

use foldhash::HashMap;

use super::layout::ELEMENT_TYPES;
use super::libtorch::{Input, Libtorch, Value};
use super::messages::{TorchSignature, kind};
use super::pytorch::has_settings;
use crate::os;
use crate::stream::Stream;

/// Shapes can vary without end. Forgetting them all only describes some again.
const MOST_SIGNATURES: usize = 1 << 15;
/// A longer list of tensors has no shapes, as in torch.profiler.
const LONGEST_LIST: usize = 30;

pub type Signature = Arc<TorchSignature>;

pub fn is_module(signature: &Signature) -> bool {
    signature.kind == kind::MODULE
}

pub struct Signatures {
    libtorch: &'static Libtorch,
    known: HashMap<Box<[u8]>, Signature>,
    key: Vec<u8>,
}

impl Signatures {
    pub fn new(libtorch: &'static Libtorch) -> Self {
        Self { libtorch, known: HashMap::default(), key: Vec::new() }
    }

    /// A new one is sent on `stream`.
    #[inline]
    pub fn intern(
        &mut self,
        kind: u64,
        name: &[u8],
        inputs: &[Value],
        stream: &mut Stream,
    ) -> Signature {
        let has_settings = has_settings(name);
        self.key.clear();
        self.add_to_key(kind as u8, name.len() as i64);
        self.key.extend_from_slice(name);
        for value in inputs {
            self.add_input_to_key(value, has_settings);
        }
        if let Some(known) = self.known.get(&self.key[..]) {
            return known.clone();
        }
        if self.known.len() == MOST_SIGNATURES {
            self.known.clear();
        }
        let (id, name) = (self.known.len() as u64 + 1, os::escaped(name));
        let mut signature = TorchSignature { id, kind, name, ..TorchSignature::default() };
        if !inputs.is_empty() {
            signature.shapes = list(inputs, |value| self.shape_of(value));
            signature.types = list(inputs, |value| format!("\"{}\"", self.type_of(value)));
        }
        if has_settings {
            signature.settings = list(inputs, |value| format!("\"{}\"", self.setting_of(value)));
        }
        stream.send(&signature);
        self.known.entry(self.key[..].into()).or_insert(signature.into()).clone()
    }

    #[inline]
    fn add_to_key(&mut self, mark: u8, number: i64) {
        self.key.push(mark);
        self.key.extend_from_slice(&number.to_le_bytes());
    }

    /// The key holds all that the three texts below depend on.
    fn add_input_to_key(&mut self, value: &Value, has_settings: bool) {
        match self.libtorch.input(value) {
            Input::Tensor { element_type, sizes } => {
                self.add_to_key(b't', element_type.into());
                sizes.iter().for_each(|&size| self.add_to_key(b'x', size));
            }
            Input::Int(number) if has_settings => self.add_to_key(b'i', number),
            Input::Bool(flag) if has_settings => self.add_to_key(b'b', flag.into()),
            Input::Int(_) | Input::Bool(_) | Input::Float => self.key.push(b's'),
            Input::List(values) => {
                self.key.push(b'[');
                // The first says what a long list is of.
                let count = if values.len() > LONGEST_LIST { 1 } else { values.len() };
                for value in &values[..count] {
                    self.add_input_to_key(value, has_settings);
                }
                self.key.push(if count < values.len() { b'+' } else { b']' });
            }
            Input::Other => self.key.push(b'-'),
        }
    }

    fn shape_of(&self, value: &Value) -> String {
        match self.libtorch.input(value) {
            Input::Tensor { sizes, .. } => list(sizes, i64::to_string),
            Input::List(values) if values.len() <= LONGEST_LIST && self.are_tensors(values) => {
                list(values, |value| self.shape_of(value))
            }
            _ => "[]".into(),
        }
    }

    fn type_of(&self, value: &Value) -> &'static str {
        match self.libtorch.input(value) {
            Input::Tensor { element_type, .. } => {
                let known = ELEMENT_TYPES.iter().find(|known| known.1 == element_type);
                known.map_or("Tensor", |known| known.2)
            }
            Input::Int(_) | Input::Bool(_) | Input::Float => "Scalar",
            Input::List(values) if self.are_tensors(values) => "TensorList",
            Input::List(_) => "ScalarList",
            Input::Other => "",
        }
    }

    fn setting_of(&self, value: &Value) -> String {
        match self.libtorch.input(value) {
            Input::Int(number) => number.to_string(),
            Input::Bool(true) => "True".into(),
            Input::Bool(false) => "False".into(),
            Input::List(values) if values.len() <= LONGEST_LIST => {
                list(values, |value| self.setting_of(value))
            }
            _ => String::new(),
        }
    }

    fn are_tensors(&self, values: &[Value]) -> bool {
        let first = values.first().map(|value| self.libtorch.input(value));
        matches!(first, Some(Input::Tensor { .. } | Input::Other))
    }
}

fn list<T>(items: &[T], text_of: impl Fn(&T) -> String) -> String {
    format!("[{}]", items.iter().map(text_of).collect::<Vec<_>>().join(","))
}
