/* Arguments that share memory with an array that the kernel writes. */

typedef struct {
  uint64_t start, end;
} kiln_byte_range;

/* The smallest range that contains every element. It is empty for an array with no memory. */
static inline kiln_byte_range kiln_get_byte_range(const kiln_arg* array) {
  const uint64_t size = (uint64_t)kiln_types[array->type].size, address = (uintptr_t)array->data;
  kiln_byte_range range = {address, address ? address + size : 0};
  for (int axis = 0; address && axis < array->rank; axis++) {
    if (!array->shape[axis]) return (kiln_byte_range){0, 0};
    const uint64_t extent = (uint64_t)(array->shape[axis] - 1) * (uint64_t)array->strides[axis];
    range.start += array->strides[axis] < 0 ? extent * size : 0;
    range.end += array->strides[axis] < 0 ? 0 : extent * size;
  }
  return range;
}

/* A sum of `step * k` with 0 <= k <= `limit` in each term, by descending `step`. */
typedef struct {
  struct {
    uint64_t step, limit;
  } terms[2 * KILN_MAX_RANK + 1];
  int term_count;
  int remaining_iterations;
} kiln_offset_sum;

static void kiln_add_term(kiln_offset_sum* sum, uint64_t step, uint64_t limit) {
  if (!step || !limit) return;
  int i = 0;
  while (i < sum->term_count && sum->terms[i].step > step) i++;
  if (i == sum->term_count || sum->terms[i].step != step) {
    memmove(&sum->terms[i + 1], &sum->terms[i], sizeof *sum->terms * (size_t)(sum->term_count++ - i));
    sum->terms[i].step = step;
    sum->terms[i].limit = 0;
  }
  sum->terms[i].limit += limit;
}

static void kiln_add_array_terms(kiln_offset_sum* sum, const kiln_arg* array) {
  const uint64_t size = (uint64_t)kiln_types[array->type].size;
  kiln_add_term(sum, 1, size - 1);
  for (int axis = 0; axis < array->rank; axis++) {
    const uint64_t step = (uint64_t)llabs(array->strides[axis]) * size;
    kiln_add_term(sum, step, (uint64_t)array->shape[axis] - 1);
  }
}

/* Whether the terms from `first` on can add up to `target`; true if the iterations run out. */
static bool kiln_can_sum_to(kiln_offset_sum* sum, int first, uint64_t target) {
  if (first == sum->term_count) return target == 0;
  uint64_t rest = 0;
  for (int i = first + 1; i < sum->term_count; i++) rest += sum->terms[i].step * sum->terms[i].limit;
  const uint64_t step = sum->terms[first].step;
  uint64_t k = target > rest ? (target - rest - 1) / step + 1 : 0;
  for (; k <= sum->terms[first].limit && k <= target / step; k++) {
    if (--sum->remaining_iterations < 0 || kiln_can_sum_to(sum, first + 1, target - k * step)) {
      return true;
    }
  }
  return false;
}

/* Views such as two column slices of one matrix interleave without sharing an element. A byte is in
 * both if its offsets from the start of `a` and from the end of `b` add up to their distance. */
static bool kiln_share_elements(const kiln_arg* a, const kiln_arg* b) {
  kiln_offset_sum sum = {.remaining_iterations = 1 << 20};
  kiln_add_array_terms(&sum, a);
  kiln_add_array_terms(&sum, b);
  return kiln_can_sum_to(&sum, 0, kiln_get_byte_range(b).end - 1 - kiln_get_byte_range(a).start);
}

static bool kiln_is_same_view(const kiln_arg* a, const kiln_arg* b) {
  bool same = a->data == b->data && a->type == b->type && a->rank == b->rank;
  for (int axis = 0; same && axis < a->rank; axis++) {
    same = a->shape[axis] == b->shape[axis] &&
           (a->shape[axis] < 2 || a->strides[axis] == b->strides[axis]);
  }
  return same;
}

/* Handles two arrays whose byte ranges intersect. The kernel writes `written`. */
__attribute__((noinline))
static bool kiln_resolve_overlap(kiln_call* call, int written, int other) {
  const kiln_param* params = call->op->params;
  if (!kiln_share_elements(&call->args[written], &call->args[other])) return true;
  if (params[other].kind == KILN_INPUT && call->copy) {
    call->args[other].needs_copy = call->has_overlap = true;
    return true;
  }
  if (params[other].kind == KILN_INPUT && call->allows_same_view && !params[written].zeroed &&
      kiln_is_same_view(&call->args[written], &call->args[other])) {
    return true;
  }
  return kiln_op_fail(call, KILN_BAD_VALUE,
                      "`%s` is %s, but shares memory with `%s`; pass separate arrays",
                      params[written].name, params[written].zeroed ? "zeroed" : "written",
                      params[other].name);
}

/* Marks for copying each input that a write would change, and rejects two overlapping writes. */
static bool kiln_check_overlap(kiln_call* call) {
  const kiln_param* params = call->op->params;
  const int count = call->op->param_count;
  for (int written = 0; written < count; written++) {
    if (params[written].kind != KILN_IN_PLACE || !call->args[written].known) continue;
    const kiln_byte_range a = kiln_get_byte_range(&call->args[written]);
    for (int other = 0; other < count; other++) {
      const kiln_kind kind = params[other].kind;
      if (kind != KILN_INPUT && !(kind == KILN_IN_PLACE && other < written)) continue;
      const kiln_byte_range b = kiln_get_byte_range(&call->args[other]);
      if (a.start < b.end && b.start < a.end && !kiln_resolve_overlap(call, written, other)) {
        return false;
      }
    }
  }
  return true;
}
