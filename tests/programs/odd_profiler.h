/* The range profiler of odd_cuda.c, with made-up values. It keeps the rules that were seen on an H100:
 *   - While it is started, each kernel is a range, and its launch waits for it. Starting waits for the GPU.
 *   - It keeps its first metrics, and an unfinished reading, until it is disabled.
 * It aborts where the real one would deadlock, count a graph, or mix two kernels in one range.
 *
 * A kernel named "copy" keeps DRAM 88% busy, "chain" issues in 98% of cycles, and "chase" only keeps its SMs active.
 * ODD_CUPTI can also be no_permission, counters_held, or slow_counters, where a counted launch takes a second. */

enum { HARDWARE_BUSY = 26, NO_PRIVILEGES = 35, UNKNOWN_CHIP = 46, MOST_RANGES = 128 };

/* A function's parameters, by their places after the struct's size and its private pointer. */
#define FIELD(type, place) (*(type *)&words[2 + (place)])
#define PROFILER(name) int cupti##name(uint64_t *words)

static const char *endings[] = {".sum", ".pct", ".avg.pct_of_peak_sustained_elapsed"};
/* By kind, as are the endings. */
static const char *bases[][6] = {{"gpu__time_duration", "dram__bytes_read", "dram__bytes_write"},
                                 {"lts__t_sector_hit_rate"},
                                 {"dram__throughput", "sm__issue_active", "sm__cycles_active"}};
static const char **reading;
static int is_counting, is_held, starts, passes, passes_left;
static size_t ranges, in_pass;

int odd_starts(void) { return starts; }
int odd_holds_counters(void) { return is_held; }

static void count_kernel(const char *name, int graph) {
  if (!is_counting) return;
  if (graph || strstr(name, "nccl") || in_pass == MOST_RANGES) abort();
  require_idle_gpu();
  if (is("slow_counters")) sleep(1);
  if (in_pass == ranges) reading[ranges++] = name;
  if (strcmp(reading[in_pass++], name)) abort();
}

static int is_metric(const char *name) {
  for (int kind = 0; kind < 3; kind++)
    for (const char **base = bases[kind]; *base; base++)
      if (!strncmp(name, *base, strlen(*base)) && !strcmp(name + strlen(*base), endings[kind])) return 1;
  return 0;
}

static double value_of(const char *metric, const char *kernel) {
  int is_copy = !strcmp(kernel, "copy"), is_chain = !strcmp(kernel, "chain"), is_chase = !strcmp(kernel, "chase");
  if (strstr(metric, "duration")) return 1000;
  if (strstr(metric, "bytes")) return is_copy ? 1.5e6 : 0;
  if (strstr(metric, "hit_rate")) return 50;
  if (strstr(metric, "dram")) return is_copy ? 88 : 2;
  if (strstr(metric, "issue")) return is_chain ? 98 : 5;
  return is_copy || is_chain || is_chase ? 99 : 1;
}

PROFILER(ProfilerInitialize) { return is("no_permission") ? NO_PRIVILEGES : 0; }
PROFILER(DeviceGetChipName) { return FIELD(const char *, 1) = "GH100", 0; }

/* A host object, and a configuration, is the passes that its metrics take. */
PROFILER(ProfilerHostInitialize) {
  if (strcmp(FIELD(char *, 1), "GH100")) return UNKNOWN_CHIP;
  return FIELD(char *, 3) = calloc(1, 1), 0;
}

PROFILER(ProfilerHostDeinitialize) { return free(FIELD(char *, 0)), 0; }

PROFILER(ProfilerHostGetBaseMetrics) {
  const char **names = FIELD(const char **, 2) = bases[FIELD(int, 1)];
  for (FIELD(size_t, 3) = 0; *names; names++) FIELD(size_t, 3)++;
  return 0;
}

PROFILER(ProfilerHostGetSubMetrics) { return FIELD(size_t, 3) = 1, FIELD(const char **, 4) = &endings[FIELD(int, 1)], 0; }

PROFILER(ProfilerHostGetMetricProperties) {
  FIELD(const char *, 2) = "made up", FIELD(const char *, 3) = "odd";
  FIELD(const char *, 4) = strstr(FIELD(char *, 1), "bytes") ? "byte" : "percent";
  return 0;
}

PROFILER(ProfilerHostConfigAddMetrics) {
  for (size_t index = 0; index < FIELD(size_t, 2); index++) {
    const char *name = FIELD(char **, 1)[index];
    if (!is_metric(name)) return INVALID;
    if (*FIELD(char *, 0) < 2) *FIELD(char *, 0) = strstr(name, "hit_rate") ? 2 : 1;
  }
  return 0;
}

PROFILER(ProfilerHostGetConfigImageSize) { return FIELD(size_t, 1) = 1, 0; }
PROFILER(ProfilerHostGetConfigImage) { return *FIELD(char *, 2) = *FIELD(char *, 0), 0; }
PROFILER(ProfilerHostGetNumOfPasses) { return FIELD(size_t, 2) = *FIELD(char *, 1), 0; }

PROFILER(ProfilerHostEvaluateToGpuValues) {
  for (size_t index = 0; index < FIELD(size_t, 5); index++)
    FIELD(double *, 6)[index] = value_of(FIELD(char **, 4)[index], FIELD(char **, 1)[FIELD(size_t, 3)]);
  return 0;
}

PROFILER(RangeProfilerEnable) { return is("counters_held") ? HARDWARE_BUSY : (is_held = 1, 0); }
PROFILER(RangeProfilerDisable) { return require_idle_gpu(), is_held = passes = passes_left = 0; }
PROFILER(RangeProfilerGetCounterDataSize) { return FIELD(size_t, 5) = MOST_RANGES * sizeof *reading, 0; }
PROFILER(RangeProfilerCounterDataImageInitialize) { return 0; }

PROFILER(RangeProfilerSetConfig) {
  if (passes_left || (passes && passes != *FIELD(char *, 2))) return INVALID;
  passes_left = passes = *FIELD(char *, 2), ranges = 0;
  reading = FIELD(const char **, 4);
  return 0;
}

PROFILER(RangeProfilerStart) {
  require_idle_gpu();
  is_counting = 1, starts++, in_pass = 0;
  return 0;
}

PROFILER(RangeProfilerStop) { return is_counting = 0, FIELD(uint8_t, 3) = --passes_left == 0, 0; }
PROFILER(RangeProfilerDecodeData) { return 0; }
PROFILER(RangeProfilerGetCounterDataInfo) { return FIELD(size_t, 2) = ranges, 0; }
