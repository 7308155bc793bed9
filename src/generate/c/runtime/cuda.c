/* The CUDA back end. Images are loaded as libraries, which the driver itself carries into every
 * context that launches them; so nothing here outlives, or even names, a context. */

static struct {
  KILN_CUDA_API(KILN_DRIVER_FIELD)
  KILN_CUDA_GREEN_CONTEXT_API(KILN_DRIVER_FIELD)
} kiln_cu;

static int kiln_cuda_count, kiln_cuda_driver_version;
static kiln_device kiln_cuda_devices[KILN_MAX_DEVICES];

static KILN_COLD kiln_status kiln_cuda_fail(const kiln_call* call, const char* step, int result) {
  const char *name = NULL, *meaning = NULL;
  kiln_cu.cuGetErrorName(result, &name);
  kiln_cu.cuGetErrorString(result, &meaning);
  return KILN_FAIL(call, kiln_cuda_count ? KILN_ERROR_DRIVER : KILN_ERROR_NO_DEVICE,
                   "%s failed with %s (%d): %s", step, name ? name : "an error", result,
                   meaning ? meaning : "unknown");
}

#define KILN_CU(function, ...)                                  \
  do {                                                          \
    int result = kiln_cu.function(__VA_ARGS__);                 \
    if (result) return kiln_cuda_fail(call, #function, result); \
  } while (0)

static KILN_COLD kiln_status kiln_cuda_open(kiln_call* call, int* count) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) {
    return KILN_FAIL(call, KILN_ERROR_NO_DEVICE, "no NVIDIA driver is installed: %s", dlerror());
  }
  KILN_TRY(kiln_bind(call, library, KILN_CUDA_API(KILN_DRIVER_NAME), &kiln_cu));
  KILN_CU(cuInit, 0);
  KILN_CU(cuDriverGetVersion, &kiln_cuda_driver_version);
  if (kiln_cuda_driver_version >= 12040) {
    KILN_TRY(kiln_bind(call, library, KILN_CUDA_GREEN_CONTEXT_API(KILN_DRIVER_NAME),
                       &kiln_cu.cuStreamGetGreenCtx));
  }
  KILN_CU(cuDeviceGetCount, count);
  return KILN_OK;
}

static KILN_COLD kiln_status kiln_cuda_describe(kiln_call* call, kiln_device* device) {
  static const int attributes[] = {KILN_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                   KILN_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                   KILN_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                   KILN_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN};
  int values[4];
  for (int i = 0; i < 4; i++) {
    KILN_CU(cuDeviceGetAttribute, &values[i], attributes[i], device->ordinal);
  }
  uint32_t arch = device->arch = (uint32_t)(values[0] * 10 + values[1]);
  device->driver_version = kiln_cuda_driver_version;
  /* From CUDA 13.2, Jetson's driver is the one for Arm servers, and loads the same cubins. */
  bool is_tegra = arch == 53 || arch == 62 || arch == 72 || arch == 87 || arch == 101;
  device->traits = is_tegra && device->driver_version < 13020 ? KILN_TEGRA : 0;
  device->sm_count = values[2];
  device->shared_limit = values[3];
  KILN_CU(cuDeviceGetName, device->name, sizeof device->name - 1, device->ordinal);
  return KILN_OK;
}

/* In CUDA 12, cuStreamGetCtx fails for a stream from cuGreenCtxStreamCreate. */
static KILN_COLD kiln_status kiln_cuda_get_green_context(kiln_call* call, int error,
                                                         void** context) {
  void* green;
  if (!kiln_cu.cuStreamGetGreenCtx || kiln_cu.cuStreamGetGreenCtx(call->queue->stream, &green) ||
      !green) {
    return kiln_cuda_fail(call, "cuStreamGetCtx", error);
  }
  KILN_CU(cuCtxFromGreenCtx, context, green);
  return KILN_OK;
}

static kiln_status kiln_cuda_enter(kiln_call* call) {
  if (!__atomic_load_n(&kiln_cuda_count, __ATOMIC_ACQUIRE)) {
    KILN_TRY(kiln_open_driver(call, &kiln_cuda_count, kiln_cuda_open));
  }
  void *current, *stream = call->queue->stream;
  KILN_CU(cuCtxGetCurrent, &current);
  /* A launch finds its stream's context by itself. Only the other steps must be told. */
  bool needs_context = KILN_USES_SCRATCH || KILN_USES_ZEROED || KILN_USES_SYMBOLS;
  if ((uintptr_t)stream <= KILN_CU_STREAM_PER_THREAD) {
    /* With nothing to go by, do as CUDA's runtime library does. */
    if (!current) {
      KILN_CU(cuDevicePrimaryCtxRetain, &current, 0);
      KILN_CU(cuCtxSetCurrent, current);
    }
  } else if (needs_context || kiln_cuda_count > 1 || !current) {
    void* context;
    int error = kiln_cu.cuStreamGetCtx(stream, &context);
    if (error) KILN_TRY(kiln_cuda_get_green_context(call, error, &context));
    if (context != current) {
      KILN_CU(cuCtxPushCurrent_v2, context);
      call->restore = 1;
    }
  }
  int ordinal = 0;
  if (kiln_cuda_count > 1) KILN_CU(cuCtxGetDevice, &ordinal);
  return kiln_use_device(call, kiln_cuda_devices, ordinal);
}

static void kiln_cuda_leave(kiln_call* call) {
  (void)call;
  void* context;
  kiln_cu.cuCtxPopCurrent_v2(&context);
}

#if KILN_USES_SM_COUNT
/* A green context has only some of its device's multiprocessors. Its handle may be reused after it
 * is destroyed, so the count is not cached. A query that fails leaves the device's count. */
static void kiln_cuda_count_sms(kiln_call* call) {
  void* context;
  if (!kiln_cu.cuStreamGetGreenCtx) return;
  if (kiln_cu.cuStreamGetGreenCtx(call->queue->stream, &context) || !context) return;
  kiln_CUdevResource resource = {0};
  if (!kiln_cu.cuGreenCtxGetDevResource(context, &resource, KILN_CU_DEV_RESOURCE_TYPE_SM)) {
    call->sm_count = resource.smCount;
  }
}
#endif

#if KILN_USES_SCRATCH
/* By default a pool gives all its free memory back at each synchronization, and then the next
 * allocation takes many times as long as a launch. A device with no pool needs a workspace. */
static KILN_COLD void kiln_cuda_keep_pool_warm(int device) {
  void* pool;
  uint64_t kept, wanted = 64 << 20;
  if (!kiln_cu.cuDeviceGetMemPool(&pool, device) &&
      !kiln_cu.cuMemPoolGetAttribute(pool, KILN_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept) &&
      !kept) {
    kiln_cu.cuMemPoolSetAttribute(pool, KILN_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &wanted);
  }
}
#endif

static KILN_COLD kiln_status kiln_cuda_prepare(kiln_call* call, void** library, void** kernel) {
  const kiln_variant* variant = call->variant;
  int device = call->device->ordinal;
  if (!*library) {
    const char* image;
    void* loaded;
    KILN_TRY(kiln_read_image(call, &image));
    KILN_CU(cuLibraryLoadData, &loaded, image, NULL, NULL, 0, NULL, NULL, 0);
    *library = loaded;
  }
  KILN_CU(cuLibraryGetKernel, kernel, *library, kiln_text(call, variant->entry));
  /* The driver is lazy, and this makes it load now. */
  void* function;
  KILN_CU(cuKernelGetFunction, &function, *kernel);

  int fixed;
  KILN_CU(cuKernelGetAttribute, &fixed, KILN_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, *kernel, device);
  const kiln_term* dynamic = &call->kernel->terms[variant->shared];
  bool large = !dynamic->formula && dynamic->number > 48 * 1024 - fixed;
  if (large) KILN_CU(cuKernelSetCacheConfig, *kernel, KILN_CU_FUNC_CACHE_PREFER_SHARED, device);
  if (large || dynamic->formula) {
    KILN_CU(cuKernelSetAttribute, KILN_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            (int)call->device->shared_limit - fixed, *kernel, device);
  }
#if KILN_USES_SCRATCH
  kiln_cuda_keep_pool_warm(device);
#endif
  /* Permits clusters of over 8 blocks, whether the launch or the image gives the size. Should this
   * fail, only such a launch does, with its own error. */
  if (call->device->arch >= 90) {
    kiln_cu.cuKernelSetAttribute(KILN_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1,
                                 *kernel, device);
  }
  return KILN_OK;
}

static KILN_COLD kiln_status kiln_cuda_load(kiln_call* call, void** library, void** kernel) {
  /* Loading is no part of a graph that may be under capture, and must not spoil it. */
  int mode = KILN_CU_STREAM_CAPTURE_MODE_RELAXED;
  KILN_CU(cuThreadExchangeStreamCaptureMode, &mode);
  kiln_status status = kiln_cuda_prepare(call, library, kernel);
  kiln_cu.cuThreadExchangeStreamCaptureMode(&mode);
  return status;
}

static KILN_COLD void kiln_cuda_unload(void* library) {
  kiln_cu.cuLibraryUnload(library);
}

#if KILN_USES_ATTRIBUTES
/* Returns how many there are. */
static unsigned kiln_cuda_attributes(const kiln_call* call, kiln_CUlaunchAttribute attributes[4]) {
  const kiln_variant* variant = call->variant;
  kiln_CUlaunchAttribute* next = attributes;
  if (variant->attributes & KILN_CLUSTERED) {
    *next++ =
        (kiln_CUlaunchAttribute){KILN_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 0,
                                 {variant->cluster[0], variant->cluster[1], variant->cluster[2]}};
    *next++ =
        (kiln_CUlaunchAttribute){KILN_CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                                 0,
                                 {KILN_CU_CLUSTER_SCHEDULING_POLICY_SPREAD}};
  }
  if (variant->attributes & KILN_COOPERATIVE) {
    *next++ = (kiln_CUlaunchAttribute){KILN_CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 0, {1}};
  }
  /* Earlier devices cannot start a kernel early, and waiting is always right. */
  if (variant->attributes & KILN_DEPENDENT && call->device->arch >= 90) {
    *next++ = (kiln_CUlaunchAttribute){
        KILN_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 0, {1}};
  }
  return (unsigned)(next - attributes);
}
#endif

static kiln_status kiln_cuda_launch(kiln_call* call, kiln_entry* entry, void** params) {
  kiln_CUlaunchConfig config = {.grid = {call->grid[0], call->grid[1], call->grid[2]},
                                .block = {call->block[0], call->block[1], call->block[2]},
                                .sharedMemBytes = call->shared,
                                .hStream = call->queue->stream};
#if KILN_USES_ATTRIBUTES
  kiln_CUlaunchAttribute attributes[4];
  config.attrs = attributes;
  config.numAttrs = kiln_cuda_attributes(call, attributes);
  if (call->variant->attributes & KILN_BLOCKS_ARE_CLUSTERS) {
    for (int axis = 0; axis < 3; axis++) {
      config.grid[axis] /= call->variant->cluster[axis];
      config.block[axis] = axis ? 1 : KILN_CU_LAUNCH_KERNEL_REQUIRED_BLOCK_DIM;
    }
  }
#endif
  KILN_CU(cuLaunchKernelEx, &config, entry->function, params, NULL);
  return KILN_OK;
}

#if KILN_USES_SCRATCH
static kiln_status kiln_cuda_allocate(kiln_call* call, size_t size, uintptr_t* memory) {
  KILN_CU(cuMemAllocAsync, memory, size, call->queue->stream);
  return KILN_OK;
}

static void kiln_cuda_release(kiln_call* call, uintptr_t memory) {
  kiln_cu.cuMemFreeAsync(memory, call->queue->stream);
}
#endif

#if KILN_USES_ZEROED
static kiln_status kiln_cuda_clear(kiln_call* call, kiln_rows rows) {
  void* stream = call->queue->stream;
  if (rows.height == 1) {
    KILN_CU(cuMemsetD8Async, rows.start, 0, rows.width, stream);
  } else {
    KILN_CU(cuMemsetD2D8Async, rows.start, rows.pitch, 0, rows.width, rows.height, stream);
  }
  return KILN_OK;
}
#endif

#if KILN_USES_SYMBOLS
static kiln_status kiln_cuda_find_symbol(kiln_call* call, void* library, const char* name,
                                         uintptr_t* address, size_t* size) {
  KILN_CU(cuLibraryGetGlobal, address, size, library, name);
  return KILN_OK;
}

static kiln_status kiln_cuda_copy(kiln_call* call, uintptr_t to, const void* from, size_t size) {
  KILN_CU(cuMemcpyHtoDAsync_v2, to, from, size, call->queue->stream);
  return KILN_OK;
}

static kiln_status kiln_cuda_await_symbols(kiln_call* call, void** event) {
  int capturing;
  KILN_CU(cuStreamIsCapturing, call->queue->stream, &capturing);
  if (capturing) return KILN_OK;
  unsigned long long context;
  KILN_CU(cuCtxGetId, NULL, &context);
  void** kept = kiln_event_of(call, context);
  if (!kept) return kiln_fail_memory(call);
  if (!*kept) KILN_CU(cuEventCreate, kept, KILN_CU_EVENT_DISABLE_TIMING);
  KILN_CU(cuStreamWaitEvent, call->queue->stream, *kept, 0);
  *event = *kept;
  return KILN_OK;
}

static void kiln_cuda_signal_symbols(kiln_call* call, void* event) {
  kiln_cu.cuEventRecord(event, call->queue->stream);
}
#endif

static const kiln_backend kiln_cuda_backend = {
    .grid_limit = {INT32_MAX, 65535, 65535},
    .enter = kiln_cuda_enter,
    .leave = kiln_cuda_leave,
    .describe = kiln_cuda_describe,
    .load = kiln_cuda_load,
    .unload = kiln_cuda_unload,
    .launch = kiln_cuda_launch,
#if KILN_USES_SCRATCH
    .allocate = kiln_cuda_allocate,
    .release = kiln_cuda_release,
#endif
#if KILN_USES_ZEROED
    .clear = kiln_cuda_clear,
#endif
#if KILN_USES_SYMBOLS
    .find_symbol = kiln_cuda_find_symbol,
    .copy = kiln_cuda_copy,
    .await_symbols = kiln_cuda_await_symbols,
    .signal_symbols = kiln_cuda_signal_symbols,
#endif
};
