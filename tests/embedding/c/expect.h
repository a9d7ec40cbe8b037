// Checks that end a test with their line and gpuscope's last error.
#include <gpuscope.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(truth)                                                                          \
  do {                                                                                         \
    if (!(truth)) {                                                                            \
      fprintf(stderr, "line %d: %s (last error: %s)\n", __LINE__, #truth, gpuscope_last_error()); \
      exit(1);                                                                                 \
    }                                                                                          \
  } while (0)
#define GIVES(status, call) EXPECT((call) == GPUSCOPE_STATUS_##status)
#define OK(call) GIVES(OK, call)
