//! A program of the toy API. It writes the true start of each command to the file that it is given.

use std::ffi::{CString, c_char};
use std::fmt::Write;

use gpuscope::backends::host::now_ns;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source_file = CString::new(std::env::var("HOME")? + "/kernel.toy")?;
    let mut starts = String::new();
    // SAFETY: the variable names the toy's agent, whose functions have these types.
    unsafe {
        let tool =
            std::mem::ManuallyDrop::new(libloading::Library::new(std::env::var("TOY_TOOL")?)?);
        tool.get::<extern "C" fn(u64, *const c_char)>("toy_opened")?(7, source_file.as_ptr());
        for _ in 0..3 {
            // The toy's counter runs at 100 MHz, from 5,000.
            let tick = now_ns() / 10;
            tool.get::<extern "C" fn(u64, u64)>("toy_ran")?(5_000 + tick, 5_025 + tick);
            writeln!(starts, "{}", tick * 10)?;
        }
    }
    Ok(std::fs::write(std::env::args().nth(1).ok_or("no file is named")?, starts)?)
}
