/* DLPack's structs, as of its version 1. */
typedef struct {
  void* data;
  int32_t device_type, device_id, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} dl_tensor;

typedef struct {
  uint32_t major, minor;
  void *context, *deleter;
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned;

/* A library's functions for lending arrays without a call into Python. */
typedef struct {
  uint32_t major, minor;
  void* unused[4];
  int (*borrow)(void* object, dl_tensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
} dl_exchange;

enum { DL_CPU = 1, DL_CUDA, DL_CUDA_HOST, DL_ROCM = 10, DL_ROCM_HOST, DL_MANAGED = 13 };
enum { DL_READ_ONLY = 1, DL_IS_COPY = 2 };

/* Memory that a call holds until it ends. */
typedef struct {
  enum { LOAN_BUFFER, LOAN_CAPSULE, LOAN_COPY } kind;
  union {
    Py_buffer buffer;
    PyObject* capsule; /* left unconsumed, so that its own destructor frees the tensor */
    void* copy;
  };
} loan;

typedef struct {
  kiln_call base;
  enum { STREAM_OPEN, STREAM_SETTLED, STREAM_GIVEN } choice;
  bool wait; /* some array's library does not order its later work after the stream's */
  pytorch_call_state pytorch_state;
  int loan_count;
  loan loans[3 * KILN_MAX_PARAMS]; /* an array is borrowed once, and copied at most twice */
} module_call;

static void return_loans(module_call* call) {
  for (loan* held = call->loans; held < call->loans + call->loan_count; held++) {
    if (held->kind == LOAN_BUFFER) PyBuffer_Release(&held->buffer);
    if (held->kind == LOAN_CAPSULE) Py_DECREF(held->capsule);
    if (held->kind == LOAN_COPY) free(held->copy);
  }
}

/* From "float16", or the dtype or scalar class of that name in any library. */
static int type_named(PyObject* value) {
  PyObject* text =
      PyType_Check(value) ? PyObject_GetAttrString(value, "__name__") : PyObject_Str(value);
  const char* name = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  if (name && strrchr(name, '.')) name = strrchr(name, '.') + 1;
  int type = 0;
  while (type < KILN_OTHER_TYPE && !(name && !strcmp(name, kiln_types[type].name))) type++;
  Py_XDECREF(text);
  PyErr_Clear();
  return type;
}

static int integer_type(int narrowest, Py_ssize_t size) {
  const bool exists = size == 1 || size == 2 || size == 4 || size == 8;
  return exists ? narrowest + __builtin_ctz((unsigned)size) : KILN_OTHER_TYPE;
}

static int buffer_type(const Py_buffer* buffer) {
  const char* format = buffer->format ? buffer->format : "B";
  if (*format == '@' || *format == '=' || *format == '<') format++;
  switch (*format && !format[1] ? *format : 0) {
    case '?': return KILN_BOOL;
    case 'e': return KILN_FP16;
    case 'f': return KILN_FP32;
    case 'd': return KILN_FP64;
    case 'b': case 'h': case 'i': case 'l': case 'q': case 'n':
      return integer_type(KILN_I8, buffer->itemsize);
    case 'B': case 'H': case 'I': case 'L': case 'Q': case 'N':
      return integer_type(KILN_U8, buffer->itemsize);
    default: return KILN_OTHER_TYPE;
  }
}

static int dlpack_type(const dl_tensor* tensor) {
  switch (tensor->lanes == 1 && tensor->bits % 8 == 0 ? tensor->code << 8 | tensor->bits : -1) {
    case 2 << 8 | 16: return KILN_FP16;
    case 2 << 8 | 32: return KILN_FP32;
    case 2 << 8 | 64: return KILN_FP64;
    case 4 << 8 | 16: return KILN_BF16;
    case 6 << 8 | 8: return KILN_BOOL;
    case 10 << 8 | 8: return KILN_FP8E4NV;
    case 12 << 8 | 8: return KILN_FP8E5;
    case -1: return KILN_OTHER_TYPE;
  }
  if (tensor->code > 1) return KILN_OTHER_TYPE;
  return integer_type(tensor->code ? KILN_U8 : KILN_I8, tensor->bits / 8);
}

static bool check_writable(kiln_call* call, int index, bool read_only) {
  const kiln_param* param = &call->op->params[index];
  return !read_only || param->kind == KILN_INPUT ||
         kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is written, but is read-only", param->name);
}

static bool give_buffer(kiln_call* call, int index, const Py_buffer* buffer, int type) {
  const kiln_param* param = &call->op->params[index];
  kiln_arg* array = &call->args[index];
  array->device.backend = KILN_BACKEND_CPU;
  if (param->raw && PyBuffer_IsContiguous(buffer, 'C')) {
    return kiln_op_give(call, index, KILN_U8, buffer->buf, 1, &buffer->len, NULL);
  }
  if (!kiln_op_give(call, index, type, buffer->buf, buffer->ndim, buffer->shape, buffer->strides)) {
    return false;
  }
  const int shift = __builtin_ctz((unsigned)kiln_types[type].size);
  uintptr_t offsets = buffer->len ? (uintptr_t)buffer->buf : 0;
  for (int axis = 0; buffer->strides && axis < array->rank; axis++) {
    if (array->shape[axis] > 1) offsets |= (uintptr_t)array->strides[axis];
    array->strides[axis] >>= shift;
  }
  if (offsets & ((1u << shift) - 1)) {
    return kiln_op_fail(call, KILN_BAD_VALUE, "the elements of `%s` are not aligned", param->name);
  }
  return check_writable(call, index, buffer->readonly);
}

static kiln_device dlpack_device(int type, int index) {
  switch (type) {
    case DL_CPU: case DL_CUDA_HOST: case DL_ROCM_HOST: return (kiln_device){KILN_BACKEND_CPU, 0};
    case DL_CUDA: case DL_MANAGED: return (kiln_device){KILN_BACKEND_CUDA, index};
    case DL_ROCM: return (kiln_device){KILN_BACKEND_HIP, index};
    default: return (kiln_device){0, 0};
  }
}

static bool is_gpu(kiln_device device) {
  return device.backend == KILN_BACKEND_CUDA || device.backend == KILN_BACKEND_HIP;
}

/* Asks for a capsule whose memory is ready for work on `stream`. */
static PyObject* export_dlpack(PyObject* value, void* stream) {
  int type, index;
  PyObject* device = PyObject_CallMethod(value, "__dlpack_device__", NULL);
  const bool located = device && PyArg_ParseTuple(device, "ii", &type, &index);
  Py_XDECREF(device);
  if (!located) return NULL;
  const kiln_device place = dlpack_device(type, index);
  if (place.backend == KILN_BACKEND_CUDA && !stream) stream = (void*)1; /* the default stream */
  const bool gpu = is_gpu(place);
  PyObject* keywords = Py_BuildValue("{sNs(ii)}", "stream",
                                     gpu ? PyLong_FromVoidPtr(stream) : Py_NewRef(Py_None),
                                     "max_version", 1, 0);
  PyObject* method = keywords ? PyObject_GetAttrString(value, "__dlpack__") : NULL;
  PyObject* nothing = method ? PyTuple_New(0) : NULL;
  PyObject* capsule = nothing ? PyObject_Call(method, nothing, keywords) : NULL;
  if (nothing && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) { /* from before version 1 */
    PyErr_Clear();
    PyDict_DelItemString(keywords, "max_version");
    capsule = PyObject_Call(method, nothing, keywords);
  }
  Py_XDECREF(nothing);
  Py_XDECREF(method);
  Py_XDECREF(keywords);
  return capsule;
}

/* Passes on the pending exception's text. */
static bool refuse_array(kiln_call* call, int index) {
  PyObject *kind, *error, *trace;
  PyErr_Fetch(&kind, &error, &trace);
  PyObject* text = error ? PyObject_Str(error) : NULL;
  const char* reason = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  kiln_op_fail(call, KILN_BAD_TYPE, "`%s` must be a buffer or a DLPack array: %s",
               call->op->params[index].name, reason ? reason : "its version is unknown");
  Py_XDECREF(text);
  Py_XDECREF(kind);
  Py_XDECREF(error);
  Py_XDECREF(trace);
  return false;
}

static bool give_tensor(kiln_call* call, int index, const dl_tensor* tensor) {
  call->args[index].device = dlpack_device(tensor->device_type, tensor->device_id);
  return kiln_op_give(call, index, dlpack_type(tensor), (char*)tensor->data + tensor->byte_offset,
                      tensor->rank, tensor->shape, tensor->strides);
}

/* The quick way, for an array whose library works on the call's stream. The first one sets it. */
static bool borrow(module_call* call, PyObject* value, dl_tensor* tensor) {
  static PyObject* attribute;
  if (!attribute) attribute = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  PyObject* capsule = attribute ? PyObject_GetAttr((PyObject*)Py_TYPE(value), attribute) : NULL;
  const dl_exchange* api = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
  Py_XDECREF(capsule);
  if (!api || api->major != 1 || !api->borrow || api->borrow(value, tensor)) return false;
  if (!is_gpu(dlpack_device(tensor->device_type, tensor->device_id))) return true;
  void* current;
  if (api->current_stream(tensor->device_type, tensor->device_id, &current)) return false;
  if (call->choice == STREAM_OPEN) {
    call->base.stream = current;
    call->choice = STREAM_SETTLED;
  }
  return current == call->base.stream;
}

static bool give_capsule(kiln_call* call, int index, PyObject* capsule) {
  const bool versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
  void* held = PyCapsule_GetPointer(capsule, versioned ? "dltensor_versioned" : "dltensor");
  const dl_versioned* wrapper = versioned ? held : NULL;
  if (!held || (wrapper && wrapper->major != 1)) return refuse_array(call, index);
  return check_writable(call, index, wrapper && wrapper->flags & (DL_READ_ONLY | DL_IS_COPY)) &&
         give_tensor(call, index, wrapper ? &wrapper->tensor : held);
}

static bool check_if_pytorch(module_call* call, int index, PyObject* value) {
  const int is_tensor = is_pytorch_tensor(value);
  if (is_tensor <= 0) return !is_tensor || refuse_array(&call->base, index);
  return check_pytorch_tensor(&call->base, &call->pytorch_state, index, value);
}

static bool give_array(module_call* call, int index, PyObject* value) {
  loan* held = &call->loans[call->loan_count];
  held->kind = LOAN_BUFFER;
  if (PyObject_CheckBuffer(value)) {
    if (!PyObject_GetBuffer(value, &held->buffer, PyBUF_RECORDS_RO)) {
      call->loan_count++;
      return give_buffer(&call->base, index, &held->buffer, buffer_type(&held->buffer));
    }
    /* Buffers have no format for bfloat16 and the 8-bit floats, so only the dtype tells. */
    PyErr_Clear();
    if (!PyObject_GetBuffer(value, &held->buffer, PyBUF_STRIDES)) {
      call->loan_count++;
      PyObject* dtype = PyObject_GetAttrString(value, "dtype");
      int type = dtype ? type_named(dtype) : KILN_OTHER_TYPE;
      Py_XDECREF(dtype);
      if (kiln_types[type].size != held->buffer.itemsize) type = KILN_OTHER_TYPE;
      PyErr_Clear();
      return give_buffer(&call->base, index, &held->buffer, type);
    }
    PyErr_Clear();
  }
  if (!check_if_pytorch(call, index, value)) return false;
  dl_tensor tensor;
  if (borrow(call, value, &tensor)) return give_tensor(&call->base, index, &tensor);
  PyErr_Clear();
  if (call->choice != STREAM_GIVEN) {
    call->choice = STREAM_SETTLED;
    call->wait = true;
  }
  held->kind = LOAN_CAPSULE;
  held->capsule = export_dlpack(value, call->base.stream);
  if (!held->capsule) return refuse_array(&call->base, index);
  call->loan_count++;
  return give_capsule(&call->base, index, held->capsule);
}

static void copy_elements(const kiln_arg* array, int axis, const char* from, char* to,
                          const int64_t* strides) {
  const int64_t size = kiln_types[array->type].size;
  const bool last = axis == array->rank - 1;
  if (axis == array->rank || (last && array->strides[axis] == 1 && strides[axis] == 1)) {
    memcpy(to, from, (size_t)(last ? size * array->shape[axis] : size));
    return;
  }
  for (int64_t i = 0; i < array->shape[axis]; i++) {
    copy_elements(array, axis + 1, from + i * array->strides[axis] * size,
                  to + i * strides[axis] * size, strides);
  }
}

static bool copy_on_host(kiln_call* base, int index, const int64_t* strides) {
  module_call* call = (module_call*)base;
  kiln_arg* array = &base->args[index];
  void* copy = malloc((size_t)(kiln_op_span(array, strides) * kiln_types[array->type].size) + 16);
  if (!copy) {
    return kiln_op_fail(base, KILN_NO_MEMORY, "no memory to copy `%s`",
                        base->op->params[index].name);
  }
  call->loans[call->loan_count++] = (loan){.kind = LOAN_COPY, .copy = copy};
  copy_elements(array, 0, array->data, copy, strides);
  array->data = copy;
  return true;
}
