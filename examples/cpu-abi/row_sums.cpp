#include <kiln_cpu.h>

template <typename Value>
void row_sums(const Value* x, float* out, int cols) {
  const int64_t row = kiln_program_id(0);
  float sum = 0;
  for (int col = 0; col < cols; ++col) sum += x[row * cols + col];
  out[row] = sum;
}
