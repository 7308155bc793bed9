// One kernel for each kind of operator. Each runs as one thread, on the CPU or the GPU.
#include <stdint.h>

#ifdef __CUDACC__
#define KERNEL __global__
#else
#define KERNEL
#endif

KERNEL void scale(const float* x, float* out, float alpha, int n) {
  for (int i = 0; i < n; i++) out[i] = alpha * x[i];
}

// Its result changes if `total` aliases `x`.
KERNEL void add_reversed(float* total, const float* x, int n) {
  for (int i = 0; i < n; i++) total[i] += x[n - 1 - i];
}

KERNEL void exchange(float* state, const float* x, float* previous, int n) {
  for (int i = 0; i < n; i++) previous[i] = state[i], state[i] = x[i];
}

KERNEL void count_and_copy(const float* x, int* count, float* out, int n) {
  for (int i = 0; i < n; i++) out[i] = x[i];
  *count = n;
}

KERNEL void add_optional(const float* x, float* out, const float* bias, int n) {
  for (int i = 0; i < n; i++) out[i] = x[i] + (bias ? bias[i] : 0);
}

KERNEL void gather_rows(const float* x, float* out, int stride, int rows, int cols) {
  for (int i = 0; i < rows * cols; i++) out[i] = x[i / cols * stride + i % cols];
}

KERNEL void iota(float* out, int n) {
  for (int i = 0; i < n; i++) out[i] = static_cast<float>(i);
}

KERNEL void swap(int8_t* a, int8_t* b, int rows, int cols, int a_row, int a_col, int b_row,
                 int b_col) {
  for (int i = 0; i < rows * cols; i++) {
    int8_t &left = a[i / cols * a_row + i % cols * a_col];
    int8_t &right = b[i / cols * b_row + i % cols * b_col], old = left;
    left = right;
    right = old;
  }
}

KERNEL void split_bits(uint32_t* out, uint64_t wide, int64_t negative) {
  out[0] = static_cast<uint32_t>(wide >> 32);
  out[1] = static_cast<uint32_t>(wide);
  out[2] = negative < 0;
}

struct Update {
  float* state;
  float digit, unused;
};

// These append a decimal digit to `*state`, so a dropped, merged or reordered call shows.
KERNEL void append_by_struct(Update update) {
  *update.state = 10 * *update.state + update.digit;
}

KERNEL void append_and_return(Update update, float* out) {
  *out = *update.state = 10 * *update.state + update.digit;
}

KERNEL void append_by_address(uint64_t address, float digit) {
  float* state = reinterpret_cast<float*>(address);
  *state = 10 * *state + digit;
}

struct Factor {
  float value;
};

KERNEL void scale_by_struct(const float* x, float* out, Factor factor, int n) {
  for (int i = 0; i < n; i++) out[i] = factor.value * x[i];
}
