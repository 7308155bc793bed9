/* Copies `symbol` arguments into the kernel's constant memory. All launches share that memory, so
 * they take turns: by a lock on the host, and by an event between streams. */

static pthread_mutex_t kiln_symbol_lock = PTHREAD_MUTEX_INITIALIZER;

static kiln_status kiln_copy_symbol(kiln_call* call, void* module, uint32_t array,
                                    const char* symbol) {
  kiln_layout layout;
  KILN_TRY(kiln_lay_out(call, array, &layout));
  /* The array is contiguous. */
  size_t size = (size_t)(layout.rank ? layout.shape[0] * layout.strides[0] : layout.element_size);
  if (!size) return KILN_OK;
  if (!layout.pointer) return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "%s is null", layout.name);
  uintptr_t address;
  size_t room;
  if (call->backend->find_symbol(call, module, symbol, &address, &room)) {
    return kiln_say(", while looking for the symbol %s", symbol);
  }
  if (size > room) {
    return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "%s has %zu bytes, but the symbol %s holds %zu",
                     layout.name, size, symbol, room);
  }
  return call->backend->copy(call, address, (const void*)layout.pointer, size);
}

static kiln_status kiln_launch_with_symbols(kiln_call* call, kiln_entry* entry, void** params) {
  const kiln_backend* backend = call->backend;
  const uint32_t* pairs = call->kernel->lists + call->variant->symbols.first;
  void* event = NULL;
  pthread_mutex_lock(&kiln_symbol_lock);
  kiln_status status = backend->await_symbols(call, &event);
  for (uint32_t i = 0; i < call->variant->symbols.count && !status; i += 2) {
    status = kiln_copy_symbol(call, entry->module, pairs[i], kiln_text(call, pairs[i + 1]));
  }
  if (!status) status = backend->launch(call, entry, params);
  if (event) backend->signal_symbols(call, event);
  pthread_mutex_unlock(&kiln_symbol_lock);
  return status;
}
