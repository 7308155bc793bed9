// The source of the samples beside it, which the readers' unit tests use:
//   abi8.cubin    nvcc 13.0 -cubin -arch=sm_90a
//   sample.ptx    nvcc 13.0 -ptx -arch=sm_90a
//   abi7.cubin    ptxas 12.8 -arch=sm_90a, from sample.ptx with `.version 8.7`
//   sample.hsaco  clang 19 -x hip --offload-arch=gfx90a --offload-device-only --no-gpu-bundle-output -O3
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

struct Pair { double a; int b; };
struct Large { char bytes[5000]; };
__constant__ float table[16];

extern "C" __global__ void __launch_bounds__(128) mixed(float* x, int n, char c, Pair pair, float f) {
  __shared__ float tile[33];
  tile[threadIdx.x] = x[n];
  __syncthreads();
  x[0] = tile[n] + c + pair.b + table[n] + f + blockDim.x;
}

extern "C" __global__ void large(float* x, Large large, int n) { x[0] = large.bytes[7] + n; }
