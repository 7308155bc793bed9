/* ---- The checker. smoke-run and the standalone harness are two front ends of this code. ---- */

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { GUARD_BYTES = 4096, DISPATCH = -1, NO_BASELINE = -1, MAX_COUNT = 1 << 30 };

typedef struct {
  const char* name;
  size_t size;
  enum { UNSIGNED, SIGNED, FLOAT } kind;
  int mantissa_bits; /* only for the floats that C has no type for */
  double default_rtol;
} element_type;

/* The requirement on a buffer's elements after a launch. */
typedef enum { UNCHANGED, EMPTY, ANYTHING, AGREED, WRITTEN, EXPECTED, FILLED } check_kind;

/* An element passes if it is within `atol + rtol * |expected|`. A negative bound is unset. */
typedef struct {
  double rtol, atol;
} tolerance;

typedef struct {
  const char* name;
  uint64_t value;           /* a scalar's bytes, or the address to pass */
  const element_type* type; /* null for a scalar; the fields below describe a buffer */
  bool is_on_host;
  int rank;
  struct axis {
    size_t extent;
    long long stride;
  }* axes;
  /* In elements: the product of the extents, the distance from the lowest to past the highest, the
   * pointer's offset from the lowest, and the length of each contiguous run. */
  size_t count, span, origin, run_length;
  uint64_t guard;
  check_kind check;
  const char *initial_digest, *expected_digest, *mask_digest;
  tolerance bounds;
  /* While the case is loaded. The first three include both guard regions. */
  void* memory;
  unsigned char *initial, *results[2];
  unsigned char *expected, *baseline;
  unsigned char* mask; /* 0 for each element that must stay unwritten; null if there is none */
  bool is_poisoned, is_dirty;
} argument;

typedef struct {
  uint32_t function;
  const char *name, *directory;
  int argument_count;
  argument* arguments;
  void** pointers;
  bool has_only_empty_outputs; /* in this case and in every other case of its function */
  bool accepts_initial_data;
  const struct device* device;
  int baseline_variant; /* whose results are in each argument's `baseline` */
} test_case;

typedef struct {
  kiln_status (*call)(kiln_queue, uint32_t function, int32_t variant, void* const* arguments);
  kiln_status (*select)(kiln_queue, uint32_t function, int32_t variant, void* const* arguments,
                        int32_t* chosen);
} library_entry_points;

/* Each front end sets `library`, and defines the two functions. */
static library_entry_points library;
__attribute__((noreturn)) static void abort_with_error(const char* message);
static void compute_sha256(const unsigned char* data, size_t size, unsigned char* digest);

#define FOR_EACH_BUFFER(arg, test)                                                           \
  for (argument* arg = (test)->arguments; arg < (test)->arguments + (test)->argument_count; \
       arg++)                                                                                \
    if (arg->type)

/* For errors after which the checker cannot continue. */
__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char* format, ...) {
  static char message[8192];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  abort_with_error(message);
}

/* The memory is zeroed, and has one extra byte to terminate a string. */
static void* allocate_zeroed(size_t size) {
  void* memory = calloc(size + 1, 1);
  if (!memory) fail("cannot allocate %zu bytes of host memory", size);
  return memory;
}

static bool is_equal(const char* left, const char* right) { return strcmp(left, right) == 0; }

static size_t get_data_size(const argument* arg) { return arg->span * arg->type->size; }

static size_t get_guarded_size(const argument* arg) { return get_data_size(arg) + 2 * GUARD_BYTES; }

/* The offset in elements, from the lowest, of the element at a row-major `index`. */
static size_t get_offset(const argument* arg, size_t index) {
  long long offset = (long long)arg->origin;
  for (int axis = arg->rank - 1; axis >= 0; index /= arg->axes[axis--].extent) {
    offset += (long long)(index % arg->axes[axis].extent) * arg->axes[axis].stride;
  }
  return (size_t)offset;
}

#define FOR_EACH_RUN(index, arg) \
  for (size_t index = 0; index < (arg)->count; index += (arg)->run_length)
