/* variants CASE: builds two variants of the kernel `k` that differ in only one way. It launches the
 * first 3 times, the second 4 times, and the first, built anew, twice more. It writes in the working
 * folder. Each program is released before the next is made, which on stand_in_opencl.c gets its address. */
#include "opencl.h"
#include <sys/stat.h>

static const char *const SOURCE = "#include \"outer.h\"\nkernel void k(void) { volatile int n = N; }";
static const char *const DEFINITIONS[] = {"#define N 1\n", "#define N 2\n"};

static cl_device_id devices[2];
static int launches;

static cl_program from_source(const char *source) {
  return MADE(clCreateProgramWithSource(context, 1, &source, NULL, &status));
}

static void launch(cl_program program) {
  cl_command_queue queue = new_queue(0);
  cl_kernel kernel = MADE(clCreateKernel(program, "k", &status));
  for (int i = 0; i < launches; i++) CHECK(clEnqueueTask(queue, kernel, 0, NULL, NULL));
  CHECK(clFinish(queue));
  CHECK(clReleaseKernel(kernel));
}

static void launch_and_release(cl_program program) {
  launch(program);
  CHECK(clReleaseProgram(program));
}

static void build_and_launch(cl_program program, const char *options) {
  CHECK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
  launch_and_release(program);
}

static cl_program compile_with_header(int variant) {
  const char *name = "outer.h";
  cl_program header = from_source(DEFINITIONS[variant]);
  cl_program object = from_source(SOURCE);
  CHECK(clCompileProgram(object, 0, NULL, "", 1, &header, &name, NULL, NULL));
  return object;
}

static void header(int variant) {
  cl_program object = compile_with_header(variant);
  launch_and_release(MADE(clLinkProgram(context, 0, NULL, "", 1, &object, NULL, NULL, &status)));
}

static void CL_CALLBACK linked(cl_program program, void *unused) { launch(program); }

static void link_callback(int variant) {
  cl_program object = compile_with_header(variant);
  CHECK(clReleaseProgram(from_source("another program had this address")));
  MADE(clLinkProgram(context, 0, NULL, "", 1, &object, linked, NULL, &status));
}

static void write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  fputs(text, file);
  fclose(file);
}

/* The difference is two includes deep, beside an include of itself and one of a pipe. */
static void include(int variant) {
  mkdir("headers", 0700);
  mkdir("headers/deeper", 0700);
  mkfifo("headers/pipe.h", 0600);
  write_file("headers/outer.h", " # include <deeper/middle.h>\n#if 0\n#include \"outer.h\"\n#include \"pipe.h\"\n#endif\n");
  write_file("headers/deeper/middle.h", "#include \"inner.h\"\n");
  write_file("headers/deeper/inner.h", DEFINITIONS[variant]);
  build_and_launch(from_source(SOURCE), "-DUNUSED -I headers");
}

/* One macro is in the options, and one in a file that begins with a byte order mark. */
static void macro_include(int variant) {
  write_file("outer.h", "\xef\xbb\xbf#define INNER <inner.h>\n/* why */ #include MIDDLE\n");
  write_file("middle.h", "#include INNER\n");
  write_file("inner.h", DEFINITIONS[variant]);
  build_and_launch(from_source(SOURCE), "-I . -DMIDDLE=<middle.h>");
}

static void constant(int variant) {
  cl_program program = MADE(clCreateProgramWithIL(context, "IL", 2, &status));
  CHECK(clSetProgramSpecializationConstant(program, 7, sizeof variant, &variant));
  build_and_launch(program, "");
}

static void options_by_device(int variant) {
  cl_program program = from_source(SOURCE);
  CHECK(clBuildProgram(program, 1, &devices[0], "-DN=1", NULL, NULL));
  CHECK(clBuildProgram(program, 1, &devices[1], "-DN=2", NULL, NULL));
  device = devices[variant];
  launch_and_release(program);
}

/* The last round leaves out the device that it does not use. */
static void binary_by_device(int variant) {
  const unsigned char *binaries[] = {(const unsigned char *)"one", (const unsigned char *)"two"};
  const size_t lengths[] = {3, 3};
  cl_uint count = launches == 2 ? 1 : 2;
  device = devices[variant];
  build_and_launch(MADE(clCreateProgramWithBinary(context, count, devices, lengths, binaries, NULL, &status)), "");
}

/* The second variant is a source, at the address of a built-in kernel's program. */
static void built_in(int variant) {
  if (variant) {
    build_and_launch(from_source(SOURCE), "");
    return;
  }
  const char *names = launches == 2 ? "k" : "k;other";
  launch_and_release(MADE(clCreateProgramWithBuiltInKernels(context, 1, devices, names, &status)));
}

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(int); } CASES[] = {
    CASE(header), CASE(link_callback), CASE(include), CASE(macro_include), CASE(constant),
    CASE(options_by_device), CASE(binary_by_device), CASE(built_in)};

int main(int count, char **arguments) {
  const struct { int variant, launches; } rounds[] = {{0, 3}, {1, 4}, {0, 2}};
  cl_platform_id platform;
  alarm(300);
  open_device();
  CHECK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, NULL));
  for (size_t i = 0; count > 1 && i < sizeof CASES / sizeof *CASES; i++) {
    if (strcmp(arguments[1], CASES[i].name)) continue;
    for (int round = 0; round < 3; round++) {
      launches = rounds[round].launches;
      CASES[i].run(rounds[round].variant);
    }
    return 0;
  }
  fputs("usage: variants CASE\n", stderr);
  return 2;
}
