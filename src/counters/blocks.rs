//! The hardware blocks that count, and how many events each can count at once.

use std::collections::HashSet;

use crate::{Error, Result};

/// How counters are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampling {
    /// Once before and once after a command.
    #[default]
    Discrete,
    /// Again and again while commands run.
    Streaming,
}

/// Which other blocks may share a pass with a block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Any but timestamps.
    #[default]
    Plain,
    /// The shader core, counting one stage or, if none is named, all. A pass has one such
    /// setting, and its shader blocks share one budget of distinct events.
    Shader {
        /// The stage.
        stage: Option<String>,
    },
    /// A texture unit. It cannot count while the shader core counts a single stage.
    Texture,
    /// Timestamps. They share a pass only with others of their kind.
    Timestamps {
        /// How many consecutive events make one kind.
        events_per_kind: u32,
    },
}

/// A hardware block. Each of its instances has its own slots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its name, such as `TA`.
    pub name: String,
    /// How many instances are programmed separately.
    pub instances: u32,
    /// The events that an instance counts at once when sampling is discrete.
    pub discrete_slots: u32,
    /// The events that an instance counts at once when streaming.
    pub streaming_slots: u32,
    /// What it may share a pass with.
    pub role: Role,
    /// The hardware has one of it on each die.
    pub one_per_die: bool,
}

impl Block {
    /// A plain block with one instance.
    pub fn new(name: impl Into<String>, discrete_slots: u32, streaming_slots: u32) -> Self {
        Self {
            name: name.into(),
            instances: 1,
            discrete_slots,
            streaming_slots,
            role: Role::Plain,
            one_per_die: false,
        }
    }

    /// The events that an instance counts at once.
    pub fn slots(&self, sampling: Sampling) -> u32 {
        match sampling {
            Sampling::Discrete => self.discrete_slots,
            Sampling::Streaming => self.streaming_slots,
        }
    }
}

/// The blocks of a GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Blocks(pub Vec<Block>);

impl Blocks {
    /// Gathers groups, each one instance, into blocks by name. A final number is an instance only
    /// where there is an instance 0: `TA0` and `TA1` make `TA`, and `ATCL2` stays `ATCL2`.
    /// A block has the slots of its smallest group.
    pub fn gather(groups: &[Block]) -> Self {
        let stems: HashSet<&str> =
            groups.iter().filter_map(|group| group.name.strip_suffix('0')).collect();
        let mut blocks = Self::default();
        for group in groups {
            let letters = group.name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
            let name = (letters..group.name.len())
                .map(|end| &group.name[..end])
                .find(|stem| stems.contains(stem))
                .unwrap_or(&group.name);
            match blocks.position(name) {
                Some(index) => {
                    let block = &mut blocks.0[index];
                    block.instances += 1;
                    block.discrete_slots = block.discrete_slots.min(group.discrete_slots);
                    block.streaming_slots = block.streaming_slots.min(group.streaming_slots);
                }
                None => blocks.0.push(Block { name: name.into(), instances: 1, ..group.clone() }),
            }
        }
        blocks
    }

    /// The index of the block with this name, in any letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|block| block.name.eq_ignore_ascii_case(name))
    }

    /// Overrides a block's slots, for an ASIC that differs from its generation.
    ///
    /// Giving discrete slots to an absent block is an error. Any other limit on one is ignored.
    pub fn set_slots(&mut self, name: &str, sampling: Sampling, slots: u32) -> Result<()> {
        match (self.position(name), sampling) {
            (Some(index), Sampling::Discrete) => self.0[index].discrete_slots = slots,
            (Some(index), Sampling::Streaming) => self.0[index].streaming_slots = slots,
            (None, Sampling::Discrete) if slots > 0 => {
                let names: Vec<_> = self.0.iter().map(|block| block.name.as_str()).collect();
                return Err(Error::invalid_argument(format!(
                    "this GPU has no block {name} to give {slots} slots"
                ))
                .with_remedy(format!("name one of {}", names.join(", "))));
            }
            (None, _) => {}
        }
        Ok(())
    }
}
