#include <kiln_cpu.h>
#include <math.h>
#include <stddef.h>

void rms_norm(const float* x, const float* weight, float* out, int x_stride, int cols, float eps) {
  const size_t row = kiln_program_id(0);
  x += row * x_stride;
  float squares = 0;
  for (int col = 0; col < cols; col++) squares += x[col] * x[col];
  const float scale = 1 / sqrtf(squares / cols + eps);
  for (int col = 0; col < cols; col++) out[row * cols + col] = x[col] * scale * weight[col];
}
