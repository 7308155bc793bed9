#include "arithmetic.h"

__global__ void square(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = MULTIPLY(x[i], x[i]);
}
