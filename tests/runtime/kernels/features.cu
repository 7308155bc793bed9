// One small kernel for each thing that the launcher does.
#include <stdint.h>
#ifdef __HIP__
#include <hip/hip_runtime.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

__global__ void fill(int32_t* out, int32_t value, int32_t n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = value;
}

__global__ void nothing() {}

__global__ void staged(int32_t* out, int32_t bytes) {
  __shared__ volatile int32_t fixed[4];
  extern __shared__ volatile int32_t dynamic[];
  fixed[threadIdx.x % 4] = 1;
  dynamic[bytes / 4 - 1] = bytes;
  __syncthreads();
  *out = dynamic[bytes / 4 - 1] + fixed[bytes % 4];
}

__global__ void count(int32_t* out, int32_t row_stride) {
  atomicAdd(&out[blockIdx.x * row_stride + threadIdx.x], 1);
}

__constant__ int32_t table[4];

__global__ void look_up(int32_t* out) {
  // Long enough for another stream's copy to arrive, if nothing held it back.
  for (long long start = clock64(); clock64() - start < 200000;) {
  }
  out[threadIdx.x] = ((const volatile int32_t*)table)[threadIdx.x];
}

struct Affine {
  int64_t scale;
  int32_t shift, unused[3];
};

__global__ void affine(int64_t* out, bool flag, Affine by, int64_t x) {
  *out = flag ? by.scale * x + by.shift : 0;
}

#ifndef __HIP__
__global__ void scalars(double* out, float a, __half h, int32_t i, __nv_bfloat16 b, int32_t j,
                        bool flag, int64_t big) {
  double all[] = {a, __half2float(h), (double)i, __bfloat162float(b), (double)j, (double)flag,
                  (double)big};
  for (int k = 0; k < 7; k++) out[k] = all[k];
}

#if __CUDA_ARCH__ >= 900
__global__ void clustered(int32_t* out) {
  unsigned size, rank;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size));
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  out[blockIdx.x] = 100 * size + rank;
}

// The driver gives only a cooperative launch the memory that a grid synchronizes through.
__global__ void cooperative(int32_t* out) {
  unsigned high, low;
  asm("mov.u32 %0, %%envreg1;" : "=r"(high));
  asm("mov.u32 %0, %%envreg2;" : "=r"(low));
  *out = high || low;
}

__global__ void dependent(int32_t* out) {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  *out += 1;
}
#endif
#endif
