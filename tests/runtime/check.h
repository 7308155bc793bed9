/* What the test programs share. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                    \
  do {                                                      \
    if (condition) break;                                   \
    fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
    _Exit(1);                                               \
  } while (0)

#define OK(call)                                                                 \
  do {                                                                           \
    kiln_status status = (call);                                                 \
    if (status != KILN_OK) fprintf(stderr, "%s\n", kiln_status_message(status)); \
    CHECK(status == KILN_OK && #call);                                           \
  } while (0)

/* Prints the message, for the test to read. */
#define FAILS(code, call)                                          \
  do {                                                             \
    kiln_status status = (call);                                   \
    puts(kiln_status_message(status));                             \
    fflush(stdout);                                                \
    CHECK(kiln_status_code(status) == KILN_ERROR_##code && #call); \
  } while (0)

static inline void in_threads(size_t count, void* (*work)(void*)) {
  pthread_t threads[16];
  for (size_t i = 0; i < count; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void*)i));
  for (size_t i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

#ifdef WITH_CUDA
#include <cuda.h>

#define CU(call)                                               \
  do {                                                         \
    CUresult result = (call);                                  \
    if (result) fprintf(stderr, "CUresult %d\n", (int)result); \
    CHECK(!result && #call);                                   \
  } while (0)

/* Only a real driver runs kernels. */
#define ON_GPU(condition) CHECK(!REAL_DRIVER || (condition))

static inline CUcontext new_context(int device) {
  CUcontext context;
  CU(cuInit(0));
  CU(cuCtxCreate(&context, NULL, 0, device));
  return context;
}

static inline CUstream new_stream(void) {
  CUstream stream;
  CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

static inline void* upload(const void* host, size_t size) {
  CUdeviceptr memory;
  CU(cuMemAlloc(&memory, size));
  CU(cuMemcpyHtoD(memory, host, size));
  CU(cuCtxSynchronize());
  return (void*)memory;
}

static inline void download(void* host, void* device, size_t size) {
  CU(cuCtxSynchronize());
  CU(cuMemcpyDtoH(host, (CUdeviceptr)device, size));
}

#define UPLOAD(array) upload(array, sizeof array)
#define DOWNLOAD(array, device) download(array, device, sizeof array)
#endif

#ifdef WITH_HIP
#include <hip/hip_runtime_api.h>
#endif
