// A caller whose structs are shorter or longer than the library's. Argument: a profile to write.
#include <gpuscope.h>
#include <stdlib.h>
#include <string.h>

#include "expect.h"

// The first `size` bytes, on the heap, where valgrind sees any access beyond them.
static void *cut(const void *whole, size_t size) { return memcpy(malloc(size), whole, size); }

static void outputs_fit_the_callers_struct(void) {
  gpuscope_pair pair = {.coarse_access = GPUSCOPE_ACCESS_DEFAULT, .fine_access = GPUSCOPE_ACCESS_GRANT};
  gpuscope_access *shorter = malloc(2 * sizeof *shorter);
  OK(gpuscope_select_edge_sized(&pair, (gpuscope_edge *)shorter, 2 * sizeof *shorter));
  EXPECT(shorter[1] == GPUSCOPE_ACCESS_GRANT);
  free(shorter);

  struct { gpuscope_edge edge; uint64_t later; } longer = {.later = 5};
  OK(gpuscope_select_edge_sized(&pair, &longer.edge, sizeof longer));
  EXPECT(longer.edge.fine_access == GPUSCOPE_ACCESS_GRANT && longer.later == 0);
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  outputs_fit_the_callers_struct();

  gpuscope_profiler *profiler;
  gpuscope_device *device;
  gpuscope_queue *queue;
  gpuscope_program *program;
  gpuscope_kernel *kernel;
  gpuscope_label *label;
  gpuscope_session *session;
  OK(gpuscope_profiler_create(0, &profiler));
  gpuscope_device_info *info = cut(&(gpuscope_device_info){.name = "gpu"}, sizeof(char *));
  GIVES(INVALID_SIZE, gpuscope_device_create_sized(profiler, info, &device, 0));
  GIVES(INVALID_SIZE, gpuscope_device_create_sized(profiler, info, &device, 3));
  OK(gpuscope_device_create_sized(profiler, info, &device, sizeof(char *)));
  free(info);
  OK(gpuscope_queue_create(device, "main", false, &queue));
  OK(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = "blas"}, &program));
  OK(gpuscope_kernel_create(program, "saxpy", NULL, &kernel));
  OK(gpuscope_label_create(profiler, "step", &label));
  OK(gpuscope_session_start(profiler, &(gpuscope_session_options){.path = argv[1]}, &session));

  size_t size = offsetof(gpuscope_run, id);
  gpuscope_run *shorter = cut(&(gpuscope_run){.started = 1, .ended = 10, .launch = 9}, size);
  OK(gpuscope_record_dispatch_sized(queue, kernel, &(gpuscope_grid){.global = {64}}, shorter, sizeof(gpuscope_grid), size));
  OK(gpuscope_record_transfer_sized(queue, GPUSCOPE_COMMAND_KIND_COPY_PEER, 8, shorter, size));
  free(shorter);

  struct { gpuscope_run run; uint64_t later; } longer = {.run = {.started = 1, .ended = 20, .launch = 9}};
  OK(gpuscope_record_dispatch_sized(queue, kernel, NULL, &longer.run, sizeof(gpuscope_grid), sizeof longer));
  longer.later = 1;
  GIVES(UNIMPLEMENTED, gpuscope_record_dispatch_sized(queue, kernel, NULL, &longer.run, sizeof(gpuscope_grid), sizeof longer));
  EXPECT(strstr(gpuscope_last_error(), "gpuscope_run") && strstr(gpuscope_last_remedy(), "update"));

  uint64_t token;
  OK(gpuscope_range_begin(label, &token));
  OK(gpuscope_range_argument_int(label, token, label, -1));
  OK(gpuscope_range_argument_uint(label, token, label, 2));
  OK(gpuscope_range_argument_double(label, token, label, 0.5));
  OK(gpuscope_range_argument_text(label, token, label, "four"));
  GIVES(NULL_POINTER, gpuscope_range_argument_text(label, token, label, NULL));
  OK(gpuscope_range_end(label, token));
  OK(gpuscope_session_stop(session));
  void *handles[] = {profiler, device, queue, program, kernel, label, session};
  for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) OK(gpuscope_release(handles[i]));
}
