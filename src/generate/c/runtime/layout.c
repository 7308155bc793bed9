/* Works out where an array argument's elements are. */

typedef struct {
  const char* name;
  uintptr_t pointer;
  int64_t element_size;
  uint32_t rank;
  int64_t shape[KILN_MAX_RANK];
  int64_t strides[KILN_MAX_RANK]; /* in bytes */
} kiln_layout;

static kiln_status kiln_lay_out(kiln_call* call, uint32_t index, kiln_layout* layout) {
  const kiln_array* array = &call->kernel->arrays[index];
  const uint32_t* dims = call->kernel->lists + array->dims;
  layout->name = kiln_text(call, array->name);
  layout->pointer = (uintptr_t)kiln_value(call, array->pointer);
  layout->element_size = array->element_size;
  layout->rank = array->rank;
  int64_t reach = 0;
  for (uint32_t axis = 0; axis < array->rank; axis++) {
    int64_t size = kiln_value(call, dims[axis]);
    int64_t stride =
        kiln_mul(&call->fault, kiln_value(call, dims[array->rank + axis]), array->element_size);
    if (size < 0 && layout->pointer) {
      return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "%s has the size %" PRId64, layout->name, size);
    }
    /* Once this fits 64 bits, so does every offset. */
    int64_t distance = kiln_max(stride, kiln_sub(&call->fault, 0, stride));
    reach = kiln_add(&call->fault, reach, kiln_mul(&call->fault, distance, size));
    layout->shape[axis] = size;
    layout->strides[axis] = stride;
  }
  if (!call->fault) return KILN_OK;
  return KILN_FAIL(call, KILN_ERROR_ARGUMENT, "cannot compute the layout of %s: %s", layout->name,
                   call->fault);
}
