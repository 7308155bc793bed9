/* The part of CUDA's driver interface that the runtime uses. A constant is named as in cuda.h,
 * after KILN_. Every function of KILN_CUDA_API is in the drivers for CUDA 12.0 and later. */

enum {
  KILN_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  KILN_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  KILN_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  KILN_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
  KILN_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
  KILN_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  KILN_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14,
  KILN_CU_FUNC_CACHE_PREFER_SHARED = 1,
  KILN_CU_LAUNCH_ATTRIBUTE_COOPERATIVE = 2,
  KILN_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
  KILN_CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE = 5,
  KILN_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
  KILN_CU_CLUSTER_SCHEDULING_POLICY_SPREAD = 1,
  KILN_CU_LAUNCH_KERNEL_REQUIRED_BLOCK_DIM = 1,
  KILN_CU_DEV_RESOURCE_TYPE_SM = 1,
  KILN_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4,
  KILN_CU_STREAM_CAPTURE_MODE_RELAXED = 2,
  KILN_CU_STREAM_PER_THREAD = 2,
  KILN_CU_EVENT_DISABLE_TIMING = 2,
  KILN_CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
  KILN_CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
  KILN_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0
};

typedef struct {
  int id, padding;
  unsigned value[16];
} kiln_CUlaunchAttribute;

typedef struct {
  unsigned grid[3], block[3], sharedMemBytes;
  void* hStream;
  kiln_CUlaunchAttribute* attrs;
  unsigned numAttrs;
} kiln_CUlaunchConfig;

typedef struct {
  _Alignas(8) int type;
  unsigned char padding[92];
  unsigned smCount;
  unsigned char rest[44];
} kiln_CUdevResource;

/* Each row: whether the library calls it, its result, its name and its parameters. */
#define KILN_CUDA_API(X)                                                                   \
  X(1, int, cuInit, (unsigned))                                                            \
  X(1, int, cuDriverGetVersion, (int*))                                                    \
  X(1, int, cuGetErrorName, (int, const char**))                                           \
  X(1, int, cuGetErrorString, (int, const char**))                                         \
  X(1, int, cuDeviceGetCount, (int*))                                                      \
  X(1, int, cuDeviceGetName, (char*, int, int))                                            \
  X(1, int, cuDeviceGetAttribute, (int*, int, int))                                        \
  X(1, int, cuDevicePrimaryCtxRetain, (void**, int))                                       \
  X(1, int, cuCtxGetCurrent, (void**))                                                     \
  X(1, int, cuCtxSetCurrent, (void*))                                                      \
  X(1, int, cuCtxPushCurrent_v2, (void*))                                                  \
  X(1, int, cuCtxPopCurrent_v2, (void**))                                                  \
  X(1, int, cuCtxGetDevice, (int*))                                                        \
  X(KILN_USES_SYMBOLS, int, cuCtxGetId, (void*, unsigned long long*))                      \
  X(1, int, cuStreamGetCtx, (void*, void**))                                               \
  X(KILN_USES_SYMBOLS, int, cuStreamIsCapturing, (void*, int*))                            \
  X(KILN_USES_SYMBOLS, int, cuStreamWaitEvent, (void*, void*, unsigned))                   \
  X(1, int, cuThreadExchangeStreamCaptureMode, (int*))                                     \
  X(KILN_USES_SYMBOLS, int, cuEventCreate, (void**, unsigned))                             \
  X(KILN_USES_SYMBOLS, int, cuEventRecord, (void*, void*))                                 \
  X(1, int, cuLibraryLoadData,                                                             \
    (void**, const void*, int*, void**, unsigned, int*, void**, unsigned))                 \
  X(1, int, cuLibraryUnload, (void*))                                                      \
  X(1, int, cuLibraryGetKernel, (void**, void*, const char*))                              \
  X(KILN_USES_SYMBOLS, int, cuLibraryGetGlobal, (uintptr_t*, size_t*, void*, const char*)) \
  X(1, int, cuKernelGetFunction, (void**, void*))                                          \
  X(1, int, cuKernelGetAttribute, (int*, int, void*, int))                                 \
  X(1, int, cuKernelSetAttribute, (int, int, void*, int))                                  \
  X(1, int, cuKernelSetCacheConfig, (void*, int, int))                                     \
  X(1, int, cuLaunchKernelEx, (const kiln_CUlaunchConfig*, void*, void**, void**))         \
  X(KILN_USES_SCRATCH, int, cuDeviceGetMemPool, (void**, int))                             \
  X(KILN_USES_SCRATCH, int, cuMemPoolGetAttribute, (void*, int, void*))                    \
  X(KILN_USES_SCRATCH, int, cuMemPoolSetAttribute, (void*, int, void*))                    \
  X(KILN_USES_SCRATCH, int, cuMemAllocAsync, (uintptr_t*, size_t, void*))                  \
  X(KILN_USES_SCRATCH, int, cuMemFreeAsync, (uintptr_t, void*))                            \
  X(KILN_USES_ZEROED, int, cuMemsetD8Async, (uintptr_t, unsigned char, size_t, void*))     \
  X(KILN_USES_ZEROED, int, cuMemsetD2D8Async,                                              \
    (uintptr_t, size_t, unsigned char, size_t, size_t, void*))                             \
  X(KILN_USES_SYMBOLS, int, cuMemcpyHtoDAsync_v2, (uintptr_t, const void*, size_t, void*)) \
  X(KILN_USES_TENSOR_MAPS, int, cuTensorMapEncodeTiled,                                    \
    (void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*,       \
     const uint32_t*, int, int, int, int))

/* Only in the drivers for CUDA 12.4 and later. */
#define KILN_CUDA_GREEN_CONTEXT_API(X)            \
  X(1, int, cuStreamGetGreenCtx, (void*, void**)) \
  X(1, int, cuCtxFromGreenCtx, (void**, void*))   \
  X(KILN_USES_SM_COUNT, int, cuGreenCtxGetDevResource, (void*, kiln_CUdevResource*, int))
