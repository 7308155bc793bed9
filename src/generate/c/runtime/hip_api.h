/* The part of HIP's interface that the runtime uses. A constant is named as in
 * hip_runtime_api.h, after KILN_. Every function here is in ROCm 5.2 and later. */

enum {
  KILN_hipDeviceAttributeMultiprocessorCount = 63,
  KILN_hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
  KILN_hipStreamCaptureModeRelaxed = 2,
  KILN_hipStreamPerThread = 2,
  KILN_hipEventDisableTiming = 2
};

/* Room for any version of hipDeviceProp_t. They all start with the name. */
typedef struct {
  _Alignas(16) char name[256];
  char rest[8192];
} kiln_hipDeviceProp_t;

/* Each row: whether the library calls it, its result, its name and its parameters. */
#define KILN_HIP_API(X)                                                                          \
  X(1, const char*, hipGetErrorName, (int))                                                      \
  X(1, int, hipGetDeviceCount, (int*))                                                           \
  X(1, int, hipGetDevice, (int*))                                                                \
  X(1, int, hipSetDevice, (int))                                                                 \
  X(1, int, hipGetDeviceProperties, (kiln_hipDeviceProp_t*, int))                                \
  X(1, int, hipDeviceGetAttribute, (int*, int, int))                                             \
  X(1, int, hipGetStreamDeviceId, (void*))                                                       \
  X(KILN_USES_SYMBOLS, int, hipStreamIsCapturing, (void*, int*))                                 \
  X(KILN_USES_SYMBOLS, int, hipStreamWaitEvent, (void*, void*, unsigned))                        \
  X(1, int, hipThreadExchangeStreamCaptureMode, (int*))                                          \
  X(KILN_USES_SYMBOLS, int, hipEventCreateWithFlags, (void**, unsigned))                         \
  X(KILN_USES_SYMBOLS, int, hipEventRecord, (void*, void*))                                      \
  X(1, int, hipModuleLoadData, (void**, const void*))                                            \
  X(1, int, hipModuleUnload, (void*))                                                            \
  X(1, int, hipModuleGetFunction, (void**, void*, const char*))                                  \
  X(KILN_USES_SYMBOLS, int, hipModuleGetGlobal, (void**, size_t*, void*, const char*))           \
  X(1, int, hipModuleLaunchKernel,                                                               \
    (void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, \
     void**))                                                                                    \
  X(KILN_USES_SCRATCH, int, hipMallocAsync, (void**, size_t, void*))                             \
  X(KILN_USES_SCRATCH, int, hipFreeAsync, (void*, void*))                                        \
  X(KILN_USES_ZEROED, int, hipMemsetAsync, (void*, int, size_t, void*))                          \
  X(KILN_USES_ZEROED, int, hipMemset2DAsync, (void*, size_t, int, size_t, size_t, void*))        \
  X(KILN_USES_SYMBOLS, int, hipMemcpyHtoDAsync, (void*, const void*, size_t, void*))

/* Only in ROCm 5.5 and later. */
#define KILN_HIP_COOPERATIVE_API(X)           \
  X(1, int, hipModuleLaunchCooperativeKernel, \
    (void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**))
