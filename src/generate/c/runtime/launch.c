/* Takes a call from its arguments to its launch. */

static KILN_COLD kiln_status kiln_fail_backend(const kiln_call* call, const char* built_for) {
  static const char names[][5] = {"cuda", "hip", "cpu"};
  uint32_t index = (uint32_t)call->queue->backend - KILN_BACKEND_CUDA;
  if (index >= sizeof names / sizeof *names) {
    return KILN_FAIL(call, KILN_ERROR_ARGUMENT,
                     "make the queue with kiln_cuda, kiln_hip or kiln_cpu");
  }
  return KILN_FAIL(call, KILN_ERROR_TARGET, "built for %s, which cannot run on a %s queue",
                   built_for, names[index]);
}

static KILN_INLINE const kiln_backend* kiln_backend_of(const kiln_queue* queue) {
#if KILN_USES_CUDA
  if (queue->backend == KILN_BACKEND_CUDA) return &kiln_cuda_backend;
#endif
#if KILN_USES_HIP
  if (queue->backend == KILN_BACKEND_HIP) return &kiln_hip_backend;
#endif
#if KILN_USES_CPU
  if (queue->backend == KILN_BACKEND_CPU) return &kiln_cpu_backend;
#endif
  (void)queue;
  return NULL;
}

static KILN_COLD kiln_status kiln_fail_extent(const kiln_call* call, const char* what, int axis,
                                              uint32_t term, int64_t size, int64_t limit) {
  if (call->fault) return kiln_fail_arithmetic(call, term);
  const char* formula = kiln_text(call, call->kernel->terms[term].text);
  KILN_FAIL(call, KILN_ERROR_ARGUMENT, "the %s's size along %c%s%s%s is %" PRId64, what, 'x' + axis,
            *formula ? ", " : "", formula, *formula ? "," : "", size);
  if (size < 1) return kiln_say(", which is too small");
  return kiln_say(", and the limit is %" PRId64, limit);
}

/* Sets call->blocks, and unless that is 0, call->grid and call->block. */
static kiln_status kiln_measure(kiln_call* call) {
  const kiln_variant* variant = call->variant;
  int64_t programs[3], blocks = 1;
  for (int axis = 0; axis < 3; axis++) {
    programs[axis] = kiln_value(call, variant->grid[axis]);
    if (programs[axis] < 0 || call->fault) {
      return kiln_fail_extent(call, "grid", axis, variant->grid[axis], programs[axis], 0);
    }
    if (programs[axis] == 0) blocks = 0;
  }
  for (int axis = 0; axis < 3 && blocks; axis++) {
    int64_t limit = call->backend->grid_limit[axis], cluster = variant->cluster[axis];
    if (programs[axis] > limit || programs[axis] * cluster > limit) {
      return kiln_fail_extent(call, "grid", axis, variant->grid[axis], programs[axis],
                              limit / cluster);
    }
    call->grid[axis] = (uint32_t)(programs[axis] * cluster);
    if (__builtin_mul_overflow(blocks, (int64_t)call->grid[axis], &blocks)) {
      return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "the grid has over 2^63 programs");
    }
    int64_t threads = kiln_value(call, variant->block[axis]);
    if (threads < 1 || threads > 1024 || call->fault) {
      return kiln_fail_extent(call, "block", axis, variant->block[axis], threads, 1024);
    }
    call->block[axis] = (uint32_t)threads;
  }
  call->blocks = (uint64_t)blocks;
  return KILN_OK;
}

/* A pointer to each of the kernel's parameters, and room for those that are no argument. */
typedef struct {
  void* pointers[KILN_MAX_PARAMS];
  int64_t values[KILN_MAX_PARAMS]; /* little-endian, so each is also its narrower self */
#if KILN_USES_TENSOR_MAPS
  kiln_CUtensorMap tensor_maps[KILN_MAX_TENSOR_MAPS];
#endif
} kiln_params;

static kiln_status kiln_gather(kiln_call* call, kiln_params* out) {
  static int64_t zeros[KILN_MAX_ZERO_SIZE / 8 + 1];
  const kiln_kernel* kernel = call->kernel;
  kiln_span params = call->variant->params;
#if KILN_USES_TENSOR_MAPS
  kiln_CUtensorMap* map = out->tensor_maps;
#endif
  for (uint32_t i = 0; i < params.count; i++) {
    kiln_param param = kernel->params[params.first + i];
    void* pointer = &out->values[i];
    if (param.kind == KILN_PASS) {
      pointer = call->args[param.index];
    } else if (param.kind == KILN_ZERO) {
      pointer = zeros;
    } else if (param.kind == KILN_COMPUTED) {
      const kiln_condition* fits = &kernel->conditions[param.index];
      int64_t value = out->values[i] = kiln_value(call, fits->term);
      if (value < fits->least || value > fits->most || call->fault) {
        return kiln_fail_unmet(call, fits);
      }
    } else if (param.kind == KILN_STRUCT) {
      pointer = *(void* const*)call->args[param.index]; /* a requirement keeps null out */
#if KILN_USES_NARROW
    } else if (param.kind == KILN_FP16 || param.kind == KILN_BF16) {
      out->values[i] = kiln_narrow(call->args[param.index], param.kind);
#endif
#if KILN_USES_TENSOR_MAPS
    } else if (param.kind == KILN_TENSOR_MAP) {
      KILN_TRY(kiln_encode_tensor_map(call, param.index, map));
      pointer = map++;
#endif
    }
    out->pointers[i] = pointer;
  }
  return KILN_OK;
}

/* Everything that changes the device's memory, once nothing else can fail. */
static KILN_INLINE kiln_status kiln_enqueue(kiln_call* call, kiln_entry* entry, void** params) {
#if KILN_USES_ZEROED
  KILN_TRY(kiln_clear_zeroed(call));
#endif
  if (!call->blocks) return KILN_OK;
#if KILN_USES_SYMBOLS
  if (call->variant->symbols.count) return kiln_launch_with_symbols(call, entry, params);
#endif
  return call->backend->launch(call, entry, params);
}

static kiln_status kiln_launch(kiln_call* call) {
  /* A sum over nothing is still zero. */
  if (!call->blocks) return kiln_enqueue(call, NULL, NULL);
  kiln_params params;
  KILN_TRY(kiln_gather(call, &params));
  kiln_entry* entry = kiln_ready_entry(call);
  if (!entry) KILN_TRY(kiln_load(call, &entry));
#if KILN_USES_SCRATCH
  uintptr_t allocated = 0;
  kiln_status status = kiln_provide_scratch(call, params.values, &allocated);
  if (!status) status = kiln_enqueue(call, entry, params.pointers);
  if (allocated) call->backend->release(call, allocated);
  return status;
#else
  return kiln_enqueue(call, entry, params.pointers);
#endif
}

static kiln_status kiln_answer(kiln_call* call, const kiln_question* question) {
  const kiln_variant* first = &call->kernel->variants[call->function->variants.first];
  if (question->variant) *question->variant = (int32_t)(call->variant - first);
  if (!question->workspace_size) return KILN_OK;
#if KILN_USES_SCRATCH
  return kiln_scratch_size(call, question->workspace_size);
#else
  *question->workspace_size = 0;
  return KILN_OK;
#endif
}

static __attribute__((noinline)) kiln_status kiln_run(const kiln_kernel* kernel, uint32_t function,
                                                      int32_t variant, const kiln_queue* queue,
                                                      void* const* args,
                                                      const kiln_question* question) {
  kiln_call call;
  call.kernel = kernel;
  call.function = &kernel->functions[function];
  call.queue = queue;
  call.args = args;
  call.backend = kiln_backend_of(queue);
  call.restore = 0;
  call.fault = NULL;
  memset(call.kept_term, 0, sizeof call.kept_term);
  if (!call.backend || !(call.function->backends >> queue->backend & 1)) {
    return kiln_fail_backend(&call, kiln_text(&call, call.function->built_for));
  }
  kiln_status status = call.backend->enter(&call);
  if (!status) {
    call.sm_count = call.device->sm_count;
    if (queue->backend == KILN_BACKEND_CPU && queue->threads) {
      call.sm_count = kiln_min(call.sm_count, queue->threads);
    }
#if KILN_USES_CUDA && KILN_USES_SM_COUNT
    if (kernel->uses_sm_count && queue->backend == KILN_BACKEND_CUDA) kiln_cuda_count_sms(&call);
#endif
    status = kiln_choose(&call, variant);
  }
  if (!status) status = kiln_measure(&call);
  if (!status) status = question ? kiln_answer(&call, question) : kiln_launch(&call);
  if (call.restore) call.backend->leave(&call);
  return status;
}
