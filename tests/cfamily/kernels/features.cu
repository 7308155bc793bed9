// One kernel for each feature of CUDA sources whose launch only a GPU can judge.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

struct Affine {
  char shift;
  double scale;
};

__constant__ float taps[4];

namespace {
template <typename Value>
__global__ void affine(const Value* x, float* out, bool negate, Affine by, __half more, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = (negate ? -1 : 1) * (float(x[i]) * by.scale + by.shift + float(more));
}
}  // namespace

static __global__ void filter(const float* x, float* out) {
  float sum = 0;
  for (int tap = 0; tap < 4; ++tap) sum += taps[tap] * x[threadIdx.x + tap];
  out[threadIdx.x] = sum;
}

// More than 48 KiB of dynamic shared memory, beside some static.
__global__ void reverse(const int* x, int* out, int n) {
  extern __shared__ int staged[];
  __shared__ int last[4];
  if (threadIdx.x < 4) last[threadIdx.x] = n - 1;
  for (int i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = staged[last[i % 4] - i];
}

__device__ void note_cluster(int* out) {
  int cluster, rank;
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(cluster));
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  out[blockIdx.x] = 10 * cluster + rank;
}
__global__ void clustered(int* out) { note_cluster(out); }
__global__ void __cluster_dims__(2) own_clusters(int* out) { note_cluster(out); }

struct alignas(64) TensorMap {
  char bytes[128];
};

// Each block copies one tile of 8 rows and 32 columns through TMA.
extern "C" __global__ void tiles(float* out, const __grid_constant__ TensorMap x, int cols) {
  __shared__ alignas(128) float tile[8][32];
  __shared__ alignas(8) unsigned long long barrier;
  const unsigned to = __cvta_generic_to_shared(tile), flag = __cvta_generic_to_shared(&barrier);
  const int col = blockIdx.x * 32, row = blockIdx.y * 8;
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(flag));
    asm volatile("fence.proxy.async.shared::cta;");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 1024;" ::"r"(flag));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(&x), "r"(col), "r"(row), "r"(flag)
        : "memory");
  }
  __syncthreads();
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0;"
      " @!done bra again; }" ::"r"(flag)
      : "memory");
  for (int i = 0; i < 8; ++i) out[(row + i) * cols + col + threadIdx.x] = tile[i][threadIdx.x];
}
