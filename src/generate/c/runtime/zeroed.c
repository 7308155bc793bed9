/* Clears `zeroed` arguments: their elements, and nothing between them. */

/* Clears `rows` at every position along the first `rank` axes. */
static kiln_status kiln_clear_each(kiln_call* call, const kiln_layout* layout, uint32_t rank,
                                   kiln_rows rows) {
  int64_t position[KILN_MAX_RANK] = {0};
  for (;;) {
    KILN_TRY(call->backend->clear(call, rows));
    uint32_t axis = 0;
    for (; axis < rank && ++position[axis] == layout->shape[axis]; axis++) {
      rows.start -= (uintptr_t)((position[axis] - 1) * layout->strides[axis]);
      position[axis] = 0;
    }
    if (axis == rank) return KILN_OK;
    rows.start += (uintptr_t)layout->strides[axis];
  }
}

/* Covers as many axes as it can with one rectangle, since each one is a call to the driver. */
static kiln_status kiln_clear(kiln_call* call, kiln_layout* layout) {
  kiln_rows rows = {layout->pointer, (size_t)layout->element_size, 1, 0};
  int64_t *shape = layout->shape, *strides = layout->strides;
  uint32_t rank = layout->rank;
  for (uint32_t axis = 0; axis < rank; axis++) {
    if (shape[axis] == 0) return KILN_OK;
    if (strides[axis] == 0) shape[axis] = 1;
    if (strides[axis] < 0) {
      strides[axis] = -strides[axis];
      rows.start -= (uintptr_t)((shape[axis] - 1) * strides[axis]);
    }
  }
  /* An axis whose steps touch or overlap only makes the row longer. Each may let another in. */
  for (uint32_t pass = 0; pass < rank; pass++) {
    for (uint32_t axis = 0; axis < rank; axis++) {
      if ((size_t)strides[axis] > rows.width) continue;
      rows.width += (size_t)((shape[axis] - 1) * strides[axis]);
      shape[axis] = 1;
    }
  }
  uint32_t longest = rank;
  for (uint32_t axis = 0; axis < rank; axis++) {
    if ((size_t)shape[axis] <= rows.height || strides[axis] > INT32_MAX) continue;
    longest = axis;
    rows.height = (size_t)shape[axis];
    rows.pitch = (size_t)strides[axis];
  }
  if (longest < rank) shape[longest] = 1;
  for (uint32_t axis = rank; axis-- > 0;) {
    if ((size_t)strides[axis] != rows.pitch * rows.height) continue;
    rows.height *= (size_t)shape[axis];
    shape[axis] = 1;
  }
  return kiln_clear_each(call, layout, rank, rows);
}

static kiln_status kiln_clear_zeroed(kiln_call* call) {
  kiln_span zeroed = call->variant->zeroed;
  for (uint32_t i = 0; i < zeroed.count; i++) {
    kiln_layout layout;
    KILN_TRY(kiln_lay_out(call, call->kernel->lists[zeroed.first + i], &layout));
    if (layout.pointer) KILN_TRY(kiln_clear(call, &layout));
  }
  return KILN_OK;
}
