//! The NVML transport: its raw answers, each through the tape. GPUs go by NVML's index.

use std::sync::Arc;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::answers::{Gpu, Links, Peer, Readings};
use super::queries;
use crate::backends::library;
use crate::backends::tape::Tape;
use crate::topology::MAX_DEVICES;
use crate::{Error, Result};

pub(super) const CHANNEL: &str = "nvml";

#[derive(Clone)]
pub(super) struct Api {
    pub tape: Tape,
    /// An error for a GPU that this process may not use.
    pub gpus: Vec<Result<Gpu>>,
    nvml: Option<Arc<Nvml>>,
}

fn refused(error: NvmlError) -> Error {
    Error::unavailable(format!("NVML: {error}"))
}

impl Api {
    pub fn load(tape: &Tape) -> Result<Self> {
        const REMEDY: &str = "install NVIDIA's driver, and check it with `nvidia-smi`";
        library::load(tape, CHANNEL, "libnvidia-ml.so.1", REMEDY, |_| Ok(()))?;
        let mut nvml = None;
        let gpus: Vec<Result<Gpu>> = tape.ask_fact(CHANNEL, "gpus", || {
            let nvml = nvml.insert(Arc::new(
                Nvml::init().map_err(|error| refused(error).with_remedy(REMEDY))?,
            ));
            let describe =
                |index| Ok(queries::describe(&nvml.device_by_index(index).map_err(refused)?));
            Ok((0..nvml.device_count().map_err(refused)?).map(describe).collect())
        })?;
        match gpus.len() {
            0 => Err(Error::unavailable("NVML finds no GPU").with_remedy(REMEDY)),
            1..=MAX_DEVICES => Ok(Self { tape: tape.clone(), gpus, nvml }),
            count => {
                Err(Error::out_of_range(format!("{count} GPUs exceed the limit, {MAX_DEVICES}")))
            }
        }
    }

    fn gpu(&self, index: usize) -> Result<Device<'_>> {
        self.nvml
            .as_ref()
            .ok_or_else(library::not_loaded)?
            .device_by_index(index as u32)
            .map_err(refused)
    }

    pub fn links(&self, index: usize) -> Result<Links> {
        self.tape.ask_fact(CHANNEL, &format!("links of {index}"), || {
            Ok(queries::links(&self.gpu(index)?))
        })
    }

    pub fn peer(&self, from: usize, to: usize) -> Result<Peer> {
        self.tape.ask_fact(CHANNEL, &format!("peer {from} to {to}"), || {
            Ok(queries::peer(&self.gpu(from)?, self.gpu(to)?))
        })
    }

    pub fn readings(&self, index: usize) -> Result<Readings> {
        self.tape.ask(CHANNEL, &format!("readings of {index}"), || {
            Ok(queries::readings(&self.gpu(index)?))
        })
    }
}
