#include <kiln_cpu.h>
#include <stdint.h>

/* Runs once for each program of the grid. BLOCK comes from the manifest. */
void scale_add(const float* x, const float* y, float* out, float alpha, int32_t n) {
  const int64_t first = (int64_t)kiln_program_id(0) * BLOCK;
  for (int64_t i = first; i < first + BLOCK && i < n; ++i) out[i] = alpha * x[i] + y[i];
}
