/* A stand-in for libcuda.so.1. Device memory is host memory, everything happens at once, and a
 * launch is checked as the driver would check it, then recorded and not run. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

enum { MAX_CONTEXTS = 4096, DEFAULT_SHARED = 48 * 1024, SM_COUNT = 132 };

struct CUctx_st {
  int device;
  bool destroyed;
  unsigned green_sm_count; /* 0 unless it is a green context, which is its own CUgreenCtx */
};
struct CUstream_st {
  CUcontext context;
  bool capturing, is_green;
};
struct CUmemPoolHandle_st {
  cuuint64_t threshold;
};
struct CUevent_st {
  CUcontext context;
  double time;
};

static device_spec specs[MAX_DEVICES];
static int arches[MAX_DEVICES], device_count, captures, driver_version = CUDA_VERSION;
/* The first are the primary ones. None is used twice, so a stale handle is always caught. */
static struct CUctx_st contexts[MAX_CONTEXTS];
static int context_count = MAX_DEVICES;
static bool initialized;
static _Thread_local CUcontext stack[16];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;

#define NEED(condition, error) \
  if (!(condition)) return CUDA_ERROR_##error
#define ENTER()                                                           \
  NEED(__atomic_load_n(&initialized, __ATOMIC_RELAXED), NOT_INITIALIZED); \
  NEED(!planted(__func__), UNKNOWN)
#define IN_CONTEXT(context)       \
  ENTER();                        \
  NEED(context, INVALID_CONTEXT); \
  NEED(!(context)->destroyed, CONTEXT_IS_DESTROYED)
#define ON_DEVICE(device) \
  ENTER();                \
  NEED((device) >= 0 && (device) < device_count, INVALID_DEVICE)

__attribute__((constructor)) static void find_devices(void) {
  device_count = read_devices("STAND_IN_CUDA", specs);
  const char* version = getenv("STAND_IN_CUDA_VERSION");
  if (version) driver_version = atoi(version);
  for (int i = 0; i < device_count; i++) {
    arches[i] = (int)(atof(specs[i].arch) * 10 + 0.5);
    contexts[i].device = i;
  }
}

static CUcontext current(void) {
  return depth ? stack[depth - 1] : NULL;
}

static bool is_default(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

static CUcontext context_of(CUstream stream) {
  return is_default(stream) ? current() : stream->context;
}

static int shared_limit(int device) {
  int arch = arches[device];
  return 1024 * (arch == 80 ? 163 : arch == 90 || arch / 10 == 10 ? 227 : arch > 80 ? 99 : 64);
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(code) \
  if (error == code) return *name = #code, CUDA_SUCCESS
  NAME(CUDA_ERROR_INVALID_VALUE);
  NAME(CUDA_ERROR_NO_DEVICE);
  NAME(CUDA_ERROR_INVALID_IMAGE);
  NAME(CUDA_ERROR_INVALID_CONTEXT);
  NAME(CUDA_ERROR_INVALID_HANDLE);
  NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED);
  NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
  NAME(CUDA_ERROR_NOT_FOUND);
  NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  *name = "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error ? "refused by the stand-in driver" : "no error";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  NEED(!flags, INVALID_VALUE);
  NEED(device_count, NO_DEVICE);
  __atomic_store_n(&initialized, true, __ATOMIC_RELAXED);
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = driver_version;
  return CUDA_SUCCESS;
}

/* Devices */

CUresult cuDeviceGetCount(int* count) {
  ENTER();
  *count = device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ON_DEVICE(ordinal);
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  ON_DEVICE(device);
  snprintf(name, (size_t)size, "%s", specs[device].name);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  ON_DEVICE(device);
#define ANSWER(name, answer) \
  if (attribute == CU_DEVICE_ATTRIBUTE_##name) return *value = (answer), CUDA_SUCCESS
  ANSWER(COMPUTE_CAPABILITY_MAJOR, arches[device] / 10);
  ANSWER(COMPUTE_CAPABILITY_MINOR, arches[device] % 10);
  ANSWER(MULTIPROCESSOR_COUNT, SM_COUNT);
  ANSWER(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_limit(device));
  ANSWER(L2_CACHE_SIZE, 1 << 20);
  ANSWER(MEMORY_POOLS_SUPPORTED, 1);
  return CUDA_ERROR_INVALID_VALUE;
}

/* Contexts */

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  ON_DEVICE(device);
  *context = &contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ON_DEVICE(device);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  IN_CONTEXT(context);
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  NEED(depth, INVALID_CONTEXT);
  if (context) *context = current();
  depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* params, unsigned flags,
                     CUdevice device) {
  ON_DEVICE(device);
  NEED(!params && !flags, INVALID_VALUE);
  *context = &contexts[__atomic_fetch_add(&context_count, 1, __ATOMIC_RELAXED)];
  (*context)->device = device;
  return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context) {
  IN_CONTEXT(context);
  context->destroyed = true;
  if (current() == context) depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER();
  if (depth) depth--;
  return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  ENTER();
  *context = current();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  IN_CONTEXT(current());
  *device = current()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  if (!context) context = current();
  IN_CONTEXT(context);
  *id = (unsigned long long)(context - contexts);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  IN_CONTEXT(current());
  return CUDA_SUCCESS;
}

/* Green contexts, on device 0. A resource descriptor is the number of its multiprocessors. */

static CUresult describe_sms(CUdevResource* resource, CUdevResourceType type, unsigned count) {
  NEED(driver_version >= 12040, NOT_SUPPORTED);
  NEED(type == CU_DEV_RESOURCE_TYPE_SM, INVALID_RESOURCE_TYPE);
  *resource = (CUdevResource){.type = type, .sm.smCount = count};
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource, CUdevResourceType type) {
  ON_DEVICE(device);
  return describe_sms(resource, type, SM_COUNT);
}

CUresult cuGreenCtxGetDevResource(CUgreenCtx green, CUdevResource* resource,
                                  CUdevResourceType type) {
  IN_CONTEXT((CUcontext)green);
  return describe_sms(resource, type, ((CUcontext)green)->green_sm_count);
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* group_count,
                                     const CUdevResource* input, CUdevResource* remainder,
                                     unsigned flags, unsigned count) {
  NEED(*group_count == 1 && !flags && count <= input->sm.smCount, INVALID_VALUE);
  if (remainder) describe_sms(remainder, input->type, input->sm.smCount - count);
  return describe_sms(groups, input->type, count);
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* descriptor, CUdevResource* resources,
                                   unsigned count) {
  NEED(count == 1, INVALID_VALUE);
  *descriptor = (CUdevResourceDesc)(size_t)resources->sm.smCount;
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc descriptor, CUdevice device,
                          unsigned flags) {
  ON_DEVICE(device);
  NEED(flags == CU_GREEN_CTX_DEFAULT_STREAM, INVALID_VALUE);
  CUcontext context = &contexts[__atomic_fetch_add(&context_count, 1, __ATOMIC_RELAXED)];
  *context = (struct CUctx_st){.device = device, .green_sm_count = (unsigned)(size_t)descriptor};
  *green = (CUgreenCtx)context;
  return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  IN_CONTEXT((CUcontext)green);
  *context = (CUcontext)green;
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx green, unsigned flags, int priority) {
  NEED(flags == CU_STREAM_NON_BLOCKING && !priority, INVALID_VALUE);
  *stream = calloc(1, sizeof **stream);
  **stream = (struct CUstream_st){.context = (CUcontext)green, .is_green = true};
  return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  /* An older driver has no such symbol. */
  if (driver_version < 12040) abort();
  IN_CONTEXT(context_of(stream));
  *green = context_of(stream)->green_sm_count ? (CUgreenCtx)context_of(stream) : NULL;
  return CUDA_SUCCESS;
}

/* Streams and events */

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  IN_CONTEXT(current());
  NEED(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
  *stream = calloc(1, sizeof **stream);
  (*stream)->context = current();
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  free(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  IN_CONTEXT(context_of(stream));
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  IN_CONTEXT(context_of(stream));
  NEED(driver_version >= 13000 || is_default(stream) || !stream->is_green, NOT_SUPPORTED);
  *context = context_of(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  NEED(!is_default(stream) && mode == CU_STREAM_CAPTURE_MODE_GLOBAL, INVALID_VALUE);
  stream->capturing = true;
  captures++;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  stream->capturing = false;
  captures--;
  *graph = NULL;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  IN_CONTEXT(context_of(stream));
  bool active = !is_default(stream) && stream->capturing;
  *status = active ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  CUstreamCaptureMode before = capture_mode;
  capture_mode = *mode;
  *mode = before;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  IN_CONTEXT(current());
  NEED(flags < 8, INVALID_VALUE);
  *event = calloc(1, sizeof **event);
  (*event)->context = current();
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  free(event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT(event->context);
  NEED(event->context == context_of(stream), INVALID_HANDLE);
  event->time = now_in_ms();
  record("signal", "\"event\": %zu, \"stream\": %zu", (size_t)event, (size_t)stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  IN_CONTEXT(event->context);
  NEED(!flags, INVALID_VALUE);
  record("wait", "\"event\": %zu, \"stream\": %zu", (size_t)event, (size_t)stream);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  IN_CONTEXT(event->context);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) {
  *ms = (float)(end->time - start->time);
  return CUDA_SUCCESS;
}

/* What programs built for CUDA 12 call. */
CUresult elapsed_time_12(float* ms, CUevent start, CUevent end) __asm__("cuEventElapsedTime");
CUresult elapsed_time_12(float* ms, CUevent start, CUevent end) {
  return cuEventElapsedTime(ms, start, end);
}

/* Memory */

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t size) {
  IN_CONTEXT(current());
  NEED(size, INVALID_VALUE);
  *pointer = (CUdeviceptr)device_memory(size);
  return *pointer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr pointer) {
  free((void*)pointer);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  static struct CUmemPoolHandle_st pools[MAX_DEVICES];
  ON_DEVICE(device);
  *pool = &pools[device];
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  NEED(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE);
  *(cuuint64_t*)value = pool->threshold;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  NEED(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, INVALID_VALUE);
  pool->threshold = *(cuuint64_t*)value;
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr* pointer, size_t size, CUstream stream) {
  IN_CONTEXT(context_of(stream));
  CUresult result = cuMemAlloc(pointer, size);
  if (!result) record("allocate", "\"pointer\": %llu, \"size\": %zu", *pointer, size);
  return result;
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  IN_CONTEXT(context_of(stream));
  record("free", "\"pointer\": %llu", pointer);
  return cuMemFree(pointer);
}

static CUresult copy(const char* call, void* to, const void* from, size_t size, CUstream stream) {
  IN_CONTEXT(context_of(stream));
  NEED(!planted(call), UNKNOWN);
  if (size) memmove(to, from, size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return copy(__func__, (void*)to, from, size, NULL);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return copy(__func__, to, (void*)from, size, NULL);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  char* hex = to_hex(from, size < 256 ? size : 256);
  record("copy", "\"size\": %zu, \"bytes\": \"%s\"", size, hex);
  free(hex);
  return copy(__func__, (void*)to, from, size, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(__func__, to, (void*)from, size, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(__func__, (void*)to, (void*)from, size, stream);
}

CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width,
                           size_t height, CUstream stream) {
  IN_CONTEXT(context_of(stream));
  NEED(pitch >= width, INVALID_VALUE);
  for (size_t row = 0; row < height; row++) memset((char*)to + row * pitch, value, width);
  record("clear", "\"width\": %zu, \"height\": %zu", width, height);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  return cuMemsetD2D8Async(to, size, value, size, 1, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size) {
  return cuMemsetD8Async(to, value, size, NULL);
}

/* Images and launches */

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* jit_options,
                           void** jit_values, unsigned jit_count, CUlibraryOption* options,
                           void** values, unsigned count) {
  ENTER();
  NEED(!jit_options && !jit_values && !jit_count && !options && !values && !count, INVALID_VALUE);
  NEED(!captures || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED, STREAM_CAPTURE_UNSUPPORTED);
  image* opened = image_open(code);
  NEED(opened && opened->kind != HSACO, INVALID_IMAGE);
  NEED(opened->minimum_driver <= driver_version, INVALID_IMAGE);
  *library = (CUlibrary)opened;
  record("load", "\"arch\": %d, \"size\": %zu", opened->arch, opened->size);
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
  record("unload", "\"size\": %zu", ((image*)library)->size);
  image_close((image*)library);
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* found, CUlibrary library, const char* name) {
  ENTER();
  *found = (CUkernel)image_kernel((image*)library, name);
  return *found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLibraryGetGlobal(CUdeviceptr* pointer, size_t* size, CUlibrary library,
                            const char* name) {
  IN_CONTEXT(current());
  *pointer = (CUdeviceptr)image_variable((image*)library, name, size);
  return *pointer ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static bool runs_on(const kernel* function, int device) {
  const image* code = function->image;
  bool is_orin = code->arch == 87 || (arches[device] == 87 && driver_version < 13020);
  if (is_orin && code->kind == CUBIN) return code->arch == arches[device];
  return code->arch <= arches[device] &&
         (code->kind == PTX || code->arch / 10 == arches[device] / 10);
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  IN_CONTEXT(current());
  NEED(runs_on((kernel*)handle, current()->device), NO_BINARY_FOR_GPU);
  *function = (CUfunction)handle;
  return CUDA_SUCCESS;
}

CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel handle,
                              CUdevice device) {
  ON_DEVICE(device);
  NEED(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, INVALID_VALUE);
  *value = ((kernel*)handle)->static_shared;
  return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel handle,
                              CUdevice device) {
  ON_DEVICE(device);
  kernel* function = (kernel*)handle;
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    function->wide_clusters[device] = value;
    return CUDA_SUCCESS;
  }
  NEED(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, INVALID_VALUE);
  NEED(value + function->static_shared <= shared_limit(device), INVALID_VALUE);
  function->dynamic_limit[device] = value;
  return CUDA_SUCCESS;
}

CUresult cuKernelSetCacheConfig(CUkernel handle, CUfunc_cache config, CUdevice device) {
  ON_DEVICE(device);
  NEED(handle && config <= CU_FUNC_CACHE_PREFER_EQUAL, INVALID_VALUE);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction handle, void** params,
                          void** extra) {
  CUcontext context = context_of(config->hStream);
  IN_CONTEXT(context);
  const kernel* function = (const kernel*)handle;
  int device = context->device;
  NEED(runs_on(function, device), NO_BINARY_FOR_GPU);
  NEED(!extra, NOT_SUPPORTED);
  unsigned grid[] = {config->gridDimX, config->gridDimY, config->gridDimZ};
  unsigned block[] = {config->blockDimX, config->blockDimY, config->blockDimZ};
  unsigned cluster[] = {1, 1, 1};
  int cooperative = 0, dependent = 0;
  for (unsigned i = 0; i < config->numAttrs; i++) {
    CUlaunchAttributeID id = config->attrs[i].id;
    CUlaunchAttributeValue value = config->attrs[i].value;
    if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) cooperative = value.cooperative;
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      dependent = value.programmaticStreamSerializationAllowed;
    }
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      memcpy(cluster, &value.clusterDim, sizeof cluster);
  }
  if (function->cluster[0]) {
    bool is_unset = cluster[0] * cluster[1] * cluster[2] == 1;
    NEED(is_unset || !memcmp(cluster, function->cluster, sizeof cluster), INVALID_CLUSTER_SIZE);
    memcpy(cluster, function->cluster, sizeof cluster);
  }
  /* The record then has the sizes that the kernel would see. */
  if (function->blocks_are_clusters) {
    NEED(block[0] == CU_LAUNCH_KERNEL_REQUIRED_BLOCK_DIM, INVALID_VALUE);
    NEED(block[1] == 1 && block[2] == 1, INVALID_VALUE);
    memcpy(block, function->block, sizeof block);
    for (int axis = 0; axis < 3; axis++) grid[axis] *= cluster[axis];
  }
  for (int axis = 0; axis < 3; axis++) {
    NEED(grid[axis] >= 1 && grid[axis] <= (axis ? 65535 : INT32_MAX), INVALID_VALUE);
    NEED(block[axis] >= 1 && block[axis] <= (axis == 2 ? 64 : 1024), INVALID_VALUE);
    NEED(grid[axis] % cluster[axis] == 0, INVALID_CLUSTER_SIZE);
  }
  NEED(block[0] * block[1] * block[2] <= 1024, INVALID_VALUE);
  NEED(cluster[0] * cluster[1] * cluster[2] <= 8 || function->wide_clusters[device],
       INVALID_CLUSTER_SIZE);
  int raised = function->dynamic_limit[device];
  int limit = raised ? raised : DEFAULT_SHARED - function->static_shared;
  NEED(config->sharedMemBytes <= (unsigned)limit, INVALID_VALUE);
  if (!recording()) return CUDA_SUCCESS;
  char more[160];
  snprintf(more, sizeof more,
           ", \"context\": %td, \"cluster\": [%u, %u, %u], \"cooperative\": %d, \"dependent\": %d",
           context - contexts, cluster[0], cluster[1], cluster[2], cooperative, dependent);
  record_launch(function, device, grid, block, config->sharedMemBytes, config->hStream, params,
                more);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void** params, void** extra) {
  ENTER();
  CUlaunchConfig config = {grid_x,  grid_y, grid_z, block_x, block_y,
                           block_z, shared, stream, NULL,    0};
  return cuLaunchKernelEx(&config, function, params, extra);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* shape, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  IN_CONTEXT(current());
  NEED((size_t)map % 64 == 0 && (size_t)address % 16 == 0 && rank >= 1 && rank <= 5, INVALID_VALUE);
  NEED(!interleave && !fill && promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, INVALID_VALUE);
  char axes[512] = "";
  for (cuuint32_t i = 0; i < rank; i++) {
    cuuint64_t stride = i ? strides[i - 1] : 0;
    NEED(shape[i] && box[i] && box[i] <= 256 && steps[i] == 1 && stride % 16 == 0, INVALID_VALUE);
    sprintf(axes + strlen(axes), "%s{\"size\": %zu, \"stride\": %zu, \"box\": %u}", i ? ", " : "",
            (size_t)shape[i], (size_t)stride, box[i]);
  }
  /* A launch then shows whose map a parameter is. */
  memset(map, 0xee, sizeof *map);
  memcpy(map, &address, sizeof address);
  record("tensor_map", "\"type\": %d, \"swizzle\": %d, \"address\": %zu, \"axes\": [%s]", type,
         swizzle, (size_t)address, axes);
  return CUDA_SUCCESS;
}
