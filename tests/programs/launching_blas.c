/* Gives a PyTorch without a GPU kernels: loaded before it, this takes its calls of sgemm, and
 * calls `on_product` in each. So the launch comes from inside the operator, without the GIL. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

#define ARGUMENTS void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j, void *k, void *l, void *m

void (*on_product)(void);
/* For the stand-in for CUDA. */
size_t stream;

void launch_on_cuda(void) {
  int (*launch)(const char *, int, int, int, int, int, int, int, size_t, void *, void *) = dlsym(RTLD_DEFAULT, "cuLaunchKernel");
  launch("gemm", 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

void sgemm_(ARGUMENTS) {
  void (*real)(ARGUMENTS) = dlsym(dlopen("libtorch_cpu.so", RTLD_NOLOAD | RTLD_LAZY), "sgemm_");
  if (on_product) on_product();
  real(a, b, c, d, e, f, g, h, i, j, k, l, m);
}
