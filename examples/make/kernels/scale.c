#include <kiln_cpu.h>

#include "arithmetic.h"

void scale(const float* x, float* out, float factor, int n) {
  int first = kiln_program_id(0) * BLOCK;
  for (int i = first; i < first + BLOCK && i < n; i++) out[i] = MULTIPLY(x[i], factor);
}
