/* The few driver calls that operators make themselves. Each returns the driver's code; 0 is success. */
#include <dlfcn.h>
#include <pthread.h>

static struct {
  int (*cuda_device)(int* device, int index);
  int (*cuda_retain)(void** context, int device);
  int (*cuda_release)(int device);
  int (*cuda_push)(void* context);
  int (*cuda_pop)(void** context);
  int (*cuda_read)(void* host, const void* device, size_t size, void* stream);
  int (*cuda_wait)(void* stream);
  int (*cuda_is_capturing)(void* stream, int* status);
  int (*hip_get_device)(int* index);
  int (*hip_set_device)(int index);
  int (*hip_read)(void* host, const void* device, size_t size, void* stream);
  int (*hip_wait)(void* stream);
  int (*hip_is_capturing)(void* stream, int* status);
} kiln_driver;

enum { KILN_NO_DRIVER = 3 }; /* "not initialized", to both drivers */

#define KILN_FIND(library, field, name) \
  kiln_driver.field = __extension__(__typeof__(kiln_driver.field)) dlsym(library, name)

static void kiln_find_cuda(void) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) return;
  KILN_FIND(library, cuda_device, "cuDeviceGet");
  KILN_FIND(library, cuda_retain, "cuDevicePrimaryCtxRetain");
  KILN_FIND(library, cuda_release, "cuDevicePrimaryCtxRelease_v2");
  KILN_FIND(library, cuda_push, "cuCtxPushCurrent_v2");
  KILN_FIND(library, cuda_pop, "cuCtxPopCurrent_v2");
  KILN_FIND(library, cuda_read, "cuMemcpyDtoHAsync_v2");
  KILN_FIND(library, cuda_wait, "cuStreamSynchronize");
  KILN_FIND(library, cuda_is_capturing, "cuStreamIsCapturing");
}

static void kiln_find_hip(void) {
  /* The arrays came from a framework, which has loaded its own copy. */
  static const char* const names[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                      "libamdhip64.so.5"};
  void* library = NULL;
  for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++) {
    library = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
  }
  if (!library) return;
  KILN_FIND(library, hip_get_device, "hipGetDevice");
  KILN_FIND(library, hip_set_device, "hipSetDevice");
  KILN_FIND(library, hip_read, "hipMemcpyDtoHAsync");
  KILN_FIND(library, hip_wait, "hipStreamSynchronize");
  KILN_FIND(library, hip_is_capturing, "hipStreamIsCapturing");
}

static inline bool kiln_has_driver(int backend) {
  static pthread_once_t cuda = PTHREAD_ONCE_INIT, hip = PTHREAD_ONCE_INIT;
  if (backend == KILN_BACKEND_CUDA) {
    return !pthread_once(&cuda, kiln_find_cuda) && kiln_driver.cuda_wait;
  }
  return !pthread_once(&hip, kiln_find_hip) && kiln_driver.hip_wait;
}

/* Makes a GPU current on this thread. `token` is for kiln_leave_device. */
static inline int kiln_enter_device(kiln_device device, int* token) {
  if (!kiln_has_driver(device.backend)) return KILN_NO_DRIVER;
  if (device.backend == KILN_BACKEND_HIP) {
    const int code = kiln_driver.hip_get_device(token);
    return code ? code : kiln_driver.hip_set_device(device.index);
  }
  void* context;
  int code = kiln_driver.cuda_device(token, device.index);
  if (code || (code = kiln_driver.cuda_retain(&context, *token))) return code;
  if ((code = kiln_driver.cuda_push(context))) kiln_driver.cuda_release(*token);
  return code;
}

static inline void kiln_leave_device(kiln_device device, int token) {
  if (device.backend == KILN_BACKEND_HIP) {
    kiln_driver.hip_set_device(token);
    return;
  }
  void* context;
  kiln_driver.cuda_pop(&context);
  kiln_driver.cuda_release(token);
}

static inline int kiln_wait(int backend, void* stream) {
  if (!kiln_has_driver(backend)) return KILN_NO_DRIVER;
  return (backend == KILN_BACKEND_CUDA ? kiln_driver.cuda_wait : kiln_driver.hip_wait)(stream);
}

static inline bool kiln_is_capturing(int backend, void* stream) {
  if (!kiln_has_driver(backend)) return false;
  const bool cuda = backend == KILN_BACKEND_CUDA;
  int status = 0;
  return !(cuda ? kiln_driver.cuda_is_capturing : kiln_driver.hip_is_capturing)(stream, &status) &&
         status;
}

/* Copies to the host what the stream's earlier work leaves in device memory. */
static inline int kiln_read(int backend, void* stream, void* host, const void* from, size_t size) {
  if (!kiln_has_driver(backend)) return KILN_NO_DRIVER;
  const bool cuda = backend == KILN_BACKEND_CUDA;
  const int code = (cuda ? kiln_driver.cuda_read : kiln_driver.hip_read)(host, from, size, stream);
  return code ? code : kiln_wait(backend, stream);
}
