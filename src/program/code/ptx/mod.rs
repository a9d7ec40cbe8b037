//! PTX: each kernel's arguments, and the shared and local memory that it declares.
//!
//! Registers are virtual until `ptxas` allocates them, so they stay unknown.

mod memory;
mod syntax;
mod tokens;

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

use self::memory::CallGraph;
use self::syntax::Module;
use self::tokens::Tokens;
use super::Reader;
use crate::Result;
use crate::profile::KernelInfo;

const WARP_SIZE: u32 = 32;

fn decode(bytes: &[u8]) -> Result<String> {
    let mut utf8 = Vec::new();
    DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes).read_to_end(&mut utf8)?;
    Ok(String::from_utf8(utf8)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

/// Every PTX module begins with its version.
pub(super) fn begins(bytes: &[u8]) -> bool {
    decode(bytes).is_ok_and(|text| Tokens::new(&text).peek() == Some(".version"))
}

/// Reads each module. A bundle of text has one for each target.
pub(super) fn read(bytes: &[u8], reader: &mut Reader) -> Result<()> {
    let text = decode(bytes)?;
    let mut tokens = Tokens::new(&text);
    while tokens.peek().is_some() {
        reader.budget.count_part()?;
        let module = Module::parse(&mut tokens)
            .map_err(|error| error.at(format_args!("line {}", tokens.line())))?;
        let mut graph = CallGraph::of(&module);
        let mut kernels = Vec::new();
        for (index, item) in module.items.iter().enumerate() {
            let Some(kernarg_bytes) = item.argument_bytes else { continue };
            let resources = KernelInfo {
                simd_width: Some(WARP_SIZE),
                local_bytes: graph.shared_bytes(index, &mut reader.budget)?,
                scratch_bytes: graph.stack_bytes(index),
                kernarg_bytes: Some(kernarg_bytes),
                ..KernelInfo::default()
            };
            kernels.push(reader.kernel(item.name, resources)?);
        }
        reader.add_program(tokens.take_hash(), module.target.map(String::from), kernels);
    }
    Ok(())
}
