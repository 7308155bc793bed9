/* The manifest's checked 64-bit arithmetic. A step that fails says why in `*fault`, and results
 * mean nothing from then on. */

#define KILN_INLINE inline __attribute__((always_inline, unused))

static KILN_INLINE int64_t kiln_overflow(const char** fault) {
  *fault = "it overflows 64 bits";
  return 0;
}

static KILN_INLINE int64_t kiln_unsigned(const char** fault, int64_t bits) {
  return bits < 0 ? kiln_overflow(fault) : bits;
}

static KILN_INLINE int64_t kiln_add(const char** fault, int64_t a, int64_t b) {
  int64_t sum;
  return __builtin_add_overflow(a, b, &sum) ? kiln_overflow(fault) : sum;
}

static KILN_INLINE int64_t kiln_sub(const char** fault, int64_t a, int64_t b) {
  int64_t difference;
  return __builtin_sub_overflow(a, b, &difference) ? kiln_overflow(fault) : difference;
}

static KILN_INLINE int64_t kiln_mul(const char** fault, int64_t a, int64_t b) {
  int64_t product;
  return __builtin_mul_overflow(a, b, &product) ? kiln_overflow(fault) : product;
}

enum { KILN_FLOOR, KILN_CEILING, KILN_REMAINDER };

/* C rounds toward zero, and the manifest's language rounds as Python does. */
static __attribute__((noinline, unused)) int64_t kiln_divide(const char** fault, int64_t a,
                                                             int64_t b, int wanted) {
  if (b == 0) {
    *fault = "it divides by zero";
    return 0;
  }
  if (b == -1) return wanted == KILN_REMAINDER ? 0 : kiln_sub(fault, 0, a);
  int64_t quotient = a / b, remainder = a % b;
  bool rounded_up = remainder && (remainder < 0) != (b < 0);
  if (wanted == KILN_REMAINDER) return rounded_up ? remainder + b : remainder;
  return wanted == KILN_FLOOR ? quotient - rounded_up : quotient + (remainder && !rounded_up);
}

static KILN_INLINE int64_t kiln_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static KILN_INLINE int64_t kiln_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static KILN_INLINE int64_t kiln_next_pow2(const char** fault, int64_t a) {
  if (a <= 1) return 1;
  int bits = 64 - __builtin_clzll((uint64_t)a - 1);
  return bits == 63 ? kiln_overflow(fault) : INT64_C(1) << bits;
}
