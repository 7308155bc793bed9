/* ---- Devices. Drivers are opened at run time, so no toolkit is needed. ---- */

/* CUDA and HIP agree on these signatures. Each returns 0 for success. All work is on the default
 * stream. */
typedef struct device {
  kiln_queue queue;
  int (*allocate)(void** memory, size_t size); /* the host has neither this nor `free` */
  int (*free)(void* memory);
  int (*upload)(void* destination, const void* source, size_t size);
  int (*download)(void* destination, const void* source, size_t size);
  int (*copy)(void* destination, const void* source, size_t size, void* stream);
  int (*fill)(void* memory, unsigned char byte, size_t size, void* stream);
  int (*synchronize)(void* stream);
  int (*record_event)(void* event, void* stream);
  int (*get_elapsed_time)(float* milliseconds, void* start, void* end);
  void* events[2];
  /* Writing this many bytes flushes the L2 cache. On a GPU it also lasts long enough to hide the
   * host's cost of a launch, so that events time only the kernel. */
  size_t flush_size;
  void *flush_memory, *driver;
} device;

static int copy_on_host(void* destination, const void* source, size_t size) {
  memcpy(destination, source, size);
  return 0;
}

static int copy_on_host_stream(void* destination, const void* source, size_t size, void* stream) {
  (void)stream;
  return copy_on_host(destination, source, size);
}

static int fill_on_host(void* memory, unsigned char byte, size_t size, void* stream) {
  (void)stream;
  memset(memory, byte, size);
  return 0;
}

static int synchronize_host(void* stream) {
  (void)stream;
  return 0;
}

static int record_host_event(void* event, void* stream) {
  (void)stream;
  return clock_gettime(CLOCK_MONOTONIC, event);
}

static int get_host_elapsed_time(float* milliseconds, void* start, void* end) {
  const struct timespec *from = start, *to = end;
  long long nanoseconds = (to->tv_sec - from->tv_sec) * 1000000000LL + to->tv_nsec - from->tv_nsec;
  *milliseconds = (float)nanoseconds / 1e6f;
  return 0;
}

static struct timespec host_events[2];

static device devices[] = {[KILN_BACKEND_CPU] = {.queue = {.backend = KILN_BACKEND_CPU},
                                                 .upload = copy_on_host,
                                                 .download = copy_on_host,
                                                 .copy = copy_on_host_stream,
                                                 .fill = fill_on_host,
                                                 .synchronize = synchronize_host,
                                                 .record_event = record_host_event,
                                                 .get_elapsed_time = get_host_elapsed_time,
                                                 .events = {&host_events[0], &host_events[1]},
                                                 .flush_size = 8 << 20}};

typedef void (*any_function)(void);

static any_function find_function(const device* gpu, const char* cuda_name, const char* hip_name) {
  const char* name = gpu->queue.backend == KILN_BACKEND_CUDA ? cuda_name : hip_name;
  union {
    void* address;
    any_function function;
  } symbol = {dlsym(gpu->driver, name)};
  if (!symbol.address) fail("the GPU driver has no %s; upgrade it", name);
  return symbol.function;
}

#define DRIVER(gpu, cuda_name, hip_name, ...) \
  ((int (*)(__VA_ARGS__))find_function(gpu, cuda_name, hip_name))

static const char* get_error_name(const device* target, int status) {
  const char* name = NULL;
  if (!target->driver) return strerror(errno);
  any_function function = find_function(target, "cuGetErrorName", "hipGetErrorName");
  if (target->queue.backend == KILN_BACKEND_HIP) return ((const char* (*)(int))function)(status);
  ((int (*)(int, const char**))function)(status, &name);
  return name ? name : "unknown driver error";
}

static void require_success(const device* target, int status, const char* context) {
  if (status) fail("%s: %s", context, get_error_name(target, status));
}

/* Calls a member of `device`, and fails if it does. */
#define CALL_DEVICE(target, member, ...) \
  require_success(target, (target)->member(__VA_ARGS__), "the driver's " #member " call failed")

static int activate_first_gpu(const device* gpu) {
  if (gpu->queue.backend == KILN_BACKEND_HIP) return DRIVER(gpu, "", "hipSetDevice", int)(0);
  int first;
  void* context;
  int status = DRIVER(gpu, "cuInit", "", unsigned)(0);
  if (!status) status = DRIVER(gpu, "cuDeviceGet", "", int*, int)(&first, 0);
  if (!status) status = DRIVER(gpu, "cuDevicePrimaryCtxRetain", "", void**, int)(&context, first);
  return status ? status : DRIVER(gpu, "cuCtxSetCurrent", "", void*)(context);
}

/* Makes devices[backend] usable on this thread. Returns null, or the reason that there is none. */
static const char* open_device(int backend) {
  static const char* const hip_names[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                          "libamdhip64.so.5", NULL};
  static const char* const cuda_names[] = {"libcuda.so.1", NULL};
  static char reason[256];
  if (backend == KILN_BACKEND_CPU) return NULL;
  bool is_cuda = backend == KILN_BACKEND_CUDA;
  device* gpu = &devices[backend];
  gpu->queue = is_cuda ? kiln_cuda(NULL) : kiln_hip(NULL);
  gpu->flush_size = 256 << 20;
  for (const char* const* name = is_cuda ? cuda_names : hip_names; !gpu->driver && *name; name++) {
    gpu->driver = dlopen(*name, RTLD_NOW);
  }
  if (!gpu->driver) {
    return is_cuda ? "libcuda.so.1 is not installed" : "libamdhip64.so is not installed";
  }
  int status = activate_first_gpu(gpu);
  if (status) {
    snprintf(reason, sizeof reason, "the %s finds no device (error %d)",
             is_cuda ? "CUDA driver" : "HIP runtime", status);
    return reason;
  }
#define BIND(member, cuda_name, hip_name) \
  gpu->member = (__typeof__(gpu->member))find_function(gpu, cuda_name, hip_name)
  BIND(allocate, "cuMemAlloc_v2", "hipMalloc");
  BIND(free, "cuMemFree_v2", "hipFree");
  BIND(upload, "cuMemcpyHtoD_v2", "hipMemcpyHtoD");
  BIND(download, "cuMemcpyDtoH_v2", "hipMemcpyDtoH");
  BIND(copy, "cuMemcpyDtoDAsync_v2", "hipMemcpyDtoDAsync");
  BIND(fill, "cuMemsetD8Async", "hipMemsetD8Async");
  BIND(synchronize, "cuStreamSynchronize", "hipStreamSynchronize");
  BIND(record_event, "cuEventRecord", "hipEventRecord");
  BIND(get_elapsed_time, "cuEventElapsedTime", "hipEventElapsedTime");
#undef BIND
  for (void** event = gpu->events; event < gpu->events + 2 && !*event; event++) {
    status = DRIVER(gpu, "cuEventCreate", "hipEventCreateWithFlags", void**, unsigned)(event, 0);
    require_success(gpu, status, "cannot create an event");
  }
  return NULL;
}

/* Host buffers are off the heap, where an out-of-bounds write would corrupt the checker's data. */
static void* allocate_on_device(const device* target, size_t size, const char* name) {
  void* memory = NULL;
  if (!target->allocate) {
    memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  int status = target->allocate ? target->allocate(&memory, size) : memory == MAP_FAILED;
  if (!status) return memory;
  fail("cannot prepare `%s`: cannot allocate %zu bytes: %s", name, size,
       get_error_name(target, status));
}

static void free_on_device(const device* target, void* memory, size_t size) {
  int status = target->free ? target->free(memory) : munmap(memory, size);
  require_success(target, status, "cannot free a buffer");
}
