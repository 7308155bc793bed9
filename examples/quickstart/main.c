/* Calls the quickstart's kernels: on the CPU, and on the GPU if there is one. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "quickstart.h"

enum { N = 4 };

typedef struct {
  float x[N], y[N], out[N];
} arrays;

static const arrays inputs = {.x = {-2, -1, 1, 2}, .y = {10, 20, 30, 40}};

static void check(kiln_status status) {
  if (status == KILN_OK) return;
  fprintf(stderr, "%s\n", kiln_status_message(status));
  exit(1);
}

static void show(const char* what, const float* out) {
  printf("%-16s%8.3f%8.3f%8.3f%8.3f\n", what, out[0], out[1], out[2], out[3]);
}

/* Your program gets its buffers from CUDA as usual. This one looks up the few driver calls that it
   needs, so that it builds with no toolkit and starts with no GPU. */
static int (*synchronize)(void);

static arrays* allocate_for_gpu(void) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) return NULL;
  int (*init)(unsigned) = dlsym(driver, "cuInit");
  int (*retain_context)(void**, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
  int (*set_context)(void*) = dlsym(driver, "cuCtxSetCurrent");
  int (*allocate_pinned)(void**, size_t) = dlsym(driver, "cuMemAllocHost_v2");
  synchronize = dlsym(driver, "cuCtxSynchronize");
  void *context, *memory;
  if (init(0) || retain_context(&context, 0) || set_context(context)) return NULL;
  return allocate_pinned(&memory, sizeof inputs) ? NULL : memcpy(memory, &inputs, sizeof inputs);
}

static void finish_and_show(const char* what, const float* out) {
  if (synchronize() != 0) {
    fprintf(stderr, "%s failed\n", what);
    exit(1);
  }
  show(what, out);
}

int main(void) {
  arrays cpu = inputs;
  check(quickstart_scale_add(kiln_cpu(), cpu.x, cpu.y, cpu.out, 0.5f, N));
  show("CPU scale_add", cpu.out);

  arrays* gpu = allocate_for_gpu();
  if (!gpu) {
    puts("There is no GPU here, so the GPU kernels were built but not run.");
    return 0;
  }
  const kiln_queue queue = kiln_cuda(NULL);
  check(quickstart_scale_add(queue, gpu->x, gpu->y, gpu->out, 0.5f, N));
  finish_and_show("GPU scale_add", gpu->out);
  check(quickstart_softmax_fp32(queue, gpu->x, gpu->out, N, 1));
  finish_and_show("GPU softmax", gpu->out);
  check(quickstart_relu_fp32(queue, gpu->x, gpu->out, N));
  finish_and_show("GPU relu", gpu->out);
  return 0;
}
