/* An OpenCL driver with two devices that compiles nothing, and has no thread and no descriptor. So
 * it does the same work in every run, and goes on under any limit. Its clock is the host's.
 *
 * A kernel is done when its enqueue returns. Only clload's kernels have an effect. A write takes
 * 20 ms, and even a blocking one returns at once, as OpenCL 1.2 allows.
 *   STAND_IN_PCI      "amd" or "nvidia": the vendor whose query gives a device's address
 *   STAND_IN_REVERSE  lists the devices in the other order
 * It serves one thread at a time on each queue, and checks no argument. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static cl_icd_dispatch table;

struct _cl_platform_id { cl_icd_dispatch *table; };
struct _cl_device_id { cl_icd_dispatch *table; cl_uint bus; };
struct _cl_context { cl_icd_dispatch *table; };
struct _cl_mem { cl_icd_dispatch *table; cl_uint *words; };
struct _cl_program { cl_icd_dispatch *table; char *source; };
struct _cl_kernel { cl_icd_dispatch *table; cl_program program; char name[32]; int load; cl_mem buffer; };
struct _cl_command_queue {
  cl_icd_dispatch *table;
  cl_device_id device;
  cl_command_queue_properties properties;
  cl_ulong busy_until;
};
struct _cl_event { cl_icd_dispatch *table; cl_command_queue queue; cl_ulong queued, ended; atomic_int references; };

static struct _cl_platform_id platform = {&table};
static struct _cl_device_id devices[] = {{&table, 0xc1}, {&table, 0xe5}};
static struct _cl_context context = {&table};
static atomic_uint events_made;

static cl_ulong now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return now.tv_sec * 1000000000ul + now.tv_nsec;
}

static void *made(void *object, cl_int *status) {
  *(cl_icd_dispatch **)object = &table;
  if (status) *status = CL_SUCCESS;
  return object;
}

#define NEW(type) made(calloc(1, sizeof(struct type)), status)
#define REPLY size_t size, void *value, size_t *written
#define TEXT(text) answer(text, strlen(text) + 1, size, value, written)
#define VALUE(type, ...) answer(&(type){__VA_ARGS__}, sizeof(type), size, value, written)

static inline cl_int answer(const void *bytes, size_t length, REPLY) {
  if (value && size < length) return CL_INVALID_VALUE;
  if (value) memcpy(value, bytes, length);
  if (written) *written = length;
  return CL_SUCCESS;
}

static int is_set(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

static cl_int platform_info(cl_platform_id id, cl_uint name, REPLY) {
  if (name == CL_PLATFORM_VERSION) return TEXT("OpenCL 3.0 stand-in");
  if (name == CL_PLATFORM_EXTENSIONS) return TEXT("cl_khr_icd");
  if (name == CL_PLATFORM_HOST_TIMER_RESOLUTION) return CL_INVALID_VALUE;
  return TEXT("StandIn");
}

static cl_int list_platforms(cl_uint room, cl_platform_id *list, cl_uint *count) {
  if (room) *list = &platform;
  if (count) *count = 1;
  return CL_SUCCESS;
}

static cl_int list_devices(cl_platform_id id, cl_device_type type, cl_uint room, cl_device_id *list, cl_uint *count) {
  for (cl_uint i = 0; i < room && i < 2; i++) list[i] = &devices[getenv("STAND_IN_REVERSE") ? 1 - i : i];
  if (count) *count = 2;
  return CL_SUCCESS;
}

static cl_int device_info(cl_device_id device, cl_uint name, REPLY) {
  if (name == CL_DEVICE_NAME) return TEXT("Stand-in GPU");
  if (name == CL_DEVICE_PLATFORM) return VALUE(cl_platform_id, &platform);
  if (name == CL_DEVICE_TYPE) return VALUE(cl_device_type, CL_DEVICE_TYPE_GPU);
  if (name == 0x7000) return VALUE(cl_uint, events_made); /* Our own question. */
  if (name == CL_DEVICE_TOPOLOGY_AMD && is_set("STAND_IN_PCI", "amd"))
    return VALUE(cl_device_topology_amd, .pcie = {CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD, {0}, device->bus, 0x1d, 1});
  /* The bus, the slot and the domain, which the header does not name. */
  if (name >= 0x4008 && name <= 0x400A && is_set("STAND_IN_PCI", "nvidia"))
    return VALUE(cl_uint, name == 0x4008 ? device->bus : name == 0x4009 ? 0x1d << 3 | 1 : 2);
  return CL_INVALID_VALUE;
}

static cl_int no_timer(cl_device_id device, cl_ulong *ticks, cl_ulong *host) { return CL_INVALID_OPERATION; }

static cl_context new_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *list,
                              void (*notify)(const char *, const void *, size_t, void *), void *data, cl_int *status) {
  return made(&context, status);
}

static cl_command_queue new_queue(cl_context owner, cl_device_id device, cl_command_queue_properties properties, cl_int *status) {
  cl_command_queue queue = NEW(_cl_command_queue);
  queue->device = device;
  queue->properties = properties;
  return queue;
}

static cl_int release_queue(cl_command_queue queue) {
  free(queue);
  return CL_SUCCESS;
}

static cl_int queue_info(cl_command_queue queue, cl_uint name, REPLY) {
  if (name == CL_QUEUE_DEVICE) return VALUE(cl_device_id, queue->device);
  if (name == CL_QUEUE_PROPERTIES) return VALUE(cl_command_queue_properties, queue->properties);
  return CL_INVALID_VALUE;
}

static cl_mem new_buffer(cl_context owner, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
  cl_mem buffer = NEW(_cl_mem);
  buffer->words = calloc(1, size);
  return buffer;
}

/* A released program's address goes to the next one. */
static cl_program released_program;

static cl_program new_program(const char *source, cl_int *status) {
  cl_program program = released_program ? made(released_program, status) : NEW(_cl_program);
  released_program = NULL;
  free(program->source);
  program->source = strdup(source);
  return program;
}

static cl_int release_program(cl_program program) {
  released_program = program;
  return CL_SUCCESS;
}

static cl_program from_source(cl_context owner, cl_uint count, const char **texts, const size_t *lengths, cl_int *status) {
  return new_program(texts[0], status);
}

static cl_program from_binary(cl_context owner, cl_uint count, const cl_device_id *list, const size_t *lengths,
                              const unsigned char **binaries, cl_int *statuses, cl_int *status) {
  return new_program("", status);
}

static cl_program from_il(cl_context owner, const void *code, size_t length, cl_int *status) { return new_program("", status); }

static cl_program from_built_in(cl_context owner, cl_uint count, const cl_device_id *list, const char *names, cl_int *status) {
  return new_program("", status);
}

static cl_int specialize(cl_program program, cl_uint id, size_t size, const void *value) { return CL_SUCCESS; }

static cl_int build(cl_program program, cl_uint count, const cl_device_id *list, const char *options,
                    void (*notify)(cl_program, void *), void *data) {
  if (notify) notify(program, data);
  return CL_SUCCESS;
}

static cl_int compile(cl_program program, cl_uint count, const cl_device_id *list, const char *options, cl_uint header_count,
                      const cl_program *headers, const char **names, void (*notify)(cl_program, void *), void *data) {
  return build(program, count, list, options, notify, data);
}

static cl_program link_programs(cl_context owner, cl_uint count, const cl_device_id *list, const char *options, cl_uint input_count,
                                const cl_program *inputs, void (*notify)(cl_program, void *), void *data, cl_int *status) {
  cl_program program = new_program("", status);
  build(program, count, list, options, notify, data);
  return program;
}

static cl_int program_info(cl_program program, cl_uint name, REPLY) {
  return name == CL_PROGRAM_SOURCE ? TEXT(program->source) : CL_INVALID_VALUE;
}

static cl_kernel new_kernel(cl_program program, const char *name, cl_int *status) {
  cl_kernel kernel = NEW(_cl_kernel);
  kernel->program = program;
  snprintf(kernel->name, sizeof kernel->name, "%s", name);
  sscanf(name, "load_%d", &kernel->load);
  return kernel;
}

static cl_int release_kernel(cl_kernel kernel) {
  free(kernel);
  return CL_SUCCESS;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  kernel->buffer = *(const cl_mem *)value;
  return CL_SUCCESS;
}

static cl_int kernel_info(cl_kernel kernel, cl_uint name, REPLY) {
  if (name == CL_KERNEL_FUNCTION_NAME) return TEXT(kernel->name);
  return name == CL_KERNEL_PROGRAM ? VALUE(cl_program, kernel->program) : CL_INVALID_VALUE;
}

static cl_int work_group_info(cl_kernel kernel, cl_device_id device, cl_uint name, REPLY) { return CL_INVALID_VALUE; }

/* Events come from a ring, since the cost of malloc depends on its past. */
static cl_int enqueue(cl_command_queue queue, cl_ulong duration_ns, cl_event *output) {
  static struct _cl_event events[4096];
  cl_ulong queued = now_ns();
  queue->busy_until = (queued > queue->busy_until ? queued : queue->busy_until) + duration_ns;
  if (!output) return CL_SUCCESS;
  for (int tries = 0; tries < 4096; tries++) {
    cl_event event = &events[events_made++ % 4096];
    if (event->references) continue;
    *event = (struct _cl_event){&table, queue, queued, queue->busy_until, 1};
    *output = event;
    return CL_SUCCESS;
  }
  return CL_OUT_OF_HOST_MEMORY;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset, const size_t *global,
                     const size_t *local, cl_uint waits, const cl_event *wait_list, cl_event *event) {
  if (kernel->buffer) kernel->buffer->words[kernel->load] += kernel->load + 1;
  return enqueue(queue, 1, event);
}

static cl_int task(cl_command_queue queue, cl_kernel kernel, cl_uint waits, const cl_event *wait_list, cl_event *event) {
  return enqueue(queue, 1, event);
}

static cl_int finish(cl_command_queue queue) {
  while (now_ns() < queue->busy_until) {}
  return CL_SUCCESS;
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, const void *host,
                           cl_uint waits, const cl_event *wait_list, cl_event *event) {
  return enqueue(queue, 20000000, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, void *host,
                          cl_uint waits, const cl_event *wait_list, cl_event *event) {
  memcpy(host, buffer->words, size);
  cl_int status = enqueue(queue, 1, event);
  return status ? status : finish(queue);
}

static cl_int event_info(cl_event event, cl_uint name, REPLY) {
  if (name == CL_EVENT_COMMAND_QUEUE) return VALUE(cl_command_queue, event->queue);
  if (name != CL_EVENT_COMMAND_EXECUTION_STATUS) return CL_INVALID_VALUE;
  return VALUE(cl_int, now_ns() < event->ended ? CL_RUNNING : CL_COMPLETE);
}

static cl_int profiling_info(cl_event event, cl_uint name, REPLY) {
  return VALUE(cl_ulong, name == CL_PROFILING_COMMAND_END ? event->ended : event->queued);
}

static cl_int retain_event(cl_event event) {
  event->references++;
  return CL_SUCCESS;
}

static cl_int release_event(cl_event event) {
  event->references--;
  return CL_SUCCESS;
}

static cl_int keep_context(cl_context kept) { return CL_SUCCESS; }
static cl_int keep_buffer(cl_mem kept) { return CL_SUCCESS; }
static cl_int buffer_info(cl_mem buffer, cl_uint name, REPLY) { return CL_INVALID_VALUE; }
static cl_int on_destruction(cl_mem buffer, void (*notify)(cl_mem, void *), void *data) { return CL_SUCCESS; }

static cl_icd_dispatch table = {
    .clGetPlatformInfo = platform_info,
    .clGetDeviceIDs = list_devices,
    .clGetDeviceInfo = device_info,
    .clGetDeviceAndHostTimer = no_timer,
    .clCreateContext = new_context,
    .clReleaseContext = keep_context,
    .clCreateCommandQueue = new_queue,
    .clGetCommandQueueInfo = queue_info,
    .clReleaseCommandQueue = release_queue,
    .clCreateBuffer = new_buffer,
    .clGetMemObjectInfo = buffer_info,
    .clSetMemObjectDestructorCallback = on_destruction,
    .clReleaseMemObject = keep_buffer,
    .clCreateProgramWithSource = from_source,
    .clCreateProgramWithBinary = from_binary,
    .clCreateProgramWithIL = from_il,
    .clCreateProgramWithBuiltInKernels = from_built_in,
    .clSetProgramSpecializationConstant = specialize,
    .clBuildProgram = build,
    .clCompileProgram = compile,
    .clLinkProgram = link_programs,
    .clGetProgramInfo = program_info,
    .clReleaseProgram = release_program,
    .clCreateKernel = new_kernel,
    .clSetKernelArg = set_argument,
    .clGetKernelInfo = kernel_info,
    .clGetKernelWorkGroupInfo = work_group_info,
    .clReleaseKernel = release_kernel,
    .clEnqueueNDRangeKernel = launch,
    .clEnqueueTask = task,
    .clEnqueueWriteBuffer = write_buffer,
    .clEnqueueReadBuffer = read_buffer,
    .clFinish = finish,
    .clGetEventInfo = event_info,
    .clGetEventProfilingInfo = profiling_info,
    .clRetainEvent = retain_event,
    .clReleaseEvent = release_event,
};

void *clGetExtensionFunctionAddress(const char *name) {
  if (!strcmp(name, "clGetPlatformInfo")) return platform_info;
  return strcmp(name, "clIcdGetPlatformIDsKHR") ? NULL : list_platforms;
}
