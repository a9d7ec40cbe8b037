/* The floor for a CUPTI collector: it asks for the records that the agent asks for, and only counts them.
 * cc -O2 -shared -fPIC -o count_only.so count_only.c -lcupti, then name it in CUDA_INJECTION64_PATH. */
#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long records;

static void give(uint8_t **buffer, size_t *size, size_t *most) { *buffer = malloc(*size = 1 << 20), *most = 0; }

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);) records++;
  free(buffer);
}

static void finish(void) {
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  fprintf(stderr, "%ld records\n", records);
}

static int is_traced(unsigned function) {
  const char *name;
  return !cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, function, &name) &&
         (strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset") || strstr(name, "Synchronize"));
}

int InitializeInjection(void) {
  const CUpti_ActivityKind kinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
      CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMORY2,
      CUPTI_ACTIVITY_KIND_FUNCTION};
  cuptiActivityRegisterCallbacks(give, take);
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) cuptiActivityEnable(kinds[i]);
  for (unsigned function = 1; function < 2048; function++)
    if (is_traced(function)) cuptiActivityEnableDriverApi(function, 1);
  return !atexit(finish);
}
