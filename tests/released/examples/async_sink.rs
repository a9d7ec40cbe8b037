//! Streams a profile's commands as JSON lines, through tokio's asynchronous files.
//!
//! ```text
//! cargo run --example async_sink -- commands.jsonl
//! ```

use gpuscope::embed::{DeviceClock, Grid, Run};
use gpuscope::profile::{Chunk, Ending, SessionInfo};
use gpuscope::sinks::{AsyncBridge, AsyncProfileSink, async_trait};
use gpuscope::{Error, Profiler, Result};
use tokio::fs::File;
use tokio::io::{AsyncWriteExt, BufWriter};

struct JsonLines {
    output: BufWriter<File>,
    lines: usize,
}

#[async_trait]
impl AsyncProfileSink for JsonLines {
    async fn begin(&mut self, _: &SessionInfo) -> Result<()> {
        Ok(())
    }

    async fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        let Chunk::Commands(commands) = chunk else { return Ok(()) };
        for command in commands {
            self.output.write_all(format!("{}\n", serde_json::json!(command)).as_bytes()).await?;
            self.lines += 1;
        }
        Ok(())
    }

    async fn end(&mut self, _: &Ending) -> Result<()> {
        Ok(self.output.flush().await?)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path =
        std::env::args_os().nth(1).ok_or_else(|| Error::invalid_argument("usage: OUTPUT"))?;
    let sink = JsonLines { output: BufWriter::new(File::create(path).await?), lines: 0 };
    let (bridge, delivery) = AsyncBridge::new(sink, 1 << 16);
    let delivery = tokio::spawn(delivery);

    let profiler = Profiler::new();
    let queue = profiler.device("cpu", DeviceClock::host()).queue("main");
    let kernel = profiler.program("example").kernel("yield")?;
    let profiling = profiler.start(bridge)?;
    for _ in 0..1000 {
        let started = profiler.now_ns();
        tokio::task::yield_now().await;
        queue.dispatch(&kernel, Grid::default(), Run::ticks(started, profiler.now_ns()));
    }
    // Stopping can wait for room in the queue, so it keeps off the executor's thread.
    tokio::task::spawn_blocking(|| profiling.stop()).await??;

    println!("{} lines", delivery.await??.lines);
    Ok(())
}
