/* Times one small launch through the library and through the driver alone, taking turns. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "layers.h"

/* A batch fits in the driver's queue, so the host never waits for the device. */
enum { ROUNDS = 1001, BATCH = 200, N = 256 };

#define CHECK(call) ((call) ? (fprintf(stderr, "failed: %s\n", #call), exit(1)) : (void)0)

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Arguments: the cubin of the variant that the library takes, its entry and its block size. */
int main(int count, char** arguments) {
  CUcontext context;
  CUstream stream;
  CUmodule module;
  CUfunction function;
  CUdeviceptr memory, unused = 0;
  CHECK(count != 4 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context) || cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(cuMemAlloc(&memory, N * sizeof(float)));
  CHECK(cuModuleLoad(&module, arguments[1]) ||
        cuModuleGetFunction(&function, module, arguments[2]));
  float *x = (float*)memory, alpha = 1;
  int n = N, threads = atoi(arguments[3]);
  for (int round = 0; round < 2 * ROUNDS; round++) {
    /* The order is ours, theirs, theirs, ours. */
    int ours = (round + 1) / 2 % 2 == 0;
    double start = now();
    for (int i = 0; i < BATCH; i++) {
      if (ours) {
        CHECK(layers_scale_add_fp32(kiln_cuda(stream), x, x, x, alpha, n));
      } else {
        void* params[] = {&x, &x, &x, &alpha, &n, &unused, &unused};
        CHECK(cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, params, NULL));
      }
    }
    double seconds = (now() - start) / BATCH;
    CHECK(cuStreamSynchronize(stream));
    printf("%s %g\n", ours ? "ours" : "bare", seconds);
  }
}
