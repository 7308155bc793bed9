/* Finds the device memory that a kernel wants for each of its blocks. */

/* What GPU allocators align to. A workspace's size has slack only for kernels that want more. */
enum { KILN_WORKSPACE_ALIGNMENT = 256 };

/* Lays the scratch parameters out from `start`, in `values`. Returns the bytes that they take. */
static int64_t kiln_place_scratch(kiln_call* call, uintptr_t start, int64_t* values) {
  kiln_span params = call->variant->params;
  int64_t size = 0;
  for (uint32_t i = 0; i < params.count; i++) {
    const kiln_param* param = &call->kernel->params[params.first + i];
    if (param->kind != KILN_SCRATCH) continue;
    const int64_t* numbers = call->kernel->numbers + param->index;
    uintptr_t alignment = (uintptr_t)numbers[1];
    size = kiln_add(&call->fault, size, (int64_t)(-(start + (uintptr_t)size) % alignment));
    if (values) values[i] = (int64_t)(start + (uintptr_t)size);
    size = kiln_add(&call->fault, size, kiln_mul(&call->fault, numbers[0], (int64_t)call->blocks));
  }
  return size;
}

static kiln_status kiln_scratch_size(kiln_call* call, size_t* size) {
  /* No aligned start needs more padding than this one. */
  *size = call->blocks ? (size_t)kiln_place_scratch(call, KILN_WORKSPACE_ALIGNMENT, NULL) : 0;
  if (!call->fault) return KILN_OK;
  return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "cannot compute the scratch size: %s", call->fault);
}

/* Sets `*allocated` if the memory is to be released after the launch. */
static kiln_status kiln_provide_scratch(kiln_call* call, int64_t* values, uintptr_t* allocated) {
  size_t size;
  KILN_TRY(kiln_scratch_size(call, &size));
  if (!size) return KILN_OK;
  uintptr_t start = (uintptr_t)call->queue->workspace;
  if (start) {
    size = call->queue->workspace_size;
  } else {
    KILN_TRY(call->backend->allocate(call, size, &start));
    *allocated = start;
  }
  size_t needed = (size_t)kiln_place_scratch(call, start, values);
  if (needed <= size && !call->fault) return KILN_OK;
  return KILN_FAIL(call, KILN_ERROR_WORKSPACE,
                   "the workspace has %zu bytes, but the call needs %zu%s", size, needed,
                   start % KILN_WORKSPACE_ALIGNMENT ? " at this alignment" : "");
}
