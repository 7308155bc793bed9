/* ---- Comparing results ---- */

enum { BLOCK_LENGTH = 256 };

/* The failures of the last check, one on each line. */
static char failures[8192];

__attribute__((format(printf, 1, 2))) static void append_failure(const char* format, ...) {
  size_t length = strlen(failures);
  va_list values;
  va_start(values, format);
  vsnprintf(failures + length, sizeof failures - length, format, values);
  va_end(values);
}

static inline uint64_t load_element(const unsigned char* data, size_t offset, size_t size) {
  uint16_t bits16;
  uint32_t bits32;
  uint64_t bits64;
  if (size == 4) return memcpy(&bits32, data + 4 * offset, 4), bits32;
  if (size == 2) return memcpy(&bits16, data + 2 * offset, 2), bits16;
  if (size == 8) return memcpy(&bits64, data + 8 * offset, 8), bits64;
  return data[offset];
}

static inline double reinterpret_as_double(uint64_t bits) {
  double value;
  return memcpy(&value, &bits, sizeof value), value;
}

/* Returns the value of every bit pattern of a one- or two-byte float type. */
static const float* get_float_table(const element_type* type) {
  static float* tables[11];
  if (tables[type->mantissa_bits]) return tables[type->mantissa_bits];
  unsigned sign_bit = 1u << (8 * type->size - 1), one = 1u << type->mantissa_bits;
  unsigned max_exponent = sign_bit / one - 1;
  float* table = allocate_zeroed(2 * sign_bit * sizeof *table);
  for (unsigned bits = 0; bits < sign_bit; bits++) {
    unsigned mantissa = bits % one, exponent = bits / one;
    uint64_t scale = (uint64_t)(1023 + (exponent ? exponent : 1) - max_exponent / 2) << 52;
    table[bits] = (float)(reinterpret_as_double(scale) * (mantissa + (exponent ? one : 0)) / one);
    /* fp8e4nv has no infinity, and one NaN of each sign. */
    if (exponent == max_exponent && (max_exponent != 15 || mantissa == one - 1)) {
      table[bits] = mantissa ? NAN : INFINITY;
    }
    table[sign_bit + bits] = -table[bits];
  }
  return tables[type->mantissa_bits] = table;
}

static inline double decode_float(const element_type* type, uint64_t bits) {
  if (type->size == 8) return reinterpret_as_double(bits);
  if (type->size == 4) {
    float value;
    return memcpy(&value, &bits, sizeof value), value;
  }
  return get_float_table(type)[bits];
}

/* The absolute difference. For 64-bit integers it is computed before rounding to double. */
static inline double compute_error(const element_type* type, uint64_t left, uint64_t right) {
  if (type->kind == FLOAT) {
    return __builtin_fabs(decode_float(type, left) - decode_float(type, right));
  }
  uint64_t bias = type->kind == SIGNED ? UINT64_C(1) << (8 * type->size - 1) : 0;
  left ^= bias, right ^= bias;
  return (double)(left > right ? left - right : right - left);
}

static inline double compute_allowed_error(const element_type* type, tolerance bounds,
                                           uint64_t expected) {
  if (type->kind != FLOAT) return bounds.atol;
  return bounds.atol + bounds.rtol * __builtin_fabs(decode_float(type, expected));
}

/* Returns the error as a multiple of the allowed error, or 0 if the element passes. */
static inline double compute_excess(const element_type* type, tolerance bounds, uint64_t actual,
                                    uint64_t expected) {
  double error = compute_error(type, actual, expected);
  double allowed = compute_allowed_error(type, bounds, expected);
  if ((error <= allowed && isfinite(error)) || actual == expected) return 0;
  if (isfinite(error)) return error / allowed;
  return isnan(decode_float(type, actual)) && isnan(decode_float(type, expected)) ? 0 : INFINITY;
}

/* A fast test for a block of `count` elements. If it returns false, they may still pass. */
static bool is_block_close(const element_type* type, tolerance bounds, const unsigned char* actual,
                           const unsigned char* expected, size_t count) {
  if (!memcmp(actual, expected, count * type->size)) return true;
  if (type->kind != FLOAT || type->size == 8) return false;
  float left[BLOCK_LENGTH], right[BLOCK_LENGTH];
  if (type->size == 4) {
    memcpy(left, actual, 4 * count);
    memcpy(right, expected, 4 * count);
  } else {
    const float* table = get_float_table(type);
    for (size_t index = 0; index < count; index++) {
      left[index] = table[load_element(actual, index, type->size)];
      right[index] = table[load_element(expected, index, type->size)];
    }
  }
  /* The margin covers the rounding errors of single precision. */
  float rtol = (float)(0.999 * bounds.rtol), atol = (float)(0.999 * bounds.atol);
  int close_count = 0;
  for (size_t index = 0; index < count; index++) {
    float error = __builtin_fabsf(left[index] - right[index]);
    close_count += error < atol + rtol * __builtin_fabsf(right[index]);
  }
  return close_count == (int)count;
}

static int compare_doubles(const void* left, const void* right) {
  double a = *(const double*)left, b = *(const double*)right;
  return (a > b) - (a < b);
}

/* The upper quartile of a sample of the magnitudes, which a few huge values do not affect. */
static double compute_typical_magnitude(const argument* arg, const unsigned char* data) {
  enum { SAMPLE_COUNT = 4096 };
  double magnitudes[2 * SAMPLE_COUNT];
  size_t count = 0, kept_count = 0;
  for (size_t index = 0; index < arg->count; index += arg->count / SAMPLE_COUNT | 1) {
    uint64_t bits = load_element(data, get_offset(arg, index), arg->type->size);
    double value = decode_float(arg->type, bits);
    if (isnormal(value)) magnitudes[count++] = __builtin_fabs(value);
  }
  qsort(magnitudes, count, sizeof *magnitudes, compare_doubles);
  /* A value that fills over a fifth of the array, such as a mask's -1e9, counts once. */
  for (size_t start = 0, end = 0; start < count; start = end) {
    double value = magnitudes[start];
    while (end < count && magnitudes[end] == value) end++;
    size_t repeat_count = (end - start) * 5 > count ? 1 : end - start;
    while (repeat_count--) magnitudes[kept_count++] = value;
  }
  return kept_count ? magnitudes[(kept_count - 1) * 3 / 4] : 0;
}

/* No fixed `atol` suits both a softmax, whose values are tiny, and a long sum, whose errors are
 * large, so the default scales with the expected values. */
static tolerance resolve_tolerance(const argument* arg, const unsigned char* expected) {
  tolerance bounds = arg->bounds;
  if (bounds.rtol < 0 || arg->type->kind != FLOAT) bounds.rtol = arg->type->default_rtol;
  if (bounds.atol >= 0) return bounds;
  bounds.atol = 0;
  if (bounds.rtol == 0) return bounds;
  double scaled = bounds.rtol * compute_typical_magnitude(arg, expected);
  double smallest_subnormal = decode_float(arg->type, 1);
  bounds.atol = scaled > smallest_subnormal ? scaled : smallest_subnormal;
  return bounds;
}

/* The element that fills an output before launch 0 or 1. Launch 0's comes from the case's initial
 * data: a NaN for floats, and for integers a value other than the common results 0 and -1. */
static uint64_t get_poison(const argument* arg, int launch) {
  uint64_t first = load_element(arg->initial + GUARD_BYTES, 0, arg->type->size);
  return launch == 0 ? first : UINT64_C(0x5a5a5a5a5a5a5a5a) >> (64 - 8 * arg->type->size);
}

static bool has_poison(const argument* arg) {
  const unsigned char* result = arg->results[0] + GUARD_BYTES;
  uint64_t poison = get_poison(arg, 0);
  size_t size = arg->type->size, match_count = 0;
  FOR_EACH_RUN(index, arg) {
    size_t start = get_offset(arg, index), end = start + arg->run_length;
    for (size_t offset = start; offset < end; offset++) {
      match_count += load_element(result, offset, size) == poison;
    }
  }
  return match_count > 0;
}

/* An element is unwritten if it equals the poison after each launch. */
static bool is_unwritten(const argument* arg, size_t offset, int launch_count) {
  for (int launch = 0; launch < launch_count; launch++) {
    uint64_t actual = load_element(arg->results[launch] + GUARD_BYTES, offset, arg->type->size);
    if (actual != get_poison(arg, launch)) return false;
  }
  return arg->is_poisoned;
}

/* Floats get the fewest digits that identify them. */
static void append_value(const element_type* type, uint64_t bits) {
  int unused_bits = 64 - 8 * (int)type->size;
  char text[40];
  if (type->kind == FLOAT) {
    double value = decode_float(type, bits);
    for (int digits = 6; digits <= 17; digits++) {
      snprintf(text, sizeof text, "%.*g", digits, value);
      if ((type->size == 8 ? strtod(text, NULL) : strtof(text, NULL)) == value) break;
    }
    append_failure("%s%s", isnan(value) ? "NaN" : text, strpbrk(text, ".en") ? "" : ".0");
  } else if (type->kind == SIGNED) {
    append_failure("%" PRId64, (int64_t)(bits << unused_bits) >> unused_bits);
  } else {
    append_failure("%" PRIu64, bits);
  }
}

static void append_element_name(const argument* arg, size_t index) {
  size_t inner_count = arg->count;
  append_failure("%s[", arg->name);
  for (int axis = 0; axis < arg->rank; axis++) {
    inner_count /= arg->axes[axis].extent;
    append_failure("%s%zu", axis ? ", " : "", index / inner_count % arg->axes[axis].extent);
  }
  append_failure("]");
}

/* Compares one launch's result with the expected values, or else with those of the variant
 * `baseline_label`, if it is not null. Reports the worst element, and returns whether all pass. */
static bool check_elements(const argument* arg, int launch, int launch_count,
                           const char* baseline_label) {
  const element_type type = *arg->type;
  const unsigned char* actual = arg->results[launch] + GUARD_BYTES;
  const unsigned char* expected = baseline_label && !arg->expected ? arg->baseline : arg->expected;
  bool checks_writes = arg->is_poisoned && (launch_count > 1 || arg->mask);
  if (!checks_writes && (!expected || !memcmp(actual, expected, get_data_size(arg)))) return true;
  tolerance bounds = expected ? resolve_tolerance(arg, expected) : arg->bounds;
  size_t wrong_count = 0, worst_index = 0;
  double worst_excess = 0;
  for (size_t start = 0, length; start < arg->count; start += length) {
    size_t offset = get_offset(arg, start), byte = offset * type.size;
    length = arg->run_length - start % arg->run_length;
    if (length > BLOCK_LENGTH) length = BLOCK_LENGTH;
    if (!checks_writes && is_block_close(&type, bounds, actual + byte, expected + byte, length)) {
      continue;
    }
    for (size_t index = start; index < start + length; index++, offset++) {
      bool must_write = !arg->mask || arg->mask[offset];
      double excess = 0;
      if (checks_writes && must_write == is_unwritten(arg, offset, launch_count)) {
        excess = INFINITY;
      } else if (expected && must_write) {
        excess = compute_excess(&type, bounds, load_element(actual, offset, type.size),
                                load_element(expected, offset, type.size));
      }
      wrong_count += excess > 0;
      if (excess > worst_excess) worst_index = index, worst_excess = excess;
    }
  }
  if (!wrong_count) return true;

  size_t offset = get_offset(arg, worst_index);
  uint64_t value = load_element(actual, offset, type.size);
  bool was_written = !is_unwritten(arg, offset, launch_count);
  append_element_name(arg, worst_index);
  append_failure(was_written ? " is " : " was never written");
  if (was_written) append_value(&type, value);
  if (arg->mask && !arg->mask[offset]) {
    append_failure(", and the reference leaves it unwritten");
  } else if (expected) {
    uint64_t expected_value = load_element(expected, offset, type.size);
    double error = compute_error(&type, value, expected_value);
    double allowed = compute_allowed_error(&type, bounds, expected_value);
    if (baseline_label && !arg->expected) {
      append_failure(", while `%s` gives ", baseline_label);
    } else {
      append_failure(", expected ");
    }
    append_value(&type, expected_value);
    if (was_written && isfinite(error) && allowed > 0) {
      append_failure(" (off by %.2e, tolerance %.2e)", error, allowed);
    }
  }
  append_failure("; %zu of %zu elements wrong\n", wrong_count, arg->count);
  return false;
}

/* Checks the guard regions, the gaps between strides and the elements of an input. It overwrites
 * the other elements in `result`. */
static bool check_read_only_memory(const argument* arg, unsigned char* result) {
  size_t size = arg->type->size, changed_count = 0, first = 0;
  if (arg->check != UNCHANGED) {
    FOR_EACH_RUN(index, arg) {
      size_t start = GUARD_BYTES + get_offset(arg, index) * size;
      memcpy(result + start, arg->initial + start, arg->run_length * size);
    }
  }
  if (!memcmp(result, arg->initial, get_guarded_size(arg))) return true;
  for (size_t offset = get_guarded_size(arg) / size; offset-- > 0;) {
    if (load_element(result, offset, size) == load_element(arg->initial, offset, size)) continue;
    changed_count++, first = offset;
  }
  long long offset = (long long)first - (long long)(GUARD_BYTES / size);
  append_failure("%s was written %s: ", arg->name,
                 offset < 0                       ? "before its start"
                 : offset >= (long long)arg->span ? "past its end"
                 : arg->check == UNCHANGED        ? "though it is const"
                                                  : "in a gap between its strides");
  append_value(arg->type, load_element(result, first, size));
  append_failure(" at offset %lld", offset - (long long)arg->origin);
  if (changed_count > 1) append_failure(", and %zu more", changed_count - 1);
  append_failure("\n");
  return false;
}
