/* job STEP[:ARGUMENT]...: a long job with NVTX ranges, which can hang.
 * It takes the steps of its arguments. The step `listen` then takes those of each line of its input. */
#include "opencl.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

static const char *SOURCE =
    "kernel void tick(global volatile int *flag) {}"
    "kernel void tock(global volatile int *flag) {}"
    "kernel void spins(global volatile int *flag) { while (!*flag) {} }";

static _Alignas(4096) volatile int flag[1024];
static cl_command_queue queue;
static cl_kernel tick, tock, spins;
static cl_event spinning;

/* NVTX is only headers. This is as much of them as a push and a pop need. */
enum { CORE = 1, PUSH = 9, POP = 11, SLOTS = 16 };
static void *hooks[SLOTS], **slots[SLOTS];

static int functions_of(unsigned module, void ****table, unsigned *length) {
  for (int i = 0; i < SLOTS; i++) slots[i] = &hooks[i];
  *table = slots, *length = SLOTS;
  return module == CORE;
}

static const void *export_table(unsigned id) {
  static const struct { size_t size; void *functions_of; } callbacks = {sizeof callbacks, functions_of};
  return &callbacks;
}

static void start_nvtx(void) {
  int (*initialize)(void *) = dlsym(dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW), "InitializeInjectionNvtx2");
  CHECK(!initialize(export_table));
}

static void push(const char *name) { ((int (*)(const char *))hooks[PUSH])(name); }
static void pop(const char *unused) { ((int (*)(void))hooks[POP])(); }

static void enqueue(cl_kernel kernel, long count, cl_event after, cl_event *event) {
  const size_t one = 1;
  while (count--)
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, !!after, after ? &after : NULL, event));
  CHECK(clFlush(queue));
}

static void finish(const char *unused) { CHECK(clFinish(queue)); }
static void ticks(const char *count) { enqueue(tick, atol(count), NULL, NULL), finish(NULL); }
static void tocks(const char *count) { enqueue(tock, atol(count), NULL, NULL); }
static void spin(const char *unused) { enqueue(spins, 1, NULL, &spinning); }
static void tock_after_spin(const char *unused) { enqueue(tock, 1, spinning, NULL); }
static void release(const char *unused) { *flag = 1; }
static void hold(const char *unused) { *flag = 0; }
static void in_order(const char *unused) { queue = new_queue(0); }
static void out_of_order(const char *unused) { queue = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE); }
static void sleep_ms(const char *ms) { usleep(atol(ms) * 1000); }
static void die(const char *unused) { raise(SIGKILL); }

/* Makes a step every millisecond. Each has a queue and a numbered range of its own. In it are `work` with 3 ticks, and a tock in
 * a range whose name has no digits and is new too. It prints how many steps it made. */
static void train(const char *ms) {
  static long steps;
  cl_command_queue earlier = queue;
  for (double due = seconds(), end = due + atol(ms) / 1e3; due < end; due += 1e-3, steps++) {
    char name[32];
    in_order(NULL);
    sprintf(name, "step %ld", steps);
    push(name);
    push("work"), ticks("3"), pop(NULL);
    for (char *letter = name + 5; *letter; letter++) *letter += 'a' - '0';
    push(name + 5), tocks("1"), finish(NULL), pop(NULL);
    pop(NULL);
    CHECK(clReleaseCommandQueue(queue));
    while (seconds() < due) usleep(200);
  }
  queue = earlier;
  printf("%ld\n", steps);
}

static void fault(const char *unused) { *(volatile int *)NULL = 0; }

/* Steps with numbered names. Each has a `work` in it, and with `leak` it is never popped. */
static void number(long count, int pops) {
  for (long step = 0; step < count; step++) {
    char name[32];
    sprintf(name, "step %ld", step);
    push(name), push("work"), pop(NULL);
    if (pops) pop(NULL);
  }
}
static void numbered(const char *count) { number(atol(count), 1); }
static void leak(const char *count) { number(atol(count), 0); }

static void take(char *text);

static void listen(const char *unused) {
  char line[256];
  for (puts("ready"); fgets(line, sizeof line, stdin); puts("done"))
    for (char *step = strtok(line, " \n"); step; step = strtok(NULL, " \n")) take(step);
}

#define STEP(name) {#name, name}
static const struct { const char *name; void (*run)(const char *); } STEPS[] = {
    STEP(push), STEP(pop), STEP(finish), STEP(ticks), STEP(tocks), STEP(spin), STEP(tock_after_spin), STEP(release),
    STEP(hold), STEP(in_order), STEP(out_of_order), STEP(sleep_ms), STEP(die), STEP(train), STEP(listen),
    STEP(fault), STEP(numbered), STEP(leak), {NULL, NULL}};

static void take(char *text) {
  const char *name = strsep(&text, ":");
  int step = 0;
  while (STEPS[step].name && strcmp(STEPS[step].name, name)) step++;
  CHECK(!STEPS[step].name);
  STEPS[step].run(text);
}

static cl_kernel new_kernel(cl_program program, const char *name, cl_mem buffer) {
  cl_kernel kernel = MADE(clCreateKernel(program, name, &status));
  CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  return kernel;
}

int main(int count, char **arguments) {
  if (!getenv("NO_ALARM")) alarm(120); /* A hang that no test ends must not spin for ever. */
  setlinebuf(stdout);
  start_nvtx();
  open_device();
  cl_program program = build(SOURCE, "");
  cl_mem shared = MADE(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof flag, (void *)flag, &status));
  tick = new_kernel(program, "tick", new_buffer(4));
  tock = new_kernel(program, "tock", new_buffer(4));
  spins = new_kernel(program, "spins", shared);
  in_order(NULL);
  for (int i = 1; i < count; i++) take(arguments[i]);
}
