//! Keeps each distinct text of a trace once.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::limits::{self, Budget};
use crate::Result;

/// The default is the empty text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct TextId(u32);

impl TextId {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

pub struct Texts {
    ids: HashMap<Arc<str>, TextId>,
    texts: Vec<Arc<str>>,
    pub budget: Budget,
}

impl Default for Texts {
    fn default() -> Self {
        Self { ids: HashMap::default(), texts: vec!["".into()], budget: Budget::default() }
    }
}

impl Texts {
    pub fn intern(&mut self, text: &str) -> Result<TextId> {
        if text.is_empty() {
            return Ok(TextId::default());
        }
        if let Some(&id) = self.ids.get(text) {
            return Ok(id);
        }
        self.budget.spend(text.len() + limits::ENTRY_BYTES)?;
        let id = TextId(self.texts.len() as u32);
        let text: Arc<str> = text.into();
        self.texts.push(text.clone());
        self.ids.insert(text, id);
        Ok(id)
    }

    pub fn get(&self, id: TextId) -> &Arc<str> {
        &self.texts[id.0 as usize]
    }
}
