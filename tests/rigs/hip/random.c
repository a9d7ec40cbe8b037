/* Draws numbers with rocRAND, whose kernels the rig has never been told of. */
#include <stddef.h>

int hipMalloc(void **, size_t), hipDeviceSynchronize(void);
int rocrand_create_generator(void **, int), rocrand_destroy_generator(void *);
int rocrand_generate_uniform(void *, float *, size_t);

int main(void) {
  enum { XORWOW = 401, COUNT = 1 << 16 };
  void *numbers, *generator;
  if (hipMalloc(&numbers, COUNT * sizeof(float)) || rocrand_create_generator(&generator, XORWOW)) return 1;
  for (int i = 0; i < 5; i++)
    if (rocrand_generate_uniform(generator, numbers, COUNT)) return 1;
  return hipDeviceSynchronize() || rocrand_destroy_generator(generator);
}
