/* PyTorch state that DLPack does not carry: lazy negation, autograd and tracing. */

/* Set once the program has imported PyTorch. */
static struct {
  PyObject *tensor_type, *forward_ad, *is_grad_enabled, *is_tracing, *count_dispatch_modes;
  PyObject *increment_version, *is_neg_name, *requires_grad_name, *level_name;
} pytorch;

static PyObject* import_attribute(const char* module_name, const char* name) {
  PyObject* module = PyErr_Occurred() ? NULL : PyImport_ImportModule(module_name);
  PyObject* attribute = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  return attribute;
}

/* Returns 1 for a PyTorch tensor, 0 for anything else, and -1 with an exception set. */
static int is_pytorch_tensor(PyObject* value) {
  if (!pytorch.tensor_type) {
    if (!PyObject_HasAttrString(value, "is_neg")) return 0;
    if (!PyDict_GetItemString(PyImport_GetModuleDict(), "torch")) return 0;
    pytorch.is_neg_name = PyUnicode_InternFromString("is_neg");
    pytorch.requires_grad_name = PyUnicode_InternFromString("requires_grad");
    pytorch.level_name = PyUnicode_InternFromString("_current_level");
    pytorch.forward_ad = import_attribute("torch.autograd", "forward_ad");
    pytorch.is_grad_enabled = import_attribute("torch", "is_grad_enabled");
    pytorch.is_tracing = import_attribute("torch._C", "_is_tracing");
    pytorch.count_dispatch_modes = import_attribute("torch._C", "_len_torch_dispatch_stack");
    pytorch.increment_version = import_attribute("torch._C", "_increment_version");
    pytorch.tensor_type = import_attribute("torch", "Tensor");
    if (!pytorch.tensor_type) return -1;
  }
  return PyObject_TypeCheck(value, (PyTypeObject*)pytorch.tensor_type);
}

/* Releases `result`. A failed call counts as true, so that its check rejects the argument. */
static bool consume_bool(PyObject* result) {
  const bool value = !result || PyObject_IsTrue(result);
  Py_XDECREF(result);
  return value;
}

static bool is_forward_ad_active(void) {
  PyObject* level = PyObject_GetAttr(pytorch.forward_ad, pytorch.level_name);
  const bool active = !level || PyLong_AsLong(level) >= 0;
  Py_XDECREF(level);
  return active;
}

static bool has_tangent(PyObject* tensor) {
  PyObject* dual = PyObject_CallMethod(pytorch.forward_ad, "unpack_dual", "(O)", tensor);
  const bool found = !dual || PyTuple_GetItem(dual, 1) != Py_None;
  Py_XDECREF(dual);
  return found;
}

static bool is_pytorch_tracing(void) {
  if (consume_bool(PyObject_CallNoArgs(pytorch.is_tracing))) return true;
  if (!consume_bool(PyObject_CallNoArgs(pytorch.count_dispatch_modes))) return false;
  PyObject* get_mode = import_attribute("torch.fx.experimental.proxy_tensor", "get_proxy_mode");
  const bool tracing = consume_bool(get_mode ? PyObject_CallNoArgs(get_mode) : NULL);
  Py_XDECREF(get_mode);
  return tracing;
}

/* What one call knows of PyTorch. */
typedef struct {
  bool has_tensor, is_forward_ad_active;
  int written_count;
  PyObject* written[KILN_MAX_PARAMS];
} pytorch_call_state;

static bool check_pytorch_tensor(kiln_call* call, pytorch_call_state* state, int index,
                                 PyObject* tensor) {
  const char* name = call->op->params[index].name;
  if (call->op->params[index].kind == KILN_IN_PLACE) state->written[state->written_count++] = tensor;
  if (!state->has_tensor) {
    state->has_tensor = true;
    state->is_forward_ad_active = is_forward_ad_active();
    if (PyErr_Occurred() || is_pytorch_tracing()) {
      return kiln_op_fail(call, KILN_FAILED,
                          "PyTorch is tracing `%s`, and cannot record this call; build with "
                          "`--op torch`", name);
    }
  }
  if ((consume_bool(PyObject_GetAttr(tensor, pytorch.requires_grad_name)) &&
       (PyErr_Occurred() || consume_bool(PyObject_CallNoArgs(pytorch.is_grad_enabled)))) ||
      (state->is_forward_ad_active && has_tangent(tensor))) {
    return kiln_op_fail(call, KILN_FAILED,
                        "`%s` requires a gradient, which this function does not compute; pass its "
                        "`detach()`, or make the call in a torch.autograd.Function", name);
  }
  /* Conjugation is lazy too, but no kernel takes complex numbers. */
  return !kiln_is_given_array(call->op->params[index].kind) ||
         !consume_bool(PyObject_CallMethodObjArgs(tensor, pytorch.is_neg_name, NULL)) ||
         kiln_op_fail(call, KILN_BAD_VALUE, "`%s` is a negated view; pass its `resolve_neg()`", name);
}

/* Makes a backward pass that saved a written tensor fail, instead of reading the new values. */
static bool increment_versions(kiln_call* call, const pytorch_call_state* state) {
  PyObject* tuple = PyTuple_New(state->written_count);
  for (int i = 0; tuple && i < state->written_count; i++) {
    PyTuple_SetItem(tuple, i, Py_NewRef(state->written[i]));
  }
  PyObject* result =
      tuple ? PyObject_CallFunctionObjArgs(pytorch.increment_version, tuple, NULL) : NULL;
  Py_XDECREF(tuple);
  Py_XDECREF(result);
  return result || kiln_op_fail(call, KILN_FAILED, "cannot increment a tensor's version counter");
}
