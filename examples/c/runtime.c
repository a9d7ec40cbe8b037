// A small runtime over OpenCL that profiles its own work: ../opencl_runtime.rs, in C.
// Each answer of the driver goes through a tape, so it runs unchanged on a fixture.
//
//   cc examples/c/runtime.c $(pkg-config --cflags --libs gpuscope) -lOpenCL -o runtime
//   ./runtime run.gscope [--capture|--replay FIXTURE]
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <gpuscope.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 1 << 16, LAUNCHES = 4 };
// The numbers that running a command gives.
enum { BEGIN_NS, END_NS, DONE_NS, QUEUED, SUBMITTED, STARTED, ENDED, FIRST_ITEM, ANSWERS };

static struct {
  cl_context context;
  cl_command_queue queue;
  cl_program program;
  cl_kernel kernel;
  cl_mem buffer;
  cl_int items[ITEMS];
} driver;

#define CL(call) \
  if ((call) != CL_SUCCESS) return GPUSCOPE_STATUS_INTERNAL

// Gives the build's time and the kernel's local memory.
static uint32_t driver_open(void *unused, uint64_t *answer) {
  (void)unused;
  const char *source = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }";
  cl_platform_id platform;
  cl_device_id device;
  CL(clGetPlatformIDs(1, &platform, NULL));
  CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  driver.context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  driver.queue = clCreateCommandQueue(driver.context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
  driver.program = clCreateProgramWithSource(driver.context, 1, &source, NULL, NULL);
  uint64_t begin_ns = gpuscope_now_ns();
  CL(clBuildProgram(driver.program, 1, &device, NULL, NULL, NULL));
  answer[0] = gpuscope_now_ns() - begin_ns;
  driver.kernel = clCreateKernel(driver.program, "twice", NULL);
  driver.buffer = clCreateBuffer(driver.context, CL_MEM_READ_WRITE, sizeof driver.items, NULL, NULL);
  CL(clSetKernelArg(driver.kernel, 0, sizeof driver.buffer, &driver.buffer));
  CL(clGetKernelWorkGroupInfo(driver.kernel, device, CL_KERNEL_LOCAL_MEM_SIZE, 8, &answer[1], NULL));
  for (int i = 0; i < ITEMS; i++) driver.items[i] = 1;
  return GPUSCOPE_STATUS_OK;
}

static uint32_t driver_run(void *step, uint64_t *answer) {
  size_t items = ITEMS, bytes = sizeof driver.items;
  cl_event event;
  answer[BEGIN_NS] = gpuscope_now_ns();
  if (strcmp(step, "write") == 0) {
    CL(clEnqueueWriteBuffer(driver.queue, driver.buffer, CL_FALSE, 0, bytes, driver.items, 0, NULL, &event));
  } else if (strcmp(step, "read") == 0) {
    CL(clEnqueueReadBuffer(driver.queue, driver.buffer, CL_FALSE, 0, bytes, driver.items, 0, NULL, &event));
  } else {
    CL(clEnqueueNDRangeKernel(driver.queue, driver.kernel, 1, NULL, &items, NULL, 0, NULL, &event));
  }
  answer[END_NS] = gpuscope_now_ns();
  CL(clWaitForEvents(1, &event));
  answer[DONE_NS] = gpuscope_now_ns();
  for (cl_uint moment = 0; moment < 4; moment++)
    CL(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_QUEUED + moment, 8, &answer[QUEUED + moment], NULL));
  CL(clReleaseEvent(event));
  answer[FIRST_ITEM] = (uint64_t)driver.items[0];
  return GPUSCOPE_STATUS_OK;
}

static void driver_close(void) {
  if (!driver.context) return;
  clReleaseMemObject(driver.buffer);
  clReleaseKernel(driver.kernel);
  clReleaseProgram(driver.program);
  clReleaseCommandQueue(driver.queue);
  clReleaseContext(driver.context);
}

static void check(gpuscope_status status) {
  if (status == GPUSCOPE_STATUS_OK) return;
  fprintf(stderr, "%s\n%s\n", gpuscope_last_error(), gpuscope_last_remedy());
  exit(1);
}

static void print(void *unused, const gpuscope_finished_command *command) {
  (void)unused;
  printf("%s #%" PRIu64 " %s: %" PRId64 " ns from %" PRIu64 " +/- %" PRIu64 " ns\n", command->queue_name,
         command->id, command->name, command->duration_ns, command->started.ns, command->started.error_ns);
}

static gpuscope_run run(gpuscope_tape *tape, gpuscope_label *waiting, char *step, uint64_t *answer) {
  check(gpuscope_tape_ask(tape, "example", step, driver_run, step, answer, ANSWERS));
  check(gpuscope_record_span(waiting, GPUSCOPE_SPAN_KIND_WAIT, answer[END_NS], answer[DONE_NS]));
  return (gpuscope_run){
      .queued = answer[QUEUED],
      .submitted = answer[SUBMITTED],
      .started = answer[STARTED],
      .ended = answer[ENDED],
      .enqueue_begin_ns = answer[BEGIN_NS],
      .enqueue_end_ns = answer[END_NS],
      .seen_done_ns = answer[DONE_NS],
  };
}

int main(int argc, char **argv) {
  gpuscope_tape *tape = NULL;
  if (argc == 4 && strcmp(argv[2], "--replay") == 0) {
    check(gpuscope_tape_replay(argv[3], &tape));
  } else if (argc == 4 && strcmp(argv[2], "--capture") == 0) {
    check(gpuscope_tape_capture(argv[3], "the first OpenCL device", &tape));
  } else if (argc != 2) {
    fprintf(stderr, "usage: %s OUTPUT [--capture|--replay FIXTURE]\n", argv[0]);
    return 2;
  }

  // Pick the backend that samples the device's clock.
  gpuscope_backends *backends;
  gpuscope_clock *clock;
  const gpuscope_clock_device *sampled;
  size_t count;
  check(gpuscope_backends_open(&(gpuscope_open_options){.backend = "opencl", .tape = tape}, &backends));
  check(gpuscope_clock_open(backends, &clock));
  check(gpuscope_clock_devices(clock, &sampled, &count));

  // Register what the runtime has.
  uint64_t answer[ANSWERS];
  check(gpuscope_tape_ask(tape, "example", "build", driver_open, NULL, answer, 2));
  gpuscope_profiler *profiler;
  gpuscope_device *device;
  gpuscope_queue *queue;
  gpuscope_program *program;
  gpuscope_kernel *kernel;
  gpuscope_label *waiting;
  gpuscope_zone *doubling;
  gpuscope_number *launches;
  gpuscope_kernel_resources resources = GPUSCOPE_UNKNOWN_RESOURCES;
  resources.local_bytes = (int64_t)answer[1];
  check(gpuscope_profiler_create(0, &profiler));
  // Under `gpuscope record`, that recording gets its work too.
  check(gpuscope_profiler_join_recording(profiler, NULL, NULL));
  check(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = sampled->name, .sampled_clock = sampled}, &device));
  check(gpuscope_queue_create(device, "main", false, &queue));
  check(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = "example", .build_ns = answer[0]}, &program));
  check(gpuscope_kernel_create(program, "twice", &resources, &kernel));
  check(gpuscope_label_create(profiler, "clWaitForEvents", &waiting));
  check(gpuscope_zone_create(profiler, "doubling", &doubling));
  check(gpuscope_number_create(profiler, "launches", NULL, &launches));
  check(gpuscope_profiler_name_thread(profiler, "main"));

  // A profile can do without the topology, which a fixture may lack.
  gpuscope_topology *topology = NULL;
  if (gpuscope_topology_discover(backends, &topology) == GPUSCOPE_STATUS_OK)
    check(gpuscope_profiler_add_topology(profiler, topology));

  // With no thread of its own, a session samples the clock as often on replay as on capture.
  gpuscope_session *session;
  gpuscope_session_options options = {.path = argv[1], .on_command = print, .backends = backends, .manual_draining = true};
  check(gpuscope_session_start(profiler, &options, &session));

  gpuscope_run ran = run(tape, waiting, "write", answer);
  check(gpuscope_record_transfer(queue, GPUSCOPE_COMMAND_KIND_WRITE_BUFFER, sizeof driver.items, &ran));

  // A zone holds the launches. frames.c shows tickets, for a runtime that does not wait for its work.
  gpuscope_run all = {0};
  for (int launch = 0; launch < LAUNCHES; launch++) {
    ran = run(tape, waiting, "launch", answer);
    check(gpuscope_record_dispatch_with(queue, kernel, &(gpuscope_grid){.global = {ITEMS}}, &ran, &(gpuscope_details){.inside = doubling}));
    all = (gpuscope_run){.started = all.started ? all.started : ran.started, .ended = ran.ended, .seen_done_ns = ran.seen_done_ns};
  }

  ran = run(tape, waiting, "read", answer);
  check(gpuscope_record_transfer(queue, GPUSCOPE_COMMAND_KIND_READ_BUFFER, sizeof driver.items, &ran));
  gpuscope_details counted = {.numbers = &(gpuscope_number_value){launches, LAUNCHES}, .number_count = 1};
  check(gpuscope_record_zone(queue, doubling, &all, &counted));

  check(gpuscope_session_stop(session));
  printf("1 doubled %d times is %" PRIu64 "\n", LAUNCHES, answer[FIRST_ITEM]);
  check(gpuscope_tape_finish(tape));

  void *handles[] = {tape, backends, clock, profiler, device, queue, program, kernel, waiting, doubling, launches, topology, session};
  for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) check(gpuscope_release(handles[i]));
  driver_close();
}
