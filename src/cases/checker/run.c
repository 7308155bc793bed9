/* ---- Loading, checking and timing a case ---- */

static const device* get_owner(const test_case* test, const argument* arg) {
  return arg->is_on_host ? &devices[KILN_BACKEND_CPU] : test->device;
}

static void fill_with_pattern(unsigned char* destination, size_t size, const void* pattern,
                              size_t pattern_size) {
  size_t filled_size = pattern_size < size ? pattern_size : size;
  if (size) memcpy(destination, pattern, filled_size);
  for (size_t step; filled_size < size; filled_size += step) {
    step = filled_size < size - filled_size ? filled_size : size - filled_size;
    memcpy(destination + filled_size, destination, step);
  }
}

static void allocate_buffer(const test_case* test, argument* arg, const void* data, size_t size) {
  arg->memory = allocate_on_device(get_owner(test, arg), get_guarded_size(arg), arg->name);
  arg->value = (uintptr_t)arg->memory + GUARD_BYTES + arg->origin * arg->type->size;
  arg->initial = allocate_zeroed(get_guarded_size(arg));
  fill_with_pattern(arg->initial, GUARD_BYTES, &arg->guard, arg->type->size);
  fill_with_pattern(arg->initial + GUARD_BYTES, get_data_size(arg), data, size);
  memcpy(arg->initial + GUARD_BYTES + get_data_size(arg), arg->initial, GUARD_BYTES);
  arg->is_dirty = true;
}

static void load_buffer(const test_case* test, argument* arg) {
  size_t size = arg->type->size, initial_size = 0, data_size = get_data_size(arg), span = arg->span;
  unsigned char* data = read_data(test, arg->initial_digest, &initial_size);
  allocate_buffer(test, arg, data, initial_size);
  free(data);
  if (arg->expected_digest) arg->expected = read_data(test, arg->expected_digest, &data_size);
  if (arg->expected) arg->bounds = resolve_tolerance(arg, arg->expected);
  if (arg->mask_digest) arg->mask = read_data(test, arg->mask_digest, &span);
  if (arg->check != EXPECTED || !arg->is_poisoned) return;
  /* In format 1, a float output's expected values have the poison where its mask would have 0. */
  uint64_t poison = UINT64_MAX >> (64 - 8 * size);
  arg->is_poisoned = initial_size == size && get_poison(arg, 0) == poison;
  if (arg->is_poisoned) arg->mask = allocate_zeroed(span);
  for (size_t offset = 0; arg->mask && offset < span; offset++) {
    arg->mask[offset] = load_element(arg->expected, offset, size) != poison;
  }
}

/* Whether the expected values differ from the initial data, but only within the tolerance. */
static bool is_change_within_tolerance(const test_case* test) {
  bool has_change = false;
  FOR_EACH_BUFFER(arg, test) {
    if (arg->is_poisoned) return false;
    for (size_t index = 0; arg->expected && index < arg->count; index++) {
      size_t offset = get_offset(arg, index), size = arg->type->size;
      uint64_t initial = load_element(arg->initial + GUARD_BYTES, offset, size);
      uint64_t expected = load_element(arg->expected, offset, size);
      if (compute_excess(arg->type, arg->bounds, initial, expected) > 0) return false;
      has_change |= compute_error(arg->type, initial, expected) > 0;
    }
  }
  return has_change;
}

static void load_case(test_case* test, int backend) {
  test->device = &devices[backend];
  test->baseline_variant = NO_BASELINE;
  FOR_EACH_BUFFER(arg, test) load_buffer(test, arg);
  test->accepts_initial_data = is_change_within_tolerance(test);
}

static void unload_case(test_case* test) {
  FOR_EACH_BUFFER(arg, test) {
    free_on_device(get_owner(test, arg), arg->memory, get_guarded_size(arg));
    unsigned char** arrays[] = {&arg->initial,  &arg->results[0], &arg->results[1],
                                &arg->expected, &arg->baseline,   &arg->mask};
    for (size_t index = 0; index < sizeof arrays / sizeof *arrays; index++) {
      free(*arrays[index]);
      *arrays[index] = NULL;
    }
  }
}

typedef enum { SELECTED, REJECTED, NOT_APPLICABLE } selection;

/* Asks the library whether `variant`, or DISPATCH, serves a loaded case. NOT_APPLICABLE is no
 * failure: the function has no code for this device, or the case is for other variants. */
static selection select_variant(const test_case* test, int variant, int32_t* chosen) {
  *chosen = variant;
  *failures = '\0';
  kiln_status status =
      library.select(test->device->queue, test->function, variant, test->pointers, chosen);
  int code = kiln_status_code(status);
  if (status) {
    append_failure("%s\n", kiln_status_message(status));
  } else if (test->has_only_empty_outputs) {
    append_failure("every test of this function has only empty outputs, so no element is checked; "
                   "add a test with nonzero sizes\n");
  } else if (test->accepts_initial_data) {
    append_failure("every expected change is within the tolerance, so an empty kernel would pass; "
                   "use arguments that give a larger change, or a smaller `tolerance`\n");
  }
  if (code == KILN_ERROR_TARGET) return NOT_APPLICABLE;
  if (code == KILN_ERROR_NO_VARIANT && variant != DISPATCH) return NOT_APPLICABLE;
  return *failures ? REJECTED : SELECTED;
}

/* An input stays on the device until a check finds that a kernel has modified it. */
static void restore_buffers(const test_case* test) {
  FOR_EACH_BUFFER(arg, test) {
    const device* owner = get_owner(test, arg);
    if (arg->is_dirty) CALL_DEVICE(owner, upload, arg->memory, arg->initial, get_guarded_size(arg));
    arg->is_dirty = arg->check != UNCHANGED;
  }
}

static void launch_variant(const test_case* test, int variant) {
  kiln_status status = library.call(test->device->queue, test->function, variant, test->pointers);
  if (status) fail("%s", kiln_status_message(status));
}

static void wait_for_kernel(const test_case* test) {
  require_success(test->device, test->device->synchronize(NULL), "the kernel crashed");
}

/* Runs launch 0 or 1 into `results`. Returns its duration in seconds, on the host's clock. */
static double run_variant(const test_case* test, int variant, int launch) {
  restore_buffers(test);
  FOR_EACH_BUFFER(arg, test) {
    size_t size = arg->type->size, guarded_size = get_guarded_size(arg);
    if (!arg->results[launch]) arg->results[launch] = allocate_zeroed(guarded_size);
    if (launch == 0 || !arg->is_poisoned) continue;
    unsigned char* staging = memcpy(arg->results[launch], arg->initial, guarded_size);
    FOR_EACH_RUN(index, arg) {
      unsigned char* run = staging + GUARD_BYTES + get_offset(arg, index) * size;
      memset(run, (unsigned char)get_poison(arg, launch), arg->run_length * size);
    }
    CALL_DEVICE(get_owner(test, arg), upload, arg->memory, staging, guarded_size);
  }
  struct timespec start, end;
  float milliseconds;
  record_host_event(&start, NULL);
  launch_variant(test, variant);
  wait_for_kernel(test);
  record_host_event(&end, NULL);
  get_host_elapsed_time(&milliseconds, &start, &end);
  FOR_EACH_BUFFER(arg, test) {
    const device* owner = get_owner(test, arg);
    CALL_DEVICE(owner, download, arg->results[launch], arg->memory, get_guarded_size(arg));
  }
  return milliseconds / 1e3;
}

static bool needs_baseline(const argument* arg) {
  return arg->check == AGREED || arg->check == WRITTEN;
}

static void save_baseline(test_case* test, int variant) {
  test->baseline_variant = variant;
  FOR_EACH_BUFFER(arg, test) {
    if (!needs_baseline(arg)) continue;
    if (!arg->baseline) arg->baseline = allocate_zeroed(get_data_size(arg));
    memcpy(arg->baseline, arg->results[0] + GUARD_BYTES, get_data_size(arg));
  }
}

/* Checks `variant`, or DISPATCH, and sets `failures`. Outputs without expected values are compared
 * with those of `baseline`, a variant that passed; with NO_BASELINE, `baseline_label` is null.
 * Returns the duration of one launch in seconds. */
static double check_variant(test_case* test, int variant, int baseline,
                            const char* baseline_label) {
  int32_t chosen;
  if (select_variant(test, variant, &chosen) != SELECTED) return 0;
  FOR_EACH_BUFFER(arg, test) {
    if (!needs_baseline(arg) || !baseline_label || baseline == test->baseline_variant) continue;
    run_variant(test, baseline, 0);
    save_baseline(test, baseline);
  }
  double seconds = run_variant(test, variant, 0);
  if (!baseline_label) save_baseline(test, chosen);
  /* Only a launch with another poison tells an unwritten element from one set to the poison. */
  int launch_count = 1;
  FOR_EACH_BUFFER(arg, test) {
    if (arg->is_poisoned && has_poison(arg)) launch_count = 2;
  }
  if (launch_count == 2) run_variant(test, variant, 1);
  FOR_EACH_BUFFER(arg, test) {
    for (int launch = 0; launch < launch_count; launch++) {
      if (!check_elements(arg, launch, launch_count, baseline_label)) break;
    }
    for (int launch = 0; launch < launch_count; launch++) {
      if (check_read_only_memory(arg, arg->results[launch])) continue;
      arg->is_dirty = true;
      break;
    }
  }
  return seconds;
}

typedef struct {
  uint32_t number;      /* launches in each sample */
  uint32_t repeat;      /* samples of each variant */
  double min_repeat_ms; /* `number` grows until a sample lasts this long */
} timing_options;

/* `snapshots` has a device copy of each output's initial content. Returns milliseconds. */
static double take_sample(const test_case* test, int variant, uint32_t number, void** snapshots,
                          bool flushes_cache) {
  device* target = &devices[test->device->queue.backend];
  FOR_EACH_BUFFER(arg, test) {
    const device* owner = get_owner(test, arg);
    void* snapshot = snapshots[arg - test->arguments];
    if (snapshot) CALL_DEVICE(owner, copy, arg->memory, snapshot, get_guarded_size(arg), NULL);
  }
  if (flushes_cache && !target->flush_memory) {
    target->flush_memory = allocate_on_device(target, target->flush_size, "cache flush");
  }
  if (flushes_cache) CALL_DEVICE(target, fill, target->flush_memory, 0, target->flush_size, NULL);
  float milliseconds;
  CALL_DEVICE(target, record_event, target->events[0], NULL);
  while (number--) launch_variant(test, variant);
  CALL_DEVICE(target, record_event, target->events[1], NULL);
  wait_for_kernel(test);
  CALL_DEVICE(target, get_elapsed_time, &milliseconds, target->events[0], target->events[1]);
  return milliseconds;
}

/* For each variant, stores its final `number` in `numbers`, and `repeat` times of one launch in
 * `seconds`. The variants are interleaved, so that clock drift affects all equally. With
 * `flushes_cache`, a warm-up sample comes first, and every sample starts with an empty L2 cache. */
static void time_variants(const test_case* test, const int* variants, size_t variant_count,
                          timing_options options, bool flushes_cache, uint32_t* numbers,
                          double* seconds) {
  void** snapshots = allocate_zeroed((size_t)test->argument_count * sizeof *snapshots);
  restore_buffers(test);
  FOR_EACH_BUFFER(arg, test) {
    if (arg->check == UNCHANGED) continue;
    void** snapshot = &snapshots[arg - test->arguments];
    *snapshot = allocate_on_device(get_owner(test, arg), get_guarded_size(arg), arg->name);
    CALL_DEVICE(get_owner(test, arg), copy, *snapshot, arg->memory, get_guarded_size(arg), NULL);
  }
  for (size_t index = 0; index < variant_count; index++) {
    numbers[index] = options.number;
    if (flushes_cache) take_sample(test, variants[index], 1, snapshots, true);
  }
  for (size_t sample = 0; sample < options.repeat; sample++) {
    for (size_t index = 0; index < variant_count;) {
      double number = numbers[index], minimum = options.min_repeat_ms;
      double elapsed = take_sample(test, variants[index], numbers[index], snapshots, flushes_cache);
      if (elapsed >= minimum || number >= MAX_COUNT) {
        seconds[index++ * options.repeat + sample] = elapsed / 1e3 / number;
      } else {
        number *= 100 * elapsed > minimum ? 1.1 * minimum / elapsed : 100;
        numbers[index] = number < MAX_COUNT ? (uint32_t)number + 1 : MAX_COUNT;
      }
    }
  }
  FOR_EACH_BUFFER(arg, test) {
    void* snapshot = snapshots[arg - test->arguments];
    if (snapshot) free_on_device(get_owner(test, arg), snapshot, get_guarded_size(arg));
  }
  free(snapshots);
}
