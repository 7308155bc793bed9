/* A stand-in for libamdhip64.so, which behaves as cuda.c does. */
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder.h"

enum { SHARED_LIMIT = 64 * 1024 };

struct ihipStream_t {
  int device;
};
struct ihipEvent_t {
  int device;
  double time;
};

static device_spec specs[MAX_DEVICES];
static int device_count;
static _Thread_local int current;

#define NEED(condition, error) \
  if (!(condition)) return hipError##error
#define ENTER()                 \
  NEED(device_count, NoDevice); \
  NEED(!planted(__func__), Unknown)
#define ON_DEVICE(device) \
  ENTER();                \
  NEED((device) >= 0 && (device) < device_count, InvalidDevice)

__attribute__((constructor)) static void find_devices(void) {
  device_count = read_devices("STAND_IN_HIP", specs);
}

const char* hipGetErrorName(hipError_t error) {
#define NAME(code) \
  if (error == code) return #code
  NAME(hipErrorInvalidValue);
  NAME(hipErrorNoDevice);
  NAME(hipErrorInvalidDevice);
  NAME(hipErrorInvalidImage);
  NAME(hipErrorNoBinaryForGpu);
  NAME(hipErrorNotFound);
  return "hipErrorUnknown";
}

const char* hipGetErrorString(hipError_t error) {
  return hipGetErrorName(error);
}

hipError_t hipInit(unsigned flags) {
  ENTER();
  return flags ? hipErrorInvalidValue : hipSuccess;
}

/* Devices */

hipError_t hipGetDeviceCount(int* count) {
  *count = device_count;
  ENTER();
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  ENTER();
  *device = current;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  ON_DEVICE(device);
  current = device;
  return hipSuccess;
}

hipError_t hipDeviceSynchronize(void) {
  ENTER();
  return hipSuccess;
}

hipError_t hipDeviceGetName(char* name, int size, hipDevice_t device) {
  ON_DEVICE(device);
  snprintf(name, (size_t)size, "%s", specs[device].name);
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  ON_DEVICE(device);
  *properties = (hipDeviceProp_t){.warpSize = 64, .multiProcessorCount = 304};
  const char* default_features = strchr(specs[device].arch, ':') ? "" : ":sramecc+:xnack-";
  sprintf(properties->gcnArchName, "%s%s", specs[device].arch, default_features);
  return hipDeviceGetName(properties->name, sizeof properties->name, device);
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  ON_DEVICE(device);
#define ANSWER(name, answer) \
  if (attribute == hipDeviceAttribute##name) return *value = (answer), hipSuccess
  ANSWER(MultiprocessorCount, 304);
  ANSWER(MaxSharedMemoryPerBlock, SHARED_LIMIT);
  ANSWER(L2CacheSize, 1 << 20);
  return hipErrorInvalidValue;
}

/* Streams and events */

hipError_t hipStreamCreate(hipStream_t* stream) {
  ENTER();
  *stream = malloc(sizeof **stream);
  (*stream)->device = current;
  return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  free(stream);
  return hipSuccess;
}

int hipGetStreamDeviceId(hipStream_t stream) {
  return stream && stream != hipStreamPerThread ? stream->device : current;
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  ON_DEVICE(hipGetStreamDeviceId(stream));
  return hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  *status = hipStreamCaptureStatusNone;
  return hipStreamSynchronize(stream);
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  static _Thread_local hipStreamCaptureMode kept;
  hipStreamCaptureMode before = kept;
  kept = *mode;
  *mode = before;
  return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t* event) {
  ENTER();
  *event = calloc(1, sizeof **event);
  (*event)->device = current;
  return hipSuccess;
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return flags < 8 ? hipEventCreate(event) : hipErrorInvalidValue;
}

hipError_t hipEventDestroy(hipEvent_t event) {
  free(event);
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  NEED(event->device == hipGetStreamDeviceId(stream), InvalidHandle);
  event->time = now_in_ms();
  record("signal", "\"event\": %zu, \"stream\": %zu", (size_t)event, (size_t)stream);
  return hipSuccess;
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  NEED(!flags, InvalidValue);
  record("wait", "\"event\": %zu, \"stream\": %zu", (size_t)event, (size_t)stream);
  return hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t event) {
  ON_DEVICE(event->device);
  return hipSuccess;
}

hipError_t hipEventElapsedTime(float* ms, hipEvent_t start, hipEvent_t end) {
  *ms = (float)(end->time - start->time);
  return hipSuccess;
}

/* Memory */

hipError_t hipMalloc(void** pointer, size_t size) {
  ENTER();
  *pointer = device_memory(size);
  return *pointer ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t hipFree(void* pointer) {
  free(pointer);
  return hipSuccess;
}

hipError_t hipMallocAsync(void** pointer, size_t size, hipStream_t stream) {
  ON_DEVICE(hipGetStreamDeviceId(stream));
  hipError_t result = hipMalloc(pointer, size);
  if (!result) record("allocate", "\"pointer\": %zu, \"size\": %zu", (size_t)*pointer, size);
  return result;
}

hipError_t hipFreeAsync(void* pointer, hipStream_t stream) {
  ON_DEVICE(hipGetStreamDeviceId(stream));
  record("free", "\"pointer\": %zu", (size_t)pointer);
  return hipFree(pointer);
}

hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size,
                              hipStream_t stream) {
  ON_DEVICE(hipGetStreamDeviceId(stream));
  if (size) memmove(to, from, size);
  return hipSuccess;
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void* from, size_t size) {
  return hipMemcpyDtoDAsync(to, from, size, NULL);
}

hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t size) {
  return hipMemcpyDtoDAsync(to, from, size, NULL);
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void* from, size_t size, hipStream_t stream) {
  char* hex = to_hex(from, size < 256 ? size : 256);
  record("copy", "\"size\": %zu, \"bytes\": \"%s\"", size, hex);
  free(hex);
  return hipMemcpyDtoDAsync(to, from, size, stream);
}

hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                            hipStream_t stream) {
  ON_DEVICE(hipGetStreamDeviceId(stream));
  NEED(pitch >= width, InvalidValue);
  for (size_t row = 0; row < height; row++) memset((char*)to + row * pitch, value, width);
  record("clear", "\"width\": %zu, \"height\": %zu", width, height);
  return hipSuccess;
}

hipError_t hipMemsetAsync(void* to, int value, size_t size, hipStream_t stream) {
  return hipMemset2DAsync(to, size, value, size, 1, stream);
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t size,
                            hipStream_t stream) {
  return hipMemsetAsync(to, value, size, stream);
}

/* Images and launches */

hipError_t hipModuleLoadData(hipModule_t* module, const void* code) {
  ENTER();
  image* opened = image_open(code);
  NEED(opened && opened->kind == HSACO, InvalidImage);
  char target[64];
  sprintf(target, "amdhsa--%.*s", (int)strcspn(specs[current].arch, ":"), specs[current].arch);
  NEED(image_mentions(opened, target), NoBinaryForGpu);
  opened->device = current;
  *module = (hipModule_t)opened;
  record("load", "\"device\": %d, \"size\": %zu", current, opened->size);
  return hipSuccess;
}

hipError_t hipModuleUnload(hipModule_t module) {
  record("unload", "\"size\": %zu", ((image*)module)->size);
  image_close((image*)module);
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  ENTER();
  *function = (hipFunction_t)image_kernel((image*)module, name);
  return *function ? hipSuccess : hipErrorNotFound;
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t* pointer, size_t* size, hipModule_t module,
                              const char* name) {
  ENTER();
  *pointer = image_variable((image*)module, name, size);
  return *pointer ? hipSuccess : hipErrorNotFound;
}

static hipError_t launch(hipFunction_t handle, const unsigned grid[3], const unsigned block[3],
                         unsigned shared, hipStream_t stream, void** params, const char* more) {
  const kernel* function = (const kernel*)handle;
  int device = hipGetStreamDeviceId(stream);
  NEED(function->image->device == device, InvalidDevice);
  for (int axis = 0; axis < 3; axis++) {
    uint64_t threads = (uint64_t)grid[axis] * block[axis];
    NEED(threads >= 1 && threads <= UINT32_MAX, InvalidValue);
  }
  NEED(block[0] * block[1] * block[2] <= 1024, InvalidValue);
  NEED(shared <= (unsigned)(SHARED_LIMIT - function->static_shared), InvalidValue);
  if (recording()) record_launch(function, device, grid, block, shared, stream, params, more);
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared, hipStream_t stream,
                                 void** params, void** extra) {
  ENTER();
  NEED(!extra, NotSupported);
  unsigned grid[] = {grid_x, grid_y, grid_z}, block[] = {block_x, block_y, block_z};
  return launch(function, grid, block, shared, stream, params, ", \"cooperative\": 0");
}

/* Headers before ROCm 5.5 do not declare this one, so they cannot check it. */
hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t function, unsigned grid_x,
                                            unsigned grid_y, unsigned grid_z, unsigned block_x,
                                            unsigned block_y, unsigned block_z, unsigned shared,
                                            hipStream_t stream, void** params) {
  ENTER();
  unsigned grid[] = {grid_x, grid_y, grid_z}, block[] = {block_x, block_y, block_z};
  return launch(function, grid, block, shared, stream, params, ", \"cooperative\": 1");
}
