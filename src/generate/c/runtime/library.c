/* What the library does as a whole: preloading, unloading, and calls by number. */

/* Loads each of call->function's variants that the device could run, and counts them. */
static KILN_COLD kiln_status kiln_preload_function(kiln_call* call, uint64_t* count) {
  const kiln_kernel* kernel = call->kernel;
  uint64_t initial_count = *count;
  for (uint32_t i = 0; i < call->function->variants.count; i++) {
    call->variant = &kernel->variants[call->function->variants.first + i];
    if (!kiln_runs_here(call, call->variant->target)) continue;
    ++*count;
    if (!kernel->terms[call->variant->shared].formula && !kiln_has_shared(call, call->variant)) {
      continue;
    }
    kiln_entry* entry;
    KILN_TRY(kiln_load(call, &entry));
  }
  return *count == initial_count ? kiln_check_driver_version(call) : KILN_OK;
}

static KILN_COLD kiln_status kiln_preload(const kiln_queue* queue) {
  kiln_call call = {.queue = queue, .backend = kiln_backend_of(queue)};
  if (!call.backend) return kiln_fail_backend(&call, KILN_TARGETS);
  uint64_t count = 0;
  kiln_status status = call.backend->enter(&call);
  for (const kiln_export* each = kiln_exports; each->kernel && !status; each++) {
    call.kernel = each->kernel;
    call.function = &each->kernel->functions[each->function];
    status = kiln_preload_function(&call, &count);
  }
  call.function = NULL;
  if (!status && !count) status = kiln_fail_target(&call, KILN_TARGETS);
  if (call.restore) call.backend->leave(&call);
  return status;
}

static KILN_COLD void kiln_unload(void) {
#if KILN_USES_CPU
  kiln_pool_stop();
#endif
  kiln_unload_images();
}

static kiln_status kiln_run_numbered(uint32_t function, int32_t variant, const kiln_queue* queue,
                                     void* const* args, const kiln_question* question) {
  if ((size_t)function + 1 >= sizeof kiln_exports / sizeof *kiln_exports) {
    return KILN_FAIL(NULL, KILN_ERROR_ARGUMENT, "there is no function %" PRIu32, function);
  }
  const kiln_export* chosen = &kiln_exports[function];
  return kiln_run(chosen->kernel, chosen->function, variant, queue, args, question);
}
