#include <kiln_cpu.h>
#include <stdint.h>

void saxpy(float a, const float* x, float* y, int32_t n) {
  int64_t first = (int64_t)kiln_program_id(0) * BLOCK;
  for (int64_t i = first; i < first + BLOCK && i < n; i++) y[i] += a * x[i];
}
