/* steps STEP[:NUMBER]...: does what its arguments say, in order, on stand_in_opencl.c.
 * It begins with a context, a buffer and the kernel `first`, but no queue. */
#include "opencl.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { EVENTS_MADE = 0x7000 };

static cl_command_queue queue;
static cl_program program;
static cl_kernel kernel;
static cl_mem buffer;
static long late_launches;

static void enqueue(long count) {
  const size_t one = 1;
  while (count--) CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
}

/* With a finish after each hundred, and after the last. */
static void launch(long count) {
  for (; count > 0; count -= 100) {
    enqueue(count < 100 ? count : 100);
    CHECK(clFinish(queue));
  }
}

static void use_kernel(const char *name) {
  if (kernel) CHECK(clReleaseKernel(kernel));
  kernel = MADE(clCreateKernel(program, name, &status));
}

static void make_queue(long unused) { queue = new_queue(0); }

static void second_kernel(long unused) { use_kernel("second"); }

static void use_device(long index) {
  cl_platform_id platform;
  cl_device_id devices[2];
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, NULL));
  device = devices[index];
}

static void write_and_read(long unused) {
  int word = 0;
  CHECK(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof word, &word, 0, NULL, NULL));
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof word, &word, 0, NULL, NULL));
}

static void leak_queues(long count) {
  while (count--) {
    queue = new_queue(0);
    launch(1);
  }
}

/* Replaces the queue, the program and the kernel, again and again. */
static void churn(long count) {
  while (count--) {
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseProgram(program));
    queue = new_queue(0);
    program = build("", "");
    use_kernel("first");
    launch(1);
  }
}

static void enqueue_late(void) { enqueue(late_launches); }

static void enqueue_at_exit(long count) {
  late_launches = count;
  atexit(enqueue_late);
}

/* A negative value lifts the limit. */
static void set_limit(int resource, long value) {
  struct rlimit limit;
  CHECK(getrlimit(resource, &limit));
  limit.rlim_cur = value < 0 ? limit.rlim_max : (rlim_t)value;
  CHECK(setrlimit(resource, &limit));
}

static void limit_descriptors(long count) { set_limit(RLIMIT_NOFILE, count); }

static void limit_file_size(long bytes) { set_limit(RLIMIT_FSIZE, bytes); }

/* The heap is left a megabyte to spare. */
static void limit_address_space(long bytes) {
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  void *volatile spare = malloc(1 << 20);
  free(spare);
  set_limit(RLIMIT_AS, bytes);
}

/* RLIMIT_NPROC does not hold for root. */
static void forbid_threads(long unused) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAGAIN),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

/* Counts the agent's rings, and fills them with `byte` unless that is negative. */
static int visit_rings(long byte) {
  int count = 0;
  char line[512], *start, *end;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) {
    if (!strstr(line, "memfd:gpuscope") || sscanf(line, "%p-%p", (void **)&start, (void **)&end) != 2) continue;
    if (byte >= 0) memset(start, byte, end - start);
    count++;
  }
  fclose(maps);
  return count;
}

static void scribble(long byte) { visit_rings(byte); }

static void print_usage(long unused) {
  struct mallinfo2 heap = mallinfo2();
  printf("rings %d heap %zu\n", visit_rings(-1), heap.uordblks + heap.hblkhd);
}

/* Launches until no one asks the driver for events. */
static void launch_until_untraced(long unused) {
  cl_uint before, after = 0;
  do {
    before = after;
    launch(100);
    usleep(1000);
    CHECK(clGetDeviceInfo(device, EVENTS_MADE, sizeof after, &after, NULL));
  } while (after != before);
}

static void await_line(long unused) {
  puts("ready");
  fflush(stdout);
  while (getchar() > '\n') {}
}

static void sleep_ms(long ms) { usleep(ms * 1000); }

static void die(long unused) { raise(SIGKILL); }

#define STEP(name) {#name, name}
static const struct { const char *name; void (*run)(long); } STEPS[] = {
    STEP(enqueue), STEP(launch), STEP(make_queue), STEP(second_kernel), STEP(use_device), STEP(write_and_read),
    STEP(leak_queues), STEP(churn), STEP(enqueue_at_exit), STEP(limit_descriptors), STEP(limit_file_size),
    STEP(limit_address_space), STEP(forbid_threads), STEP(scribble), STEP(print_usage),
    STEP(launch_until_untraced), STEP(await_line), STEP(sleep_ms), STEP(die), {NULL, NULL}};

int main(int count, char **arguments) {
  alarm(300); /* A hang fails its test, and does not stall the rest. */
  open_device();
  buffer = new_buffer(4);
  program = build("", "");
  use_kernel("first");
  for (int i = 1; i < count; i++) {
    const char *name = strsep(&arguments[i], ":");
    int step = 0;
    while (STEPS[step].name && strcmp(STEPS[step].name, name)) step++;
    if (!STEPS[step].name) {
      fprintf(stderr, "steps: there is no step %s\n", name);
      return 2;
    }
    STEPS[step].run(arguments[i] ? atol(arguments[i]) : 0);
  }
}
