// Small kernels that cover what operators must handle. Each program is one thread, so that the
// same source serves the CPU and the GPU.
#include <stdint.h>

#ifdef __CUDACC__
#define KERNEL __global__
#define PROGRAM static_cast<int>(blockIdx.x)
#else
#include <kiln_cpu.h>
#define KERNEL
#define PROGRAM static_cast<int>(kiln_program_id(0))
#endif

template <typename T>
KERNEL void scale_add(const T* x, const T* y, T* out, T alpha, int n) {
  if (PROGRAM < n) out[PROGRAM] = alpha * x[PROGRAM] + y[PROGRAM];
}

KERNEL void row_sums(const float* x, float* sums, int* seen_stride, int stride, int cols) {
  sums[PROGRAM] = 0;
  for (int col = 0; col < cols; col++) sums[PROGRAM] += x[PROGRAM * stride + col];
  if (PROGRAM == 0) *seen_stride = stride;
}

KERNEL void twice(const float* x, float* out, int stride, int cols) {
  for (int col = 0; col < cols; col++) out[PROGRAM * stride + col] = 2 * x[PROGRAM * stride + col];
}

KERNEL void accumulate(float* total, const float* x, int stride, int cols) {
  for (int col = 0; col < cols; col++) total[PROGRAM * stride + col] += x[col];
}

KERNEL void add_bias(const float* x, float* out, const float* bias, bool has_bias) {
  out[PROGRAM] = x[PROGRAM] + (has_bias ? bias[PROGRAM] : 0);
}

KERNEL void histogram(const int* values, int* counts, int n, int bins) {
  for (int i = 0; i < n; i++) counts[values[i] % bins]++;
}

KERNEL void column_scan(const float* x, float* out, int rows) {
  float sum = 0;
  for (int row = 0; row < rows; row++) out[PROGRAM * rows + row] = sum += x[PROGRAM * rows + row];
}

template <typename Out>
KERNEL void iota(Out* out) {
  out[PROGRAM] = static_cast<Out>(PROGRAM);
}

KERNEL void split(const float* x, float* even, float* odd, bool negate, float add, int8_t times) {
  (PROGRAM % 2 ? odd : even)[PROGRAM / 2] = (negate ? -x[PROGRAM] : x[PROGRAM]) * times + add;
}

KERNEL void blend(const float* x, const float* y, const float* z, float* out, int cols, int xy_row,
                  int xy_col, int z_row, int z_col, int out_row, int out_col) {
  for (int col = 0; col < cols; col++) {
    const int at = PROGRAM * xy_row + col * xy_col;
    out[PROGRAM * out_row + col * out_col] = x[at] - y[at] * z[PROGRAM * z_row + col * z_col];
  }
}

KERNEL void count_calls(const float* x, int* calls, float* out) {
  *out = *x;
  if (calls) ++*calls;
}

struct Line {
  float slope, offset;
};

KERNEL void affine(const float* x, float* out, Line line) {
  out[PROGRAM] = line.slope * x[PROGRAM] + line.offset;
}

// Sets flags[0], then waits some seconds for another thread to set flags[1].
KERNEL void handshake(int* flags) {
  volatile int* shared = flags;
  shared[0] = 1;
  for (int64_t turn = 0; turn < 10000000000 && !shared[1]; turn++) {}
  shared[2] = shared[1];
}
