#include <kiln_cpu.h>

void iota(int* out, int n) {
  int first = kiln_program_id(0) * BLOCK;
  for (int i = first; i < first + BLOCK && i < n; i++) out[i] = i;
}
