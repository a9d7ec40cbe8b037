/* opener LOADER...: opens each loader as hashcat does, launches 10 kernels through it, and closes it. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#define CALL(name) ((__typeof__(&name))dlsym(loader, #name))

static int launch_through(void *loader) {
  const char *source = "kernel void opened(void) {}";
  const size_t one = 1;
  cl_platform_id platform;
  cl_device_id device;
  cl_uint platforms;
  cl_command_queue_properties properties;
  if (CALL(clGetPlatformIDs)(1, &platform, &platforms)) return 1;
  CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = CALL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = CALL(clCreateCommandQueue)(context, device, 0, NULL);
  cl_program program = CALL(clCreateProgramWithSource)(context, 1, &source, NULL, NULL);
  CALL(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL);
  cl_kernel kernel = CALL(clCreateKernel)(program, "opened", NULL);
  int failed = CALL(clGetCommandQueueInfo)(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
  for (int i = 0; i < 10; i++) failed |= CALL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL);
  printf("%u platforms, properties %lu\n", platforms, properties);
  return failed | CALL(clFinish)(queue);
}

int main(int count, char **loaders) {
  for (int i = 1; i < count; i++) {
    void *loader = dlopen(loaders[i], RTLD_NOW | RTLD_LOCAL);
    if (!loader || launch_through(loader)) return fprintf(stderr, "%s failed\n", loaders[i]), 1;
    dlclose(loader);
    usleep(120000); /* Anything that still calls into the loader does so now. */
  }
}
