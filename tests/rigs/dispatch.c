/* dispatch KIND COUNT: dispatch.rs, through the C API. */
#include <gpuscope.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

__attribute__((noipa)) void work_dispatch(gpuscope_queue *queue, gpuscope_kernel *kernel, uint64_t count) {
  for (uint64_t n = 1; n <= count; n++) {
    gpuscope_grid grid = {.global = {1024 + n % 16}, .local = {64}};
    gpuscope_run run = {n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n, 0, GPUSCOPE_OUTCOME_FINISHED};
    check(gpuscope_record_dispatch(queue, kernel, &grid, &run));
  }
}

__attribute__((noipa)) void work_late(gpuscope_queue *queue, gpuscope_kernel *kernel, gpuscope_zone *zone, uint64_t count) {
  gpuscope_ticket ticket;
  check(gpuscope_queue_ticket(queue, &ticket));
  for (uint64_t n = 1; n <= count; n++) {
    gpuscope_grid grid = {.global = {1024 + n % 16}, .local = {64}};
    gpuscope_run run = {.started = n, .ended = n + 1};
    check(gpuscope_record_dispatch_with(queue, kernel, &grid, &run, &(gpuscope_details){.ticket = ticket, .inside = zone}));
  }
}

__attribute__((noipa)) void work_zone(gpuscope_queue *queue, gpuscope_zone *zone, uint64_t count) {
  for (uint64_t n = 1; n <= count; n++) check(gpuscope_record_zone(queue, zone, &(gpuscope_run){.started = n, .ended = n + 1}, NULL));
}

__attribute__((noipa)) void work_ticket(gpuscope_queue *queue, gpuscope_zone *zone, uint64_t count) {
  for (uint64_t n = 1; n <= count; n++) {
    gpuscope_details details = {0};
    check(gpuscope_queue_ticket(queue, &details.ticket));
    check(gpuscope_record_zone(queue, zone, &(gpuscope_run){.started = n, .ended = n + 1}, &details));
  }
}

int main(int argument_count, char **arguments) {
  if (argument_count != 3) return 2;
  const char *kind = arguments[1];
  uint64_t count = strtoull(arguments[2], NULL, 10);
  gpuscope_profiler *profiler;
  gpuscope_device *device;
  gpuscope_queue *queue;
  gpuscope_program *program;
  gpuscope_kernel *kernel;
  gpuscope_zone *zone;
  gpuscope_session *session;
  check(gpuscope_profiler_create(0, &profiler));
  check(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "gpu", .is_host_clock = true}, &device));
  check(gpuscope_queue_create(device, "main", false, &queue));
  check(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = "blas"}, &program));
  check(gpuscope_kernel_create(program, "saxpy", NULL, &kernel));
  check(gpuscope_zone_create(profiler, "pass", &zone));
  check(gpuscope_session_start(profiler, &(gpuscope_session_options){.on_command = count_command, .on_zone = count_command, .manual_draining = true}, &session));
  check(gpuscope_profiler_attach_thread(profiler));
  if (strcmp(kind, "dispatch") == 0) work_dispatch(queue, kernel, count);
  if (strcmp(kind, "late") == 0) work_late(queue, kernel, zone, count);
  if (strcmp(kind, "zone") == 0) work_zone(queue, zone, count);
  if (strcmp(kind, "ticket") == 0) work_ticket(queue, zone, count);
  check(gpuscope_release(session));
  return delivered != count;
}
