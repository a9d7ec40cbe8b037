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
}

static inline void dispatch(uint64_t n) {
  gpuscope_grid grid = {.global = {1024 + n % 16}, .local = {64}};
  gpuscope_run run = {n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n, 0, GPUSCOPE_OUTCOME_FINISHED};
  check(gpuscope_record_dispatch(queue, kernel, &grid, &run));
}

// The pause lets the background thread, and not this one, take the records. All must arrive.
static void settle(void) {
  if (!session) return;
  nanosleep(&(struct timespec){.tv_nsec = 4000000}, NULL);
  check(gpuscope_session_flush(session));
  if (atomic_exchange(&delivered, 0) != BURST) abort();
}

// Each prints the nanoseconds of one burst: `b` plain, `g` guarded, and `e` for each of its calls.
// `s` starts the session.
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
    }
    each[0] = gpuscope_now_ns() - begin_ns;
    for (uint64_t n = 1; request == 'e' && n <= BURST; n++) {
      begin_ns = gpuscope_now_ns();
      dispatch(n);
      each[n - 1] = gpuscope_now_ns() - begin_ns;
    }
    settle();
    if (request == 's')
      check(gpuscope_session_start(profiler, &(gpuscope_session_options){.on_command = count}, &session));
    for (int i = 0; i < (request == 'e' ? BURST : 1); i++) printf("%llu ", (unsigned long long)each[i]);
    puts("");
    fflush(stdout);
  }
  check(gpuscope_release(session));
}
