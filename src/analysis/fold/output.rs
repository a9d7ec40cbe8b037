//! Writes records, and of the retired definitions only those that some record needs.

use foldhash::{HashMap, HashSet};

use super::stand_ins::is_stand_in;
use crate::profile::{AnyId, Batch, Chunk, Definition, IdKind};
use crate::{ProfileSink, Result};

pub struct Output<'a> {
    sink: &'a mut dyn ProfileSink,
    retired: &'a HashSet<AnyId>,
    /// The definitions that nothing has needed so far.
    held: HashMap<AnyId, Definition>,
    ready: Vec<Definition>,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn ProfileSink, retired: &'a HashSet<AnyId>) -> Self {
        Self { sink, retired, held: HashMap::default(), ready: Vec::new() }
    }

    pub fn write(&mut self, mut records: Batch) -> Result<()> {
        for definition in std::mem::take(&mut records.definitions) {
            match definition.own_id() {
                Some(id) if self.retired.contains(&id) || is_stand_in(id) => {
                    self.held.insert(id, definition);
                }
                _ => self.release(definition),
            }
        }
        self.define_for(&mut records)?;
        records.drain(|chunk| self.sink.write(chunk))
    }

    /// Writes the definitions that `records` need.
    pub fn define_for(&mut self, records: &mut Batch) -> Result<()> {
        // Neighbouring records mostly repeat their ids, which saves looking them up.
        let mut recent = [0; IdKind::COUNT];
        records.for_each_id(|kind, id| {
            if std::mem::replace(&mut recent[kind as usize], *id) != *id {
                self.need((kind, *id));
            }
        });
        self.sink.write(Chunk::Definitions(&std::mem::take(&mut self.ready)))
    }

    fn need(&mut self, id: AnyId) {
        if let Some(definition) = self.held.remove(&id) {
            self.release(definition);
        }
    }

    fn release(&mut self, mut definition: Definition) {
        for id in definition.ids() {
            self.need(id);
        }
        self.ready.push(definition);
    }

    pub fn into_left_out(self) -> HashSet<AnyId> {
        self.held.into_keys().collect()
    }
}
