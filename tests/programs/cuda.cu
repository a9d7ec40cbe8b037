/* cuda NAME [ARGUMENT]: CUDA's counterpart of scenario.c. Counts are exact.
 * nvcc -O2 -o cuda cuda.cu -ldl, with CUPTI's headers on the path. */
#include <cuda_profiler_api.h>
#include <cupti.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static void check(int result, int line) {
  if (!result) return;
  fprintf(stderr, "line %d: error %d\n", line, result);
  exit(99);
}
#define CHECK(call) check(call, __LINE__)

static double seconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

__global__ void tick(int *count) { *count += 1; }

template <typename T> __global__ void scale(T *values, T factor) {
  __shared__ T tile[128];
  tile[threadIdx.x] = values[blockIdx.x * 128 + threadIdx.x];
  __syncthreads();
  values[blockIdx.x * 128 + threadIdx.x] = tile[127 - threadIdx.x] * factor;
}

static int *counter;
static cudaStream_t stream;

static void start() {
  CHECK(cudaMalloc(&counter, sizeof *counter));
  CHECK(cudaStreamCreate(&stream));
}

static void launch(long count) { while (count--) tick<<<1, 1, 0, stream>>>(counter); }

static void run(long count) { launch(count), CHECK(cudaStreamSynchronize(stream)); }

/* Prints the nanoseconds of a launch, with a wait after every hundred. */
static void launches(long count) {
  start(), run(100);
  double began = seconds();
  for (long done = 0; done < count; done += 100) run(100);
  double ns = (seconds() - began) / count * 1e9;
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("e2e_ns=%.0f rss_kb=%ld\n", ns, usage.ru_maxrss);
}

static cudaGraphExec_t graph_of_ticks(int nodes) {
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(nodes);
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&instance, graph, 0));
  return instance;
}

/* The load of benches/turns: 100,000 launches or 300,000 nodes in each turn, with a wait after every 500.
 * Under --paused it warms up while it is recorded, if it is, and then pauses. */
static void turns(bool has_graph) {
  start();
  cudaGraphExec_t instance = has_graph ? graph_of_ticks(500) : NULL;
  auto round = [&] { instance ? CHECK(cudaGraphLaunch(instance, stream)) : launch(500), run(0); };
  round();
  CHECK(cudaProfilerStop());
  sockaddr_un address = {AF_UNIX};
  strncpy(address.sun_path, getenv("TURNS"), sizeof address.sun_path - 1);
  int bench = socket(AF_UNIX, SOCK_STREAM, 0), rounds = has_graph ? 600 : 200;
  CHECK(connect(bench, (sockaddr *)&address, sizeof address));
  for (char order; read(bench, &order, 1) == 1;) {
    double began = seconds();
    for (int i = 0; i < rounds; i++) round();
    dprintf(bench, "%.1f\n", (seconds() - began) / rounds / 500 * 1e9);
  }
}

/* One launch of a graph of 24 kernels and 7 copies, inside a named range. */
static void graph() {
  float *values, *copy;
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  start();
  CHECK(cudaMalloc(&values, 1 << 20));
  CHECK(cudaMalloc(&copy, 1 << 20));
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int i = 0; i < 24; i++) scale<<<2048, 128, 256, stream>>>(values, 2.f);
  for (int i = 0; i < 7; i++) CHECK(cudaMemcpyAsync(copy, values, 1 << 20, cudaMemcpyDeviceToDevice, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphInstantiate(&instance, graph, 0));
  nvtxRangePushA("one graph");
  CHECK(cudaGraphLaunch(instance, stream));
  CHECK(cudaStreamSynchronize(stream));
  nvtxRangePop();
  CHECK(cudaFree(copy));
}

static void transfers() {
  static char host[4096];
  char *a, *b;
  CHECK(cudaMalloc(&a, 4096));
  CHECK(cudaMalloc(&b, 2048));
  CHECK(cudaMemcpy(a, host, 4096, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpy(b, a, 2048, cudaMemcpyDeviceToDevice));
  CHECK(cudaMemset(a, 1, 400));
  CHECK(cudaMemcpy(host, a, 1000, cudaMemcpyDeviceToHost));
  CHECK(cudaFree(b));
}

#if CUDART_VERSION >= 13000
/* One call of three copies that are not merged. */
static void batch() {
  char *memory;
  start();
  CHECK(cudaMalloc(&memory, 1 << 16));
  void *to[] = {memory, memory + 8192, memory + 16384};
  const void *from[] = {memory + 32768, memory + 40960, memory + 49152};
  size_t sizes[] = {1001, 1002, 1003}, first = 0;
  cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderStream};
  CHECK(cudaMemcpyBatchAsync(to, from, sizes, 3, &attributes, &first, 1, stream));
  CHECK(cudaStreamSynchronize(stream));
}

__global__ void again(int *count, cudaGraphConditionalHandle handle) { cudaGraphSetConditional(handle, ++*count < 5); }

/* Five turns of a graph's loop, for which CUPTI can name no call, and then many launches. */
static void graph_loop(long count) {
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  cudaGraphNode_t node;
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  start();
  CHECK(cudaMemsetAsync(counter, 0, sizeof *counter, stream));
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile, loop.conditional.size = 1;
  CHECK(cudaGraphAddNode(&node, graph, NULL, NULL, 0, &loop));
  CHECK(cudaStreamBeginCaptureToGraph(stream, loop.conditional.phGraph_out[0], NULL, NULL, 0, cudaStreamCaptureModeGlobal));
  again<<<1, 1, 0, stream>>>(counter, loop.conditional.handle);
  CHECK(cudaStreamEndCapture(stream, NULL));
  CHECK(cudaGraphInstantiate(&instance, graph, 0));
  CHECK(cudaGraphLaunch(instance, stream));
  run(count);
}
#endif

__global__ void spin(long cycles) { for (long began = clock64(); clock64() - began < cycles;); }

__global__ void framed(int *count) {
  volatile int frame[256];
  for (int i = 0; i < 256; i++) frame[i] = i;
  *count = frame[*count & 255];
}

/* Two kernels that overlap unless something serialises them. */
static void overlap() {
  cudaStream_t other;
  start();
  CHECK(cudaStreamCreate(&other));
  spin<<<1, 1, 0, stream>>>(100000000), spin<<<1, 1, 0, other>>>(100000000);
  CHECK(cudaDeviceSynchronize());
}

/* Exits while another thread waits for a kernel. */
static void exit_while_waiting() {
  pthread_t thread;
  start(), run(10);
  pthread_create(&thread, NULL, [](void *) { return spin<<<1, 1, 0, stream>>>(2000000000), cudaStreamSynchronize(stream), (void *)NULL; }, NULL);
  usleep(200000);
}

/* It ends by itself, so that no test can hang the GPU. */
__global__ void hangs(unsigned long long ns) {
  unsigned long long began, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(began));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - began < ns);
}

/* 100 kernels, then one of 1.5 s, and meanwhile 200 on another stream. It is killed, or else waits. */
static void stuck(bool is_killed) {
  cudaStream_t other;
  start();
  CHECK(cudaStreamCreate(&other));
  /* Loading a kernel waits for the GPU, so it is done first. */
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, hangs));
  launch(100);
  hangs<<<1, 1, 0, stream>>>(1500000000);
  stream = other;
  run(200);
  usleep(600000);
  if (is_killed) raise(SIGKILL);
  CHECK(cudaDeviceSynchronize());
}

__global__ void inside(int *count) { *count += 1; }

static void region() {
  start(), run(100);
  CHECK(cudaProfilerStart());
  for (int i = 0; i < 7; i++) inside<<<1, 1, 0, stream>>>(counter);
  CHECK(cudaProfilerStop());
  run(100);
}

__global__ void gated(volatile int *gate) { for (long began = clock64(); !gate[0] && clock64() - began < 6000000000;); gate[1] = gate[0]; }

/* Recording begins and ends while a kernel waits for the host. That gives up after 3 s, and then it fails. */
static void gate() {
  cudaStream_t other;
  cudaFuncAttributes attributes;
  int *gate;
  start(), run(1);
  CHECK(cudaStreamCreate(&other));
  CHECK(cudaHostAlloc(&gate, 8, cudaHostAllocMapped));
  CHECK(cudaFuncGetAttributes(&attributes, gated));
  for (int round = 0; round < 2; round++) {
    gate[0] = gate[1] = 0;
    gated<<<1, 1, 0, other>>>(gate);
    for (int i = 0; i < 2; i++) CHECK(cudaProfilerStart()), run(5), CHECK(cudaProfilerStop()), run(5);
    *(volatile int *)gate = 1;
    CHECK(cudaDeviceSynchronize());
    CHECK(!gate[1]);
    /* So that CUPTI can be detached. */
    usleep(100000), run(1);
  }
}

static void fault() {
  start(), run(10);
  /* Loading a kernel waits for the GPU, so it is done first. */
  cudaFuncAttributes attributes;
  CHECK(cudaFuncGetAttributes(&attributes, inside));
  launch(5);
  inside<<<1, 1, 0, stream>>>((int *)16);
  CHECK(cudaStreamSynchronize(stream) == cudaSuccess);
}

static double busy_until;
static long busy_launches;
static pthread_barrier_t busy_barrier;

/* Launches, copies and records events, and checks the result. All threads wait together. */
static void *keep_busy(void *graph) {
  int *count, seen = 0, expected = 0;
  cudaEvent_t event;
  CHECK(cudaMalloc(&count, sizeof *count));
  CHECK(cudaEventCreate(&event));
  CHECK(cudaMemsetAsync(count, 0, sizeof *count, cudaStreamPerThread));
  for (static bool is_over; !is_over; pthread_barrier_wait(&busy_barrier)) {
    for (int i = 0; i < 10; i++) tick<<<1, 1, 0, cudaStreamPerThread>>>(count);
    if (graph) CHECK(cudaGraphLaunch((cudaGraphExec_t)graph, cudaStreamPerThread));
    CHECK(cudaEventRecord(event, cudaStreamPerThread));
    CHECK(cudaMemcpyAsync(&seen, count, sizeof seen, cudaMemcpyDeviceToHost, cudaStreamPerThread));
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    CHECK(seen != (expected += 10));
    __sync_fetch_and_add(&busy_launches, graph ? 15 : 10);
    if (pthread_barrier_wait(&busy_barrier)) is_over = seconds() > busy_until;
  }
  return NULL;
}

/* Makes calls that are not hooked, all the time. */
static void *keep_asking(void *) {
  for (cudaEvent_t event; seconds() < busy_until;) {
    cudaStream_t own;
    size_t free, total;
    CHECK(cudaStreamCreate(&own));
    CHECK(cudaEventCreate(&event));
    CHECK(cudaEventRecord(event, own));
    cudaEventQuery(event);
    CHECK(cudaMemGetInfo(&free, &total));
    CHECK(cudaEventDestroy(event));
    CHECK(cudaStreamDestroy(own));
  }
  return NULL;
}

/* Four busy threads, one of which launches a graph if it is wanted. Prints how many kernels they ran. */
static void threads(double length, bool has_graph) {
  pthread_t others[4];
  start();
  void *graph = has_graph ? graph_of_ticks(5) : NULL;
  busy_until = seconds() + length;
  pthread_barrier_init(&busy_barrier, NULL, 4);
  for (int i = 0; i < 4; i++) pthread_create(&others[i], NULL, i ? keep_busy : keep_asking, NULL);
  keep_busy(graph);
  for (pthread_t other : others) pthread_join(other, NULL);
  printf("%ld\n", busy_launches);
}

/* A graph with a host node, a graph that a kernel could launch, and managed memory. */
static void untraced() {
  cudaGraph_t graph;
  cudaGraphExec_t instance;
  start();
  CHECK(cudaMallocManaged(&counter, sizeof *counter));
  for (int is_for_device = 0; is_for_device < 2; is_for_device++) {
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch(1);
    if (!is_for_device) CHECK(cudaLaunchHostFunc(stream, [](void *) {}, NULL));
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&instance, graph, is_for_device ? cudaGraphInstantiateFlagDeviceLaunch : 0));
    CHECK(cudaGraphLaunch(instance, stream));
  }
  run(0);
}

/* The runtime may have shut down by then, so it prints whether the launch was taken. */
static void launch_at_exit() {
  inside<<<1, 1, 0, stream>>>(counter);
  printf("%d\n", cudaGetLastError() == cudaSuccess && cudaStreamSynchronize(stream) == cudaSuccess);
}

/* It is looked up, so that only `own_profiler` loads it. */
static void *cupti;
#define CUPTI(name) ((decltype(&name))dlsym(cupti, #name))

static int callbacks;
static void CUPTIAPI count_callback(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) { callbacks++; }
static int own_kernels;
static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most) { *buffer = (uint8_t *)malloc(*size = 1 << 20), *most = 0; }
static void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
  for (CUpti_Activity *record = NULL; !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &record);)
    own_kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  free(buffer);
}

/* Profiles itself from before CUDA starts ("early", or "unsubscribed"), or only after it has launched work ("late"). */
static void own_profiler(const char *how) {
  CUpti_SubscriberHandle subscriber;
  const char *chosen = getenv("GPUSCOPE_CUPTI");
  char usual[32];
  snprintf(usual, sizeof usual, "libcupti.so.%d", CUDART_VERSION / 1000);
  CHECK(!(cupti = dlopen(chosen ? chosen : usual, RTLD_NOW)));
  bool is_late = !strcmp(how, "late");
  if (is_late) start(), run(10);
  if (strcmp(how, "unsubscribed")) {
    CHECK(CUPTI(cuptiSubscribe)(&subscriber, count_callback, NULL));
    CHECK(CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020));
  }
  CHECK(CUPTI(cuptiActivityRegisterCallbacks)(give_buffer, take_buffer));
  CHECK(CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  if (!is_late) start();
  run(20);
  CHECK(CUPTI(cuptiActivityFlushAll)(1));
  printf("callbacks %d kernels %d\n", callbacks, own_kernels);
}

__global__ void stream_copy(const float4 *from, float4 *to) {
  size_t index = blockIdx.x * 256ull + threadIdx.x;
  to[index] = from[index];
}

__global__ void fma_chain(float *results) {
  float value = threadIdx.x;
  for (int i = 0; i < 4096; i++) value = value * 1.0001f + .5f;
  results[blockIdx.x * 256 + threadIdx.x] = value;
}

/* Each load needs the one before. */
__global__ void chase(volatile int *links) {
  int at = blockIdx.x * 32;
  for (int i = 0; i < 400; i++) at += links[at] + 8192;
  if (at < 0) links[0] = 1;
}

/* Ten launches of a kernel that is bound by memory, by compute, by latency and by its size. */
static void bounds() {
  char *from, *to;
  start();
  CHECK(cudaMalloc(&from, 1 << 28));
  CHECK(cudaMalloc(&to, 1 << 28));
  CHECK(cudaMemset(from, 0, 1 << 28));
  CHECK(cudaProfilerStart());
  for (int round = 0; round < 10; round++) {
    nvtxRangePushA("move");
    stream_copy<<<65536, 256, 0, stream>>>((float4 *)from, (float4 *)to);
    nvtxRangePop();
    nvtxRangePushA("work");
    fma_chain<<<8448, 256, 0, stream>>>((float *)to);
    launch(1);
    nvtxRangePop();
    chase<<<256, 32, 0, stream>>>((int *)from);
  }
  run(0);
}

int main(int count, char **arguments) {
  const char *name = count > 1 ? arguments[1] : "", *argument = count > 2 ? arguments[2] : "";
  if (!strcmp(name, "launches")) launches(atol(argument));
  else if (!strcmp(name, "launch_turns")) turns(false);
  else if (!strcmp(name, "node_turns")) turns(true);
  else if (!strcmp(name, "graph")) graph();
  else if (!strcmp(name, "stuck")) stuck(!strcmp(argument, "killed"));
  else if (!strcmp(name, "bounds")) bounds();
  else if (!strcmp(name, "region")) region();
  else if (!strcmp(name, "gate")) gate();
  else if (!strcmp(name, "fault")) fault();
  else if (!strcmp(name, "threads")) threads(atof(argument), false);
  else if (!strcmp(name, "threads_and_graph")) threads(atof(argument), true);
  else if (!strcmp(name, "untraced")) untraced();
  else if (!strcmp(name, "late")) atexit(launch_at_exit), start(), run(3);
  else if (!strcmp(name, "quick_exit")) start(), run(400), _exit(0);
  else if (!strcmp(name, "transfers")) transfers();
  else if (!strcmp(name, "own_profiler")) own_profiler(argument);
#if CUDART_VERSION >= 13000
  else if (!strcmp(name, "batch")) batch();
  else if (!strcmp(name, "graph_loop")) graph_loop(atol(argument));
#endif
  else if (!strcmp(name, "overlap")) overlap();
  else if (!strcmp(name, "exit_while_waiting")) exit_while_waiting();
  else if (!strcmp(name, "framed")) start(), framed<<<1, 1, 0, stream>>>(counter), run(0);
  else if (!strcmp(name, "host_function")) start(), CHECK(cudaLaunchHostFunc(stream, [](void *) {}, NULL)), run(1);
  else if (!strcmp(name, "reset")) start(), launch(100), CHECK(cudaDeviceReset()), start(), run(100);
  else if (!strcmp(name, "never_wait")) start(), launch(1000), usleep(100000);
  else if (!strcmp(name, "killed")) start(), launch(1500), usleep(300000), raise(SIGKILL);
  else if (!strcmp(name, "steady")) {
    start();
    for (double end = seconds() + atof(argument); seconds() < end; usleep(1000)) run(5);
  } else return fputs("usage: cuda NAME [ARGUMENT]\n", stderr), 2;
}
