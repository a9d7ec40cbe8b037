/* A program of the stand-in CUDA in odd_cuda.c. usage: odd_cuda_user LIBRARY STEP...
 * It starts the injection, as cuInit does, and then takes each step:
 *   launch:N    launches N kernels          hang      launches one that never ends
 *   flushed     waits for two flushes       say:TEXT  prints a line
 *   on, off     waits until tracing is so   line      reads a line
 *   take        takes CUPTI over, and later prints how many kernels its own profiler got
 *   fork        lets a child leave by exit  kill      dies by SIGKILL */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *library;
static int own_kernels;

#define CALL(name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)

static void request(uint8_t **buffer, size_t *size, size_t *most) {
  *buffer = malloc(*size = 1 << 16);
  *most = 0;
}

static void complete(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  (void)context, (void)stream, (void)size;
  for (uint8_t *record = NULL; CALL(cuptiActivityGetNextRecord, buffer, used, &record) == 0;)
    own_kernels += *(uint32_t *)record == 10;
  free(buffer);
}

int main(int count, char **arguments) {
  if (count < 2 || !(library = dlopen(arguments[1], RTLD_NOW))) return 2;
  int (*inject)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
  if (!inject || inject() != 1) return 3;
  alarm(60);
  setvbuf(stdout, NULL, _IOLBF, 0);

  int has_taken = 0;
  for (int index = 2; index < count; index++) {
    const char *step = arguments[index];
    char line[64];
    if (!strncmp(step, "launch:", 7)) {
      for (int left = atoi(step + 7); left > 0; left--) CALL(odd_launch, "tick", 1);
    } else if (!strcmp(step, "hang")) {
      CALL(odd_launch, "hangs", 0);
    } else if (!strcmp(step, "flushed")) {
      for (int wanted = CALL(odd_flushes, 0) + 2; CALL(odd_flushes, 0) < wanted;) usleep(1000);
    } else if (!strcmp(step, "on") || !strcmp(step, "off")) {
      while (CALL(odd_is_tracing, 0) != !strcmp(step, "on")) usleep(1000);
    } else if (!strncmp(step, "say:", 4)) {
      puts(step + 4);
    } else if (!strcmp(step, "line")) {
      if (!fgets(line, sizeof line, stdin)) return 4;
    } else if (!strcmp(step, "take")) {
      has_taken = CALL(cuptiActivityRegisterCallbacks, request, complete) == 0;
    } else if (!strcmp(step, "fork")) {
      if (!fork()) exit(0);
      wait(NULL);
    } else if (!strcmp(step, "kill")) {
      raise(SIGKILL);
    } else {
      return 2;
    }
  }
  if (has_taken) {
    CALL(cuptiActivityFlushAll, 1);
    printf("own profiler: %d\n", own_kernels);
  }
}
