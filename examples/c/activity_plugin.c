// A plugin that reports the work of an imaginary GPU. Each millisecond it runs a frame, which holds a
// copy and a pass of one kernel. Its counter is the host clock at 100 MHz, and has 32 bits.
//
//   cc -shared -fPIC -Iinclude examples/c/activity_plugin.c -o activity_plugin.so
//   cargo run --example conformance -- ./activity_plugin.so
#define _POSIX_C_SOURCE 200809L
#include <gpuscope_plugin.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DRIVER_UID = 7, FRAME_NS = 1000000 };
// Each list counts from 1.
enum { GPU = 1 };
enum { QUEUE = 1 };
enum { BLUR = 1 };
enum { FRAME = 1, PASS };

// The commands of a frame, with their ticks from its start.
static const gpuscope_activity_command FRAME_COMMANDS[] = {
    {.kind = GPUSCOPE_COMMAND_KIND_COPY_HOST_TO_DEVICE, .zone = FRAME, .bytes = 4096, .started = 1000, .ended = 9000},
    {.kind = GPUSCOPE_COMMAND_KIND_KERNEL, .zone = PASS, .kernel = BLUR, .global = {1024}, .started = 11000, .ended = 41000},
    {.kind = GPUSCOPE_COMMAND_KIND_ZONE, .zone = PASS, .started = 10000, .ended = 42000},
    {.kind = GPUSCOPE_COMMAND_KIND_ZONE, .zone = FRAME, .started = 0, .ended = 50000},
};

typedef struct {
  uint64_t frame_ns;    // The start of the frame that is handed over next.
  uint64_t stopped_ns;  // Zero while it collects.
  size_t next;          // An index into FRAME_COMMANDS.
} gpu;

static uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_RAW, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint32_t open_gpu(void **state, gpuscope_text *summary, gpuscope_error *error) {
  if (!(*state = calloc(1, sizeof(gpu)))) {
    strcpy(error->message, "out of memory");
    return GPUSCOPE_STATUS_UNAVAILABLE;
  }
  strcpy(*summary, "a busy imaginary GPU");
  return GPUSCOPE_STATUS_OK;
}

static uint32_t clock_device(void *state, uint32_t index, gpuscope_clock_device *device, gpuscope_error *error) {
  (void)state, (void)error;
  if (index > 0) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  *device = (gpuscope_clock_device){
      .driver_uid = DRIVER_UID, .frequency_hz = 100e6, .name = "imaginary GPU", .method = "the host clock, divided by ten"};
  return GPUSCOPE_STATUS_OK;
}

static uint32_t clock_valid_bits(void *state, uint32_t driver_uid, uint8_t *valid_bits, gpuscope_error *error) {
  (void)state, (void)driver_uid, (void)error;
  *valid_bits = 32;
  return GPUSCOPE_STATUS_OK;
}

static uint32_t read_clock(void *state, uint32_t driver_uid, uint64_t *ticks, gpuscope_error *error) {
  (void)state;
  if (driver_uid != DRIVER_UID) {
    strcpy(error->message, "no GPU has that driver uid");
    return GPUSCOPE_STATUS_INVALID_ARGUMENT;
  }
  *ticks = (uint32_t)(now_ns() / 10);
  return GPUSCOPE_STATUS_OK;
}

static uint32_t activity_device(void *state, uint32_t id, gpuscope_activity_device *device, gpuscope_error *error) {
  (void)state, (void)error;
  if (id > GPU) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  *device = (gpuscope_activity_device){.name = "imaginary GPU", .has_driver_uid = 1, .driver_uid = DRIVER_UID};
  return GPUSCOPE_STATUS_OK;
}

static uint32_t activity_queue(void *state, uint32_t id, gpuscope_activity_queue *queue, gpuscope_error *error) {
  (void)state, (void)error;
  if (id > QUEUE) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  *queue = (gpuscope_activity_queue){.device = GPU, .name = "graphics"};
  return GPUSCOPE_STATUS_OK;
}

static uint32_t activity_kernel(void *state, uint32_t id, gpuscope_activity_kernel *kernel, gpuscope_error *error) {
  (void)state, (void)error;
  if (id > BLUR) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  *kernel = (gpuscope_activity_kernel){.name = "blur", .program = "effects"};
  return GPUSCOPE_STATUS_OK;
}

static uint32_t activity_zone(void *state, uint32_t id, gpuscope_activity_zone *zone, gpuscope_error *error) {
  (void)state, (void)error;
  if (id > PASS) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  *zone = id == FRAME ? (gpuscope_activity_zone){.name = "frame"} : (gpuscope_activity_zone){.name = "post", .parent = FRAME};
  return GPUSCOPE_STATUS_OK;
}

static uint32_t start_activity(void *state, gpuscope_error *error) {
  (void)error;
  *(gpu *)state = (gpu){.frame_ns = now_ns()};
  return GPUSCOPE_STATUS_OK;
}

static uint32_t stop_activity(void *state, gpuscope_error *error) {
  (void)error;
  ((gpu *)state)->stopped_ns = now_ns();
  return GPUSCOPE_STATUS_OK;
}

static uint32_t take_command(void *state, gpuscope_activity_command *command, gpuscope_error *error) {
  (void)error;
  gpu *it = state;
  if (it->frame_ns + FRAME_NS > (it->stopped_ns ? it->stopped_ns : now_ns())) return GPUSCOPE_STATUS_OUT_OF_RANGE;
  *command = FRAME_COMMANDS[it->next];
  command->queue = QUEUE;
  command->started = (uint32_t)(it->frame_ns / 10 + command->started);
  command->ended = (uint32_t)(it->frame_ns / 10 + command->ended);
  // It tells which wrap of the counter the ticks belong to.
  command->seen_done_ns = it->frame_ns + FRAME_NS;
  if (++it->next == sizeof FRAME_COMMANDS / sizeof *FRAME_COMMANDS) {
    it->next = 0;
    it->frame_ns += FRAME_NS;
  }
  return GPUSCOPE_STATUS_OK;
}

const gpuscope_plugin *gpuscope_plugin_table(void) {
  static const gpuscope_plugin table = {
      .version = GPUSCOPE_PLUGIN_VERSION,
      .size = sizeof(gpuscope_plugin),
      .open = open_gpu,
      .close = free,
      .clock_device = clock_device,
      .clock_valid_bits = clock_valid_bits,
      .read_clock = read_clock,
      .activity_device = activity_device,
      .activity_queue = activity_queue,
      .activity_kernel = activity_kernel,
      .activity_zone = activity_zone,
      .start_activity = start_activity,
      .stop_activity = stop_activity,
      .take_command = take_command,
  };
  return &table;
}
