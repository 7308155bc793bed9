/* Follows the tuning file, among the variants that fit. */

/* The tuned device of this name, or else the first of this architecture. */
static KILN_COLD int64_t kiln_tuned_as(const kiln_call* call, const kiln_device* device) {
  int64_t alike = -1;
  for (int64_t i = sizeof kiln_tuned_devices / sizeof *kiln_tuned_devices; i-- > 0;) {
    const kiln_target* target = &kiln_tuned_devices[i].target;
    if (target->backend != call->queue->backend || target->least != device->arch) continue;
    if (!strcmp(kiln_tuned_devices[i].name, device->name)) return i;
    alike = i;
  }
  return alike;
}

static const kiln_pick* kiln_find_pick(kiln_call* call) {
  const kiln_kernel* kernel = call->kernel;
  kiln_span tune_by = call->function->tune_by, picks = call->function->picks;
  int64_t key[1 + KILN_MAX_TUNE_BY] = {call->device->tuned_as};
  for (uint32_t i = 0; i < tune_by.count; i++) {
    key[1 + i] = kiln_value(call, kernel->lists[tune_by.first + i]);
  }
  for (uint32_t low = picks.first, high = low + picks.count; low < high;) {
    uint32_t middle = (low + high) / 2, i = 0;
    const int64_t* other = kernel->numbers + kernel->picks[middle].key;
    while (i < tune_by.count && key[i] == other[i]) i++;
    if (key[i] == other[i]) return &kernel->picks[middle];
    if (key[i] < other[i]) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return NULL;
}

static bool kiln_grid_fits(kiln_call* call, const kiln_variant* variant) {
  for (int axis = 0; axis < 3; axis++) {
    int64_t programs = kiln_value(call, variant->grid[axis]);
    int64_t limit = call->backend->grid_limit[axis];
    if (programs > limit || programs < 0 || programs * variant->cluster[axis] > limit) return false;
  }
  return true;
}

/* Null leaves the choice to the usual rules, so tuning never makes a call fail. */
static const kiln_variant* kiln_tuned_variant(kiln_call* call) {
  const kiln_kernel* kernel = call->kernel;
  const kiln_pick* pick = call->function->picks.count ? kiln_find_pick(call) : NULL;
  for (uint32_t i = 0; pick && i < pick->variants.count && !call->fault; i++) {
    const kiln_variant* variant = &kernel->variants[kernel->lists[pick->variants.first + i]];
    if (kiln_runs_here(call, variant->target) && !kiln_first_unmet(call, variant->conditions) &&
        kiln_has_shared(call, variant) && kiln_grid_fits(call, variant) && !call->fault) {
      return variant;
    }
  }
  call->fault = NULL;
  return NULL;
}
