/* What a CPU kernel can ask of kernelkiln. A kernel is called once for each program of its grid. */
#ifndef KILN_CPU_H
#define KILN_CPU_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct kiln_program {
  uint32_t id[3];
  uint32_t count[3];
};
extern __thread struct kiln_program kiln_this_program __attribute__((visibility("hidden")));

/* This program's place along axis 0, 1 or 2 of the grid. */
static inline int64_t kiln_program_id(int kiln_axis) { return kiln_this_program.id[kiln_axis]; }

/* The grid's size along an axis. */
static inline int64_t kiln_num_programs(int kiln_axis) { return kiln_this_program.count[kiln_axis]; }

static inline float kiln_bf16_to_float(uint16_t kiln_bits) {
  const uint32_t kiln_wide = (uint32_t)kiln_bits << 16;
  float kiln_value;
  __builtin_memcpy(&kiln_value, &kiln_wide, sizeof kiln_value);
  return kiln_value;
}

/* Rounds to the nearest, and ties to even. A NaN stays one. */
static inline uint16_t kiln_float_to_bf16(float kiln_value) {
  uint32_t kiln_wide;
  __builtin_memcpy(&kiln_wide, &kiln_value, sizeof kiln_wide);
  if ((kiln_wide & 0x7fffffffu) > 0x7f800000u) return (uint16_t)(kiln_wide >> 16 | 0x40);
  return (uint16_t)((kiln_wide + 0x7fff + (kiln_wide >> 16 & 1)) >> 16);
}

#ifdef __cplusplus
}

struct kiln_bf16 {
  uint16_t bits;
  kiln_bf16() = default;
  kiln_bf16(float kiln_value) : bits(kiln_float_to_bf16(kiln_value)) {}
  operator float() const { return kiln_bf16_to_float(bits); }
};
#else
typedef struct kiln_bf16 {
  uint16_t bits;
} kiln_bf16;
#endif

/* Structs, so that arithmetic on the bare bits does not compile. */
typedef struct kiln_fp8e4nv {
  uint8_t bits;
} kiln_fp8e4nv;
typedef struct kiln_fp8e5 {
  uint8_t bits;
} kiln_fp8e5;

#if defined(__aarch64__)
typedef __fp16 kiln_fp16;
#elif defined(__FLT16_MAX__)
__extension__ typedef _Float16 kiln_fp16;
#endif

#endif
