//! The Tracy side of the embedding benchmark. It reads one letter a request, and answers with the
//! nanoseconds of one burst of whole GPU zones: a beginning, an end, and both timestamps.
//!
//! With no viewer Tracy's queue only grows, and each zone would pay for fresh memory. So this
//! program connects to its own Tracy on `TRACY_PORT`, and throws away what it is sent.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use tracy_client::{Client, GpuContext, GpuContextType, span_location, sys};

const BURST: u64 = 1 << 15;
/// That of the release which `Cargo.toml` pins.
const PROTOCOL_VERSION: u32 = 83;
const WELCOME: u8 = 1;

static BYTES_RECEIVED: AtomicU64 = AtomicU64::new(0);

fn connect_viewer() -> io::Result<TcpStream> {
    let port = std::env::var("TRACY_PORT").ok().and_then(|port| port.parse().ok());
    let address = (Ipv4Addr::LOCALHOST, port.expect("a free port in TRACY_PORT"));
    // Tracy calibrates its timer before it listens.
    let connect = |_| {
        sleep(Duration::from_millis(100));
        TcpStream::connect(address).ok()
    };
    let mut viewer = (0..100).find_map(connect).expect("Tracy does not listen");
    viewer.write_all(b"TracyPrf")?;
    viewer.write_all(&PROTOCOL_VERSION.to_le_bytes())?;
    let mut status = [0];
    viewer.read_exact(&mut status)?;
    assert_eq!(status, [WELCOME], "Tracy refused the viewer");
    let handle = viewer.try_clone()?;
    spawn(move || {
        let mut buffer = vec![0; 1 << 20];
        while let Ok(count @ 1..) = viewer.read(&mut buffer) {
            BYTES_RECEIVED.fetch_add(count as u64, Ordering::Relaxed);
        }
    });
    Ok(handle)
}

/// Times a burst, and then waits until Tracy's thread has sent it.
fn burst(zone: impl Fn(u16, i64)) -> Duration {
    let before = BYTES_RECEIVED.load(Ordering::Relaxed);
    let start = Instant::now();
    for n in 0..BURST {
        zone(2 * n as u16, 2 * n as i64);
    }
    let time = start.elapsed();
    let mut last = before;
    loop {
        assert!(start.elapsed().as_secs() < 10, "the zones did not arrive");
        sleep(Duration::from_millis(15));
        let received = BYTES_RECEIVED.load(Ordering::Relaxed);
        if received == last && received > before {
            return time;
        }
        last = received;
    }
}

/// The cheapest calls of `tracy-client`, in which the caller numbers its own queries.
fn through_the_crate(context: &GpuContext) -> Duration {
    let location = span_location!("pass");
    burst(|query, ticks| {
        context.begin_span(location, query);
        context.end_span(query + 1);
        context.upload_gpu_timestamp(query, ticks);
        context.upload_gpu_timestamp(query + 1, ticks + 1);
    })
}

/// Tracy's calls that take no lock, for a context that only one thread uses.
fn on_one_thread() -> Duration {
    // Only a real viewer would ask what the location is.
    let (srcloc, context) = (std::ptr::from_ref(span_location!("pass")) as u64, 0);
    // SAFETY: the client is running, and the first context that is made has the number 0.
    burst(|query, ticks| unsafe {
        let time =
            |query, ticks| sys::___tracy_gpu_time_data { gpuTime: ticks, queryId: query, context };
        sys::___tracy_emit_gpu_zone_begin(sys::___tracy_gpu_zone_begin_data {
            srcloc,
            queryId: query,
            context,
        });
        sys::___tracy_emit_gpu_zone_end(sys::___tracy_gpu_zone_end_data {
            queryId: query + 1,
            context,
        });
        sys::___tracy_emit_gpu_time(time(query, ticks));
        sys::___tracy_emit_gpu_time(time(query + 1, ticks + 1));
    })
}

/// `z` asks for zones through the crate, and `u` for those that take no lock.
fn main() -> io::Result<()> {
    let context = Client::start().new_gpu_context(None, GpuContextType::Vulkan, 0, 1.0);
    let context = context.map_err(io::Error::other)?;
    let viewer = connect_viewer()?;
    for request in io::stdin().lock().bytes() {
        let time = if request? == b'z' { through_the_crate(&context) } else { on_one_thread() };
        println!("{}", time.as_nanos());
    }
    // At exit Tracy waits for its viewer to leave.
    viewer.shutdown(Shutdown::Both)
}
