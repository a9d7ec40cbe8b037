/* The set-up that the test programs share. PLATFORM, if set, is part of the platform's name. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static cl_int status;
static cl_device_id device;
static cl_context context;

static void check(cl_int result, int line) {
  if (result == CL_SUCCESS) return;
  fprintf(stderr, "line %d: OpenCL error %d\n", line, result);
  exit(99);
}
#define CHECK(call) check(call, __LINE__)
/* For calls that return an object, and are given `&status`. */
#define MADE(call) ({ __auto_type made = call; CHECK(status); made; })

static inline double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static void open_device(void) {
  cl_platform_id platforms[16];
  cl_uint count;
  const char *wanted = getenv("PLATFORM");
  CHECK(clGetPlatformIDs(16, platforms, &count));
  for (cl_uint i = 0; i < count && !device; i++) {
    char name[256];
    CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
    if (!wanted || strcasestr(name, wanted)) clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  }
  context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &status));
}

static inline cl_program build(const char *source, const char *options) {
  cl_program program = MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
  CHECK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
  return program;
}

static cl_command_queue new_queue(cl_command_queue_properties properties) {
  return MADE(clCreateCommandQueue(context, device, properties, &status));
}

static inline cl_mem new_buffer(size_t bytes) { return MADE(clCreateBuffer(context, 0, bytes, NULL, &status)); }
