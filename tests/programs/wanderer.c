/* An OpenCL program that changes its circumstances. Each argument is a step:
 *   init        starts OpenCL           go:N     launches N kernels on a new queue
 *   daemon      detaches itself         ms:N     sleeps
 *   setuid:N    becomes that user       sh:TEXT  runs a command
 *   chroot:DIR  changes its root        load:LIB loads a library
 *   fork        lets a child sleep for 300 ms
 *   spawn:N     runs `sleep` N times, from a process whose mappings are slow to read */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static cl_device_id device;
static cl_context context;
static cl_kernel kernel;

static int go(int count) {
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  size_t one = 1;
  while (count-- > 0)
    if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL)) return 1;
  return clFinish(queue);
}

static int init(void) {
  const char *source = "kernel void tick(global int *count) { *count += 1; }";
  cl_platform_id platform;
  if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 1;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, getenv("BUILD_OPTIONS"), NULL, NULL)) return 1;
  kernel = clCreateKernel(program, "tick", NULL);
  cl_mem count = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(int), NULL, NULL);
  return clSetKernelArg(kernel, 0, sizeof count, &count);
}

static int fork_sleeper(void) {
  if (fork() == 0) _exit(usleep(300000));
  return wait(NULL) < 0;
}

static int spawn(int count) {
  for (int i = 0; i < 20000; i++) mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  while (count-- > 0) {
    if (vfork() == 0) {
      usleep(8000);
      _exit(execl("/bin/sleep", "sleep", "0.02", NULL));
    }
    if (wait(NULL) < 0) return 1;
  }
  return 0;
}

static int take(char *step) {
  char *value = strchrnul(step, ':');
  if (*value) *value++ = 0;
  if (!strcmp(step, "init")) return init();
  if (!strcmp(step, "go")) return go(atoi(value));
  if (!strcmp(step, "daemon")) return daemon(1, 0);
  if (!strcmp(step, "ms")) return usleep(1000 * atoi(value));
  if (!strcmp(step, "setuid")) return setuid(atoi(value));
  if (!strcmp(step, "sh")) return system(value);
  if (!strcmp(step, "chroot")) return chroot(value) || chdir("/");
  if (!strcmp(step, "load")) return !dlopen(value, RTLD_NOW);
  if (!strcmp(step, "fork")) return fork_sleeper();
  if (!strcmp(step, "spawn")) return spawn(atoi(value));
  return 1;
}

int main(int count, char **arguments) {
  for (int index = 1; index < count; index++)
    if (take(arguments[index])) return 10 + index;
}
