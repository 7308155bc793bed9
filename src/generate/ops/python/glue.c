/* {{ generated }}
 *
 * An extension module on Python's stable ABI, with one function for each kernel. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "kiln-ops.h"

{% include "device.h" %}

{% include "pytorch.c" %}

{% include "arrays.c" %}

static bool give_scalar(kiln_call* call, int index, PyObject* value) {
  const kiln_param* param = &call->op->params[index];
  kiln_arg* arg = &call->args[index];
  if (param->kind == KILN_REAL) {
    kiln_give_real(arg, PyFloat_AsDouble(value));
  } else if (param->kind == KILN_FLAG) {
    kiln_give_integer(arg, KILN_I64, PyObject_IsTrue(value));
  } else {
    int overflow;
    kiln_give_integer(arg, KILN_I64, PyLong_AsLongLongAndOverflow(value, &overflow));
    if (overflow) {
      PyObject* integer = PyNumber_Index(value);
      if (integer) kiln_give_integer(arg, KILN_U64, (int64_t)PyLong_AsUnsignedLongLong(integer));
      Py_XDECREF(integer);
      return !PyErr_Occurred() ||
             kiln_op_fail(call, KILN_BAD_VALUE, "`%s` does not fit 64 bits", param->name);
    }
  }
  const char* wanted = param->kind == KILN_REAL   ? "a number"
                       : param->kind == KILN_FLAG ? "a bool"
                                                  : "an integer";
  return (arg->integer != -1 && arg->real != -1) || !PyErr_Occurred() ||
         kiln_op_fail(call, KILN_BAD_TYPE, "`%s` must be %s", param->name, wanted);
}

static bool give(module_call* call, int index, PyObject* value) {
  const kiln_param* param = &call->base.op->params[index];
  if (!value) {
    return param->optional ||
           kiln_op_fail(&call->base, KILN_BAD_TYPE, "`%s` is missing", param->alias);
  }
  if (kiln_is_given_array(param->kind)) return value == Py_None || give_array(call, index, value);
  const bool may_be_tensor =
      param->kind == KILN_REAL && !PyFloat_CheckExact(value) && !PyLong_CheckExact(value);
  if (may_be_tensor && !check_if_pytorch(call, index, value)) return false;
  if (param->kind != KILN_TYPE) return give_scalar(&call->base, index, value);
  kiln_give_integer(&call->base.args[index], type_named(value), 0);
  return true;
}

static bool give_stream(module_call* call, PyObject* handle) {
  if (handle == Py_None) return true;
  call->choice = STREAM_GIVEN;
  call->base.stream = PyLong_AsVoidPtr(handle);
  return !PyErr_Occurred() ||
         kiln_op_fail(&call->base, KILN_BAD_TYPE, "`stream` must be a stream's integer handle");
}

static bool is_given(const kiln_param* param) {
  return param->kind < KILN_OUTPUT;
}

/* Puts each positional and keyword argument at its parameter's index. */
static bool match(module_call* call, PyObject* const* given, Py_ssize_t count, PyObject* keywords,
                  PyObject** values) {
  const kiln_op* op = call->base.op;
  Py_ssize_t used = 0;
  for (int i = 0; i < op->param_count; i++) {
    values[i] = is_given(&op->params[i]) && used < count ? given[used++] : NULL;
  }
  if (used < count) {
    return kiln_op_fail(&call->base, KILN_BAD_TYPE, "it takes %zd arguments, but got %zd", used,
                        count);
  }
  for (Py_ssize_t k = 0; keywords && k < PyTuple_Size(keywords); k++) {
    const char* keyword = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(keywords, k), NULL);
    if (!keyword) return kiln_op_fail(&call->base, KILN_BAD_TYPE, "a keyword is no text");
    if (!strcmp(keyword, "stream")) {
      if (!give_stream(call, given[count + k])) return false;
      continue;
    }
    int i = 0;
    while (i < op->param_count && strcmp(op->params[i].alias, keyword)) i++;
    if (i == op->param_count || !is_given(&op->params[i]) || values[i]) {
      return kiln_op_fail(&call->base, KILN_BAD_TYPE, "`%s` is unknown or given twice", keyword);
    }
    values[i] = given[count + k];
  }
  return true;
}

static bool run_on_gpu(kiln_call* call, bool wait) {
  int token = 0;
  int code = kiln_enter_device(call->device, &token);
  if (code) return kiln_op_fail(call, KILN_FAILED, "cannot use the GPU: driver error %d", code);
  const bool launched = kiln_op_run(call);
  if (launched && wait) code = kiln_wait(call->device.backend, call->stream);
  kiln_leave_device(call->device, token);
  return code ? kiln_op_fail(call, KILN_FAILED, "the kernel failed: driver error %d", code)
              : launched;
}

static bool run(module_call* call) {
  kiln_call* base = &call->base;
  if (!base->device.backend) { /* no array said, so take the first that was built */
    base->device.backend = __builtin_ctz(base->op->backends);
  }
  const bool on_cpu = base->device.backend == KILN_BACKEND_CPU;
  if (on_cpu) base->copy = copy_on_host;
  base->allows_same_view = true;
  if (call->pytorch_state.written_count && !increment_versions(base, &call->pytorch_state)) {
    return false;
  }
  PyThreadState* state = PyEval_SaveThread();
  const bool wait = call->wait || call->choice == STREAM_OPEN;
  const bool done = on_cpu ? kiln_op_run(base) : run_on_gpu(base, wait);
  PyEval_RestoreThread(state);
  return done;
}

static PyObject* call_op(const kiln_op* op, PyObject* const* given, Py_ssize_t count,
                         PyObject* keywords) {
  module_call call;
  PyObject* values[KILN_MAX_PARAMS];
  kiln_op_start(&call.base, op);
  call.choice = STREAM_OPEN;
  call.wait = false;
  call.loan_count = call.pytorch_state.written_count = 0;
  call.pytorch_state.has_tensor = false;
  bool done = match(&call, given, count, keywords, values);
  for (int i = 0; done && i < op->param_count; i++) {
    if (is_given(&op->params[i])) done = give(&call, i, values[i]);
  }
  done = done && kiln_op_bind(&call.base) && run(&call);
  if (!done) PyErr_Clear();
  return_loans(&call);
  if (done) Py_RETURN_NONE;
  PyObject* const kinds[] = {PyExc_TypeError, PyExc_ValueError, PyExc_MemoryError,
                             PyExc_RuntimeError};
  return PyErr_Format(kinds[call.base.failure], "%s", call.base.message);
}

#define KILN_ENTRY(number)                                                                  \
  static PyObject* call_##number(PyObject* module, PyObject* const* given, Py_ssize_t count, \
                                 PyObject* keywords) {                                       \
    (void)module;                                                                            \
    return call_op(&kiln_ops[number], given, count, keywords);                               \
  }
{% for op in operators %}
KILN_ENTRY({{ loop.index0 }})
{% endfor %}

static PyMethodDef methods[] = {
{% for op in operators %}
    {"{{ op.alias }}", (PyCFunction)(void (*)(void))call_{{ loop.index0 }}, METH_FASTCALL | METH_KEYWORDS,
     {{ op.signature }}},
{% endfor %}
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "{{ name }}_python",
    .m_doc = "The kernels of {{ name }}, on buffers and DLPack arrays.",
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit_{{ name }}_python(void) {
  return PyModuleDef_Init(&definition);
}
