/* cuda NAME [ARGUMENT]: CUDA's counterpart of scenario.c. Counts are exact.
 * nvcc -O2 -o cuda cuda.cu -ldl, with CUPTI's headers and library on the paths, and -lcupti. */
#include <cupti.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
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

static int callbacks;
static void CUPTIAPI count_callback(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *) { callbacks++; }
static int own_kernels;
static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most) { *buffer = (uint8_t *)malloc(*size = 1 << 20), *most = 0; }
static void CUPTIAPI take_buffer(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
  for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);)
    own_kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  free(buffer);
}

/* Profiles itself, from before CUDA starts or only after it has launched work. */
static void own_profiler(bool is_late) {
  CUpti_SubscriberHandle subscriber;
  if (is_late) start(), run(10), usleep(400000);
  CHECK(cuptiSubscribe(&subscriber, count_callback, NULL));
  CHECK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020));
  CHECK(cuptiActivityRegisterCallbacks(give_buffer, take_buffer));
  CHECK(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
  if (!is_late) start();
  run(20);
  CHECK(cuptiActivityFlushAll(1));
  printf("callbacks %d kernels %d\n", callbacks, own_kernels);
}

int main(int count, char **arguments) {
  const char *name = count > 1 ? arguments[1] : "", *argument = count > 2 ? arguments[2] : "";
  if (!strcmp(name, "launches")) launches(atol(argument));
  else if (!strcmp(name, "graph")) graph();
  else if (!strcmp(name, "transfers")) transfers();
  else if (!strcmp(name, "own_profiler")) own_profiler(!strcmp(argument, "late"));
  else if (!strcmp(name, "never_wait")) start(), launch(1000), usleep(100000);
  else if (!strcmp(name, "killed")) start(), launch(1500), usleep(300000), raise(SIGKILL);
  else if (!strcmp(name, "steady")) {
    start();
    for (double end = seconds() + atof(argument); seconds() < end; usleep(1000)) run(5);
  } else return fputs("usage: cuda NAME [ARGUMENT]\n", stderr), 2;
}
