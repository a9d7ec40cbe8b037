// Launches kernels of many sizes, and prints for each launch how many blocks the driver says fit a multiprocessor.
// fixtures/nvidia/occupancy.csv is its output on an H200, and occupancy.jsonl the capture of that run.
#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call) \
  if (call) std::exit((std::fprintf(stderr, "line %d failed\n", __LINE__), 1))

// It would use more registers than it may, so it uses all that it may.
template <int Registers, int SharedWords>
__global__ void __maxnreg__(Registers) hungry(float *data, int rounds) {
  __shared__ float shared[SharedWords + 1];
  float held[Registers];
  if (rounds == 0) return;
#pragma unroll
  for (int i = 0; i < Registers; i++) held[i] = data[i * rounds + threadIdx.x];
  if (SharedWords) shared[threadIdx.x] = held[0], __syncthreads(), held[1] += shared[rounds];
#pragma unroll 1
  for (int round = 0; round < rounds; round++)
#pragma unroll
    for (int i = 0; i < Registers; i++) held[i] = held[i] * held[(i + 1) % Registers] + 1;
#pragma unroll
  for (int i = 0; i < Registers; i++) data[i * rounds + threadIdx.x] = held[i];
}

template <int Registers, int SharedWords = 0>
void sweep() {
  auto kernel = hungry<Registers, SharedWords>;
  cudaFunction_t function;
  cudaFuncAttributes facts;
  CHECK(cudaGetFuncBySymbol(&function, (void *)kernel));
  CHECK(cudaFuncGetAttributes(&facts, kernel));
  CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 200000));
  for (int carveout : {-1, 0, 30}) {
    CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, carveout));
    for (int threads : {1, 64, 100, 256, 416, 1024})
      for (int dynamic : {0, 6272, 6273, 45000, 200000}) {
        if (carveout >= 0 && threads != 64) continue;
        int blocks;
        CHECK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, function, threads, dynamic));
        std::printf("%d,%d,%d,%d,%d\n", facts.numRegs, (int)facts.sharedSizeBytes + dynamic, carveout, threads, blocks);
        // The grid's size tells a profile's reader what the driver said.
        if (blocks) kernel<<<blocks, threads, dynamic>>>(nullptr, 0);
        CHECK(cudaGetLastError());
      }
  }
}

int main() {
  std::puts("registers,shared_bytes,carveout,threads,blocks");
  sweep<24>(), sweep<33>(), sweep<41, 1500>(), sweep<64>(), sweep<72>(), sweep<100, 5000>(), sweep<168>(), sweep<255>();
  CHECK(cudaDeviceSynchronize());
}
