// A training program as people write one: kernels, their launchers and `main` in one file.
#include <assert.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>

#include <type_traits>

namespace cg = cooperative_groups;

#ifdef ENABLE_BF16
typedef __nv_bfloat16 floatX;
#else
typedef float floatX;
#endif

#define WARP_SIZE 32U
#define CHECK(call) check((call), __FILE__, __LINE__)

inline void check(cudaError_t status, const char* file, int line) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s:%d: %s\n", file, line, cudaGetErrorString(status));
  exit(EXIT_FAILURE);
}

cudaStream_t main_stream;

template <class Element> struct alignas(16) Packed128 {
  static constexpr size_t size = sizeof(int4) / sizeof(Element);
  Element lanes[size];
  __device__ Element& operator[](int lane) { return lanes[lane]; }
};
typedef Packed128<floatX> x128;

template <class Element> __device__ Packed128<Element> load128(const Element* from) {
  int4 bits = __ldcs(reinterpret_cast<const int4*>(from));
  Packed128<Element> packed;
  memcpy(&packed, &bits, sizeof bits);
  return packed;
}

__global__ void residual(floatX* __restrict__ out, const floatX* __restrict__ skip, size_t N) {
  size_t at = (blockIdx.x * (size_t)blockDim.x + threadIdx.x) * x128::size;
  if (at >= N) return;
  x128 sum = load128(out + at), added = load128(skip + at);
  for (int k = 0; k < x128::size; ++k) sum[k] = (floatX)((float)sum[k] + (float)added[k]);
  *reinterpret_cast<x128*>(out + at) = sum;
}

static __global__ void __launch_bounds__(512, 2)
    row_mean(float* __restrict__ mean, const floatX* const __restrict__ inp, int B, int T, int C) {
  assert(blockDim.x % WARP_SIZE == 0);
  auto warp = cg::tiled_partition<WARP_SIZE>(cg::this_thread_block());
  int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
  if (row >= B * T) return;
  float sum = 0;
  for (int i = warp.thread_rank(); i < C; i += warp.size()) sum += (float)inp[row * C + i];
  sum = cg::reduce(warp, sum, cg::plus<float>{});
  if (warp.thread_rank() == 0) mean[row] = sum / C;
}

template <typename Param, bool Decay = true>
__global__ void step(Param* params, const floatX* grads, ptrdiff_t stride, float rate,
                     std::bool_constant<Decay>) {
  ptrdiff_t at = blockIdx.x * stride + threadIdx.x;
  params[at] = (float)params[at] * (Decay ? 0.99f : 1.0f) - rate * (float)grads[at];
}

__global__ void fill(float* out, float value, size_t N) {
  if (threadIdx.x < N) out[threadIdx.x] = value;
}
__global__ void fill(__nv_bfloat16* out, float value, size_t N) {
  if (threadIdx.x < N) out[threadIdx.x] = __float2bfloat16(value);
}
__global__ void fill(floatX* out, x128 pattern, size_t N) {
  if (threadIdx.x < N) out[threadIdx.x] = pattern[threadIdx.x % x128::size];
}

// A launcher that shares its kernel's name.
void residual(floatX* out, const floatX* skip, size_t N, cudaStream_t stream) {
  residual<<<(N / x128::size + 255) / 256, 256, 0, stream>>>(out, skip, N);
  CHECK(cudaGetLastError());
}

int main() {
  floatX* data;
  CHECK(cudaMalloc(&data, 256 * sizeof(floatX)));
  fill<<<1, 256>>>(data, 1.0f, 256);
  residual(data, data, 256, main_stream);
  step<<<1, 256>>>(data, data, 256, 0.1f, std::false_type{});
  CHECK(cudaDeviceSynchronize());
  printf("done\n");
}
