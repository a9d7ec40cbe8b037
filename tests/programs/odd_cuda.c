/* A stand-in for the CUDA driver and CUPTI in one library, for the agent's control of CUPTI.
 * It keeps CUPTI's rules: records go into lent buffers only while their kind is on, a flush gives back
 * the buffers whose kernels have finished, and the latest client has the callbacks.
 *
 * ODD_VERSION is CUPTI's version. With -DBEFORE_12_5 it has no choice of calls, and with -DSHARED_BUFFERS no
 * buffer for each thread. ODD_CUPTI can be:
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
#include <unistd.h>

enum { SERIAL_KERNEL = 3, DRIVER = 4, RUNTIME = 5, KERNEL = 10, UNKNOWN_KIND = 18 };
enum { GET_VERSION = 1, LAUNCH, SYNCHRONIZE, FUNCTIONS };
enum { INVALID = 1, NO_MORE = 12, NOT_COMPATIBLE = 14, BROKEN = 21, SUBSCRIBED = 39 };
enum { RECORD_BYTES = 256, MOST_THREADS = 16, MOST_FULL = 4096 };

typedef void Request(uint8_t **, size_t *, size_t *);
typedef void Complete(void *, uint32_t, uint8_t *, size_t, size_t);
typedef struct {
  uint8_t *start;
  size_t size, used;
  int has_unfinished;
} Buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Request *request;
static Complete *complete;
static uint64_t (*now)(void);
static Buffer current[MOST_THREADS], full[MOST_FULL];
static int full_count, threads, is_per_thread, kinds[64], calls[FUNCTIONS], flushes;
static uint32_t last_correlation;
static size_t dropped;

static int is(const char *state) { return !strcmp(getenv("ODD_CUPTI"), state); }

static Buffer *own_buffer(void) {
  static __thread int thread;
  if (!thread) thread = ++threads;
  return &current[is_per_thread ? thread : 0];
}

static uint8_t *new_record(uint32_t kind) {
  Buffer *buffer = own_buffer();
  if (buffer->start && buffer->used + RECORD_BYTES > buffer->size) {
    full[full_count++] = *buffer;
    *buffer = (Buffer){0};
  }
  size_t most;
  if (!buffer->start) request(&buffer->start, &buffer->size, &most);
  uint8_t *record = memset(buffer->start + buffer->used, 0, RECORD_BYTES);
  buffer->used += RECORD_BYTES;
  *(uint32_t *)record = kind;
  return record;
}

#define PUT(type, offset, value) (*(type *)(record + (offset)) = (value))

/* Before CUDA 12.5, what the runtime calls in the driver leaves no record of the driver's. */
static void record_call(int function, uint64_t begin) {
  last_correlation++;
#ifdef BEFORE_12_5
  uint32_t kind = function == GET_VERSION ? DRIVER : RUNTIME;
  if (!kinds[kind]) return;
#else
  uint32_t kind = DRIVER;
  if (!calls[function]) return;
#endif
  uint8_t *record = new_record(kind);
  PUT(uint32_t, 4, function);
  PUT(uint64_t, 8, begin);
  PUT(uint64_t, 16, now());
  PUT(uint32_t, 28, gettid());
  PUT(uint32_t, 32, last_correlation);
}

/* What the program calls. */

void odd_launch(const char *name, int finishes) {
  pthread_mutex_lock(&lock);
  uint64_t begin = now ? now() : 0;
  record_call(LAUNCH, begin);
  if (kinds[KERNEL] && is("no_room")) {
    dropped++;
  } else if (kinds[KERNEL]) {
    uint8_t *record = new_record(KERNEL);
    uint64_t start = now();
    while (now() < start + 1000) continue;
    PUT(uint64_t, 16, finishes ? start : 0);
    PUT(uint64_t, 24, finishes ? start + 1000 : 0);
    PUT(uint32_t, 92, last_correlation);
    PUT(const char *, 104, name);
    own_buffer()->has_unfinished |= !finishes;
  }
  pthread_mutex_unlock(&lock);
}

int odd_is_tracing(void) { return __atomic_load_n(&kinds[KERNEL], __ATOMIC_SEQ_CST); }
int odd_flushes(void) { return __atomic_load_n(&flushes, __ATOMIC_SEQ_CST); }

/* The driver. */

int cuDriverGetVersion(int *version) {
  pthread_mutex_lock(&lock);
  if (now) record_call(GET_VERSION, now());
  pthread_mutex_unlock(&lock);
  *version = 13000;
  return 0;
}

int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Odd GPU"), 0; }
int cuDeviceGetPCIBusId(char *address) { return strcpy(address, "0000:0A:00.0"), 0; }
int cuDeviceGetUuid_v2(char *uuid) { return strncpy(uuid, getenv("ODD_UUID") ?: "", 16), 0; }

/* CUPTI. */

int cuptiGetVersion(int *version) { return *version = atoi(getenv("ODD_VERSION")), 0; }
int cuptiGetResultString(void) { return INVALID; }
int cuptiSubscribe(void) { return is("subscribed") ? SUBSCRIBED : 0; }
int cuptiUnsubscribe(void) { return 0; }
int cuptiSetThreadIdType(void) { return 0; }
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) { return now = clock, 0; }

int cuptiGetCallbackName(int domain, int function, const char **name) {
  static const char *names[][FUNCTIONS] = {
      {0, "cuDriverGetVersion", "cuLaunchKernel", "cuCtxSynchronize"},
      {0, "cudaDriverGetVersion_v3020", "cudaLaunchKernel_v7000", "cudaDeviceSynchronize_v3020"}};
  if (function >= FUNCTIONS) return INVALID;
  *name = names[domain - 1][function];
  return 0;
}

int cuptiActivitySetAttribute(void) {
#ifdef SHARED_BUFFERS
  return INVALID;
#else
  return is_per_thread = 1, 0;
#endif
}

int cuptiActivityRegisterCallbacks(Request *new_request, Complete *new_complete) {
  pthread_mutex_lock(&lock);
  request = new_request;
  complete = new_complete;
  pthread_mutex_unlock(&lock);
  return 0;
}

static int set(int *setting, int value) {
  pthread_mutex_lock(&lock);
  *setting = value;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuptiActivityEnable(int kind) {
  return kind == SERIAL_KERNEL && is("collecting") ? NOT_COMPATIBLE : set(&kinds[kind], 1);
}

int cuptiActivityDisable(int kind) { return kind == KERNEL && is("stuck_switches") ? INVALID : set(&kinds[kind], 0); }

#ifndef BEFORE_12_5
int cuptiActivityEnableDriverApi(int function, uint8_t is_on) { return set(&calls[function], is_on); }
#endif

static void give_back(Buffer *buffer, int is_forced) {
  if (!buffer->start || (buffer->has_unfinished && !is_forced)) return;
  complete(NULL, 0, buffer->start, buffer->size, buffer->used);
  *buffer = (Buffer){0};
}

int cuptiActivityFlushAll(int is_forced) {
  if (is_forced && is("failing_flush")) return INVALID;
  pthread_mutex_lock(&lock);
  if (is_forced && is("odd_records")) new_record(UNKNOWN_KIND), new_record(0);
  for (int index = 0; index < full_count; index++) give_back(&full[index], is_forced);
  for (int index = 0; index < MOST_THREADS; index++) give_back(&current[index], is_forced);
  flushes++;
  pthread_mutex_unlock(&lock);
  return 0;
}

int cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, uint8_t **record) {
  uint8_t *next = *record ? *record + RECORD_BYTES : buffer;
  if (next >= buffer + used) return NO_MORE;
  if (*(uint32_t *)next == 0) return BROKEN;
  *record = next;
  return 0;
}

int cuptiActivityGetNumDroppedRecords(void *context, uint32_t stream, size_t *count) {
  (void)context, (void)stream;
  *count = dropped;
  dropped = 0;
  return 0;
}
