/* Running a checked call: strides, copies, outputs and the launch. */

int64_t kiln_op_span(const kiln_arg* array, const int64_t* strides) {
  int64_t span = 1;
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->shape[axis] == 0) return 0;
    int64_t reach;
    if (__builtin_mul_overflow(array->shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(span, reach, &span)) {
      span = INT64_MAX;
    }
  }
  return span;
}

static bool kiln_has_strides(const kiln_arg* array, const int64_t* strides) {
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->shape[axis] > 1 && array->strides[axis] != strides[axis]) {
      return kiln_element_count(array) == 0;
    }
  }
  return true;
}

/* Whether each axis steps over all the smaller ones, so that no two elements share memory. */
static bool kiln_can_be_written(const kiln_arg* array, const int64_t* strides) {
  if (array->rank == 1 && strides[0] == 1) return array->shape[0] <= INT64_MAX / 8;
  const int64_t span = kiln_op_span(array, strides);
  if (span > INT64_MAX / 8) return false;
  for (int axis = 0; axis < array->rank && kiln_element_count(array); axis++) {
    int64_t inner = 1;
    for (int other = 0; other < array->rank; other++) {
      if (other != axis && strides[other] >= 0 && strides[other] <= strides[axis]) {
        inner += (array->shape[other] - 1) * strides[other];
      }
    }
    if (array->shape[axis] > 1 && strides[axis] < inner) return false;
  }
  return true;
}

/* Reads a stride off the first array of this kind that shows it. */
static bool kiln_read_stride(kiln_call* call, int stride, kiln_kind kind) {
  for (int i = 0; i < call->op->param_count; i++) {
    const kiln_param* param = &call->op->params[i];
    const kiln_arg* array = &call->args[i];
    if (param->kind != kind || !array->known) continue;
    for (int axis = 0; axis < param->rank; axis++) {
      if (param->axes[axis].stride_param != stride) continue;
      if (array->shape[axis] < 2 || array->strides[axis] < 0) continue;
      /* A kernel computes offsets in its strides' type. A copy of a far-flung view may fit it. */
      const int64_t last = kiln_op_span(array, array->strides) - 1;
      if (last < 0 || (kind == KILN_INPUT && !kiln_in_range(call, stride, last))) continue;
      kiln_give_integer(&call->args[stride], KILN_I64, array->strides[axis]);
      return true;
    }
  }
  return false;
}

static bool kiln_set_strides(kiln_call* call, bool from_inputs) {
  const kiln_op* op = call->op;
  for (int i = 0; i < op->stride_count; i++) {
    const int stride = op->strides[i].param;
    kiln_arg* arg = &call->args[stride];
    arg->known = kiln_read_stride(call, stride, KILN_IN_PLACE) ||
                 (from_inputs && kiln_read_stride(call, stride, KILN_INPUT)) ||
                 kiln_compute(call, op->strides[i].dense, &arg->integer);
    if (!arg->known || !kiln_in_range(call, stride, arg->integer)) {
      return kiln_op_fail(call, KILN_BAD_VALUE, "the arrays are too large for `%s`, which is %s",
                          op->params[stride].name, kiln_type_name(call, stride));
    }
  }
  return true;
}

static bool kiln_wanted_strides(kiln_call* call, int index, int64_t* strides) {
  const kiln_param* param = &call->op->params[index];
  const kiln_arg* array = &call->args[index];
  int64_t step = 1;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    strides[axis] = step;
    if (param->axes ? !kiln_compute(call, param->axes[axis].stride, &strides[axis])
                    : __builtin_mul_overflow(step, array->shape[axis], &step)) {
      return kiln_op_fail(call, KILN_BAD_VALUE, "the strides of `%s` overflow or divide by zero",
                          param->name);
    }
  }
  return true;
}

/* Whether the strides that were read off inputs suit every input that has them. */
static bool kiln_inputs_agree(kiln_call* call) {
  for (int i = 0; i < call->op->param_count; i++) {
    const kiln_param* param = &call->op->params[i];
    bool free = false;
    for (int axis = 0; axis < param->rank; axis++) {
      free |= param->axes[axis].stride_param != KILN_UNKNOWN;
    }
    if (!free || param->kind != KILN_INPUT || !call->args[i].known) continue;
    int64_t wanted[KILN_MAX_RANK];
    if (!kiln_wanted_strides(call, i, wanted)) return false;
    if (!kiln_has_strides(&call->args[i], wanted)) return false;
  }
  return true;
}

/* Rejects a copy to `new_strides` if the kernel may be given the input's current strides. */
__attribute__((noinline))
static bool kiln_check_restride(kiln_call* call, int index, const int64_t* new_strides) {
  const kiln_op* op = call->op;
  const kiln_arg* array = &call->args[index];
  const char* name = op->params[index].name;
  if (op->params[index].opaque_layout) {
    return kiln_op_fail(call, KILN_BAD_VALUE,
                        "`%s` has strides %s, but must be contiguous: another argument may hold "
                        "its strides, so it is not copied; pass a contiguous array, or declare "
                        "its `shape` and `strides` in the manifest",
                        name, kiln_tuple(array->strides, array->rank).text);
  }
  for (int axis = 0; axis < array->rank && !array->is_copy; axis++) {
    const int64_t stride = array->strides[axis];
    if (array->shape[axis] < 2 || stride == 0 || stride == 1 || stride == new_strides[axis]) continue;
    for (int i = 0; i < op->param_count; i++) {
      if (!op->params[i].free_integer || call->args[i].integer != stride) continue;
      return kiln_op_fail(call, KILN_BAD_VALUE,
                          "`%s` has strides %s and must have %s, but is not copied, since `%s` is "
                          "%" PRId64 " and may be its stride; pass an array with those strides, or "
                          "use `%s` in its `strides` in the manifest",
                          name, kiln_tuple(array->strides, array->rank).text,
                          kiln_tuple(new_strides, array->rank).text, op->params[i].name, stride,
                          op->params[i].name);
    }
  }
  return true;
}

/* Brings a given array into the layout that the strides now say. */
static bool kiln_arrange(kiln_call* call, int index, bool align) {
  const kiln_param* param = &call->op->params[index];
  kiln_arg* array = &call->args[index];
  if (!array->data && kiln_element_count(array)) {
    return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` has no memory behind it", param->name);
  }
  int64_t wanted[KILN_MAX_RANK];
  if (!kiln_wanted_strides(call, index, wanted)) return false;
  const bool fits = kiln_has_strides(array, wanted);
  if (param->kind == KILN_IN_PLACE && fits) {
    return kiln_can_be_written(array, wanted) ||
           kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is written, but its elements overlap",
                        param->name);
  }
  if (fits && !array->needs_copy && !(align && (uintptr_t)array->data % 16)) return true;
  if (param->kind == KILN_IN_PLACE || !call->copy || !kiln_can_be_written(array, wanted)) {
    return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` has strides %s, but must have %s%s",
                        param->name, kiln_tuple(array->strides, array->rank).text,
                        kiln_tuple(wanted, array->rank).text,
                        param->kind == KILN_IN_PLACE ? "; it is written in place" : "");
  }
  if (!fits && !kiln_check_restride(call, index, wanted)) return false;
  if (!call->copy(call, index, wanted)) return false;
  array->needs_copy = false;
  array->is_copy = true;
  memcpy(array->strides, wanted, sizeof *wanted * (size_t)array->rank);
  call->copies++;
  return true;
}

static bool kiln_arrange_all(kiln_call* call, bool align) {
  for (int i = 0; i < call->op->param_count; i++) {
    const bool given = kiln_is_given_array(call->op->params[i].kind) && call->args[i].known;
    if (given && !kiln_arrange(call, i, align)) return false;
  }
  return true;
}

static bool kiln_allocate_outputs(kiln_call* call) {
  for (int i = 0; i < call->op->param_count; i++) {
    const kiln_param* param = &call->op->params[i];
    kiln_arg* array = &call->args[i];
    if (param->kind != KILN_OUTPUT) continue;
    if (!kiln_wanted_strides(call, i, array->strides)) return false;
    if (!kiln_can_be_written(array, array->strides)) {
      return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` cannot have shape %s and strides %s",
                          param->name, kiln_tuple(array->shape, array->rank).text,
                          kiln_tuple(array->strides, array->rank).text);
    }
    array->device = call->device;
    if (!call->allocate(call, i)) return false;
  }
  return true;
}

static bool kiln_launch_function(kiln_call* call) {
  for (int i = 0; i < call->op->param_count; i++) {
    /* Frameworks give empty arrays no address, and to a kernel null means None. */
    kiln_arg* arg = &call->args[i];
    if (arg->known && !arg->data) arg->data = (void*)(uintptr_t)256;
  }
  kiln_queue queue = {call->device.backend, call->threads, call->stream, NULL, 0};
  kiln_status status = KILN_OK;
  if (call->function->workspace && call->scratch) {
    status = call->function->workspace(queue, call->args, &queue.workspace_size);
    const bool needed = status == KILN_OK && queue.workspace_size;
    if (needed && !call->scratch(call, queue.workspace_size, &queue.workspace)) return false;
  }
  if (status == KILN_OK) status = call->function->launch(queue, call->args);
  if (status == KILN_OK) return true;
  const bool refused = status->code == KILN_ERROR_ARGUMENT || status->code == KILN_ERROR_NO_VARIANT;
  /* The library's message already names the function. */
  snprintf(call->message, sizeof call->message, "%s", status->message);
  call->failure = refused ? KILN_BAD_VALUE : KILN_FAILED;
  return false;
}

{% include "symbols.c" %}

static bool kiln_launch(kiln_call* call) {
  const bool copies_symbols = call->op->has_symbols && call->device.backend != KILN_BACKEND_CPU;
  return copies_symbols ? kiln_launch_with_symbols(call) : kiln_launch_function(call);
}

bool kiln_op_run(kiln_call* call) {
  if (call->op->has_in_place && !kiln_check_overlap(call)) return false;
  const bool as_given =
      !call->op->stride_count ||
      (!call->has_overlap && kiln_set_strides(call, true) && kiln_inputs_agree(call));
  if (!as_given && !kiln_set_strides(call, false)) return false;
  if (!kiln_arrange_all(call, false) || !kiln_allocate_outputs(call)) return false;
  if (kiln_launch(call)) return true;

  /* Variants may assume aligned pointers and plain strides, which copies have. */
  const int copies = call->copies;
  return call->copy && call->failure == KILN_BAD_VALUE && kiln_set_strides(call, false) &&
         kiln_arrange_all(call, true) && call->copies > copies && kiln_launch(call);
}

bool kiln_op_give_stored(kiln_call* call, int index, int type, void* data, int64_t rank,
                         const int64_t* stored) {
  if (!kiln_op_give(call, index, type, data, rank, stored, NULL)) return false;
  const kiln_param* param = &call->op->params[index];
  kiln_arg* array = &call->args[index];
  const kiln_arg in_memory = *array;
  for (int axis = 0; axis < rank && rank == param->rank; axis++) {
    array->shape[axis] = in_memory.shape[param->axes[axis].stored];
    array->strides[axis] = in_memory.strides[param->axes[axis].stored];
  }
  array->device = param->host ? (kiln_device){KILN_BACKEND_CPU, 0} : call->device;
  return true;
}

bool kiln_op_stored_shape(kiln_call* call, int index, int64_t* stored) {
  const kiln_param* param = &call->op->params[index];
  const kiln_arg* array = &call->args[index];
  for (int axis = 0; axis < param->rank; axis++) {
    stored[param->axes[axis].stored] = array->shape[axis];
  }
  if (call->tracing) return true;
  const kiln_arg wanted = *array;
  kiln_op_give_stored(call, index, wanted.type, NULL, wanted.rank, stored);
  return kiln_has_strides(array, wanted.strides) ||
         kiln_op_fail(call, KILN_BAD_VALUE,
                      "`%s` must have strides %s, and this framework's arrays have no gaps",
                      param->name, kiln_tuple(wanted.strides, wanted.rank).text);
}
