// The C side of the embedding benchmark: loops that call the C API as a runtime would.
#include <gpuscope.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static gpuscope_profiler *profiler;
static const uint32_t *profiler_switch;
static gpuscope_queue *queue;
static gpuscope_kernel *kernel;
static gpuscope_session *session;
static atomic_uint_fast64_t delivered;

static void check(gpuscope_status status) {
  if (status == GPUSCOPE_STATUS_OK) return;
  fprintf(stderr, "%s\n", gpuscope_last_error());
  abort();
}

static void count(void *unused, const gpuscope_finished_command *command) {
  (void)unused, (void)command;
  delivered++;
}

void bench_open(void) {
  gpuscope_device *device;
  gpuscope_program *program;
  check(gpuscope_profiler_create(0, &profiler));
  check(gpuscope_profiler_switch(profiler, &profiler_switch));
  check(gpuscope_profiler_attach_thread(profiler));
  check(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "gpu", .is_host_clock = true}, &device));
  check(gpuscope_queue_create(device, "main", false, &queue));
  check(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = "blas"}, &program));
  check(gpuscope_kernel_create(program, "saxpy", NULL, &kernel));
}

void bench_start(void) {
  check(gpuscope_session_start(profiler, &(gpuscope_session_options){.on_command = count}, &session));
}

// Gives the number of commands that have arrived.
uint64_t bench_flush(void) {
  check(gpuscope_session_flush(session));
  return delivered;
}

void bench_dispatch(uint64_t first, uint64_t calls) {
  for (uint64_t n = first; n < first + calls; n++) {
    gpuscope_grid grid = {.global = {1024 + n % 16}, .local = {64}};
    gpuscope_run run = {n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n, 0, GPUSCOPE_OUTCOME_FINISHED};
    check(gpuscope_record_dispatch(queue, kernel, &grid, &run));
  }
}

void bench_guarded_dispatch(uint64_t first, uint64_t calls) {
  for (uint64_t n = first; n < first + calls; n++)
    if (gpuscope_is_recording(profiler_switch)) bench_dispatch(n, 1);
}
