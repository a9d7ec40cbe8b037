//! A small runtime over OpenCL that profiles its own work. `c/runtime.c` is the same in C.
//!
//! Each answer of the driver goes through a [`Tape`], so it runs unchanged on a fixture, with no
//! OpenCL installed:
//!
//! ```text
//! cargo run --example opencl_runtime -- run.gscope
//! cargo run --example opencl_runtime -- run.gscope --capture run.jsonl
//! cargo run --example opencl_runtime -- run.gscope --replay fixtures/embedding/opencl-runtime.jsonl
//! ```

use std::ffi::c_void;
use std::fs::File;
use std::ptr::{null, null_mut};

use gpuscope::backends::host::now_ns;
use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::backends::{OpenOptions, Registry};
use gpuscope::embed::{DeviceClock, Draining, Grid, ProfilingOptions, Run};
use gpuscope::profile::{CommandKind, KernelInfo, ProgramInfo, SpanKind, Ticks};
use gpuscope::sinks::{FileSink, FinishedCommand, Tee, on_command};
use gpuscope::{At, Error, Profiler, Result, Session};
use opencl_sys::cl_function_types::*;
use opencl_sys::*;

const SOURCE: &std::ffi::CStr = c"kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }";
const ITEMS: usize = 1 << 16;
const BYTES: usize = ITEMS * size_of::<i32>();
const LAUNCHES: u32 = 4;
const CHANNEL: &str = "example";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (output, tape) = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [output] => (output, Tape::default()),
        [output, "--replay", path] => (output, Tape::open(path.as_ref())?),
        [output, "--capture", path] => {
            let origin = Origin::Captured { on: "the first OpenCL device".into() };
            (output, Tape::capture(origin, File::create(path).at(path)?))
        }
        _ => return Err(Error::invalid_argument("usage: OUTPUT [--capture|--replay FIXTURE]")),
    };

    // Pick the backend that samples the device's clock.
    let options =
        OpenOptions { backend: Some("opencl".into()), tape: tape.clone(), ..Default::default() };
    let (_, mut clock) = Registry::builtin().probe(&options)?.first(|backend| backend.clock())?;
    let sampled = clock.devices()?.remove(0);

    // Register what the runtime has.
    let mut driver = None;
    let [build_ns, local_bytes] =
        tape.ask(CHANNEL, "build", || Ok(driver.insert(Driver::open()?).build))?;
    let profiler = Profiler::new();
    // Under `gpuscope record`, that recording gets its work too.
    profiler.join_recording();
    let queue = profiler.device(&sampled.name, DeviceClock::sampled(&sampled)).queue("main");
    let program =
        ProgramInfo { name: "example".into(), build_ns: Some(build_ns), ..Default::default() };
    let kernel =
        KernelInfo { name: "twice".into(), local_bytes: Some(local_bytes), ..Default::default() };
    let kernel = profiler.program_with(program).kernel_with(kernel);
    let waiting = profiler.label("clWaitForEvents");

    // With no thread of its own, a session samples the clock as often on replay as on capture.
    let session = Session::new().with_clock(clock);
    let options = ProfilingOptions { session, draining: Draining::Manual, ..Default::default() };
    let sink = Tee::new().and(FileSink::create(output)?).and(on_command(print));
    let profiling = profiler.start_with(options, sink)?;

    let mut run = |step: &str| -> Result<(Run, u64)> {
        let live = || driver.as_mut().ok_or_else(|| Error::internal("no driver"))?.run(step);
        let [begin_ns, end_ns, done_ns, queued, submitted, started, ended, first_item] =
            tape.ask(CHANNEL, step, live)?;
        waiting.record(SpanKind::Wait, end_ns, done_ns);
        let run = Run::from(Ticks { queued, submitted, started, ended });
        Ok((run.enqueued(begin_ns, end_ns).seen_done(done_ns), first_item))
    };
    queue.transfer(CommandKind::WriteBuffer, BYTES as u64, run("write")?.0);
    for _ in 0..LAUNCHES {
        queue.dispatch(&kernel, Grid::linear(ITEMS as u64, 0), run("launch")?.0);
    }
    let (read, first_item) = run("read")?;
    queue.transfer(CommandKind::ReadBuffer, BYTES as u64, read);

    profiling.stop()?;
    println!("1 doubled {LAUNCHES} times is {first_item}");
    tape.finish()
}

fn print(command: &FinishedCommand) {
    let (start, duration_ns) =
        (command.times.started.unwrap_or_default(), command.phases.execute_ns.unwrap_or(0));
    let (queue, id, name) = (&command.queue.name, command.id, command.name);
    println!("{queue} #{id} {name}: {duration_ns} ns from {} +/- {} ns", start.ns, start.error_ns);
}

/// The OpenCL objects, which last until the process ends.
struct Driver {
    library: libloading::Library,
    queue: cl_command_queue,
    kernel: cl_kernel,
    buffer: cl_mem,
    items: Vec<i32>,
    /// The build's time, and the kernel's local memory.
    build: [u64; 2],
}

/// Calls an entry point of the loader, given its type in `opencl-sys`.
macro_rules! cl {
    ($library:expr, $type:ident($($argument:expr),*)) => {{
        let name = stringify!($type).trim_end_matches("_t");
        let entry = $library.get::<$type>(name).ok().and_then(|entry| *entry);
        entry.ok_or_else(|| Error::unavailable(format!("OpenCL lacks {name}")))?($($argument),*)
    }};
}

fn check(status: cl_int) -> Result<()> {
    match status {
        CL_SUCCESS => Ok(()),
        _ => Err(Error::internal(format!("an OpenCL call failed with {status}"))),
    }
}

impl Driver {
    fn open() -> Result<Self> {
        // SAFETY: each call keeps to the OpenCL specification. A failed creation gives null, which
        // the next call that is checked refuses.
        unsafe {
            let library = libloading::Library::new("libOpenCL.so.1")
                .map_err(|error| Error::unavailable(error.to_string()))?;
            let (mut platform, mut device, mut local_bytes) = (null_mut(), null_mut(), 0u64);
            check(cl!(library, clGetPlatformIDs_t(1, &mut platform, null_mut())))?;
            check(cl!(
                library,
                clGetDeviceIDs_t(platform, CL_DEVICE_TYPE_ALL, 1, &mut device, null_mut())
            ))?;
            let context =
                cl!(library, clCreateContext_t(null(), 1, &device, None, null_mut(), null_mut()));
            let queue = cl!(
                library,
                clCreateCommandQueue_t(context, device, CL_QUEUE_PROFILING_ENABLE, null_mut())
            );
            let program = cl!(
                library,
                clCreateProgramWithSource_t(context, 1, &mut SOURCE.as_ptr(), null(), null_mut())
            );
            let begin_ns = now_ns();
            check(cl!(library, clBuildProgram_t(program, 1, &device, null(), None, null_mut())))?;
            let build_ns = now_ns() - begin_ns;
            let kernel = cl!(library, clCreateKernel_t(program, c"twice".as_ptr(), null_mut()));
            let buffer = cl!(
                library,
                clCreateBuffer_t(context, CL_MEM_READ_WRITE, BYTES, null_mut(), null_mut())
            );
            check(cl!(
                library,
                clSetKernelArg_t(kernel, 0, size_of::<cl_mem>(), (&raw const buffer).cast())
            ))?;
            let answer = (&raw mut local_bytes).cast();
            check(cl!(
                library,
                clGetKernelWorkGroupInfo_t(
                    kernel,
                    device,
                    CL_KERNEL_LOCAL_MEM_SIZE,
                    8,
                    answer,
                    null_mut()
                )
            ))?;
            Ok(Self {
                library,
                queue,
                kernel,
                buffer,
                items: vec![1; ITEMS],
                build: [build_ns, local_bytes],
            })
        }
    }

    /// Runs one command. It gives three host times, four ticks and the first item.
    fn run(&mut self, step: &str) -> Result<[u64; 8]> {
        let Self { library, queue, kernel, buffer, .. } = self;
        let (items, mut event): (*mut c_void, _) = (self.items.as_mut_ptr().cast(), null_mut());
        let mut answer = [now_ns(), 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: as in `open`. `items` outlasts the command, which is waited for.
        unsafe {
            check(match step {
                "write" => cl!(
                    library,
                    clEnqueueWriteBuffer_t(
                        *queue,
                        *buffer,
                        CL_FALSE,
                        0,
                        BYTES,
                        items,
                        0,
                        null(),
                        &mut event
                    )
                ),
                "read" => cl!(
                    library,
                    clEnqueueReadBuffer_t(
                        *queue,
                        *buffer,
                        CL_FALSE,
                        0,
                        BYTES,
                        items,
                        0,
                        null(),
                        &mut event
                    )
                ),
                _ => cl!(
                    library,
                    clEnqueueNDRangeKernel_t(
                        *queue,
                        *kernel,
                        1,
                        null(),
                        &ITEMS,
                        null(),
                        0,
                        null(),
                        &mut event
                    )
                ),
            })?;
            answer[1] = now_ns();
            check(cl!(library, clWaitForEvents_t(1, &event)))?;
            answer[2] = now_ns();
            for (ticks, moment) in answer[3..7].iter_mut().zip(CL_PROFILING_COMMAND_QUEUED..) {
                check(cl!(
                    library,
                    clGetEventProfilingInfo_t(
                        event,
                        moment,
                        8,
                        std::ptr::from_mut(ticks).cast(),
                        null_mut()
                    )
                ))?;
            }
            check(cl!(library, clReleaseEvent_t(event)))?;
        }
        answer[7] = self.items[0] as u64;
        Ok(answer)
    }
}
