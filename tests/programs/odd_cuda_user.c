/* A program of the stand-in CUDA in odd_cuda.c. usage: odd_cuda_user LIBRARY STEP...
 * It starts the injection, as cuInit does, and then takes each step:
 *   launch:N   launches N kernels              hang       launches one that runs until `release`
 *   name:NAME  names the later kernels         stream:N   chooses the stream
 *   refused    makes a launch that fails       wait       waits for the stream
 *   copy:N     copies N bytes                  capture:N  captures N launches, which do not run
 *   graph:A,B  makes a graph of these nodes    replay:N   launches it N times
 *   alloc:N    allocates N bytes               free       releases the latest allocation
 *   steady:MS  launches, or replays, and waits for so long, and prints how often
 *   threads:MS the same on four threads        call:NAME  calls a function with no arguments
 *   print:NAME prints what one returns         sleep:MS   sleeps
 *   flushed    waits for two rounds of flushes say:TEXT   prints a line
 *   on, off    waits until tracing is so       line       reads a line
 *   take       takes CUPTI over, and later prints how many kernels its own profiler got
 *   sneak      the same, through functions that it had looked up before the injection
 *   signal:N   signals its recorder            destroy    destroys the stream
 *   fork       lets a child leave by exit      kill       dies by SIGKILL
 *   held       starts a thread whose one launch stays in the driver until tracing is on     join   waits for it
 *   block      makes the stream wait for the host, until `release`
 *   _exit      leaves with no exit handlers    late:N     launches N in a handler that runs after the agent's */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *library;
static int own_kernels, late_launches;
static const char *name = "tick", *nodes[16];
static __thread size_t stream;
static void *graph, *own_buffer;
static long steady_count, steady_until;

#define CALL(name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)

static void request(uint8_t **buffer, size_t *size, size_t *most) {
  *buffer = own_buffer = malloc(*size = 1 << 16);
  *most = 0;
}

static void complete(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  (void)context, (void)stream, (void)size;
  /* As PyTorch's profiler does, it reads only a buffer that it knows. */
  for (uint8_t *record = NULL; buffer == own_buffer && CALL(cuptiActivityGetNextRecord, buffer, used, &record) == 0;)
    own_kernels += *(uint32_t *)record == 10;
  free(buffer);
}

static void launch(const char *name, int count) {
  while (count--) CALL(cuLaunchKernel, name, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static void launch_late(void) {
  if (late_launches) launch("late", late_launches), CALL(cuStreamSynchronize, stream);
}

static void *launch_once(void *kernel) { return launch(kernel, 1), NULL; }

static long milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *steady(void *own_stream) {
  for (stream = (size_t)own_stream; milliseconds() < steady_until; usleep(500)) {
    if (graph) CALL(cuGraphLaunch, graph, stream);
    else launch(name, 1);
    CALL(cuStreamSynchronize, stream);
    __atomic_fetch_add(&steady_count, 1, __ATOMIC_SEQ_CST);
  }
  return NULL;
}

static void run_steadily(int length_ms, size_t others) {
  pthread_t threads[3];
  steady_count = 0;
  steady_until = milliseconds() + length_ms;
  for (size_t index = 0; index < others; index++) pthread_create(&threads[index], NULL, steady, (void *)(4 + index));
  steady((void *)stream);
  for (size_t index = 0; index < others; index++) pthread_join(threads[index], NULL);
  printf("%ld\n", steady_count);
}

int main(int count, char **arguments) {
  if (count < 2 || !(library = dlopen(arguments[1], RTLD_NOW))) return 2;
  atexit(launch_late);
  int (*register_early)() = dlsym(library, "cuptiActivityRegisterCallbacks");
  int (*inject)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
  if (!inject || inject() != 1) return 3;
  alarm(90);
  setvbuf(stdout, NULL, _IOLBF, 0);

  int has_taken = 0;
  uint64_t address = 0;
  pthread_t held;
  for (int index = 2; index < count; index++) {
    char *text = arguments[index], line[64];
    const char *step = strsep(&text, ":");
    int number = text ? atoi(text) : 0;
#define STEP(word) else if (!strcmp(step, word))
    if (!strcmp(step, "launch")) launch(name, number);
    STEP("hang") launch("hangs", 1);
    STEP("block") CALL(cuStreamWaitValue32_v2, stream);
    STEP("release") CALL(odd_release, 0);
    STEP("name") name = text;
    STEP("stream") stream = number;
    STEP("refused") CALL(cuLaunchKernel, name, 0, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
    STEP("wait") CALL(cuStreamSynchronize, stream);
    STEP("destroy") CALL(cuStreamDestroy_v2, stream);
    STEP("copy") CALL(cuMemcpyHtoDAsync_v2, NULL, NULL, (size_t)number, stream);
    STEP("capture") CALL(cuStreamBeginCapture_v2, stream), launch(name, number), CALL(cuStreamEndCapture, stream);
    STEP("graph") {
      for (int node = 0; (nodes[node] = strsep(&text, ",")); node++)
        if (!strcmp(nodes[node], name)) nodes[node] = name; /* The address is the function. */
      CALL(cuGraphInstantiateWithFlags, &graph, nodes, 0l);
    }
    STEP("replay") while (number--) CALL(cuGraphLaunch, graph, stream);
    STEP("alloc") CALL(cuMemAlloc_v2, &address, (size_t)number);
    STEP("free") CALL(cuMemFree_v2, address);
    STEP("steady") run_steadily(number, 0);
    STEP("threads") run_steadily(number, 3);
    STEP("call") ((int (*)(void))dlsym(library, text))();
    STEP("print") printf("%d\n", ((int (*)(void))dlsym(library, text))());
    STEP("sleep") usleep(1000 * number);
    STEP("flushed") for (int wanted = CALL(odd_flushes, 0) + 5; CALL(odd_flushes, 0) < wanted;) usleep(1000);
    STEP("on") while (!CALL(odd_is_tracing, 0)) usleep(1000);
    STEP("off") while (CALL(odd_is_tracing, 0)) usleep(1000);
    STEP("say") puts(text);
    STEP("line") {
      if (!fgets(line, sizeof line, stdin)) return 4;
    }
    STEP("take") {
      CALL(cuptiActivityRegisterCallbacks, request, complete);
      has_taken = CALL(cuptiActivityEnable, 10) == 0;
    }
    STEP("sneak") has_taken = register_early(request, complete) == 0;
    STEP("signal") kill(getppid(), number);
    STEP("fork") {
      if (!fork()) exit(0);
      wait(NULL);
    }
    STEP("held") {
      CALL(odd_hold_launch, 0);
      pthread_create(&held, NULL, launch_once, (void *)name);
      while (CALL(odd_is_to_hold, 0)) usleep(1000);
    }
    STEP("join") pthread_join(held, NULL);
    STEP("kill") raise(SIGKILL);
    STEP("_exit") _exit(0);
    STEP("late") late_launches = number;
    else return 2;
  }
  if (has_taken) {
    CALL(cuptiActivityFlushAll, 1);
    printf("own profiler: %d\n", own_kernels);
  }
}
