// Prints what NVIDIA's cuda_occupancy.h says of many launches, on each GPU that libcu++ describes.
#include <cuda_occupancy.h>

#include <cstdio>
#include <cuda/__device/arch_traits.h>

// libcu++ refers to this for its errors, and the runtime is not linked.
const char *cudaGetErrorString(cudaError_t) { return "error"; }

int main() {
  for (int capability : {70, 75, 80, 86, 87, 89, 90, 100, 103, 107, 110, 120, 121}) {
    auto traits = cuda::arch_traits_for(cuda::compute_capability{capability});
    cudaOccDeviceProp gpu;
    gpu.computeMajor = capability / 10, gpu.computeMinor = capability % 10, gpu.numSms = 1;
    gpu.warpSize = traits.warp_size;
    gpu.maxThreadsPerBlock = traits.max_threads_per_block;
    gpu.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
    gpu.regsPerBlock = traits.max_registers_per_block;
    gpu.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
    gpu.sharedMemPerBlock = traits.max_shared_memory_per_block;
    gpu.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
    gpu.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
    gpu.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
    for (int registers : {8, 32, 33, 40, 41, 65, 80, 97, 128, 129, 168, 169, 255})
      for (int shared : {0, 1, 3072, 6272, 6273, 20000, 49152, 65536, 100000, 160000, 232448, 232449})
        for (int carveout : {-1, 0, 30, 50})
          for (int threads : {1, 32, 64, 96, 100, 256, 416, 768, 1024}) {
            cudaOccFuncAttributes kernel;
            kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.numBlockBarriers = 1;
            kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = shared;
            cudaOccDeviceState state;
            state.carveoutConfig = carveout;
            cudaOccResult result;
            if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, shared)) return 1;
            std::printf("%d,%d,%d,%d,%d,%d,%u\n", capability, registers, shared, carveout, threads,
                        result.activeBlocksPerMultiprocessor, result.limitingFactors);
          }
  }
}
