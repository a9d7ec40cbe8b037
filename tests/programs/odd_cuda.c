/* A stand-in for the CUDA driver and CUPTI in one library, for the agent's control of both.
 * It keeps the rules that were seen on an H100:
 *   - Records go into one lent buffer at a time, only while their kind is on. The latest client has the callbacks.
 *   - A flush completes each buffer's records up to its first unfinished kernel, and gives back whole buffers in
 *     order. A forced flush gives back all, and unfinished kernels never get their times.
 *   - Attaching and detaching wait for the GPU. Before 13.0 Update 1, so does switching kernel records off.
 *   - Once detached, CUPTI has forgotten every allocation, and a graph that it has timed faults.
 *   - The driver's id of a stream is not CUPTI's. (Here CUPTI also fails to give that of a thread's default stream.)
 * It aborts where the real ones would harm the program.
 *
 * A function's handle is its name, and a kernel named "hangs" runs until odd_release.
 * One named "faults" takes the times of the records that are still incomplete, and fails the next wait. Streams are 0, and 2 to 7.
 * A graph's handle is a list of such names that ends in a null, in which "host" is a host node. odd_captured gives the latest capture.
 *
 * ODD_VERSION is CUPTI's version. With -DNO_STUBS the driver cannot be hooked, and with -DBEFORE_12_5 CUPTI has no
 * choice of calls. ODD_CUPTI can be:
 *   subscribed, collecting: it has another client
 *   odd_records: its last flush gives a record of a kind that was not asked for, and then a broken one
 *   stuck_switches: it refuses to turn kernel records off
 *   no_room: it drops each kernel's record, and counts it
 *   failing_flush: a forced flush fails */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { COPY = 1, SERIAL_KERNEL = 3, DRIVER = 4, RUNTIME = 5, CONTEXT = 9, KERNEL = 10, UNKNOWN_KIND = 18, MEMORY = 49 };
enum { LAUNCH = 1, SYNCHRONIZE, FUNCTIONS };
enum { INVALID = 1, NO_MORE = 12, NOT_COMPATIBLE = 14, BROKEN = 21, SUBSCRIBED = 39, NOT_READY = 600, FAULT = 719 };
enum { RECORD_BYTES = 256, MOST_BUFFERS = 4096, STREAMS = 8, STREAM_OF_THREAD = 2, MOST_ALLOCATIONS = 64, MOST_NODES = 256 };
#define INCOMPLETE 0x80000000u

typedef void Request(uint8_t **, size_t *, size_t *);
typedef void Complete(void *, uint32_t, uint8_t *, size_t, size_t);
typedef struct {
  uint8_t *start;
  size_t size, used;
} Buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Request *request;
static Complete *complete;
static Buffer buffers[MOST_BUFFERS];
static int buffer_count, kinds[64], calls[FUNCTIONS], flushes, detaches, has_subscriber;
static int is_stuck[STREAMS], is_destroyed[STREAMS], is_capturing[STREAMS], has_timed_graph, has_broken_graph, has_faulted, holds_next_launch;
static uint64_t released_at, allocation_sizes[MOST_ALLOCATIONS];
static uint32_t last_correlation;
static size_t dropped, node_count, captures;
static const char *captured[MOST_NODES + 1];

static int is(const char *state) { return !strcmp(getenv("ODD_CUPTI"), state); }

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static uint8_t *new_record(uint32_t kind) {
  Buffer *buffer = &buffers[buffer_count ? buffer_count - 1 : 0];
  if (!buffer_count || buffer->used + RECORD_BYTES > buffer->size) {
    size_t most;
    buffer = &buffers[buffer_count++];
    buffer->used = 0;
    request(&buffer->start, &buffer->size, &most);
  }
  uint8_t *record = memset(buffer->start + buffer->used, 0, RECORD_BYTES);
  buffer->used += RECORD_BYTES;
  *(uint32_t *)record = kind;
  return record;
}

#define AT(type, offset) (*(type *)(record + (offset)))

/* Before CUDA 12.5, what the runtime calls in the driver leaves no record of the driver's. */
static void record_call(int function, uint64_t begin) {
  last_correlation++;
#ifdef BEFORE_12_5
  uint32_t kind = RUNTIME;
  if (!kinds[kind]) return;
#else
  uint32_t kind = DRIVER;
  if (!calls[function]) return;
#endif
  uint8_t *record = new_record(kind);
  AT(uint32_t, 4) = function;
  AT(uint64_t, 8) = begin;
  AT(uint64_t, 16) = now();
  AT(uint32_t, 28) = gettid();
  AT(uint32_t, 32) = last_correlation;
}

static void require_idle_gpu(void) {
  for (int stream = 0; stream < STREAMS; stream++)
    if (is_stuck[stream]) abort();
}

#include "odd_profiler.h"

/* A kernel takes a microsecond. One that hangs, or is behind one, has no end yet. */
static void run_kernel(const char *name, size_t stream, uint32_t graph, uint32_t node) {
  is_stuck[stream] |= !strcmp(name, "hangs");
  count_kernel(name, graph);
  has_faulted |= !strcmp(name, "faults");
  uint64_t start = now();
  while (now() < start + 1000) continue;
  if (!kinds[KERNEL]) return;
  if (is("no_room")) {
    dropped++;
    return;
  }
  uint8_t *record = new_record(KERNEL | INCOMPLETE);
  AT(uint16_t, 6) = 16;
  AT(uint64_t, 16) = start;
  AT(uint64_t, 24) = is_stuck[stream] ? 0 : start + 1000;
  AT(uint32_t, 48) = 10 + stream;
  for (int offset = 52; offset <= 72; offset += 4) AT(uint32_t, offset) = 1;
  AT(uint32_t, 92) = last_correlation;
  AT(const char *, 104) = name;
  AT(uint64_t, 144) = (uint64_t)graph << 32 | node;
  AT(uint32_t, 156) = graph;
}

static void record_memory(int operation, uint64_t address) {
  uint8_t *record = new_record(MEMORY);
  AT(uint32_t, 4) = operation;
  AT(uint32_t, 8) = 3;
  AT(uint64_t, 16) = address;
  AT(uint64_t, 24) = allocation_sizes[address];
  AT(uint64_t, 32) = now();
}

/* For the tests. */

int odd_is_tracing(void) { return __atomic_load_n(&kinds[KERNEL], __ATOMIC_SEQ_CST); }
int odd_is_attached(void) { return request != NULL; }
int odd_flushes(void) { return __atomic_load_n(&flushes, __ATOMIC_SEQ_CST); }
/* The next launch stays in the driver until kernel records are on. */
int odd_hold_launch(void) { return holds_next_launch = 1; }
int odd_is_to_hold(void) { return __atomic_load_n(&holds_next_launch, __ATOMIC_SEQ_CST); }
int odd_detaches(void) { return detaches; }
const char **odd_captured(void) { return captured[node_count] = NULL, captured; }

void odd_release(void) {
  pthread_mutex_lock(&lock);
  memset(is_stuck, 0, sizeof is_stuck);
  released_at = now();
  pthread_mutex_unlock(&lock);
}

/* The driver's functions that can be hooked. Each is a stub that jumps through a pointer. */

#ifdef NO_STUBS
#define ENTRY(name, ...) int name(__VA_ARGS__)
#else
#define ENTRY(name, ...)                                                                      \
  static int name##_body(__VA_ARGS__);                                                        \
  __attribute__((used)) static void *const name##_slot = name##_body;                         \
  __asm__(".pushsection .text; .globl " #name "; .type " #name ", @function;" #name ": jmp *" \
          #name "_slot(%rip); .size " #name ", .-" #name "; .popsection");                    \
  static int name##_body(__VA_ARGS__)
#endif

ENTRY(cuLaunchKernel, const char *name, int x, int y, int z, int width, int height, int depth, int shared, size_t stream) {
  if (x * y * z * width * height * depth != 1 || shared) return INVALID;
  if (__atomic_exchange_n(&holds_next_launch, 0, __ATOMIC_SEQ_CST))
    while (!odd_is_tracing()) usleep(1000);
  pthread_mutex_lock(&lock);
  record_call(LAUNCH, now());
  if (!is_capturing[stream]) run_kernel(name, stream, 0, 0);
  else if (node_count < MOST_NODES) captured[node_count++] = strdup(name);
  pthread_mutex_unlock(&lock);
  return 0;
}

ENTRY(cuMemcpyHtoDAsync_v2, void *to, void *from, size_t bytes, size_t stream) {
  pthread_mutex_lock(&lock);
  if (kinds[COPY] && bytes) {
    uint8_t *record = new_record(COPY);
    AT(uint8_t, 4) = 1;
    AT(uint64_t, 8) = bytes;
    AT(uint64_t, 16) = now();
    AT(uint64_t, 24) = now();
    AT(uint32_t, 40) = 10 + stream;
    AT(uint32_t, 44) = ++last_correlation;
  }
  pthread_mutex_unlock(&lock);
  return 0;
}

ENTRY(cuStreamSynchronize, size_t stream) {
  while (__atomic_load_n(&is_stuck[stream], __ATOMIC_SEQ_CST)) usleep(1000);
  return has_faulted ? FAULT : 0;
}

ENTRY(cuMemAlloc_v2, uint64_t *address, size_t bytes) {
  static int count;
  pthread_mutex_lock(&lock);
  *address = ++count;
  if (kinds[MEMORY]) allocation_sizes[count] = bytes, record_memory(1, count);
  pthread_mutex_unlock(&lock);
  return 0;
}

ENTRY(cuMemFree_v2, uint64_t address) {
  pthread_mutex_lock(&lock);
  if (kinds[MEMORY] && allocation_sizes[address]) record_memory(2, address);
  pthread_mutex_unlock(&lock);
  return 0;
}

ENTRY(cuStreamBeginCapture_v2, size_t stream) { return is_capturing[stream] = 1, node_count = 0, captures++, 0; }
ENTRY(cuStreamEndCapture, size_t stream) { return is_capturing[stream] = 0; }
ENTRY(cuGraphInstantiateWithFlags, void **executable, void *graph) { return *executable = graph, 0; }

ENTRY(cuGraphLaunch, const char **graph, size_t stream) {
  if (has_broken_graph) abort();
  pthread_mutex_lock(&lock);
  has_timed_graph |= kinds[KERNEL];
  last_correlation++;
  for (const char **node = graph; *node; node++)
    if (strcmp(*node, "host")) run_kernel(*node, stream, 1, node - graph);
  pthread_mutex_unlock(&lock);
  return 0;
}

ENTRY(cuStreamDestroy_v2, size_t stream) { return is_destroyed[stream] = 1, 0; }
ENTRY(cuStreamWaitValue32_v2, size_t stream) { return is_stuck[stream] = 1, 0; }
ENTRY(cuMemAllocManaged, void) { return 0; }
ENTRY(cuProfilerStart, void) { return 0; }
ENTRY(cuProfilerStop, void) { return 0; }

/* The rest of the driver. */

int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Odd GPU"), 0; }
int cuDeviceGetPCIBusId(char *address) { return strcpy(address, "0000:0A:00.0"), 0; }
int cuDeviceGetUuid_v2(char *uuid) { return strncpy(uuid, getenv("ODD_UUID") ?: "", 16), 0; }
int cuStreamIsCapturing(size_t stream, int *status) { return *status = is_capturing[stream], 0; }
int cuFuncGetName(const char **name, const char *function) { return *name = function, 0; }

int cuStreamQuery(size_t stream) {
  for (int other = 0; other < STREAMS; other++)
    if (is_capturing[other] || is_destroyed[stream]) abort();
  return is_stuck[stream] ? NOT_READY : 0;
}

int cuStreamGetCaptureInfo_v3(size_t stream, int *status, uint64_t *id, void *graph, const char ***last, void *edges, size_t *count) {
  *status = is_capturing[stream];
  *id = captures;
  *count = node_count > 0;
  *last = captured + node_count - *count;
  return 0;
}

int cuStreamGetId(size_t stream, uint64_t *id) {
  if (is_capturing[stream]) abort();
  return *id = 11 + stream, 0;
}

int cuGraphGetNodes(const char **graph, const char **nodes, size_t *count) {
  for (*count = 0; graph[*count]; ++*count)
    if (nodes) nodes[*count] = graph[*count];
  return 0;
}

int cuGraphNodeGetType(const char *node, int *type) { return *type = strcmp(node, "host") ? 0 : 3, 0; }

int cuGraphKernelNodeGetParams_v2(const char *node, uint8_t *record) {
  AT(const char *, 0) = node;
  for (int offset = 8; offset < 32; offset += 4) AT(uint32_t, offset) = 1;
  return 0;
}

/* CUPTI. */

static int set(int *setting, int value) {
  pthread_mutex_lock(&lock);
  *setting = value;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuptiGetVersion(int *version) { return *version = atoi(getenv("ODD_VERSION")), 0; }
int cuptiGetResultString(void) { return INVALID; }
int cuptiSubscribe(void) { return is("subscribed") || has_subscriber ? SUBSCRIBED : set(&has_subscriber, 1); }
int cuptiUnsubscribe(void) { return set(&has_subscriber, 0); }
int cuptiSetThreadIdType(void) { return 0; }
int cuptiActivityRegisterTimestampCallback(void) { return 0; }
int cuptiActivitySetAttribute(void) { return 0; }

int cuptiGetStreamIdEx(void *context, size_t stream, uint8_t is_per_thread, uint32_t *id) {
  return is_per_thread ? INVALID : (*id = 10 + stream, 0);
}

int cuptiGetCallbackName(int domain, int function, const char **name) {
  static const char *names[][FUNCTIONS] = {{0, "cuLaunchKernel", "cuCtxSynchronize"},
                                           {0, "cudaLaunchKernel_v7000", "cudaDeviceSynchronize_v3020"}};
  if (function >= FUNCTIONS) return INVALID;
  *name = names[domain - 1][function];
  return 0;
}

int cuptiActivityRegisterCallbacks(Request *new_request, Complete *new_complete) {
  if (!request) require_idle_gpu();
  pthread_mutex_lock(&lock);
  request = new_request;
  complete = new_complete;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuptiActivityEnable(int kind) {
  int is_taken = is("collecting") || kinds[KERNEL];
  return kind == SERIAL_KERNEL && is_taken ? NOT_COMPATIBLE : set(&kinds[kind], 1);
}

int cuptiActivityDisable(int kind) {
  if (kind == KERNEL && atoi(getenv("ODD_VERSION")) < 130001) require_idle_gpu();
  return kind == KERNEL && kinds[KERNEL] && is("stuck_switches") ? INVALID : set(&kinds[kind], 0);
}

int cuptiActivityEnableAndDump(int kind) {
  pthread_mutex_lock(&lock);
  uint8_t *record = new_record(kind);
  AT(uint32_t, 4) = 1;
  pthread_mutex_unlock(&lock);
  return 0;
}

#ifndef BEFORE_12_5
int cuptiActivityEnableDriverApi(int function, uint8_t is_on) { return set(&calls[function], is_on); }
#endif

/* Returns whether all its records are complete. */
static int complete_records(Buffer *buffer, int is_forced) {
  for (uint8_t *record = buffer->start; record < buffer->start + buffer->used; record += RECORD_BYTES) {
    if (!(AT(uint32_t, 0) & INCOMPLETE)) continue;
    if (!AT(uint64_t, 24) && !is_stuck[AT(uint32_t, 48) - 10]) AT(uint64_t, 24) = released_at;
    if (has_faulted) AT(uint64_t, 24) = 0;
    else if (!AT(uint64_t, 24) && !is_forced) return 0;
    if (!AT(uint64_t, 24)) AT(uint64_t, 16) = 0;
    AT(uint32_t, 0) = KERNEL;
  }
  return 1;
}

int cuptiActivityFlushAll(int is_forced) {
  if (is_forced && is("failing_flush")) return INVALID;
  pthread_mutex_lock(&lock);
  if (is_forced && is("odd_records")) new_record(UNKNOWN_KIND), new_record(0);
  int kept = 0;
  for (int index = 0; index < buffer_count; index++) {
    Buffer buffer = buffers[index];
    if (complete_records(&buffer, is_forced) && !kept) complete(NULL, 0, buffer.start, buffer.size, buffer.used);
    else buffers[kept++] = buffer;
  }
  buffer_count = kept;
  flushes++;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuptiFinalize(void) {
  require_idle_gpu();
  pthread_mutex_lock(&lock);
  if (has_subscriber) abort();
  has_broken_graph |= has_timed_graph;
  request = NULL;
  buffer_count = last_correlation = 0;
  memset(kinds, 0, sizeof kinds);
  memset(allocation_sizes, 0, sizeof allocation_sizes);
  detaches++;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, uint8_t **record) {
  uint8_t *next = *record ? *record + RECORD_BYTES : buffer;
  if (next >= buffer + used) return NO_MORE;
  if (*(uint32_t *)next == 0 || *(uint32_t *)next & INCOMPLETE) return BROKEN;
  *record = next;
  return 0;
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) {
  *count = dropped;
  dropped = 0;
  return 0;
}
