/* Checking a call: types, devices, scalars and shapes. */

const struct kiln_type_info kiln_types[] = {
    {"bool", 1, 0, 1},
    {"int8", 1, INT8_MIN, INT8_MAX},
    {"int16", 2, INT16_MIN, INT16_MAX},
    {"int32", 4, INT32_MIN, INT32_MAX},
    {"int64", 8, INT64_MIN, INT64_MAX},
    {"uint8", 1, 0, UINT8_MAX},
    {"uint16", 2, 0, UINT16_MAX},
    {"uint32", 4, 0, UINT32_MAX},
    {"uint64", 8, 0, UINT64_MAX},
    {"float8_e4m3fn", 1, 0, 0},
    {"float8_e5m2", 1, 0, 0},
    {"float16", 2, 0, 0},
    {"bfloat16", 2, 0, 0},
    {"float32", 4, 0, 0},
    {"float64", 8, 0, 0},
    {"a type that kernels do not take", 1, 0, 0},
};

/* Part of a message. */
typedef struct {
  char text[400];
} kiln_phrase;

__attribute__((cold, format(printf, 2, 3)))
static void kiln_append(kiln_phrase* phrase, const char* format, ...) {
  const size_t used = strlen(phrase->text);
  va_list values;
  va_start(values, format);
  vsnprintf(phrase->text + used, sizeof phrase->text - used, format, values);
  va_end(values);
}

__attribute__((cold)) static kiln_phrase kiln_tuple(const int64_t* numbers, int count) {
  kiln_phrase phrase = {"("};
  for (int i = 0; i < count; i++) kiln_append(&phrase, "%s%" PRId64, i ? ", " : "", numbers[i]);
  kiln_append(&phrase, ")");
  return phrase;
}

static const char* const kiln_backends[] = {"another kind of device", "cuda", "hip", "cpu"};

__attribute__((cold)) static kiln_phrase kiln_device_name(kiln_device device) {
  kiln_phrase phrase = {""};
  kiln_append(&phrase, "%s", kiln_backends[device.backend]);
  if (device.backend == KILN_BACKEND_CUDA || device.backend == KILN_BACKEND_HIP) {
    kiln_append(&phrase, ":%d", (int)device.index);
  }
  return phrase;
}

bool kiln_op_fail(kiln_call* call, kiln_failure failure, const char* format, ...) {
  const int used = snprintf(call->message, sizeof call->message, "%.200s.%.200s: ",
                            kiln_library_name, call->op->name);
  va_list values;
  va_start(values, format);
  vsnprintf(call->message + used, sizeof call->message - (size_t)used, format, values);
  va_end(values);
  call->failure = failure;
  return false;
}

const kiln_op* kiln_op_find(const char* name) {
  for (int i = 0; i < kiln_op_count; i++) {
    if (!strcmp(kiln_ops[i].name, name)) return &kiln_ops[i];
  }
  return NULL;
}

void kiln_op_start(kiln_call* call, const kiln_op* op) {
  /* Two short fills compile to plain stores; one would be a slow string instruction. */
  memset(call, 0, offsetof(kiln_call, function));
  memset((char*)call + offsetof(kiln_call, function), 0,
         offsetof(kiln_call, message) - offsetof(kiln_call, function));
  call->op = op;
  for (int i = 0; i < op->param_count; i++) memset(&call->args[i], 0, offsetof(kiln_arg, shape));
}

bool kiln_op_give(kiln_call* call, int param, int type, void* data, int64_t rank,
                  const int64_t* shape, const int64_t* strides) {
  if (rank > KILN_MAX_RANK) {
    return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` has rank %" PRId64 ", and the most is %d",
                        call->op->params[param].name, rank, KILN_MAX_RANK);
  }
  kiln_arg* array = &call->args[param];
  array->known = true;
  array->type = type;
  array->data = data;
  array->rank = (int32_t)rank;
  uint64_t step = 1;
  for (int axis = array->rank - 1; axis >= 0; axis--) {
    array->shape[axis] = shape[axis];
    array->strides[axis] = strides ? strides[axis] : (int64_t)step;
    step *= (uint64_t)shape[axis];
  }
  return true;
}

static int64_t kiln_element_count(const kiln_arg* array) {
  uint64_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) count *= (uint64_t)array->shape[axis];
  return (int64_t)count;
}

static bool kiln_is_sized(const kiln_arg* array) {
  for (int axis = 0; axis < array->rank; axis++) {
    if (array->shape[axis] == KILN_UNKNOWN) return false;
  }
  return array->rank != KILN_UNKNOWN;
}

static uint32_t kiln_wanted_type(const kiln_op* op, const kiln_function* function, int param) {
  return op->params[param].raw ? (uint32_t)KILN_U8 : function->types[param];
}

/* The first parameter whose given type is not this function's, or their count. */
static int kiln_first_misfit(const kiln_call* call, const kiln_function* function) {
  const kiln_op* op = call->op;
  int i = 0;
  for (; i < op->param_count; i++) {
    const bool typed = kiln_is_given_array(op->params[i].kind) || op->params[i].kind == KILN_TYPE;
    const kiln_arg* arg = &call->args[i];
    if (typed && arg->known && (uint32_t)arg->type != kiln_wanted_type(op, function, i)) break;
  }
  return i;
}

static bool kiln_pick_function(kiln_call* call) {
  const kiln_op* op = call->op;
  const kiln_function* const end = op->functions + op->function_count;
  int culprit = 0;
  for (call->function = op->functions; call->function < end; call->function++) {
    const int misfit = kiln_first_misfit(call, call->function);
    if (misfit == op->param_count) return true;
    if (misfit > culprit) culprit = misfit;
  }
  kiln_phrase choices = {""};
  unsigned listed = 0;
  for (const kiln_function* function = op->functions; function < end; function++) {
    const uint32_t type = kiln_wanted_type(op, function, culprit);
    if (kiln_first_misfit(call, function) != culprit || (listed & 1u << type)) continue;
    kiln_append(&choices, "%s%s", listed ? " or " : "", kiln_types[type].name);
    listed |= 1u << type;
  }
  return kiln_op_fail(call, KILN_BAD_TYPE, "`%s` is %s, but must be %s", op->params[culprit].name,
                      kiln_types[call->args[culprit].type].name, choices.text);
}

static bool kiln_pick_device(kiln_call* call) {
  const kiln_op* op = call->op;
  int leader = KILN_UNKNOWN;
  for (int i = 0; i < op->param_count; i++) {
    const kiln_param* param = &op->params[i];
    const kiln_device device = call->args[i].device;
    if (!kiln_is_given_array(param->kind) || !call->args[i].known) continue;
    const unsigned allowed = param->host ? 1u << KILN_BACKEND_CPU : op->backends;
    if (!(allowed & 1u << device.backend)) {
      kiln_phrase choices = {""};
      for (int backend = KILN_BACKEND_CUDA; backend <= KILN_BACKEND_CPU; backend++) {
        if (!(allowed & 1u << backend)) continue;
        kiln_append(&choices, "%s%s", *choices.text ? " or " : "", kiln_backends[backend]);
      }
      return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is on %s, but must be on %s", param->name,
                          kiln_device_name(device).text, choices.text);
    }
    if (param->host) continue;
    if (leader == KILN_UNKNOWN) {
      leader = i;
      call->device = device;
    } else if (device.backend != call->device.backend || device.index != call->device.index) {
      return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is on %s, but `%s` is on %s", param->name,
                          kiln_device_name(device).text, op->params[leader].name,
                          kiln_device_name(call->device).text);
    }
  }
  return true;
}

static bool kiln_in_range(const kiln_call* call, int param, int64_t value) {
  const struct kiln_type_info* type = &kiln_types[call->function->types[param]];
  return value >= type->least && (value < 0 || (uint64_t)value <= type->most);
}

static const char* kiln_type_name(const kiln_call* call, int param) {
  return kiln_types[call->function->types[param]].name;
}

/* The bits of the nearest 8-bit float, the even one at a tie. It saturates, as GPUs do. */
static int kiln_nearest_fp8(uint32_t type, double value) {
  const bool e5 = type == KILN_FP8E5;
  const int sign = __builtin_signbit(value) ? 0x80 : 0, per_exponent = e5 ? 4 : 8;
  if (__builtin_isnan(value)) return 0x7f;
  if (e5 && __builtin_isinf(value)) return sign | 0x7c;
  double rest = __builtin_fabs(value), step = e5 ? 0x1p-16 : 0x1p-9;
  int code = 0;
  for (; code < (e5 ? 0x7b : 0x7e); code++, rest -= step) {
    if (code > per_exponent && code % per_exponent == 0) step *= 2;
    if (rest < step / 2 || (rest == step / 2 && code % 2 == 0)) break;
  }
  return sign | code;
}

/* Leaves the value in `real` or `integer`, whichever the function takes. */
static bool kiln_convert_scalar(kiln_call* call, int param) {
  kiln_arg* arg = &call->args[param];
  const char* name = call->op->params[param].name;
  const uint32_t wanted = call->function->types[param];
  if (wanted >= KILN_FP8E4NV) {
    if (arg->type != KILN_FP64) {
      arg->real = arg->type == KILN_U64 ? (double)(uint64_t)arg->integer : (double)arg->integer;
    }
    if (wanted < KILN_FP16) arg->integer = kiln_nearest_fp8(wanted, arg->real);
    return true;
  }
  if (arg->type == KILN_FP64) {
    const double exact = 0x1p53;
    if (!(arg->real > -exact && arg->real < exact) || (double)(int64_t)arg->real != arg->real) {
      return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is %g, but must be an integer below 2^53",
                          name, arg->real);
    }
    arg->integer = (int64_t)arg->real;
  }
  if (arg->type == KILN_U64 && arg->integer < 0) {
    return wanted == KILN_U64 ||
           kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is %" PRIu64 ", which does not fit %s", name,
                        (uint64_t)arg->integer, kiln_type_name(call, param));
  }
  return kiln_in_range(call, param, arg->integer) ||
         kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is %" PRId64 ", which does not fit %s", name,
                      arg->integer, kiln_type_name(call, param));
}

static bool kiln_read_sizes(kiln_call* call, int index) {
  const kiln_param* param = &call->op->params[index];
  const kiln_arg* array = &call->args[index];
  if (param->rank == KILN_UNKNOWN || array->rank == KILN_UNKNOWN) return true;
  if (array->rank != param->rank) {
    return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` has rank %d, but must have rank %d: %s",
                        param->name, (int)array->rank, param->rank, param->shape);
  }
  for (int axis = 0; axis < param->rank; axis++) {
    const int size = param->axes[axis].size_param;
    const int64_t value = array->shape[axis];
    if (size == KILN_UNKNOWN || call->args[size].known || value == KILN_UNKNOWN) continue;
    if (!kiln_in_range(call, size, value)) {
      return kiln_op_fail(call, KILN_BAD_VALUE,
                          "`%s` has shape %s, and %" PRId64 " does not fit `%s`, which is %s",
                          param->name, kiln_tuple(array->shape, array->rank).text, value,
                          call->op->params[size].name, kiln_type_name(call, size));
    }
    kiln_give_integer(&call->args[size], KILN_I64, value);
  }
  return true;
}

static KILN_INLINE int64_t kiln_known(kiln_call* call, int param) {
  call->guessed |= !call->args[param].known;
  return call->args[param].integer;
}

static bool kiln_compute(kiln_call* call, int formula, int64_t* value) {
  call->fault = NULL;
  call->guessed = false;
  *value = call->op->formula(call, formula);
  return !call->fault;
}

static bool kiln_wanted_shape(kiln_call* call, const kiln_param* param, int64_t* shape) {
  for (int axis = 0; axis < param->rank; axis++) {
    const int size = param->axes[axis].size_param;
    if (size != KILN_UNKNOWN && call->args[size].known) {
      shape[axis] = call->args[size].integer;
      continue;
    }
    const bool computed = kiln_compute(call, param->axes[axis].size, &shape[axis]);
    if (call->guessed && call->tracing) {
      shape[axis] = KILN_UNKNOWN;
    } else if (!computed || shape[axis] < 0) {
      return kiln_op_fail(call, KILN_BAD_VALUE, "cannot compute the shape %s of `%s`: %s",
                          param->shape, param->name, computed ? "it is negative" : call->fault);
    }
  }
  return true;
}

static bool kiln_check_shape(kiln_call* call, int index) {
  const kiln_param* param = &call->op->params[index];
  const kiln_arg* array = &call->args[index];
  if (param->raw && kiln_is_sized(array) &&
      kiln_element_count(array) != call->function->types[index]) {
    return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` has %" PRId64 " bytes, but must have %" PRIu32,
                        param->name, kiln_element_count(array), call->function->types[index]);
  }
  int64_t wanted[KILN_MAX_RANK];
  if (!kiln_wanted_shape(call, param, wanted)) return false;
  for (int axis = 0; axis < param->rank && axis < array->rank; axis++) {
    const int64_t size = array->shape[axis];
    if (size == wanted[axis] || size == KILN_UNKNOWN || wanted[axis] == KILN_UNKNOWN) continue;
    return kiln_op_fail(call, KILN_BAD_VALUE, "`%s` has shape %s, but must have %s = %s",
                        param->name, kiln_tuple(array->shape, array->rank).text, param->shape,
                        kiln_tuple(wanted, param->rank).text);
  }
  return true;
}

bool kiln_op_bind(kiln_call* call) {
  const kiln_op* op = call->op;
  if (!kiln_pick_function(call) || !(call->tracing || kiln_pick_device(call))) return false;
  for (int i = 0; i < op->param_count; i++) {
    const kiln_param* param = &op->params[i];
    const bool known = call->args[i].known;
    if (kiln_is_given_array(param->kind) && !known && !param->optional) {
      return kiln_op_fail(call, KILN_BAD_TYPE, "`%s` must be an array, not None", param->name);
    }
    if (known && kiln_is_given_array(param->kind) && !kiln_read_sizes(call, i)) return false;
    if (known && kiln_is_given_scalar(param->kind) && !kiln_convert_scalar(call, i)) return false;
  }
  for (int i = 0; i < op->param_count; i++) {
    const kiln_param* param = &op->params[i];
    kiln_arg* array = &call->args[i];
    if (param->kind == KILN_OUTPUT) {
      array->known = true;
      array->type = (int32_t)call->function->types[i];
      array->rank = param->rank;
      if (!kiln_wanted_shape(call, param, array->shape)) return false;
    } else if (kiln_is_given_array(param->kind) && array->known && !kiln_check_shape(call, i)) {
      return false;
    }
  }
  return true;
}
