#include <cstdio>

#include "demo.h"

int main() {
  float* x;
  if (cudaError_t error = cudaMallocManaged(&x, 9 * sizeof(float))) {
    fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return 1;
  }
  float *scaled = x + 3, *squared = x + 6;
  for (int i = 0; i < 3; i++) x[i] = i + 1;

  kiln_queue queue = kiln_cuda(nullptr);
  kiln_status status = demo_scale(queue, x, scaled, 2.0f, 3);
  if (status == KILN_OK) status = demo_square(queue, scaled, squared, 3);
  if (status != KILN_OK) {
    fprintf(stderr, "%s\n", kiln_status_message(status));
    return 1;
  }
  cudaDeviceSynchronize();
  printf("%g %g %g\n", squared[0], squared[1], squared[2]);
}
