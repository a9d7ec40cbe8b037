/* Stands in for libroctx64, which no distribution here packages. It reports as that does. */
#include <stdint.h>

enum { MARK, PUSH, POP, START, STOP };
enum { DOMAIN = 6 };
struct arguments { const char *text; uint64_t id; };

static int (*tracer)(uint32_t, uint32_t, void *);

static int report(uint32_t operation, const char *text, uint64_t id) {
  return tracer ? tracer(DOMAIN, operation, &(struct arguments){text, id}) : 0;
}

void roctxRegisterTracerCallback(__typeof__(tracer) callback) { tracer = callback; }
int roctxRangePushA(const char *text) { return report(PUSH, text, 0); }
int roctxRangePop(void) { return report(POP, 0, 0); }
void roctxMarkA(const char *text) { report(MARK, text, 0); }
void roctxRangeStop(uint64_t id) { report(STOP, 0, id); }

uint64_t roctxRangeStartA(const char *text) {
  static uint64_t last_id;
  uint64_t id = __atomic_add_fetch(&last_id, 1, __ATOMIC_RELAXED);
  report(START, text, id);
  return id;
}
