// The C side of the embedding benchmark. It reads one letter a request, and answers with a line.
#define _POSIX_C_SOURCE 200809L
#include <gpuscope.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BURST = 1 << 15 };

static gpuscope_profiler *profiler;
static const uint32_t *profiler_switch;
static gpuscope_queue *queue;
static gpuscope_kernel *kernel;
static gpuscope_zone *pass;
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

static void open_runtime(void) {
  gpuscope_device *device;
  gpuscope_program *program;
  check(gpuscope_profiler_create(0, &profiler));
  check(gpuscope_profiler_switch(profiler, &profiler_switch));
  check(gpuscope_profiler_attach_thread(profiler));
  check(gpuscope_device_create(profiler, &(gpuscope_device_info){.name = "gpu", .is_host_clock = true}, &device));
  check(gpuscope_queue_create(device, "main", false, &queue));
  check(gpuscope_program_create(profiler, &(gpuscope_program_info){.name = "blas"}, &program));
  check(gpuscope_kernel_create(program, "saxpy", NULL, &kernel));
  check(gpuscope_zone_create(profiler, "pass", &pass));
}

static inline void dispatch(uint64_t n) {
  gpuscope_grid grid = {.global = {1024 + n % 16}, .local = {64}};
  gpuscope_run run = {n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n, 0, GPUSCOPE_OUTCOME_FINISHED};
  check(gpuscope_record_dispatch(queue, kernel, &grid, &run));
}

static inline void late_dispatch(uint64_t n, const gpuscope_ticket *ticket) {
  gpuscope_grid grid = {.global = {1024 + n % 16}, .local = {64}};
  gpuscope_run run = {.started = n, .ended = n + 1};
  check(gpuscope_record_dispatch_with(queue, kernel, &grid, &run, &(gpuscope_details){.ticket = *ticket, .inside = pass}));
}

static inline void zone(uint64_t n, const gpuscope_details *details) {
  check(gpuscope_record_zone(queue, pass, &(gpuscope_run){.started = n, .ended = n + 1}, details));
}

// The pause lets the background thread, and not this one, take the records. All must arrive.
static void settle(void) {
  if (!session) return;
  nanosleep(&(struct timespec){.tv_nsec = 4000000}, NULL);
  check(gpuscope_session_flush(session));
  if (atomic_exchange(&delivered, 0) != BURST) abort();
}

// Each prints the nanoseconds of one burst: `b` plain, `g` guarded, and `e` for each of its calls.
// `l` is for late dispatches, `z` for zones, and `t` for zones with a ticket each. `s` starts the session.
int main(void) {
  static uint64_t each[BURST];
  open_runtime();
  for (int request; (request = getchar()) != EOF;) {
    uint64_t begin_ns = gpuscope_now_ns();
    if (request == 'b') {
      for (uint64_t n = 1; n <= BURST; n++) dispatch(n);
    } else if (request == 'g') {
      for (uint64_t n = 1; n <= BURST; n++)
        if (gpuscope_is_recording(profiler_switch)) dispatch(n);
    } else if (request == 'l') {
      gpuscope_ticket ticket;
      check(gpuscope_queue_ticket(queue, &ticket));
      for (uint64_t n = 1; n <= BURST; n++) late_dispatch(n, &ticket);
    } else if (request == 'z') {
      for (uint64_t n = 1; n <= BURST; n++) zone(n, NULL);
    } else if (request == 't') {
      for (uint64_t n = 1; n <= BURST; n++) {
        gpuscope_details details = {0};
        check(gpuscope_queue_ticket(queue, &details.ticket));
        zone(n, &details);
      }
    }
    each[0] = gpuscope_now_ns() - begin_ns;
    for (uint64_t n = 1; request == 'e' && n <= BURST; n++) {
      begin_ns = gpuscope_now_ns();
      dispatch(n);
      each[n - 1] = gpuscope_now_ns() - begin_ns;
    }
    settle();
    if (request == 's')
      check(gpuscope_session_start(profiler, &(gpuscope_session_options){.on_command = count, .on_zone = count}, &session));
    for (int i = 0; i < (request == 'e' ? BURST : 1); i++) printf("%llu ", (unsigned long long)each[i]);
    puts("");
    fflush(stdout);
  }
  check(gpuscope_release(session));
}
