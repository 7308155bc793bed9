#include <stdio.h>

#include "demo.h"

int main(void) {
  float x[] = {1, 2, 3}, out[3];
  kiln_status status = demo_scale(kiln_cpu(), x, out, 2.0f, 3);
  if (status != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_status_message(status));
    return 1;
  }
  printf("%g %g %g\n", out[0], out[1], out[2]);
  return 0;
}
