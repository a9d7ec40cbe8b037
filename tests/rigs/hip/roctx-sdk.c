/* Stands in for the pause and resume of librocprofiler-sdk-roctx. It says that it was called. */
#include <stdint.h>
#include <stdio.h>

int roctxProfilerPause(uint64_t thread) { return puts("paused") < 0; }
int roctxProfilerResume(uint64_t thread) { return puts("resumed") < 0; }
