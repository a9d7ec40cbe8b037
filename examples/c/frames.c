// Late readback: one thread submits frames to an imaginary GPU, and another reads their timestamps.
//
//   cc examples/c/frames.c $(pkg-config --cflags --libs gpuscope) -pthread -o frames
//   ./frames run.gscope && gpuscope report run.gscope
#define _POSIX_C_SOURCE 200809L
#include <gpuscope.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { FRAMES = 6, PAUSED_FRAME = 2, FRAME_NS = 1000000 };

static gpuscope_profiler *profiler;
static gpuscope_queue *queue;
static gpuscope_kernel *cull, *depth_only;
static gpuscope_zone *frame_zone, *shadows_zone;
static gpuscope_number *lights;

// A submission keeps its ticket beside its timestamp queries.
static struct submission {
  gpuscope_ticket ticket;
  uint64_t first_tick;
} submissions[FRAMES];
static sem_t finished;

static void check(gpuscope_status status) {
  if (status == GPUSCOPE_STATUS_OK) return;
  fprintf(stderr, "%s\n%s\n", gpuscope_last_error(), gpuscope_last_remedy());
  exit(1);
}

// The GPU's ticks are host nanoseconds, and each frame has the same shape.
static gpuscope_run query(const struct submission *frame, uint64_t from_us, uint64_t to_us) {
  return (gpuscope_run){.started = frame->first_tick + from_us * 1000, .ended = frame->first_tick + to_us * 1000};
}

static void read_back(const struct submission *frame, int index) {
  gpuscope_number_value numbers[] = {{lights, 10 + index}};
  gpuscope_details in_frame = {.ticket = frame->ticket, .inside = frame_zone};
  gpuscope_details in_shadows = {.ticket = frame->ticket, .inside = shadows_zone};
  gpuscope_details with_lights = {.ticket = frame->ticket, .numbers = numbers, .number_count = 1};
  gpuscope_run whole = query(frame, 0, 900), upload = query(frame, 0, 100), pass = query(frame, 200, 800);
  gpuscope_run culling = query(frame, 200, 400), drawing = query(frame, 400, 700);

  check(gpuscope_record_zone(queue, frame_zone, &whole, &in_frame));
  check(gpuscope_record_transfer_with(queue, GPUSCOPE_COMMAND_KIND_COPY_HOST_TO_DEVICE, 4096, &upload, &in_frame));
  check(gpuscope_record_zone(queue, shadows_zone, &pass, &with_lights));
  check(gpuscope_record_dispatch_with(queue, cull, &(gpuscope_grid){.global = {1024}}, &culling, &in_shadows));
  check(gpuscope_record_draw(queue, depth_only, 3600, 2, &drawing, &in_shadows));
}

static void *complete(void *unused) {
  check(gpuscope_profiler_name_thread(profiler, "completion"));
  for (int index = 0; index < FRAMES; index++) {
    sem_wait(&finished);
    if (gpuscope_ticket_is_recorded(submissions[index].ticket)) read_back(&submissions[index], index);
  }
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s OUTPUT\n", argv[0]);
    return 2;
  }
  gpuscope_device *device;
  gpuscope_program *shaders;
  gpuscope_session *session;
  check(gpuscope_profiler_create(0, &profiler));
  check(gpuscope_profiler_name_thread(profiler, "render"));
  check(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "imaginary GPU", .is_host_clock = true}, &device));
  check(gpuscope_queue_create(device, "graphics", false, &queue));
  check(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = "shaders"}, &shaders));
  check(gpuscope_kernel_create(shaders, "cull", NULL, &cull));
  check(gpuscope_kernel_create(shaders, "depth only", NULL, &depth_only));
  check(gpuscope_zone_create(profiler, "frame", &frame_zone));
  check(gpuscope_zone_create_inside(frame_zone, "shadows", &shadows_zone));
  check(gpuscope_number_create(profiler, "lights", "", &lights));
  check(gpuscope_session_start(profiler, &(gpuscope_session_options){.path = argv[1]}, &session));

  pthread_t completion;
  if (sem_init(&finished, 0, 0) || pthread_create(&completion, NULL, complete, NULL)) return 1;
  for (int index = 0; index < FRAMES; index++) {
    // The ticket decides: the frame before is read back during this pause, and is still kept.
    if (index == PAUSED_FRAME) check(gpuscope_session_pause(session));
    if (index > 0) sem_post(&finished);
    check(gpuscope_queue_ticket(queue, &submissions[index].ticket));
    submissions[index].first_tick = gpuscope_now_ns();
    nanosleep(&(struct timespec){.tv_nsec = FRAME_NS}, NULL);
    if (index == PAUSED_FRAME) check(gpuscope_session_resume(session));
  }
  sem_post(&finished);
  pthread_join(completion, NULL);
  check(gpuscope_session_stop(session));

  void *handles[] = {profiler, device, queue, shaders, cull, depth_only, frame_zone, shadows_zone, lights, session};
  for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) check(gpuscope_release(handles[i]));
}
