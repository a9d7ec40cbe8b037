//! The built-in generators: blocks from the shipped tables, definitions from the user's files.

use std::ops::Range;

use super::definitions::{compute, graphics, panels};
use super::hardware::UNLISTED;
use super::{Api, Block, Blocks, CatalogBuilder, Gpu, Request, Role};
use crate::{Error, Result};

const GRAPHICS: &str = include_str!("tables/graphics.txt");
const COMPUTE: &str = include_str!("tables/compute.txt");

/// GPUPerfAPI's own limit on the counters of a pass. Larger passes are untried on hardware.
const GRAPHICS_PASS_CAP: u32 = 120;

pub(super) fn graphics_generations() -> Vec<&'static str> {
    GRAPHICS.lines().filter_map(|line| line.strip_prefix('[')?.strip_suffix(']')).collect()
}

fn compute_rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    COMPUTE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(": "))
}

pub(super) fn compute_generations() -> Vec<&'static str> {
    compute_rows().flat_map(|(generations, _)| generations.split(' ')).chain([UNLISTED]).collect()
}

/// A row of the graphics table: a block and the indices of its counters, if the API has it.
fn graphics_block(row: &str, api_column: usize) -> Option<(Block, Range<u32>)> {
    let cells: Vec<_> = row.split(' ').collect();
    let number = |column: usize| cells.get(column)?.parse::<u32>().ok();
    let role = match *cells.get(5)? {
        "-" => Role::Plain,
        "time" => Role::Timestamps { events_per_kind: 3 },
        "texture" => Role::Texture,
        shader => Role::Shader { stage: shader.strip_prefix("stage-").map(str::to_uppercase) },
    };
    let (instances, first) = (number(1)?, number(6 + api_column)?);
    let block = Block { instances, role, ..Block::new(cells[0], number(3)?, number(4)?) };
    Some((block, first..first + instances * number(2)?))
}

pub(super) fn graphics(api: Api, gpu: &Gpu, request: &Request) -> Result<CatalogBuilder> {
    if request.panels.is_some() {
        return Err(Error::invalid_argument(format!(
            "panels describe compute counters, not those of {api}"
        )));
    }
    let (column, api_name) = match api {
        Api::DirectX12 => (1, "dx12"),
        Api::DirectX11 => (2, "dx11"),
        Api::OpenGl => (3, "oglp"),
        _ => (0, "vk"),
    };
    let heading = format!("[{}]", gpu.generation);
    let section = GRAPHICS.lines().skip_while(|line| *line != heading).skip(1);
    let (blocks, indices): (Vec<_>, Vec<_>) = section
        .take_while(|line| !line.starts_with('['))
        .filter_map(|row| graphics_block(row, column))
        .unzip();
    let mut builder = CatalogBuilder::new(Blocks(blocks));
    builder.pass_cap = Some(GRAPHICS_PASS_CAP);
    builder.shader_events = gpu.constants.count("max_sq_events");
    graphics::read(&mut builder, api_name, gpu, &indices, request)?;
    Ok(builder)
}

pub(super) fn compute(_: Api, gpu: &Gpu, request: &Request) -> Result<CatalogBuilder> {
    let row = compute_rows()
        .find(|(generations, _)| generations.split(' ').any(|name| name == gpu.generation));
    let blocks = row.unwrap_or_default().1.split(' ').filter_map(|cell| {
        let (name, slots) = cell.split_once('=')?;
        let block = Block::new(name, slots.trim_end_matches('*').parse().ok()?, 0);
        Some(Block { one_per_die: slots.ends_with('*'), ..block })
    });
    let mut builder = CatalogBuilder::new(Blocks(blocks.collect()));
    match compute::locate(&request.definitions) {
        Ok(files) => compute::read(&mut builder, &files, &gpu.architecture)?,
        // Panels name the columns of results, so they can be evaluated with no definitions.
        Err(_) if request.definitions.is_empty() && request.panels.is_some() => {}
        Err(error) => return Err(error),
    }
    if let Some(path) = &request.panels {
        panels::read(&mut builder, path, &gpu.architecture, request.normalization)?;
    }
    Ok(builder)
}
