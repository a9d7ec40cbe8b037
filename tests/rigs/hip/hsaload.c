/* A program that uses HSA itself, in ways that HIP does not.
 *
 *   hsaload CODE_OBJECT STEP...
 *
 * start, stop     hsa_init with a queue, and hsa_shut_down.
 * launch          10 launches of `tiny`, each of which waits on the one signal.
 * share           3 launches that count one signal down.
 * batch           20 launches as ROCm 7 submits a graph: one reservation, and one ring with the first index.
 * vendor          a vendor's packet that is no barrier.
 * own_doorbell    10 launches that write the doorbell directly.
 * own_index       10 launches that also move the write index directly.
 * copy            a copy that the runtime refuses, and a fill and a copy that it waits for.
 * push, pop, marks   ROCTX.
 * idle            sleeps, so that the recorder has a look at the process.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>

int roctxRangePushA(const char *), roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
void roctxRangeStop(uint64_t), roctxMarkA(const char *);

#define CHECK(call) check(call, __LINE__)
static void check(hsa_status_t status, int line) {
  if (status > HSA_STATUS_INFO_BREAK) fprintf(stderr, "hsaload.c:%d: %#x\n", line, status), exit(1);
}

static hsa_agent_t gpu;
static hsa_amd_memory_pool_t pool;
static hsa_queue_t *queue;
static hsa_signal_t done;
static uint64_t kernel;

static hsa_status_t pick_gpu(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  CHECK(hsa_agent_get_info(gpu = agent, HSA_AGENT_INFO_DEVICE, &type));
  return type == HSA_DEVICE_TYPE_GPU ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

static hsa_status_t pick_pool(hsa_amd_memory_pool_t first, void *unused) {
  pool = first;
  return HSA_STATUS_INFO_BREAK;
}

static void start(const char *path) {
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(pick_gpu, NULL));
  CHECK(hsa_amd_agent_iterate_memory_pools(gpu, pick_pool, NULL));
  CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, -1, -1, &queue));
  CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 0));
  CHECK(hsa_signal_create(0, 0, NULL, &done));
  CHECK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_BASE, 0, NULL, &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  CHECK(hsa_executable_freeze(executable, NULL));
  CHECK(hsa_executable_get_symbol_by_name(executable, "tiny.kd", &gpu, &symbol));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
}

enum { OWN_DOORBELL = 1, OWN_INDEX = 2 };
enum { DISPATCH = HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << 16, PM4_BUFFER = 1 << 16 };

static uint32_t *write_body(uint64_t index, hsa_signal_t signal) {
  hsa_kernel_dispatch_packet_t *packet = queue->base_address;
  packet += index % queue->size;
  packet->workgroup_size_x = packet->workgroup_size_y = packet->workgroup_size_z = 1;
  packet->grid_size_x = packet->grid_size_y = packet->grid_size_z = 1;
  packet->private_segment_size = packet->group_segment_size = 0;
  packet->kernel_object = kernel;
  packet->completion_signal = signal;
  return (uint32_t *)packet;
}

static void wait_until_done(void) {
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, -1, HSA_WAIT_STATE_BLOCKED)) {}
}

/* The first packet becomes valid last. */
static void batch(int count) {
  hsa_signal_store_relaxed(done, 1);
  uint64_t first = hsa_queue_add_write_index_screlease(queue, count);
  for (int i = count - 1; i >= 0; i--) {
    hsa_signal_t signal = i == count - 1 ? done : (hsa_signal_t){0};
    __atomic_store_n(write_body(first + i, signal), DISPATCH, __ATOMIC_RELEASE);
  }
  hsa_signal_store_screlease(queue->doorbell_signal, first);
  wait_until_done();
}

static void submit(uint32_t header, int manner) {
  uint64_t index;
  if (manner & OWN_INDEX) {
    index = __atomic_fetch_add(&((amd_queue_t *)queue)->write_dispatch_id, 1, __ATOMIC_ACQ_REL);
  } else {
    do index = hsa_queue_load_write_index_relaxed(queue);
    while (hsa_queue_cas_write_index_relaxed(queue, index, index + 1) != index);
  }
  __atomic_store_n(write_body(index, done), header, __ATOMIC_RELEASE);
  if (manner & OWN_DOORBELL) *((amd_signal_t *)queue->doorbell_signal.handle)->hardware_doorbell_ptr = index;
  else hsa_signal_store_relaxed(queue->doorbell_signal, index);
}

/* `times` times, submits `count` packets and waits for them. */
static void run(int times, int count, uint32_t header, int manner) {
  while (times--) {
    hsa_signal_add_relaxed(done, count);
    for (int i = 0; i < count; i++) submit(header, manner);
    wait_until_done();
  }
}

static void copy(void) {
  static char on_host[4096];
  void *on_gpu;
  CHECK(hsa_amd_memory_pool_allocate(pool, 8192, 0, &on_gpu));
  if (!hsa_amd_memory_async_copy(on_gpu, gpu, on_gpu, gpu, 100, 1, NULL, done)) exit(1);
  CHECK(hsa_amd_memory_fill(on_gpu, 7, 2048));
  CHECK(hsa_memory_copy(on_host, on_gpu, sizeof on_host));
  CHECK(hsa_amd_memory_pool_free(on_gpu));
}

static void marks(void) {
  uint64_t id = roctxRangeStartA("started");
  roctxMarkA("mark");
  roctxRangeStop(id);
}

int main(int argc, char **argv) {
  alarm(60); /* a launch that is lost must fail its test, not hang it */
  for (char **step = argv + 2; *step; step++) {
    if (!strcmp(*step, "start")) start(argv[1]);
    else if (!strcmp(*step, "stop")) CHECK(hsa_shut_down());
    else if (!strcmp(*step, "launch")) run(10, 1, DISPATCH, 0);
    else if (!strcmp(*step, "share")) run(1, 3, DISPATCH, 0);
    else if (!strcmp(*step, "batch")) batch(20);
    else if (!strcmp(*step, "vendor")) run(1, 1, PM4_BUFFER, 0);
    else if (!strcmp(*step, "own_doorbell")) run(10, 1, DISPATCH, OWN_DOORBELL);
    else if (!strcmp(*step, "own_index")) run(10, 1, DISPATCH, OWN_DOORBELL | OWN_INDEX);
    else if (!strcmp(*step, "copy")) copy();
    else if (!strcmp(*step, "push")) roctxRangePushA("pushed");
    else if (!strcmp(*step, "pop")) roctxRangePop();
    else if (!strcmp(*step, "marks")) marks();
    else if (!strcmp(*step, "idle")) sleep(1);
    else return 2;
  }
  return 0;
}
