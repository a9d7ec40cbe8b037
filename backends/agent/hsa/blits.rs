//! HIP's own copy and fill kernels, which are reported as the transfers that they are.
//!
//! Their arguments say what they move. ROCm 6.1 changed them and kept the names, so each layout is
//! believed only where its arguments agree with each other. Otherwise the bytes are left unknown.

use super::abi::Packet;
use super::gpus::Gpus;
use super::messages::{HsaKernel, HsaTransfer, transfer};

type Arguments = [u64; 16];

#[derive(Clone, Copy)]
enum Layout {
    Copy,
    AlignedCopy,
    Rectangle,
    Fill,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Blit {
    kind: u8,
    layout: Layout,
    argument_words: u8,
}

impl Blit {
    pub fn of(kernel: &HsaKernel) -> Option<Self> {
        let (kind, layout) = match kernel.name.strip_prefix("__amd_rocclr_")? {
            "copyBuffer" => (transfer::COPY, Layout::Copy),
            "copyBufferAligned" => (transfer::COPY, Layout::AlignedCopy),
            "copyBufferRect" | "copyBufferRectAligned" => (transfer::COPY, Layout::Rectangle),
            "fillBufferAligned" => (transfer::FILL, Layout::Fill),
            "copyImage" | "copyImage1DA" => (transfer::COPY_IMAGE, Layout::Unknown),
            "copyImageToBuffer" => (transfer::COPY_IMAGE_TO_BUFFER, Layout::Unknown),
            "copyBufferToImage" => (transfer::COPY_BUFFER_TO_IMAGE, Layout::Unknown),
            "fillImage" => (transfer::FILL_IMAGE, Layout::Unknown),
            name if name.starts_with("fillBuffer") => (transfer::FILL, Layout::Unknown),
            _ => return None,
        };
        let argument_words = (kernel.kernarg_bytes as usize).min(size_of::<Arguments>()) / 8;
        Some(Self { kind: kind as u8, layout, argument_words: argument_words as u8 })
    }

    /// What a launch of it moves, and where. `device` runs it.
    ///
    /// # Safety
    /// `packet` launches this kernel, and the GPU has not seen it yet.
    pub unsafe fn transfer(self, packet: &Packet, device: u64, gpus: &Gpus) -> HsaTransfer {
        let mut arguments = Arguments::default();
        if !packet.arguments.is_null() {
            // SAFETY: the host has just written this many, and they stay until the kernel has run.
            let given =
                unsafe { std::slice::from_raw_parts(packet.arguments, self.argument_words.into()) };
            arguments[..given.len()].copy_from_slice(given);
        }
        let bytes = match self.layout {
            Layout::Copy => copied_bytes(&arguments, packet.grid[0]),
            Layout::AlignedCopy => arguments[4].checked_mul(low_half(arguments[5])),
            // Three sizes, and the bytes of an element.
            Layout::Rectangle => arguments[12..].iter().try_fold(1, |all, &it| it.checked_mul(all)),
            Layout::Fill => filled_bytes(&arguments, packet.grid[0]),
            Layout::Unknown => None,
        };
        let kind = self.kind.into();
        let mut transfer =
            HsaTransfer { device, kind, bytes: bytes.unwrap_or(0), ..HsaTransfer::default() };
        if kind == transfer::COPY {
            transfer.source = gpus.owner_of(arguments[0]);
            transfer.destination = gpus.owner_of(arguments[1]);
        }
        transfer
    }
}

fn low_half(word: u64) -> u64 {
    word & u64::from(u32::MAX)
}

/// The older kernels have a work-item for each element, in groups of 256.
fn fits_grid(elements: u64, grid: u32) -> bool {
    elements.checked_next_multiple_of(256) == Some(grid.into())
}

fn copied_bytes(arguments: &Arguments, grid: u32) -> Option<u64> {
    let [_, destination, _, remainder_and_step, end, ..] = *arguments;
    let remainder = low_half(remainder_and_step);
    let step = remainder_and_step >> 32;
    if matches!(step, 4 | 16) && remainder < step && end >= destination {
        return (end - destination).checked_add(remainder);
    }
    // Before 6.1: two origins, one more than the whole words, and the bytes that remain.
    let [_, _, _, _, words, remainder, ..] = *arguments;
    if !fits_grid(words, grid) {
        return None;
    }
    Some(words.checked_sub(1)? * 4 + low_half(remainder))
}

fn filled_bytes(arguments: &Arguments, grid: u32) -> Option<u64> {
    let [start, _, pattern_and_step, end, ..] = *arguments;
    if matches!(pattern_and_step >> 32, 1 | 2 | 4 | 8 | 16) && start != 0 {
        return end.checked_sub(start);
    }
    // Before 6.1: a pointer for each size of element, of which one is set.
    let element_bytes = 1 << arguments[..4].iter().position(|&pointer| pointer != 0)?;
    let [_, _, _, _, _, pattern_elements, _, patterns, ..] = *arguments;
    if !fits_grid(patterns, grid) {
        return None;
    }
    patterns.checked_mul(low_half(pattern_elements) * element_bytes)
}
