// The C API as a C caller meets it. Arguments: a plugin, an offload bundle, and a profile to write.
#define _POSIX_C_SOURCE 200809L
#include <gpuscope.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "expect.h"

static gpuscope_profiler *profiler;

static gpuscope_program *program_named(const char *name) {
  gpuscope_program *program;
  OK(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = name, .build_options = "-O2"}, &program));
  return program;
}

static gpuscope_program *program_of(const gpuscope_kernel *kernel) {
  gpuscope_program *program = NULL;
  size_t size = 0;
  OK(gpuscope_kernel_get_info_size(kernel, GPUSCOPE_KERNEL_PROPERTY_PROGRAM, &size));
  EXPECT(size == sizeof program);
  OK(gpuscope_kernel_get_info(kernel, GPUSCOPE_KERNEL_PROPERTY_PROGRAM, size, &program));
  return program;
}

static void a_kernel_leads_to_its_program_and_keeps_it_alive(void) {
  gpuscope_program *first = program_named("first"), *second = program_named("second");
  gpuscope_kernel *a, *b;
  char text[16];
  OK(gpuscope_kernel_create(first, "same", NULL, &a));
  OK(gpuscope_kernel_create(second, "same", NULL, &b));
  EXPECT(program_of(a) == first && program_of(b) == second && first != second);

  OK(gpuscope_release(first));
  GIVES(INVALID_HANDLE, gpuscope_release(first));
  EXPECT(program_of(a) == first);
  OK(gpuscope_program_get_info(first, GPUSCOPE_PROGRAM_PROPERTY_BUILD_OPTIONS, sizeof text, text));
  EXPECT(strcmp(text, "-O2") == 0);
  GIVES(UNAVAILABLE, gpuscope_program_get_info(first, GPUSCOPE_PROGRAM_PROPERTY_HASH, sizeof text, text));
  OK(gpuscope_release(a));
  GIVES(INVALID_HANDLE, gpuscope_program_get_info(first, GPUSCOPE_PROGRAM_PROPERTY_NAME, sizeof text, text));
  OK(gpuscope_release(b));
  OK(gpuscope_release(second));
  OK(gpuscope_release(NULL));
}

static void each_misuse_of_a_property_has_its_own_error(void) {
  gpuscope_program *program = program_named("errors");
  gpuscope_kernel *stale, *kernel;
  OK(gpuscope_kernel_create(program, "gone", NULL, &stale));
  OK(gpuscope_release(stale));
  // It takes the place that the stale one had.
  OK(gpuscope_kernel_create(program, "_Z5saxpyPf", NULL, &kernel));

  const uint32_t name = GPUSCOPE_KERNEL_PROPERTY_NAME;
  char buffer[32], untouched[32];
  size_t size = 77;
  memset(buffer, '#', sizeof buffer);
  memset(untouched, '#', sizeof untouched);
  GIVES(NULL_HANDLE, gpuscope_kernel_get_info(NULL, name, sizeof buffer, buffer));
  GIVES(NULL_HANDLE, gpuscope_kernel_get_info_size(NULL, name, &size));
  const void *invalid[] = {stale, program, profiler, buffer, (void *)-1};
  for (size_t i = 0; i < sizeof invalid / sizeof *invalid; i++) {
    GIVES(INVALID_KERNEL, gpuscope_kernel_get_info(invalid[i], name, sizeof buffer, buffer));
    GIVES(INVALID_KERNEL, gpuscope_kernel_get_info_size(invalid[i], name, &size));
  }
  GIVES(UNKNOWN_PROPERTY, gpuscope_kernel_get_info(kernel, 0, sizeof buffer, buffer));
  GIVES(UNKNOWN_PROPERTY, gpuscope_kernel_get_info_size(kernel, GPUSCOPE_PROGRAM_PROPERTY_NAME, &size));
  GIVES(INVALID_SIZE, gpuscope_kernel_get_info(kernel, name, 0, buffer));
  GIVES(INVALID_SIZE, gpuscope_kernel_get_info(kernel, GPUSCOPE_KERNEL_PROPERTY_PROGRAM, sizeof program - 1, buffer));
  GIVES(INVALID_SIZE, gpuscope_kernel_get_info(kernel, name, strlen("saxpy(float*)"), buffer));
  EXPECT(strcmp(gpuscope_last_error(), "the value takes 14 bytes, and the buffer has 13") == 0);
  GIVES(NULL_POINTER, gpuscope_kernel_get_info(kernel, name, sizeof buffer, NULL));
  GIVES(NULL_POINTER, gpuscope_kernel_get_info_size(kernel, name, NULL));
  GIVES(UNAVAILABLE, gpuscope_kernel_get_info(kernel, GPUSCOPE_KERNEL_PROPERTY_VGPRS, sizeof buffer, buffer));
  EXPECT(memcmp(buffer, untouched, sizeof buffer) == 0 && size == 77);

  OK(gpuscope_kernel_get_info_size(kernel, name, &size));
  OK(gpuscope_kernel_get_info(kernel, name, size, buffer));
  EXPECT(strcmp(buffer, "saxpy(float*)") == 0 && buffer[size] == '#');
  OK(gpuscope_release(kernel));
  OK(gpuscope_release(program));
}

static void a_loaded_program_knows_its_kernels(const char *path) {
  static char code[1 << 16];
  FILE *file = fopen(path, "rb");
  size_t size = fread(code, 1, sizeof code, file);
  fclose(file);
  gpuscope_program *program;
  gpuscope_kernel *kernel;
  GIVES(INVALID_ARGUMENT, gpuscope_program_load(profiler, "tiles", code, size, NULL, &program));
  EXPECT(strstr(gpuscope_last_remedy(), "gfx1100"));
  GIVES(INVALID_ARGUMENT, gpuscope_program_load(profiler, "tiles", code, size / 2, "gfx90a", &program));
  OK(gpuscope_program_load(profiler, "tiles", code, size, "gfx90a", &program));

  const char expected[] = "scale\0_Z6rotateIdLi64EEvPT_\0gather\0";
  OK(gpuscope_program_get_info_size(program, GPUSCOPE_PROGRAM_PROPERTY_SYMBOLS, &size));
  OK(gpuscope_program_get_info(program, GPUSCOPE_PROGRAM_PROPERTY_SYMBOLS, size, code));
  EXPECT(size == sizeof expected && memcmp(code, expected, size) == 0);
  GIVES(INVALID_ARGUMENT, gpuscope_kernel_create(program, "absent", NULL, &kernel));
  OK(gpuscope_kernel_create(program, "gather", NULL, &kernel));
  // From VGPRS to SIMD_WIDTH, as llvm-readelf prints them.
  const uint64_t resources[] = {8, 39, 0, 208, 8, 64};
  for (uint32_t i = 0; i < 6; i++) {
    uint64_t value;
    OK(gpuscope_kernel_get_info(kernel, GPUSCOPE_KERNEL_PROPERTY_VGPRS + i, sizeof value, &value));
    EXPECT(value == resources[i]);
  }
  OK(gpuscope_release(program));
  OK(gpuscope_release(kernel));
}

static void backends_say_why_they_do_not_open(void) {
  gpuscope_backends *backends;
  gpuscope_topology *topology;
  const gpuscope_backend_info *list;
  size_t count;
  GIVES(INVALID_ARGUMENT, gpuscope_backends_open(&(gpuscope_open_options){.backend = "absent"}, &backends));
  GIVES(IO, gpuscope_backends_open(&(gpuscope_open_options){.plugin = "libc.so.6"}, &backends));
  OK(gpuscope_backends_open(&(gpuscope_open_options){.backend = "replay"}, &backends));
  OK(gpuscope_backends_list(backends, &list, &count));
  EXPECT(count == 1 && list->status == GPUSCOPE_STATUS_FAILED_PRECONDITION && strstr(list->remedy, "GPUSCOPE_FIXTURE"));
  GIVES(FAILED_PRECONDITION, gpuscope_topology_discover(backends, &topology));
  OK(gpuscope_release(backends));
}

static void edges_are_selected(const gpuscope_backends *backends) {
  gpuscope_topology *topology;
  const gpuscope_topology_device *devices;
  gpuscope_edge edge;
  gpuscope_copy_plan plan;
  size_t count;
  OK(gpuscope_topology_discover(backends, &topology));
  OK(gpuscope_topology_devices(topology, &devices, &count));
  EXPECT(count == 3 && devices[0].is_cpu && !devices[0].has_driver_uid && devices[2].driver_uid == 101);
  OK(gpuscope_topology_edge(topology, 1, 2, &edge));
  EXPECT(edge.link_class == GPUSCOPE_LINK_CLASS_NVLINK_IF && edge.copy_cost == 3 && edge.bandwidth_mb_s == 50000);
  EXPECT(edge.coarse_access == GPUSCOPE_ACCESS_GRANT && edge.needs_grant && edge.peer_copy && edge.coherent);
  OK(gpuscope_topology_edge(topology, 1, 0, &edge));
  EXPECT(edge.link_class == GPUSCOPE_LINK_CLASS_PCIE_SAME_ROOT && !edge.coherent && edge.atomics_32 && !edge.atomics_64);
  GIVES(OUT_OF_RANGE, gpuscope_topology_edge(topology, 1, 3, &edge));
  OK(gpuscope_topology_copy_plan(topology, 0, 2, &plan));
  EXPECT(plan.method == GPUSCOPE_COPY_METHOD_AFTER_GRANT && plan.device == 2);
  OK(gpuscope_release(topology));

  gpuscope_pair pair = {.coarse_access = GPUSCOPE_ACCESS_DEFAULT, .hop_count = 1};
  OK(gpuscope_select_edge(&pair, &edge));
  EXPECT(edge.noncoherent_read == GPUSCOPE_INTEROP_NATIVE && edge.coherent_read == GPUSCOPE_INTEROP_COPY);
  GIVES(OUT_OF_RANGE, gpuscope_select_edge(&(gpuscope_pair){.coarse_access = 99}, &edge));
  GIVES(OUT_OF_RANGE, gpuscope_select_edge(&(gpuscope_pair){.hop_count = 17}, &edge));
  GIVES(UNAVAILABLE, gpuscope_select_edge(&(gpuscope_pair){GPUSCOPE_ACCESS_NO_POOL, GPUSCOPE_ACCESS_NO_POOL, 0, {{0}}}, &edge));
}

// The plugin's counters are the host clock over ten, so the true time of a tick is known.
static uint64_t read_ticks(void *unused) {
  (void)unused;
  return gpuscope_now_ns() / 10;
}

static bool holds(gpuscope_time time, uint64_t ticks) {
  return time.ns && llabs((long long)(time.ns - ticks * 10)) <= (long long)time.error_ns;
}

static void ticks_are_placed(const gpuscope_clock *clock) {
  gpuscope_correlator *correlator;
  gpuscope_clock_sample sample;
  gpuscope_time time;
  GIVES(OUT_OF_RANGE, gpuscope_correlator_create(0, 64, 0, &correlator));
  OK(gpuscope_correlator_create(100e6, 64, 0, &correlator));
  GIVES(UNAVAILABLE, gpuscope_correlator_convert(correlator, 5, &time));
  GIVES(INVALID_ARGUMENT, gpuscope_clock_read(clock, 7, &sample));
  EXPECT(strcmp(gpuscope_last_error(), "no accelerator has driver uid 7") == 0);
  uint64_t ticks = read_ticks(NULL);
  OK(gpuscope_clock_read(clock, 100, &sample));
  OK(gpuscope_correlator_add(correlator, &sample));
  OK(gpuscope_correlator_convert(correlator, ticks, &time));
  EXPECT(holds(time, ticks));
  OK(gpuscope_release(correlator));
}

enum { THREADS = 3, LAUNCHES = 200 };
static gpuscope_queue *queue;
static gpuscope_kernel *kernel;
static uint64_t first_tick, seen;

static void *launch(void *unused) {
  (void)unused;
  for (int i = 0; i < LAUNCHES; i++) {
    gpuscope_run run = {.queued = first_tick, .submitted = first_tick + 1, .started = first_tick + 2, .ended = first_tick + 7};
    OK(gpuscope_record_dispatch(queue, kernel, NULL, &run));
  }
  return NULL;
}

static void on_command(void *user, const gpuscope_finished_command *command) {
  EXPECT(command->size == sizeof *command);
  EXPECT(command->queue == *(uint32_t *)user && strcmp(command->queue_name, "main") == 0 && command->id == ++seen);
  if (command->outcome == GPUSCOPE_OUTCOME_FAILED) {
    EXPECT(strcmp(command->name, "copy between devices") == 0 && command->duration_ns == -1 && !command->ended.ns);
    return;
  }
  EXPECT(strcmp(command->name, "saxpy") == 0 && command->duration_ns == 50);
  EXPECT(holds(command->queued, first_tick) && holds(command->submitted, first_tick + 1));
  EXPECT(holds(command->started, first_tick + 2) && holds(command->ended, first_tick + 7));
}

static void a_session_that_fails_to_start_leaves_its_file(const gpuscope_backends *backends, const char *path) {
  FILE *file = fopen(path, "w+");
  EXPECT(fputs("an earlier profile", file) >= 0 && fflush(file) == 0);
  const gpuscope_session_options wrong[] = {
      {.path = path, .backends = backends, .families = 1u << 30},
      {.path = path, .backends = backends, .kernel_filter = ""},
      {.path = path, .families = GPUSCOPE_FAMILY_DEVICE_METRICS},
      // The device's clock is sampled, and no backend is there to do it.
      {.path = path},
  };
  gpuscope_session *session;
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
    char text[32] = {0};
    EXPECT(gpuscope_session_start(profiler, &wrong[i], &session) != GPUSCOPE_STATUS_OK);
    EXPECT(freopen(path, "r", file) && fgets(text, sizeof text, file) && strcmp(text, "an earlier profile") == 0);
  }
  fclose(file);
  GIVES(IO, gpuscope_session_start(profiler, &(gpuscope_session_options){.path = "/dev/null/x", .backends = backends}, &session));
}

static void sessions_record(const gpuscope_backends *backends, const gpuscope_clock_device *sampled, const char *path) {
  gpuscope_device *device;
  gpuscope_label *label;
  gpuscope_session *session, *second;
  gpuscope_program *program = program_named("blas");
  gpuscope_kernel_resources resources = GPUSCOPE_UNKNOWN_RESOURCES;
  resources.local_bytes = 0;
  resources.vgprs = 12;
  const uint32_t *profiler_switch;
  uint32_t queue_id;
  uint64_t token;
  GIVES(NULL_POINTER, gpuscope_device_create(profiler, &(gpuscope_device_info){0}, &device));
  GIVES(OUT_OF_RANGE, gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "", .frequency_hz = -1}, &device));
  OK(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "gpu", .sampled_clock = sampled}, &device));
  OK(gpuscope_queue_create(device, "main", false, &queue));
  OK(gpuscope_queue_id(queue, &queue_id));
  OK(gpuscope_kernel_create(program, "saxpy", &resources, &kernel));
  OK(gpuscope_label_create(profiler, "step", &label));
  OK(gpuscope_profiler_switch(profiler, &profiler_switch));
  a_session_that_fails_to_start_leaves_its_file(backends, path);
  EXPECT(!gpuscope_is_recording(profiler_switch));
  launch(NULL);

  gpuscope_session_options options = {.path = path, .on_command = on_command, .user = &queue_id, .backends = backends};
  GIVES(INVALID_ARGUMENT, gpuscope_session_start(profiler, &(gpuscope_session_options){0}, &session));
  OK(gpuscope_session_start(profiler, &options, &session));
  GIVES(FAILED_PRECONDITION, gpuscope_session_start(profiler, &options, &second));
  EXPECT(gpuscope_is_recording(profiler_switch));
  first_tick = read_ticks(NULL) - 10;
  OK(gpuscope_range_begin(label, &token));
  OK(gpuscope_record_allocation(device, 1, 4096));
  OK(gpuscope_record_clock(device, read_ticks, NULL));
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) EXPECT(pthread_create(&threads[i], NULL, launch, NULL) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  OK(gpuscope_session_pause(session));
  EXPECT(!gpuscope_is_recording(profiler_switch));
  gpuscope_details paused = {0};
  OK(gpuscope_queue_ticket(queue, &paused.ticket));
  OK(gpuscope_record_dispatch_with(queue, kernel, NULL, &(gpuscope_run){0}, &paused));
  OK(gpuscope_session_resume(session));
  OK(gpuscope_record_transfer(queue, GPUSCOPE_COMMAND_KIND_COPY_PEER, 64, &(gpuscope_run){.outcome = GPUSCOPE_OUTCOME_FAILED}));
  GIVES(OUT_OF_RANGE, gpuscope_record_transfer(queue, 999, 64, &(gpuscope_run){0}));
  GIVES(OUT_OF_RANGE, gpuscope_record_dispatch(queue, kernel, NULL, &(gpuscope_run){.outcome = 99}));
  GIVES(NULL_POINTER, gpuscope_record_dispatch(queue, kernel, NULL, NULL));
  GIVES(INVALID_HANDLE, gpuscope_record_dispatch((void *)device, kernel, NULL, &(gpuscope_run){0}));
  OK(gpuscope_record_free(device, 1, 4096));
  OK(gpuscope_range_end(label, token));
  OK(gpuscope_session_flush(session));
  EXPECT(seen == THREADS * LAUNCHES + 1);
  OK(gpuscope_session_stop(session));
  GIVES(FAILED_PRECONDITION, gpuscope_session_pause(session));

  // Another follows, and releasing it stops it.
  seen = 0;
  options.path = NULL;
  OK(gpuscope_session_start(profiler, &options, &second));
  launch(NULL);
  void *handles[] = {device, label, program, kernel, queue, session, second};
  for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) OK(gpuscope_release(handles[i]));
  EXPECT(seen == LAUNCHES);
}

int main(int argc, char **argv) {
  EXPECT(argc == 4);
  OK(gpuscope_profiler_create(1024, &profiler));
  a_kernel_leads_to_its_program_and_keeps_it_alive();
  each_misuse_of_a_property_has_its_own_error();
  a_loaded_program_knows_its_kernels(argv[2]);
  backends_say_why_they_do_not_open();

  gpuscope_backends *backends;
  gpuscope_clock *clock;
  const gpuscope_clock_device *devices;
  size_t count;
  OK(gpuscope_backends_open(&(gpuscope_open_options){.plugin = argv[1]}, &backends));
  edges_are_selected(backends);
  OK(gpuscope_clock_open(backends, &clock));
  OK(gpuscope_clock_devices(clock, &devices, &count));
  EXPECT(count == 2 && devices[1].frequency_hz == 100e6);
  uint8_t valid_bits;
  OK(gpuscope_clock_valid_bits(&devices[1], &valid_bits));
  EXPECT(valid_bits == 64);
  ticks_are_placed(clock);
  sessions_record(backends, &devices[1], argv[3]);
  OK(gpuscope_release(backends));
  OK(gpuscope_release(clock));
  OK(gpuscope_release(profiler));
  puts(gpuscope_version());
}
