/* The driver reads a pinned `symbol` array when the stream reaches the copy, by which time the
 * framework may have reused its memory. It reads pageable memory before the launch returns. */

static bool kiln_is_symbol(const kiln_call* call, int index) {
  return call->op->params[index].host && !call->op->params[index].raw && call->args[index].known;
}

/* Launches with a pageable copy of each `symbol` array from parameter `first` on. */
static bool kiln_launch_with_snapshots(kiln_call* call, int first) {
  int index = first;
  while (index < call->op->param_count && !kiln_is_symbol(call, index)) index++;
  if (index == call->op->param_count) return kiln_launch_function(call);
  kiln_arg* array = &call->args[index];
  const size_t size = (size_t)(kiln_op_span(array, array->strides) * kiln_types[array->type].size);
  void *const original = array->data, *const snapshot = malloc(size + 1);
  if (!snapshot) {
    return kiln_op_fail(call, KILN_NO_MEMORY, "no memory to copy `%s`", call->op->params[index].name);
  }
  array->data = size ? memcpy(snapshot, original, size) : snapshot;
  const bool launched = kiln_launch_with_snapshots(call, index + 1);
  array->data = original;
  free(snapshot);
  return launched;
}

static bool kiln_launch_with_symbols(kiln_call* call) {
  if (!kiln_is_capturing(call->device.backend, call->stream)) {
    return kiln_launch_with_snapshots(call, 0);
  }
  /* A graph reads the array at each replay, so it cannot use a temporary copy. */
  for (int i = 0; i < call->op->param_count; i++) {
    if (!kiln_is_symbol(call, i) || !call->args[i].is_copy) continue;
    return kiln_op_fail(call, KILN_FAILED, "`%s` must be contiguous and aligned in a captured graph",
                        call->op->params[i].name);
  }
  return kiln_launch_function(call);
}
