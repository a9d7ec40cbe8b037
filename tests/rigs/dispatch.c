/* dispatch COUNT: dispatch.rs, through the C API. */
#include <gpuscope.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t delivered;

static void check(gpuscope_status status) {
  if (status == GPUSCOPE_STATUS_OK) return;
  fprintf(stderr, "%s\n", gpuscope_last_error());
  exit(1);
}

static void count_command(void *unused, const gpuscope_finished_command *command) {
  (void)unused;
  (void)command;
  delivered++;
}

__attribute__((noipa)) void work(gpuscope_queue *queue, gpuscope_kernel *kernel, uint64_t count) {
  for (uint64_t n = 1; n <= count; n++) {
    gpuscope_grid grid = {.global = {1024 + n % 16}, .local = {64}};
    gpuscope_run run = {n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n, 0, GPUSCOPE_OUTCOME_FINISHED};
    check(gpuscope_record_dispatch(queue, kernel, &grid, &run));
  }
}

int main(int argument_count, char **arguments) {
  uint64_t count = argument_count > 1 ? strtoull(arguments[1], NULL, 10) : 0;
  gpuscope_profiler *profiler;
  gpuscope_device *device;
  gpuscope_queue *queue;
  gpuscope_program *program;
  gpuscope_kernel *kernel;
  gpuscope_session *session;
  check(gpuscope_profiler_create(0, &profiler));
  check(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "gpu", .is_host_clock = true}, &device));
  check(gpuscope_queue_create(device, "main", false, &queue));
  check(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = "blas"}, &program));
  check(gpuscope_kernel_create(program, "saxpy", NULL, &kernel));
  check(gpuscope_session_start(profiler, &(gpuscope_session_options){.on_command = count_command, .manual_draining = true}, &session));
  check(gpuscope_profiler_attach_thread(profiler));
  work(queue, kernel, count);
  check(gpuscope_release(session));
  return delivered != count;
}
