/* The HIP back end. A module belongs to the device that was current when it was loaded. */

static struct {
  KILN_HIP_API(KILN_DRIVER_FIELD)
  KILN_HIP_COOPERATIVE_API(KILN_DRIVER_FIELD)
} kiln_amd;

static void* kiln_hip_library;
static int kiln_hip_count;
static kiln_device kiln_hip_devices[KILN_MAX_DEVICES];

/* HIP may read an image for as long as its module lives, so the module has a copy. */
typedef struct {
  void* handle;
  _Alignas(16) char image[];
} kiln_hip_module;

static KILN_COLD kiln_status kiln_hip_fail(const kiln_call* call, const char* step, int result) {
  return KILN_FAIL(call, kiln_hip_count ? KILN_ERROR_DRIVER : KILN_ERROR_NO_DEVICE,
                   "%s failed with %s (%d)", step, kiln_amd.hipGetErrorName(result), result);
}

#define KILN_HIP(function, ...)                                \
  do {                                                         \
    int result = kiln_amd.function(__VA_ARGS__);               \
    if (result) return kiln_hip_fail(call, #function, result); \
  } while (0)

static KILN_COLD kiln_status kiln_hip_open(kiln_call* call, int* count) {
  /* The plain name comes only with ROCm's development files. */
  static const char names[][20] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                   "libamdhip64.so.5"};
  enum { NAMES = sizeof names / sizeof *names };
  /* The caller's streams belong to the copy that is already loaded, if there is one. */
  for (int i = 0; i < 2 * NAMES && !kiln_hip_library; i++) {
    kiln_hip_library = dlopen(names[i % NAMES], i < NAMES ? RTLD_NOW | RTLD_NOLOAD : RTLD_NOW);
  }
  if (!kiln_hip_library) {
    return KILN_FAIL(call, KILN_ERROR_NO_DEVICE, "ROCm is not installed: cannot open %s", names[0]);
  }
  KILN_TRY(kiln_bind(call, kiln_hip_library, KILN_HIP_API(KILN_DRIVER_NAME), &kiln_amd));
  KILN_HIP(hipGetDeviceCount, count);
  return KILN_OK;
}

static KILN_COLD kiln_status kiln_hip_describe(kiln_call* call, kiln_device* device) {
  kiln_hipDeviceProp_t properties = {{0}, {0}};
  KILN_HIP(hipGetDeviceProperties, &properties, device->ordinal);
  memcpy(device->name, properties.name, sizeof device->name - 1);
  /* gcnArchName has moved between releases, but no other field after the name is text. */
  for (size_t i = 0; i + 8 < sizeof properties.rest && !device->arch; i += 4) {
    const char* text = properties.rest + i;
    if (memcmp(text, "gfx", 3)) continue;
    device->arch = (uint32_t)strtoul(text + 3, NULL, 16);
    if (strstr(text, ":xnack+")) device->traits |= KILN_XNACK_ON;
    if (strstr(text, ":xnack-")) device->traits |= KILN_XNACK_OFF;
    if (strstr(text, ":sramecc+")) device->traits |= KILN_SRAMECC_ON;
    if (strstr(text, ":sramecc-")) device->traits |= KILN_SRAMECC_OFF;
  }
  int units, shared;
  KILN_HIP(hipDeviceGetAttribute, &units, KILN_hipDeviceAttributeMultiprocessorCount,
           device->ordinal);
  KILN_HIP(hipDeviceGetAttribute, &shared, KILN_hipDeviceAttributeMaxSharedMemoryPerBlock,
           device->ordinal);
  device->sm_count = units;
  device->shared_limit = shared;
  return KILN_OK;
}

static kiln_status kiln_hip_enter(kiln_call* call) {
  if (!__atomic_load_n(&kiln_hip_count, __ATOMIC_ACQUIRE)) {
    KILN_TRY(kiln_open_driver(call, &kiln_hip_count, kiln_hip_open));
  }
  int ordinal = 0;
  if (kiln_hip_count > 1) {
    int current;
    KILN_HIP(hipGetDevice, &current);
    void* stream = call->queue->stream;
    bool by_default = (uintptr_t)stream <= KILN_hipStreamPerThread;
    ordinal = by_default ? current : kiln_amd.hipGetStreamDeviceId(stream);
    if (ordinal != current) {
      KILN_HIP(hipSetDevice, ordinal);
      call->restore = current + 1;
    }
  }
  return kiln_use_device(call, kiln_hip_devices, ordinal);
}

static void kiln_hip_leave(kiln_call* call) {
  kiln_amd.hipSetDevice(call->restore - 1);
}

static KILN_COLD kiln_status kiln_hip_prepare(kiln_call* call, void** loaded, void** function) {
  if (call->variant->attributes & KILN_COOPERATIVE && !kiln_amd.hipModuleLaunchCooperativeKernel) {
    KILN_TRY(kiln_bind(call, kiln_hip_library, KILN_HIP_COOPERATIVE_API(KILN_DRIVER_NAME),
                       &kiln_amd.hipModuleLaunchCooperativeKernel));
  }
  kiln_hip_module* module = *loaded;
  if (!module) {
    const char* image;
    KILN_TRY(kiln_read_image(call, &image));
    size_t size = call->kernel->images[call->variant->image].size;
    module = malloc(sizeof *module + size);
    if (!module) return kiln_fail_memory(call);
    int result = kiln_amd.hipModuleLoadData(&module->handle, memcpy(module->image, image, size));
    if (result) {
      free(module);
      return kiln_hip_fail(call, "hipModuleLoadData", result);
    }
    *loaded = module;
  }
  KILN_HIP(hipModuleGetFunction, function, module->handle, kiln_text(call, call->variant->entry));
  return KILN_OK;
}

static KILN_COLD kiln_status kiln_hip_load(kiln_call* call, void** module, void** function) {
  /* Loading is no part of a graph that may be under capture, and must not spoil it. */
  int mode = KILN_hipStreamCaptureModeRelaxed;
  KILN_HIP(hipThreadExchangeStreamCaptureMode, &mode);
  kiln_status status = kiln_hip_prepare(call, module, function);
  kiln_amd.hipThreadExchangeStreamCaptureMode(&mode);
  return status;
}

static KILN_COLD void kiln_hip_unload(void* module) {
  kiln_amd.hipModuleUnload(((kiln_hip_module*)module)->handle);
  free(module);
}

static kiln_status kiln_hip_launch(kiln_call* call, kiln_entry* entry, void** params) {
  const uint32_t *grid = call->grid, *block = call->block;
  for (int axis = 0; axis < 3; axis++) {
    uint64_t threads = (uint64_t)grid[axis] * block[axis];
    if (threads > UINT32_MAX) {
      return KILN_FAIL(call, KILN_ERROR_ARGUMENT,
                       "the grid has %" PRIu64 " threads along %c, and the limit is %" PRIu32,
                       threads, 'x' + axis, UINT32_MAX);
    }
  }
  if (call->variant->attributes & KILN_COOPERATIVE) {
    KILN_HIP(hipModuleLaunchCooperativeKernel, entry->function, grid[0], grid[1], grid[2], block[0],
             block[1], block[2], call->shared, call->queue->stream, params);
  } else {
    KILN_HIP(hipModuleLaunchKernel, entry->function, grid[0], grid[1], grid[2], block[0], block[1],
             block[2], call->shared, call->queue->stream, params, NULL);
  }
  return KILN_OK;
}

#if KILN_USES_SCRATCH
static kiln_status kiln_hip_allocate(kiln_call* call, size_t size, uintptr_t* memory) {
  void* pointer;
  KILN_HIP(hipMallocAsync, &pointer, size, call->queue->stream);
  *memory = (uintptr_t)pointer;
  return KILN_OK;
}

static void kiln_hip_release(kiln_call* call, uintptr_t memory) {
  kiln_amd.hipFreeAsync((void*)memory, call->queue->stream);
}
#endif

#if KILN_USES_ZEROED
static kiln_status kiln_hip_clear(kiln_call* call, kiln_rows rows) {
  void *start = (void*)rows.start, *stream = call->queue->stream;
  if (rows.height == 1) {
    KILN_HIP(hipMemsetAsync, start, 0, rows.width, stream);
  } else {
    KILN_HIP(hipMemset2DAsync, start, rows.pitch, 0, rows.width, rows.height, stream);
  }
  return KILN_OK;
}
#endif

#if KILN_USES_SYMBOLS
static kiln_status kiln_hip_find_symbol(kiln_call* call, void* module, const char* name,
                                        uintptr_t* address, size_t* size) {
  void* pointer;
  KILN_HIP(hipModuleGetGlobal, &pointer, size, ((kiln_hip_module*)module)->handle, name);
  *address = (uintptr_t)pointer;
  return KILN_OK;
}

static kiln_status kiln_hip_copy(kiln_call* call, uintptr_t to, const void* from, size_t size) {
  KILN_HIP(hipMemcpyHtoDAsync, (void*)to, from, size, call->queue->stream);
  return KILN_OK;
}

static kiln_status kiln_hip_await_symbols(kiln_call* call, void** event) {
  int capturing;
  KILN_HIP(hipStreamIsCapturing, call->queue->stream, &capturing);
  if (capturing) return KILN_OK;
  void** kept = kiln_event_of(call, (uint64_t)call->device->ordinal);
  if (!kept) return kiln_fail_memory(call);
  if (!*kept) KILN_HIP(hipEventCreateWithFlags, kept, KILN_hipEventDisableTiming);
  KILN_HIP(hipStreamWaitEvent, call->queue->stream, *kept, 0);
  *event = *kept;
  return KILN_OK;
}

static void kiln_hip_signal_symbols(kiln_call* call, void* event) {
  kiln_amd.hipEventRecord(event, call->queue->stream);
}
#endif

static const kiln_backend kiln_hip_backend = {
    .grid_limit = {INT32_MAX, INT32_MAX, INT32_MAX},
    .enter = kiln_hip_enter,
    .leave = kiln_hip_leave,
    .describe = kiln_hip_describe,
    .load = kiln_hip_load,
    .unload = kiln_hip_unload,
    .launch = kiln_hip_launch,
#if KILN_USES_SCRATCH
    .allocate = kiln_hip_allocate,
    .release = kiln_hip_release,
#endif
#if KILN_USES_ZEROED
    .clear = kiln_hip_clear,
#endif
#if KILN_USES_SYMBOLS
    .find_symbol = kiln_hip_find_symbol,
    .copy = kiln_hip_copy,
    .await_symbols = kiln_hip_await_symbols,
    .signal_symbols = kiln_hip_signal_symbols,
#endif
};
