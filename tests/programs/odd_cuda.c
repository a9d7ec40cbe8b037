/* A stand-in for the CUDA driver and CUPTI, in which every call fails or does nothing.
 * With -DLIBRARY it is both libraries, whose CUPTI has the version in ODD_VERSION and a subscriber.
 * Without, it is a program that loads them and starts the injection, as cuInit does. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LIBRARY
#define FAILS(name, status) int name(void) { return status; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuptiGetVersion(int *version) { return *version = atoi(getenv("ODD_VERSION")), 0; }
FAILS(cuptiSubscribe, 39) FAILS(cuptiUnsubscribe, 1) FAILS(cuptiGetResultString, 1) FAILS(cuptiGetCallbackName, 1)
FAILS(cuptiSetThreadIdType, 1) FAILS(cuptiActivitySetAttribute, 1) FAILS(cuptiActivityRegisterTimestampCallback, 1)
FAILS(cuptiActivityRegisterCallbacks, 1) FAILS(cuptiActivityEnable, 1) FAILS(cuptiActivityDisable, 1)
FAILS(cuptiActivityFlushAll, 1) FAILS(cuptiActivityGetNextRecord, 1) FAILS(cuptiActivityGetNumDroppedRecords, 1)
FAILS(cuDeviceGetCount, 1) FAILS(cuDeviceGet, 1) FAILS(cuDeviceGetName, 1) FAILS(cuDeviceGetPCIBusId, 1)
#else
int main(int count, char **arguments) {
  if (count < 2 || !dlopen(arguments[1], RTLD_NOW)) return 2;
  int (*inject)(void) = dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection");
  printf("%d\n", inject());
}
#endif
