//! The line of an instruction, from its code object's table.
//!
//! Each function gives a distance from the code's first line, or `None` for an instruction that has
//! no line. Python's own function cannot be used, since the sampler has only a copy of the table.

/// For 3.10. Each entry is a length in bytes and a change of line.
pub fn in_pairs(table: &[u8], instruction: usize) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let mut end = 0;
    let mut line = 0;
    for &[length, change] in table.as_chunks().0 {
        let change = change as i8;
        end += usize::from(length);
        if change != NO_LINE {
            line += i64::from(change);
        }
        if instruction < end / 2 {
            return (change != NO_LINE).then_some(line);
        }
    }
    None
}

/// From 3.11 on. Only the first byte of an entry has its top bit set. It holds the entry's form,
/// and how many instructions it covers.
pub fn in_locations(table: &[u8], instruction: usize) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let mut end = 0;
    let mut line: i64 = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        end += usize::from(entry[0] & 7) + 1;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(&entry[1..]),
            _ => 0,
        };
        if instruction < end {
            return (form != NO_LOCATION).then_some(line);
        }
    }
    None
}

/// Six bits to a byte, lowest first, while the seventh says that more follow. The sign is in bit 0.
fn signed_number(bytes: &[u8]) -> i64 {
    let mut number = 0;
    for (place, byte) in bytes.iter().take(6).enumerate() {
        number |= i64::from(byte & 63) << (6 * place);
        if byte & 64 == 0 {
            break;
        }
    }
    if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
}
