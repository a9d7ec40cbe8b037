//! Profiles a renderer on wgpu, an API that gpuscope does not trace. Another thread reads each
//! frame's timestamp queries back, while up to three later frames are submitted.
//!
//! ```text
//! cargo run --example frames -- run.gscope
//! cargo run --example frames -- run.gscope --capture run.jsonl
//! cargo run --example frames -- run.gscope --replay ../../fixtures/embedding/wgpu-lavapipe.jsonl
//! ```
//!
//! Each answer of the GPU goes through a [`Tape`], so a replay needs no Vulkan. The lines that
//! profiling adds end with `// +`.

mod renderer;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::sync::mpsc;
use std::thread;

use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::embed::{DeviceClock, Grid, Run, Ticket}; // +
use gpuscope::sinks::FileSink; // +
use gpuscope::{At, Error};
use renderer::{GROUP_SIZE, InFlight, PARTICLES, Renderer, Result, Timestamps};

const FRAMES: u32 = 20;
const FRAMES_IN_FLIGHT: usize = 3;
const CHANNEL: &str = "wgpu";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (output, tape) = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [output] => (output, Tape::default()),
        [output, "--replay", path] => (output, Tape::open(path.as_ref())?),
        [output, "--capture", path] => (output, capture(path)?),
        _ => return Err("usage: OUTPUT [--capture|--replay FIXTURE]".into()),
    };
    render(&tape, output)
}

fn capture(path: &str) -> Result<Tape> {
    let origin = Origin::Captured { on: "Vulkan, through wgpu".into() };
    Ok(Tape::capture(origin, File::create(path).at(path)?))
}

fn render(tape: &Tape, output: &str) -> Result<()> {
    // A replay never opens it.
    let mut renderer = None;
    let (name, period_ns): (String, f64) = tape.ask(CHANNEL, "adapter", || {
        let renderer = renderer.insert(Renderer::open().map_err(failure)?);
        Ok((renderer.name.clone(), renderer.period_ns.into()))
    })?;

    let profiler = tape.profiler(); // +
    let queue = profiler.device(&name, DeviceClock::hz(1e9 / period_ns)).queue("main"); // +
    let (step, frame) = (profiler.label("submit"), profiler.zone("frame")); // +
    let (simulate, render) = (frame.zone("simulate"), frame.zone("render")); // +
    let (shaders, particles) = (profiler.program("particles"), profiler.number("particles", "")); // +
    let (attract, advance) = (shaders.kernel("attract")?, shaders.kernel("advance")?); // +
    let points = shaders.kernel("points")?; // +
    let grid = Grid::linear(PARTICLES.into(), GROUP_SIZE); // +
    let profiling = profiler.start(FileSink::create(output)?)?; // +
    profiler.name_thread("render"); // +

    let read_back = |in_flight: Option<InFlight>, ticket: Ticket| -> Result<()> {
        let live = || in_flight.ok_or("nothing was submitted")?.timestamps();
        let timestamps: Timestamps = tape.ask(CHANNEL, "frame", || live().map_err(failure))?;
        let now_ns = profiler.now_ns(); // +
        let runs = timestamps.map(|[a, b]| Run::ticks(a, b).with_ticket(ticket).seen_done(now_ns)); // +
        queue.zone(&frame, runs[0]); // +
        queue.with_numbers(&[(particles, PARTICLES.into())]).zone(&simulate, runs[1]); // +
        queue.dispatch(&attract, grid, runs[2].inside(&simulate)); // +
        queue.dispatch(&advance, grid, runs[3].inside(&simulate)); // +
        queue.zone(&render, runs[4]); // +
        queue.draw(&points, PARTICLES.into(), 1, runs[5].inside(&render)); // +
        Ok(())
    };

    let (sender, submitted) = mpsc::sync_channel(FRAMES_IN_FLIGHT);
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            submitted.into_iter().try_for_each(|(in_flight, ticket)| read_back(in_flight, ticket))
        });
        for _ in 0..FRAMES {
            let _range = step.enter(); // +
            let ticket = queue.ticket(); // +
            let in_flight = renderer.as_ref().map(Renderer::submit_frame);
            if sender.send((in_flight, ticket)).is_err() {
                break;
            }
        }
        drop(sender);
        reader.join().map_err(|_| "the reading thread panicked")?
    })?;

    profiling.stop()?; // +
    Ok(tape.finish()?)
}

fn failure(error: impl ToString) -> Error {
    Error::unavailable(error.to_string())
}
